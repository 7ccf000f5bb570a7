"""Jobs as a conversation sees them, whether a person asks or the agent does."""

from django.core.exceptions import ValidationError
from django.db.models import Q, QuerySet
from django.utils.translation import gettext as _

from accounts.actor import Actor
from accounts.models import User
from cronjobs import actions, schedules
from cronjobs.models import Job
from gateway.outbound.targets import Address
from hermes_core.errors import Refused
from hermes_core.forms import explain
from sessions.models import Scope, Session
from unattended.models import Run


def within(person: User, audience: Scope) -> QuerySet[Job]:
    """A room hears only of the jobs that deliver to it."""
    own = Job.objects.filter(owner=person).order_by("created_at")
    return own.filter(origin_chat__scope=audience, deliver="origin") if audience.is_room else own


def runs_within(job: Job, audience: Scope) -> QuerySet[Run]:
    found = job.runs.order_by("-id")
    return found.filter(Q(audience=audience) | Q(audience=None)) if audience.is_room else found


def blank(person: User, origin: Address | None, session: Session | None) -> Job:
    job = Job(owner=person)
    if origin:
        job.origin_chat, job.origin_thread = origin.chat, origin.thread_id
    elif session and session.source == "web":
        job.origin_session = session
    return job


def check_within(job: Job, audience: Scope) -> None:
    """Or whatever is said in a room could steer work that has someone's own memory and files."""
    if audience.is_room and job.deliver != "origin":
        raise Refused(_("A job that is made in a room delivers there."))


def save(job: Job, *, by: Actor) -> Job:
    """A conversation has no fields to show errors beside."""
    try:
        return actions.save_job(job, by=by)
    except ValidationError as error:
        raise Refused(explain(error)) from None


def _standing(job: Job) -> str:
    if job.next_run_at:
        return _("Next: %s.") % schedules.shown(job.next_run_at, job.tzinfo)
    return f"{job.get_state_display()}. {job.paused_reason}".strip()


def summary(job: Job) -> str:
    return f"{job.name}: {job.timetable.in_words()}. {_standing(job)}"


def outcome(job: Job, run: Run) -> str:
    facts = [run.get_state_display(), _("late") if run.is_late else "", run.get_delivery_display()]
    when = schedules.shown(run.due_at, job.tzinfo)
    return f"{when}: {', '.join(filter(None, facts))}. {run.error or run.delivery_error}".strip()
