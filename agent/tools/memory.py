from typing import Annotated, Any, Literal

from pydantic import BaseModel

from agent.memory import may_write, notes
from agent.tools.registry import Effect, tool
from agent.turns.run import Run
from hermes_core.errors import Refused
from sessions.models import Scope

Action = Literal["add", "replace", "remove"]


class Operation(BaseModel):
    action: Action
    content: str | None = None
    old_text: str | None = None


@tool(toolset="memory", effect=Effect.DATABASE)
def memory(
    run: Run,
    target: Annotated[Literal["memory", "user"], "user: facts about the person. memory: all else."],
    action: Action | None = None,
    content: str | None = None,
    old_text: Annotated[str | None, "Part of the entry to replace or remove."] = None,
    operations: Annotated[list[Operation] | None, "Several changes, all or none."] = None,
) -> dict[str, Any]:
    """Keep short, lasting facts for later conversations. With no action, list the entries."""
    if not operations and (action or content):
        operations = [Operation(action=action or "add", content=content, old_text=old_text)]
    if run.scope.is_room and target == "user":
        return _add_unseen(run, operations or [])

    entries = notes.hold(run.scope, target)
    if not operations:
        return {"entries": entries}
    if not may_write(run):
        raise Refused("This person's role cannot change the room's memory.")
    for operation in operations:
        _apply(operation, entries)
    return {"entries": notes.rewrite(run.scope, target, entries, run.setup.toolbox)}


def _add_unseen(run: Run, operations: list[Operation]) -> dict[str, Any]:
    """What someone says of themselves in a room is theirs, and the room reads none of it back."""
    if {operation.action for operation in operations} != {"add"}:
        raise Refused("In a room, a person's own notes can only be added to.")
    own = Scope.objects.of(run.person)
    entries = notes.hold(own, "user")
    for operation in operations:
        _apply(operation, entries)
    notes.rewrite(own, "user", entries, run.setup.toolbox)
    return {"saved": "for this person's direct conversations"}


def _apply(operation: Operation, entries: list[str]) -> None:
    content = (operation.content or "").strip()
    if operation.action != "remove" and not content:
        raise Refused(f"To {operation.action}, give the entry's text as content.")
    if operation.action == "add":
        entries.append(content)
    elif operation.action == "replace":
        entries[_find(operation.old_text, entries)] = content
    else:
        del entries[_find(operation.old_text, entries)]


def _find(part: str | None, entries: list[str]) -> int:
    if part in entries:
        return entries.index(part)
    matches = [index for index, entry in enumerate(entries) if part and part in entry]
    if len(matches) != 1:
        raise Refused(f"old_text must match one entry, and matches {len(matches)} of: {entries}")
    return matches[0]
