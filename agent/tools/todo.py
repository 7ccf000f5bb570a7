from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from agent.tools.registry import Effect, tool
from agent.turns.run import Run
from hermes_core.errors import Refused
from hermes_core.text import storable

MOST_ITEMS = 100
LONGEST_ITEM = 1000


class Item(BaseModel, coerce_numbers_to_str=True):
    id: Annotated[str, Field(max_length=100)]
    content: str | None = None
    status: Literal["pending", "in_progress", "completed", "cancelled"] | None = None


@tool(toolset="todo", effect=Effect.DATABASE)
def todo(
    run: Run,
    todos: list[Item] | None = None,
    merge: Annotated[bool, "Update items by id, instead of replacing the list."] = False,
) -> dict[str, Any]:
    """Plan work of several steps in this conversation. With no todos, read the list."""
    if todos is not None:
        items = {item["id"]: item for item in run.context.todos} if merge else {}
        for change in todos:
            given = {k: storable(v) for k, v in change.model_dump(exclude_none=True).items()}
            item = items[given["id"]] = {"status": "pending"} | items.get(given["id"], {}) | given
            if not 0 < len(item.get("content", "")) <= LONGEST_ITEM:
                raise Refused(f"Item {item['id']} needs content of 1 to {LONGEST_ITEM} characters.")
        if len(items) > MOST_ITEMS:
            raise Refused(f"The list holds at most {MOST_ITEMS} items.")
        run.context.todos = list(items.values())
        run.context.save()
    return {"todos": run.context.todos}
