from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy as lazy

from agent.consent import questions
from agent.models import Question
from gateway.commands.registry import Call, command
from hermes_core.errors import Refused

Verdict = Question.Verdict


def _decide(call: Call, verdict: str, *, is_all: bool, reason: str = "") -> None:
    here = Question.objects.approvals().filter(session__in=call.seat.in_sight())
    waiting = list(here.waiting().order_by("id"))
    if not waiting:
        raise Refused(_("Nothing here is waiting for approval."))
    theirs = [question for question in waiting if questions.may_decide(question, verdict, call.by)]
    theirs.sort(key=lambda question: question.turn.author != call.by.user)
    chosen = theirs if is_all else theirs[:1]
    for question in chosen or waiting[:1]:  # If none is theirs to decide, the refusal says why.
        questions.decide(question, verdict, reason, by=call.by)


@command(lazy("Allow the waiting command"), usage="[all] [session | always]", is_basic=True)
def approve(call: Call) -> str:
    words = set(call.argument.lower().split())
    verdicts = words - {"all"} or {Verdict.ONCE.value}
    if len(verdicts) > 1 or not verdicts <= set(Verdict.values) - {Verdict.DENY.value}:
        raise Refused(_("Send /approve, /approve session or /approve always."))
    _decide(call, verdicts.pop(), is_all="all" in words)
    return _("Approved.")


@command(lazy("Refuse the waiting command"), usage="[all] [reason]", is_basic=True)
def deny(call: Call) -> str:
    first, rest = call.first_word_and_rest()
    is_all = first.lower() == "all"
    _decide(call, Verdict.DENY, is_all=is_all, reason=rest if is_all else call.argument)
    return _("Denied.")


@command(lazy("Run your dangerous commands unasked in this conversation"))
def yolo(call: Call) -> str:
    if questions.toggle_asking(call.seat.session(), by=call.by):
        return _("I will ask before dangerous commands again.")
    return _("I will run your dangerous commands without asking, in this conversation.")
