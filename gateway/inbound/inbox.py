"""Taking responsibility for a message. Whoever calls this acknowledges only after it returns."""

import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any
from uuid import UUID

from django.db import connection, transaction
from django.db.models import QuerySet

from accounts.actor import Actor
from accounts.models import User
from gateway.contract import Adapter, RawEvent, Unreadable
from gateway.contract.incoming import SET_ASIDE
from gateway.inbound import routing
from gateway.inbound.intake import Taken, speak
from gateway.inbound.seats import OwnSeat
from gateway.models import InboxItem, Platform
from gateway.models.notes import Locker
from hermes_core.database import DATABASE_DOWN
from hermes_core.prepared import insert, prepared
from hermes_core.text import storable
from sessions import actions as sessions
from sessions.actions import Words
from sessions.models import Turn

logger = logging.getLogger(__name__)


@transaction.atomic
def store(
    platform: Platform, adapter: Adapter, events: Sequence[RawEvent], notes: Mapping[str, Any] = {}
) -> None:
    if connection.features.has_select_for_update:
        # One at a time, though webhooks and a catch-up may bring the same event at once.
        _lock(platform.pk)
    place = {"source": platform.slug, "account": adapter.account_id}
    for event in events:
        if not _known(*place.values(), event.key):
            settle(InboxItem(**place, key=event.key), platform, adapter, event.payload)
    if notes:
        Locker(platform.slug, adapter.account_id).write(notes)


@prepared
def _lock(slug: str) -> QuerySet[Platform, str]:
    return (
        Platform.objects.select_for_update(no_key=True).filter(pk=slug).values_list("pk", flat=True)
    )


@prepared
def _known(source: str, account: str, key: str) -> QuerySet[InboxItem, int]:
    items = InboxItem.objects.filter(source=source, account=account, key=key)
    return items.values_list("pk", flat=True)


def settle(item: InboxItem, platform: Platform, adapter: Adapter, payload: Any) -> None:
    """Act on an event. One that cannot be read is set aside, and holds up none behind it."""
    item.error = ""
    try:
        if isinstance(payload, dict) and SET_ASIDE in payload:
            raise Unreadable(payload[SET_ASIDE])
        with transaction.atomic():
            item.outcome = routing.route(platform, adapter.read(payload), item)
    except DATABASE_DOWN:
        raise
    except Exception as error:
        logger.exception("%s: event %s was set aside", platform.slug, item.key)
        item.outcome, item.payload = InboxItem.Outcome.UNREADABLE, payload
        item.chat = item.person = None  # They may have been undone with the rest.
        item.remote_id = item.album = ""
        item.error = storable(f"{type(error).__name__}: {error}")[:500]
    else:
        item.payload = None
    item.save() if item.pk else insert(item)


@transaction.atomic
def once(key: str, take: Callable[[], Taken], *, by: Actor) -> Taken:
    """For words from someone who has signed in. The same key again gives the same turn."""
    assert by.user is not None
    # Locked, so that a repeat that overtakes the original waits for it.
    User.objects.select_for_update(no_key=True).filter(pk=by.user.pk).exists()
    place = {"source": by.via, "account": str(by.user.pk), "key": key}
    if earlier := InboxItem.objects.filter(**place).select_related("turn").first():
        return Taken(earlier.turn)
    taken = take()
    outcome = InboxItem.Outcome.TURN if taken.turn else InboxItem.Outcome.COMMAND
    InboxItem.objects.create(**place, outcome=outcome, turn=taken.turn)
    return taken


def accept(text: str, *, key: str, session_id: UUID | None, may_start: bool, by: Actor) -> Turn:
    """A program's words, in which a slash means nothing."""
    seat = OwnSeat(session_id, by, may_start)
    if (turn := once(key, lambda: speak(Words(text), seat), by=by).turn) is None:
        raise sessions.no_such_session()
    return turn
