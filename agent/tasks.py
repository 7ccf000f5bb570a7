"""Celery carries only a session's id. The turn itself is in the database."""

import logging
from typing import Any
from uuid import UUID

from celery import shared_task
from django.db import transaction
from django.dispatch import receiver
from django.utils.translation import gettext as _
from kombu.exceptions import OperationalError

from agent import setup
from agent.turns.worker import Worker
from agent.workspaces import remnants
from sessions import actions as sessions
from sessions import claims
from sessions.models import Session
from sessions.signals import turn_ready

logger = logging.getLogger(__name__)


@shared_task
def run_turn(session_id: str, lane: str) -> None:
    worker.serve(UUID(session_id), lane)


@shared_task
def clear_remnants() -> None:
    remnants.clear()


def ring(session_id: UUID, lane: str) -> None:
    try:
        run_turn.apply_async((str(session_id), lane), queue=lane)
    except OperationalError as error:
        logger.warning("The broker is away, so this turn waits for the sweep: %s", error)


@receiver(turn_ready)
def ring_once_committed(session: Session, **_signal: Any) -> None:
    if setup.current().pause and not session.job:
        for turn in claims.open_turns(session.pk)[:1]:
            sessions.notify(turn, _("An admin has paused me. I will answer when they resume."))
    transaction.on_commit(lambda: worker.hear_of(session))


worker = Worker(ring)
