"""`SOUL.md` and `AGENTS.md` in the home, and `AGENTS.md` in a workspace."""

import logging
from collections.abc import Iterator
from uuid import UUID

from django.conf import settings
from django.db.models import QuerySet
from django.utils.translation import gettext as _

from agent.models import Workspace
from agent.turns import injection
from agent.turns.run import Run
from agent.workspaces import workspace
from hermes_core.errors import Refused
from hermes_core.prepared import prepared
from hermes_core.text import clip, storable
from sessions import actions as sessions

logger = logging.getLogger(__name__)

MOST_CHARACTERS = 20_000


def persona(run: Run) -> str:
    return _from_home(run, "SOUL.md")


def instructions(run: Run, *, from_workspace: bool) -> Iterator[str]:
    if text := _from_home(run, "AGENTS.md"):
        yield f"# The team's AGENTS.md\n{text}"
    if from_workspace and _workspace_of(run.scope.pk):
        try:
            data = workspace.read(run, "AGENTS.md", most_bytes=2**20, if_missing=b"")
        except Refused as refusal:
            _left_out(run, "AGENTS.md", str(refusal))
        else:
            if text := _checked(run, "AGENTS.md", data):
                yield f"# The workspace's AGENTS.md\n{text}"


@prepared
def _workspace_of(scope_id: UUID) -> QuerySet[Workspace]:
    return Workspace.objects.filter(scope=scope_id)


def _from_home(run: Run, name: str) -> str:
    try:
        return _checked(run, name, (settings.HOME / name).read_bytes())
    except FileNotFoundError:
        return ""
    except OSError as error:
        return _left_out(run, name, str(error.strerror))


def _checked(run: Run, name: str, data: bytes) -> str:
    try:
        text = clip("\n".join(data.decode("utf-8-sig").splitlines()).strip(), MOST_CHARACTERS)
    except UnicodeDecodeError:
        return _left_out(run, name, _("It is not UTF-8 text."))
    if suspicion := injection.suspicion(text):
        return _left_out(run, name, suspicion)
    return storable(text)


def _left_out(run: Run, name: str, why: str) -> str:
    logger.warning("Turn %s: %s was left out. %s", run.turn.pk, name, why)
    sessions.notify(run.turn, _("I am not using %(file)s. %(why)s") % {"file": name, "why": why})
    return ""
