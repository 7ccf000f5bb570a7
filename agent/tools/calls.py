"""Running the model's tool calls. Every call gets exactly one stored result."""

import json
import logging
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from typing import Any

from django.db import connection, transaction

from agent.consent import approvals
from agent.providers.contract import ModelError, ToolCall
from agent.tools.registry import Effect, Tool, Tools
from agent.turns.run import Run
from agent.workspaces import overflow
from hermes_core import loop
from hermes_core.database import DATABASE_DOWN
from hermes_core.errors import Refused
from sessions.claims import Interrupted
from sessions.models import Message

logger = logging.getLogger(__name__)

MOST_AT_ONCE = 8
OUTCOME_UNKNOWN = (
    "This call began, but its worker stopped before the result was known. It may or may not have "
    "taken effect. Check before you repeat it."
)


def run_all(run: Run, calls: list[ToolCall], tools: Tools) -> None:
    def effect(call: ToolCall) -> Effect:
        return tools[call["name"]].effect if call["name"] in tools else Effect.NONE

    def outcome(call: ToolCall) -> str:
        try:
            if call["name"] not in tools:
                return _no_such_tool(call["name"], tools)
            return overflow.fit(run, attempt(run, tools[call["name"]], call))
        finally:
            connection.close()

    for kind, group in groupby(calls, effect):
        batch = list(group)
        if kind is Effect.NONE and len(batch) > 1:
            with loop.stepping_aside(), ThreadPoolExecutor(MOST_AT_ONCE, "tool") as threads:
                results = list(threads.map(outcome, batch))
            with run.claim.step():
                for call, result in zip(batch, results, strict=True):
                    _store(run, call, result)
        elif kind is Effect.DATABASE:
            for call in batch:
                with run.claim.step():
                    _store(run, call, attempt(run, tools[call["name"]], call))
        else:
            for call in batch:
                result = outcome(call)
                with run.claim.step():
                    _store(run, call, result)


def _no_such_tool(name: str, tools: Tools) -> str:
    return json.dumps({"error": f"There is no tool {name[:80]!r}. You have: {', '.join(tools)}."})


def attempt(run: Run, tool: Tool, call: ToolCall) -> str:
    """The call's result or its error, without secrets. A call from code has no id."""
    try:
        result = _call(run, tool, call)
    except (Refused, ModelError) as refusal:
        result = {"error": getattr(refusal, "reason", str(refusal))}
    except (Interrupted, *DATABASE_DOWN):
        raise
    except Exception as error:
        logger.exception("Turn %s: the tool %s failed", run.turn.pk, tool.name)
        result = {"error": f"The tool failed with {type(error).__name__}. Try another way."}
    result = _redacted(run, result)
    return result if isinstance(result, str) else json.dumps(result, ensure_ascii=False)


def _call(run: Run, tool: Tool, call: ToolCall) -> Any:
    arguments = tool.parse(call["arguments"])
    if tool.effect is Effect.DATABASE:
        with transaction.atomic():  # A refusal undoes what came before it.
            run.claim.begin_tool(call["id"], tool.name)
            return tool.call(run, call["id"], arguments)
    if command := tool.command_in(arguments):
        approvals.require(run, call["id"], command)
    elif tool.effect is Effect.OUTSIDE:
        approvals.require_for_call(run, call["id"], tool, arguments)
    if not run.claim.begin_tool(call["id"], tool.name) and tool.effect is Effect.OUTSIDE:
        raise Refused(OUTCOME_UNKNOWN)
    return tool.call(run, call["id"], arguments)


def _redacted(run: Run, value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _redacted(run, item) for name, item in value.items()}
    if isinstance(value, list):
        return [_redacted(run, item) for item in value]
    return run.redact(value) if isinstance(value, str) else value


def _store(run: Run, call: ToolCall, result: str) -> None:
    text = result or "(nothing)"
    run.transcript.add(run.claim.add_message(Message.Role.TOOL, text, tool_call_id=call["id"]))
