from collections.abc import Callable
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from agent.tools import registry
from agent.tools.registry import Effect, tool
from agent.turns.run import Run
from cronjobs import actions, schedules, talk
from cronjobs.models import Job
from gateway.outbound import targets
from hermes_core.errors import Refused
from hermes_core.rows import assign
from hermes_core.text import clip

CHANGES: dict[str, Callable[..., Any]] = {
    "pause": actions.pause,
    "resume": actions.resume,
    "run": actions.run_now,
}


@tool(toolset="cronjob", effect=Effect.DATABASE)
def cronjob(
    run: Run,
    action: Literal["create", "list", "update", "pause", "resume", "remove", "run"],
    job_id: str = "",
    prompt: Annotated[str | None, "Complete in itself: a run sees none of this chat."] = None,
    schedule: Annotated[str | None, "Once: 30m, or an ISO time. Else: every 2h, or cron."] = None,
    name: str | None = None,
    timezone: str | None = None,
    repeat: int | None = None,
    deliver: Annotated[str | None, "origin (this chat, the default), or local."] = None,
    skills: list[str] | None = None,
    model: str | None = None,
    script: Annotated[str | None, "Shell, run first. Its output joins the prompt."] = None,
    no_agent: Annotated[bool | None, "Deliver the script's output, or the prompt, as is."] = None,
    context_from: Annotated[list[str] | None, "Jobs whose last output it reads."] = None,
) -> dict[str, Any]:
    """Schedule reminders and recurring work. list also tells the time now."""
    own = talk.within(run.person, run.scope)
    if action == "list":
        return {"now": _now(Job()), "jobs": [_describe(run, job) for job in own.reverse()[:50]]}
    if action == "create":
        job = talk.blank(run.person, targets.origin_of(run.session), run.session)
    else:
        job = actions.find(own, job_id)
    if action == "remove":
        actions.remove_job(job, by=run.actor)
        return {"removed": job_id}
    if action in CHANGES:
        CHANGES[action](job, by=run.actor)
    else:
        given = {"prompt": prompt, "schedule": schedule, "name": name, "zone": timezone}
        more = {"repeat": repeat, "deliver": deliver, "skills": skills, "model": model}
        work = {"script": script, "no_agent": no_agent, "context_from": context_from}
        _save(run, job, given | more | work)
    job.refresh_from_db()
    return {"now": _now(job), **_describe(run, job)}


def _save(run: Run, job: Job, fields: dict[str, Any]) -> None:
    # Models fill in blanks and zeros for what they mean to leave out.
    assign(job, {name: value for name, value in fields.items() if value or value is False})
    talk.check_within(job, run.scope)
    if fields["script"] and "terminal" not in registry.toolsets_of(run):
        raise Refused("A script needs the terminal, which you do not have here.")
    talk.save(job, by=run.actor)


def _now(job: Job) -> str:
    return f"{schedules.shown(datetime.now(UTC), job.tzinfo)} ({job.zone})"


def _describe(run: Run, job: Job) -> dict[str, Any]:
    last = talk.runs_within(job, run.scope).first()
    return {
        "job_id": job.pk,
        "summary": talk.summary(job),
        "prompt": clip(job.prompt, 300),
        "last_run": last and talk.outcome(job, last),
    }
