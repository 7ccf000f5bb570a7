"""Reading what is new. It goes by row, as a Mac that wakes gets messages with earlier dates."""

import logging
import time
from collections.abc import Iterator
from typing import Any

from gateway.contract import Json, Locker, PlatformError, RawEvent, setting_aside
from gateway.platforms.bluebubbles import messages
from gateway.platforms.bluebubbles.api import Server, row_of, segment

logger = logging.getLogger(__name__)

CURSOR = "cursor"
OLDEST_SECONDS = 3 * 86400  # Well within the time for which the inbox knows a repeat.
# A row may get its chat or its file a moment later, and can be edited for a quarter of an hour.
ROWS_REREAD, REREAD_SECONDS = 10, 900


class CatchUp:
    def __init__(self, server: Server, locker: Locker) -> None:
        self._server, self._locker = server, locker
        self._given: set[str] = set()

    async def find_place(self, computer: str) -> None:
        """Nothing from before our time is answered. A new database numbers its rows anew."""
        cursor = await self._locker.get(CURSOR)
        is_same_mac = cursor and cursor["computer"] == computer
        if is_same_mac and (not cursor["row"] or await self._server.has_row_from(cursor["row"])):
            return
        since = cursor["moved_at"] if cursor else time.time()
        fresh = {"computer": computer, "row": 0, "since": since, "moved_at": since}
        await self._locker.put(CURSOR, fresh)

    async def news(self) -> tuple[list[RawEvent], Json]:
        """Events that this object has not given before, and the notes to store with them."""
        cursor, now = await self._locker.get(CURSOR), time.time()
        reread = ROWS_REREAD if now - cursor["moved_at"] < REREAD_SECONDS else 0
        found = await self._server.messages(
            "message.ROWID > :value",
            cursor["row"] - reread,
            after=int(max(cursor["since"], now - OLDEST_SECONDS) * 1000),
        )
        events: list[RawEvent] = []
        names: dict[str, str] = {}
        for message in found:
            with setting_aside(message, events):
                for event in _events(message):
                    if event.key not in self._given:
                        await self._explain(event.payload, names)
                    events.append(event)
        fresh = [event for event in events if event.key not in self._given]
        self._given = {event.key for event in events}
        if found and (row := row_of(found[-1])) > cursor["row"]:
            return fresh, {CURSOR: cursor | {"row": row, "moved_at": now}}
        return fresh, {}

    async def _explain(self, payload: Json, names: dict[str, str]) -> None:
        """Adds the sender's name in the Mac's contacts, and the message that is replied to."""
        message = payload["message"]
        address = (message.get("handle") or {}).get("address", "").lower()
        if address and address not in names:
            known = await self._look_up("POST", "contact/query", json={"addresses": [address]})
            names[address] = (known[0].get("displayName") or "") if known else ""
        payload["name"] = names.get(address, "")
        if guid := message.get("threadOriginatorGuid"):
            payload["original"] = await self._look_up("GET", f"message/{segment(guid)}")

    async def _look_up(self, method: str, path: str, **options: Any) -> Any:
        try:
            return await self._server.call(method, path, **options)
        except PlatformError as error:
            logger.warning("A message goes without its %s: %s", path.partition("/")[0], error)
            return None


def _events(message: Json) -> Iterator[RawEvent]:
    if message["isFromMe"]:
        return
    if not messages.is_empty(message):  # Otherwise its file may yet come.
        yield RawEvent(message["guid"], {"message": message})
    if changed := message.get("dateRetracted") or message.get("dateEdited"):
        yield RawEvent(f"{message['guid']}:{changed}", {"message": message, "is_edit": True})
