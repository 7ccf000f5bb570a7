"""Finding in history what Slack gave up delivering.

One note says up to when every chat has been read. It moves only after a whole round, so a live
event can never carry it past one that was missed. The inbox drops what is found twice.
"""

import asyncio
import logging
import time
from collections import deque

from django.conf import settings

from gateway.contract import BadCredentials, Json, Line, NotSent, PlatformError, Rejected
from gateway.platforms.ordering import position
from gateway.platforms.slack.reception import ACTIVE, Reception

logger = logging.getLogger(__name__)

Place = tuple[str, str]  # A channel, and a thread or "".
READ_UNTIL = "read_until"
DAY = 24 * 3600
LONGEST_GAP = 3 * DAY  # Well within the time for which the inbox knows a repeat.
ACTIVE_FOR = 14 * DAY
CLOCK_SKEW = 60
READ_AT_ONCE = 15
MOST_ACTIVE = 200
ROUND_EVERY = 600
RETRY_SECONDS = 30


def step_seconds() -> float:
    """Slack allows 50 reads of history a minute. Some are left for settling doubtful sends."""
    return 2 if settings.RATE_LIMITS else 0.05


class CatchUp:
    def __init__(self, reception: Reception, line: Line) -> None:
        self._reception, self._line = reception, line
        self._api, self._locker = reception.api, reception.locker
        self._waiting: deque[Place] = deque()
        self._since = self._round_began = self._rests_until = 0.0

    async def start(self) -> None:
        """Read the chats that were last in use, so that their backlog precedes anything new."""
        if (until := await self._locker.get(READ_UNTIL)) is None:
            self._since = time.time()  # What was said before our time is not for us.
            self._rests_until = self._since + ROUND_EVERY
            await self._line.store([], {READ_UNTIL: self._since})
            return
        self._since = max(until, time.time() - LONGEST_GAP) - CLOCK_SKEW
        places = await self._active(READ_AT_ONCE)
        for found in await asyncio.gather(*map(self._missed, places), return_exceptions=True):
            if isinstance(found, PlatformError):
                logger.warning("Slack's history is left for later: %s", found)
            elif isinstance(found, BaseException):
                raise found
            else:
                await self._store(found)

    async def step(self) -> None:
        """Read the next chat of the round. Trouble with history leaves the connection alone."""
        if time.time() < self._rests_until:
            return
        try:
            await (self._read_next() if self._waiting else self._begin_round())
        except BadCredentials:
            raise
        except PlatformError as error:
            logger.warning("Slack's history is left for later: %s", error)
            wait = error.wait if isinstance(error, NotSent) else None
            self._rests_until = time.time() + (wait or RETRY_SECONDS)
            self._waiting.rotate(-1)  # A chat that keeps failing holds up no other.
            return
        if not self._waiting:
            await self._line.store([], {READ_UNTIL: self._round_began})
            self._since = self._round_began - CLOCK_SKEW
            self._rests_until = time.time() + ROUND_EVERY

    async def _begin_round(self) -> None:
        self._round_began = time.time()
        places = await self._active(MOST_ACTIVE)
        try:
            channels = await self._api.every(
                "users.conversations",
                "channels",
                types="im,mpim,private_channel,public_channel",
                exclude_archived=True,
            )
        except Rejected as error:
            logger.warning("Only Slack chats that were in use are caught up on: %s", error)
        else:
            places += [(channel["id"], "") for channel in channels]
        self._waiting.extend(dict.fromkeys(places))

    async def _read_next(self) -> None:
        await self._store(found := await self._missed(self._waiting[0]))
        begun = [
            (each["channel"], str(each.get("ts"))) for each in found if each.get("reply_count")
        ]
        self._waiting.extend([thread for thread in begun if thread not in self._waiting])
        self._waiting.popleft()

    async def _active(self, most: int) -> list[Place]:
        notes = await self._locker.latest(ACTIVE, most)
        oldest = time.time() - ACTIVE_FOR
        recent = (name.partition(":") for name, at in notes.items() if at > oldest)
        return [(channel, thread) for channel, _colon, thread in recent]

    async def _missed(self, place: Place) -> list[Json]:
        channel, thread = place
        try:
            found = await self._api.history(channel, thread, self._since)
        except Rejected as error:  # We have left, or the thread is gone.
            logger.info("Slack's history of %s cannot be read: %s", channel, error)
            return []
        found.sort(key=lambda message: position(message, "ts"))
        return [each | {"channel": channel} for each in found]

    async def _store(self, messages: list[Json]) -> None:
        for message in messages:
            arrival = await self._reception.prepare(message)
            await self._line.store(arrival.events, arrival.notes)
