import re
from collections.abc import Iterable
from typing import Annotated, Any, Literal
from uuid import UUID

from django.utils import timezone
from pydantic import Field

from agent.tools.registry import Effect, tool
from agent.turns.run import Run
from hermes_core.errors import Refused
from hermes_core.text import clip
from sessions import search
from sessions.models import Message, Session

AROUND = 10
EXCERPT = 500


@tool(toolset="session_search", effect=Effect.NONE)
def session_search(
    run: Run,
    query: str = "",
    limit: Annotated[int, Field(ge=1, le=20)] = 3,
    sort: Literal["best", "newest", "oldest"] = "best",
    session_id: Annotated[str, "Read this session instead."] = "",
    around_message_id: int = 0,
    role_filter: str = "user,assistant",
) -> dict[str, Any]:
    """Search earlier conversations by keywords. With no query, list the latest."""
    sessions = Session.objects.filter(audience=run.scope, root=None)
    roles = re.findall(r"\w+", role_filter.lower())
    if session_id:
        try:
            session = sessions.get(pk=UUID(session_id))
        except (ValueError, Session.DoesNotExist):
            raise Refused("There is no such session. Search first.") from None
        return _describe(session, _window(session, around_message_id, roles))
    if not query.strip():
        latest = sessions.exclude(pk=run.session.pk).order_by("-active_at")[:limit]
        return {"sessions": [_describe(session, []) for session in latest]}

    found: dict[Session, list[Message]] = {}
    in_sight = {entry.id for entry in run.transcript.entries}
    for message in search.find(
        query, run.scope.pk, sort, lambda m: m.role in roles and m.pk not in in_sight
    ):
        message.content = _excerpt(message.content, query)
        found.setdefault(message.session, []).append(message)
    return {"sessions": [_describe(s, messages[:3]) for s, messages in list(found.items())[:limit]]}


def _window(session: Session, middle: int, roles: list[str]) -> list[Message]:
    messages = session.messages.filter(role__in=roles).exclude(content="").order_by("id")
    if not middle:
        return list(messages.reverse()[: 2 * AROUND])[::-1]
    before = messages.filter(id__lt=middle).reverse()[:AROUND]
    return [*list(before)[::-1], *messages.filter(id__gte=middle)[:AROUND]]


def _excerpt(text: str, query: str) -> str:
    places = (text.lower().find(word) for word in query.lower().split())
    start = max(next((place for place in places if place >= 0), 0) - EXCERPT // 4, 0)
    return text[start : start + EXCERPT]


def _describe(session: Session, messages: Iterable[Message]) -> dict[str, Any]:
    return {
        "session_id": str(session.pk),
        "title": session.title,
        "last_active": f"{timezone.localtime(session.active_at):%Y-%m-%d %H:%M}",
        "messages": [{"id": m.pk, "role": m.role, "text": clip(m.content, 2000)} for m in messages],
    }
