"""Whether a command or a call may run now, only after someone agrees, or never."""

import hashlib
import json
from typing import Any

from django.db.models import Q

from agent.consent import dangers, questions
from agent.models import Question, StandingApproval
from agent.tools.registry import Tool
from agent.turns.run import Run
from hermes_core.errors import Refused
from hermes_core.text import visible

LONGEST_SHOWN = 6000
LONGEST_RULE = 100


def require(run: Run, call_id: str, command: str) -> None:
    """With no `call_id`, the call cannot wait, and what needs approval is refused."""
    toolbox = run.setup.toolbox
    if reason := dangers.forbidden(command, toolbox.denied_commands):
        raise Refused(f"This command is never allowed ({reason}). Do not look for another way.")
    if toolbox.asks_first and (rules := dangers.flagged(command)):
        _ask(run, call_id, command, rules)


def require_for_call(run: Run, call_id: str, tool: Tool, arguments: dict[str, Any]) -> None:
    """Once a question is asked, its verdict holds, even if the tool would no longer ask."""
    asked = run.turn.questions.filter(call_id=call_id).values_list("rules", flat=True).first()
    if rules := set(asked or map(_fitted, tool.concerns(run, arguments))):
        _ask(run, call_id, f"{tool.name} {json.dumps(arguments, ensure_ascii=False)}", rules)


def _fitted(rule: str) -> str:
    """Short enough for a standing approval, and still unlike any other."""
    digest = hashlib.sha256(rule.encode()).hexdigest()[:16]
    return rule if len(rule) <= LONGEST_RULE else f"{rule[: LONGEST_RULE - 17]} {digest}"


def _ask(run: Run, call_id: str, command: str, rules: set[str]) -> None:
    if not run.turn.questions.filter(call_id=call_id).exists():
        standing = StandingApproval.objects.filter(
            Q(session=None) | Q(session=run.session.top_id), person=run.person
        )
        allowed = set(standing.values_list("rule", flat=True))
        if StandingApproval.EVERYTHING in allowed or not (rules := rules - allowed):
            return
    why = ", ".join(sorted(rules))
    if run.cannot_wait:
        raise Refused(f"This needs approval ({why}), and nobody is here to give it. Report that.")
    if not call_id:
        raise Refused(f"This needs approval ({why}), so call the tool directly, not from code.")
    if len(command) > LONGEST_SHOWN:
        raise Refused(f"This needs approval ({why}), and is too long to show. Run that part alone.")

    question = questions.ask(run, call_id, visible(command), rules=sorted(rules))
    if question.verdict == Question.Verdict.DENY:
        raise Refused(
            f"This command was denied. Do not try it another way. {question.answer}".strip()
        )
    if not question.verdict:
        raise Refused("Nobody approved this command in time, so it did not run. Tell the person.")
