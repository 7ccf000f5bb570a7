"""`/v1/runs`: a turn that goes on without its client, and can ask for approval."""

import time
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from typing import Any, Literal

from django.db.models import Q, QuerySet
from django.http import HttpResponse
from pydantic import BaseModel
from rest_framework.request import Request
from rest_framework.response import Response

from agent.consent import questions
from agent.models import Question
from gateway.doors import outcomes
from gateway.doors.outcomes import Outcome
from gateway.doors.programs import turns
from gateway.doors.programs.door import Door
from gateway.doors.programs.responses import Asking
from gateway.models import Handle
from hermes_core import later
from hermes_core.errors import Conflict
from hermes_core.loop import in_thread
from sessions import events, following
from sessions.following import Happening
from sessions.models import Turn
from sessions.sse import KEEP_ALIVE, as_sse, resumes_after

PREFIX = "run_"
STATUSES = {"answered": "completed", "stopped": "cancelled", "waiting": "running"}
ENDINGS = {
    "turn.answered": "run.completed",
    "turn.failed": "run.failed",
    "turn.stopped": "run.cancelled",
}


class Creation(Asking):
    session_id: str | None = None


class Choice(BaseModel):
    choice: Literal["once", "session", "always", "deny"]
    all: bool = False


def _waiting(handle: Handle) -> QuerySet[Question]:
    theirs = Q(turn=handle.turn_id) | Q(turn__session__root=handle.turn.session_id)
    return Question.objects.approvals().waiting().filter(theirs).order_by("id")


class Runs(Door):
    def post(self, request: Request) -> HttpResponse:
        given = self.read(Creation)
        order = given.order(
            PREFIX, turns.checked_name(given.session_id or "", "session_id"), self.by
        )
        order.can_wait = True
        handle = turns.start(request, order)
        response = Response({"run_id": handle.pk, "status": "started"}, status=202)
        return turns.with_session(response, request, handle.turn.session)


class OneRun(Door):
    def get(self, request: Request, run_id: str) -> Response:
        handle = turns.handle_of(run_id, PREFIX, self.by)
        translator, now = Translator(handle.pk), outcomes.outcome(handle.turn_id)
        told = translator.catch_up(handle.turn_id)
        status = STATUSES.get(now.state, now.state)
        created = handle.turn.created_at.timestamp()
        shown = {
            "object": "hermes.run",
            "run_id": handle.pk,
            "status": "waiting_for_approval"
            if status == "running" and _waiting(handle)
            else status,
            "created_at": created,
            "updated_at": told[-1]["timestamp"] if told else created,
            "session_id": turns.name_of(handle.turn.session),
            "model": handle.echo["model"],
            "last_event": told[-1]["event"] if told else None,
        }
        return Response(shown | _result(now))


def _result(now: Outcome) -> dict[str, Any]:
    if now.is_answered:
        return {"output": now.text, "usage": now.usage}
    return {"error": now.text} if now.state == Turn.State.FAILED else {}


class Translator:
    """From our events to those of Hermes Agent."""

    def __init__(self, run_id: str) -> None:
        self._run_id = run_id
        self._calls: dict[str, tuple[str, float]] = {}

    def of(self, each: Happening) -> list[dict[str, Any]]:
        head = {"run_id": self._run_id, "timestamp": each.get("at") or time.time()}
        return [{"event": name, **head, **fields} for name, fields in self._named(each)]

    def catch_up(self, turn_id: int) -> list[dict[str, Any]]:
        told, number = [], 0
        while page := events.of_turn(turn_id, number):
            told += [event for each in page for event in self.of(each)]
            number = page[-1]["number"]
        return told

    def _named(self, each: Happening) -> Iterator[tuple[str, dict[str, Any]]]:
        kind = each["kind"]
        for call in each.get("calls", []):
            self._calls[call["id"]] = call["name"], each["at"]
            yield "tool.started", {"tool": call["name"], "preview": outcomes.preview(call)}
        if kind == "text":
            yield "message.delta", {"delta": each["text"]}
        elif each.get("role") == "tool":
            name, began = self._calls.get(each["call"], ("", each["at"]))
            has_failed = outcomes.is_failure(each["text"])
            yield (
                "tool.completed",
                {"tool": name, "duration": round(each["at"] - began, 3), "error": has_failed},
            )
        elif kind == "question.asked" and each["rules"]:
            about = {"description": ", ".join(each["rules"]), "pattern_key": each["rules"][0]}
            yield (
                "approval.request",
                {"command": each["text"], **about, "choices": Question.Verdict.values},
            )
        elif kind == "question.closed":
            yield "approval.responded", {"choice": each["verdict"] or "deny", "resolved": 1}
        elif kind in ENDINGS:
            yield ENDINGS[kind], {}


async def translated(
    handle: Handle, after: int = 0
) -> AsyncGenerator[tuple[dict[str, Any] | None, int | None]]:
    """Each event, with the id from which to go on after it. None keeps the line alive."""
    translator = Translator(handle.pk)
    if after:  # So that it knows the calls whose results are still to come.
        await in_thread(translator.catch_up, handle.turn_id)
    async with aclosing(following.follow(handle.turn, after)) as happenings:
        async for each in happenings:
            if each["kind"] == "idle":
                yield None, None
            for event in (told := translator.of(each)):
                if each["kind"] in ENDINGS:
                    event.update(_result(await outcomes.final(handle.turn_id)))
                yield event, each.get("number") if event is told[-1] else None


class RunEvents(Door):
    def get(self, request: Request, run_id: str) -> HttpResponse:
        handle, after = turns.handle_of(run_id, PREFIX, self.by), resumes_after(request)

        async def lines() -> AsyncGenerator[str]:
            yield KEEP_ALIVE
            async with aclosing(translated(handle, after)) as told:
                async for event, number in told:
                    yield as_sse(event, number=number) if event else KEEP_ALIVE
            yield ": stream closed\n\n"

        return later.stream(request, lines())


class RunApproval(Door):
    def post(self, request: Request, run_id: str) -> Response:
        handle, given = turns.handle_of(run_id, PREFIX, self.by), self.read(Choice)
        if not (waiting := list(_waiting(handle)[: None if given.all else 1])):
            raise Conflict("Nothing is waiting for approval.")
        for question in waiting:
            questions.decide(question, given.choice, by=self.by)
        told = {"run_id": run_id, "choice": given.choice, "resolved": len(waiting)}
        return Response({"object": "hermes.run.approval_response", **told})


class RunStop(Door):
    def post(self, request: Request, run_id: str) -> Response:
        handle = turns.handle_of(run_id, PREFIX, self.by)
        status = (
            "stopping" if turns.stop(handle) else STATUSES.get(handle.turn.state, handle.turn.state)
        )
        return Response({"run_id": run_id, "status": status})
