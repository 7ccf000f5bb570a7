"""Hearing Mattermost: first what we missed, from each channel's history, and then its socket."""

import logging
import time
from collections.abc import Iterator
from typing import Any

from gateway.contract import (
    FURTHEST_BACK,
    Json,
    Line,
    Locker,
    RawEvent,
    Rejected,
    parsed,
    setting_aside,
)
from gateway.platforms.mattermost import events
from gateway.platforms.mattermost.api import Api
from gateway.platforms.ordering import position
from gateway.sockets import Socket

logger = logging.getLogger(__name__)

# Times are the server's milliseconds.
OVERLAP = 5000  # Posts are not always saved in the order of their times.
MOST_MARKS = 10_000
# An edit leaves no trace on its channel, so the latest channels are read in any case.
ALWAYS_READ = 20
KINDS = {"posted": "post", "post_edited": "edit", "post_deleted": "deletion"}


class Listener(Socket):
    def __init__(self, line: Line, api: Api, locker: Locker, me: Json) -> None:
        super().__init__(line)
        self._api, self._locker, self._me = api, locker, me
        self._known: dict[tuple[str, str], Json] = {}

    async def receive_json(self, content: Any, **_options: Any) -> None:
        name, data = content.get("event"), content.get("data")
        if name == "hello":
            await self._catch_up()
            await self.ready(f"@{self._me['username']}")
        elif name in KINDS:
            post = parsed(data["post"])
            if post["user_id"] != self._me["id"]:
                mark = position(post, "update_at")
                await self._store(post["channel_id"], [(KINDS[name], post)], mark)
        elif name == "reaction_added":
            reaction = parsed(data["reaction"])
            channel_id = content["broadcast"]["channel_id"]
            await self._store(channel_id, [("reaction", reaction)], position(reaction, "create_at"))
        elif name in ("channel_updated", "user_updated"):
            self._known.clear()

    async def _catch_up(self) -> None:
        channels = await self._api.call("GET", "users", "me", "channels")
        self._known = {("channels", channel["id"]): channel for channel in channels}
        last_posts = {channel["id"]: channel["last_post_at"] for channel in channels}
        start_note = f"start.{self._me['id']}"
        if (start := await self._locker.get(start_note)) is None:
            # What was said before this bot first connected is not for it.
            await self._locker.put(start_note, max(last_posts.values(), default=0))
            return
        start = max(start, int((time.time() - FURTHEST_BACK.total_seconds()) * 1000))
        marks = await self._locker.latest("last:", MOST_MARKS)
        latest = list(marks)[:ALWAYS_READ]
        for channel_id, last_post in last_posts.items():
            mark = marks.get(channel_id, 0)
            if last_post > max(start, mark) or channel_id in latest:
                await self._read_history(channel_id, max(start, mark - OVERLAP))

    async def _read_history(self, channel_id: str, since: int) -> None:
        try:
            posts = await self._api.posts_since(channel_id, since)
        except Rejected as error:
            logger.warning("Cannot catch up on Mattermost channel %s: %s", channel_id, error)
            return
        if not posts:
            return
        joined = [position(post, "create_at") for post in posts if self._lets_us_in(post)]
        missed: list[tuple[str, Json]] = []
        unreadable: list[RawEvent] = []
        for post in posts:
            with setting_aside(post, unreadable):
                missed += _changes(post, max([since, *joined]))
        await self.line.store(unreadable)
        await self._store(channel_id, missed, max(position(post, "update_at") for post in posts))

    def _lets_us_in(self, post: Json) -> bool:
        match post:
            case {"type": "system_add_to_channel", "props": {"addedUserId": who}}:
                return bool(who == self._me["id"])
            case {"type": "system_join_channel", "user_id": who}:
                return bool(who == self._me["id"])
        return False

    async def _store(self, channel_id: str, changes: list[tuple[str, Json]], mark: float) -> None:
        if (channel := await self._look_up("channels", channel_id)) is None:
            return  # We were taken out of it, so nothing could be answered.
        stored: list[RawEvent] = []
        notes: Json = {f"last:{channel_id}": int(mark)}
        for kind, about in changes:
            with setting_aside(about, stored):
                if about["user_id"] == self._me["id"]:
                    continue
                event = {"kind": kind, "about": about, "channel": channel, "me": self._me}
                event["user"] = await self._user(about["user_id"])
                if kind in ("post", "edit") and about["root_id"]:
                    event |= await self._root_of(about, notes)
                stored.append(RawEvent(_key(kind, about), event))
        await self.line.store(stored, notes)

    async def _root_of(self, reply: Json, notes: Json) -> Json:
        """Only a thread's first reply, or one that calls us in, counts as quoting its root."""
        note = f"thread:{reply['root_id']}"
        if (first := notes.get(note) or await self._locker.get(note)) is None:
            first = notes[note] = reply["id"]
        if first != reply["id"] and not events.mention_of(self._me).search(reply["message"]):
            return {}
        root = await self._fetch("posts", reply["root_id"])
        return {"root": root, "root_user": await self._user(root["user_id"])} if root else {}

    async def _user(self, user_id: str) -> Json:
        return await self._look_up("users", user_id) or {"id": user_id}

    async def _look_up(self, kind: str, its_id: str) -> Json | None:
        if (kind, its_id) not in self._known and (found := await self._fetch(kind, its_id)):
            self._known[kind, its_id] = found
        return self._known.get((kind, its_id))

    async def _fetch(self, kind: str, its_id: str) -> Json | None:
        try:
            return dict(await self._api.call("GET", kind, its_id))
        except Rejected as error:
            logger.warning("Mattermost does not show us %s/%a: %s", kind, its_id, error)
            return None


def _changes(post: Json, since: float) -> Iterator[tuple[str, Json]]:
    """What the socket would have said of it."""
    if post["delete_at"]:
        yield "deletion", post
        return
    if post["create_at"] > since:
        yield "post", post
    if post["edit_at"] > since:
        yield "edit", post
    for reaction in post.get("metadata", {}).get("reactions", []):
        if reaction["create_at"] > since:
            yield "reaction", reaction


def _key(kind: str, about: Json) -> str:
    if kind == "reaction":
        return "reaction:{post_id}:{user_id}:{emoji_name}:{create_at}".format_map(about)
    return f"{kind}:{about['id']}" + (f":{about['edit_at']}" if kind == "edit" else "")
