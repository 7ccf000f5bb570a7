"""What the doors tell of a turn: how it ended, and its tool calls."""

import asyncio
import re
from dataclasses import dataclass, field

from django.db.models import Q, Sum

from agent.models import UsageRecord
from hermes_core.database import DATABASE_DOWN
from hermes_core.doorbells import live
from hermes_core.loop import in_thread
from sessions import control
from sessions.models import Event, Turn

COUNTED = ("input_tokens", "cached_tokens", "output_tokens")


@dataclass(frozen=True)
class Outcome:
    state: str
    text: str = ""
    is_cut: bool = False
    usage: dict[str, int] = field(default_factory=dict)

    @property
    def is_answered(self) -> bool:
        return self.state == Turn.State.ANSWERED


def outcome(turn_id: int) -> Outcome:
    if (turn := Turn.objects.filter(pk=turn_id).first()) is None:
        return Outcome(Turn.State.STOPPED)
    delegated = Turn.objects.filter(session__parent=turn)
    spent = UsageRecord.objects.filter(Q(turn=turn) | Q(turn__in=delegated))
    sums = spent.aggregate(*(Sum(name) for name in COUNTED))
    usage = {name: sums[f"{name}__sum"] or 0 for name in COUNTED}
    usage["total_tokens"] = usage["input_tokens"] + usage["output_tokens"]
    is_cut = turn.events.filter(kind=Event.Kind.TURN_ANSWERED, data__is_cut=True).exists()
    text = turn.error if turn.reply is None else control.for_people(turn.reply)
    return Outcome(turn.state, text, is_cut, usage)


async def final(turn_id: int) -> Outcome:
    """Of a turn that has ended. Its client has waited this long, so it outwaits an outage too."""
    while True:
        try:
            return await in_thread(outcome, turn_id)
        except DATABASE_DOWN:
            await asyncio.sleep(live.POLL_SECONDS)


def preview(call: dict[str, str]) -> str:
    found = re.search(r':\s*\[?"((?:[^"\\]|\\.)*+)"', call["arguments"])
    return found[1][:120] if found else ""


def is_failure(tool_result: str) -> bool:
    return tool_result.startswith('{"error"')
