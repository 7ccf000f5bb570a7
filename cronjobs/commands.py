import re
from contextlib import suppress

from django.utils import timezone
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy as lazy

from cronjobs import actions, schedules, talk
from cronjobs.models import Job
from gateway.commands.registry import Call, command
from gateway.inbound.seats import ChatSeat
from gateway.outbound.targets import Address
from gateway.rendering import escaped
from hermes_core.errors import Refused
from hermes_core.text import clip
from sessions.models import Scope
from unattended import actions as unattended

QUOTED = re.compile(r"""["'`\u201c\u2018](.+?)["'`\u201d\u2019]\s*(.*)""", re.DOTALL)
LISTED = 50


@command(
    lazy("Manage your scheduled jobs"),
    usage="[add <schedule> <prompt> | show, pause, resume, run, resend or remove <job>]",
)
def cron(call: Call) -> str:
    verb, rest = call.first_word_and_rest()
    audience = call.seat.view().audience
    own = talk.within(call.person, audience)
    match verb.lower():
        case "" | "list":
            return "\n".join(map(_line, own.reverse()[:LISTED])) or _("You have no jobs here.")
        case "add" | "create":
            return _line(_add(call, rest))
        case "show":
            return _show(actions.find(own, rest), audience)
        case "pause":
            return _line(actions.pause(actions.find(own, rest), by=call.by))
        case "resume":
            return _line(actions.resume(actions.find(own, rest), by=call.by))
        case "run":
            actions.run_now(actions.find(own, rest), by=call.by)
            return _("It is running.")
        case "resend":
            return _resend(call, actions.find(own, rest), audience)
        case "remove" | "delete":
            actions.remove_job(actions.find(own, rest), by=call.by)
            return _("It is removed.")
    raise Refused(_("Send /cron with list, add, show, pause, resume, run, resend or remove."))


def _line(job: Job) -> str:
    return f"`{job.pk}` {escaped(talk.summary(job))}"


def _add(call: Call, text: str) -> Job:
    seat = call.seat
    origin = Address(seat.chat, seat.thread_id) if isinstance(seat, ChatSeat) else None
    job = talk.blank(call.person, origin, seat.current())
    job.schedule, job.prompt = _schedule_and_prompt(text, job)
    return talk.save(job, by=call.by)


def _schedule_and_prompt(text: str, job: Job) -> tuple[str, str]:
    """Without quotes, the schedule is as many of the first words as make one."""
    if quoted := QUOTED.fullmatch(text):
        return quoted[1], quoted[2]
    for count in (5, 3, 2, 1):
        *words, prompt = text.split(maxsplit=count) or [""]
        with suppress(Refused):
            schedules.parse(" ".join(words), job.tzinfo, timezone.now())
            return " ".join(words), prompt
    raise Refused(_('Give a schedule and a prompt: /cron add "0 9 * * mon" Sum up the news.'))


def _show(job: Job, audience: Scope) -> str:
    runs = talk.runs_within(job, audience)
    history = "\n".join(f"- {escaped(talk.outcome(job, run))}" for run in runs[:5])
    last = runs.exclude(output="").first()
    output = _("The latest output:") + f"\n\n{last.output}" if last else ""
    return "\n\n".join(filter(None, [_line(job), escaped(clip(job.prompt, 500)), history, output]))


def _resend(call: Call, job: Job, audience: Scope) -> str:
    if (last := talk.runs_within(job, audience).exclude(output="").first()) is None:
        raise Refused(_("It has no output yet."))
    unattended.send_again(last, by=call.by)
    return _("Its latest output is on its way.")
