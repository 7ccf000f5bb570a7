"""Getting one reply: from the first provider, again if its trouble may pass, then from the next."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from django.utils.translation import gettext as _

from agent import logins, setup
from agent.budgets import Bill
from agent.models import Provider
from agent.providers import apis
from agent.providers.contract import (
    Endpoint,
    KeyRefused,
    ModelError,
    Reply,
    Request,
    TooLong,
    Usage,
    estimate_tokens,
)
from agent.turns.drafts import Draft
from agent.turns.run import Run
from hermes_core import privacy
from hermes_core.backoff import backoff

logger = logging.getLogger(__name__)

T = TypeVar("T")
Work = Callable[[Endpoint, Bill], Coroutine[Any, Any, T]]

TRIES = 3
LONGEST_WAIT_SECONDS = 60


def ask(run: Run, request: Request) -> tuple[Reply, Bill]:
    """The turn's next step, shown as it is written. The bill is settled together with the step."""
    request = _as_allowed(run, request)

    async def stream(endpoint: Endpoint, bill: Bill) -> Reply:
        draft = Draft(run.turn, starts_in_thought=bill.provider.starts_in_thought)

        def on_text(text: str) -> None:
            run.show_progress()
            draft.add(text)

        try:
            return await _complete(endpoint, bill, request, on_text)
        finally:
            draft.close()

    return call(run, Provider.Purpose.CHAT, request.size, stream)


def ask_aside(run: Run, purpose: str, request: Request) -> Reply:
    """A side task, which nobody watches."""
    request = _as_allowed(run, request)
    reply, bill = call(
        run,
        purpose,
        request.size,
        lambda endpoint, bill: _complete(endpoint, bill, request, lambda text: run.show_progress()),
    )
    bill.settle()
    return reply


def _as_allowed(run: Run, request: Request) -> Request:
    if not run.place.hides_ids:
        return request
    return replace(request, messages=[_without_phones(message) for message in request.messages])


def _without_phones(message: dict[str, Any]) -> dict[str, Any]:
    if isinstance(content := message["content"], list):
        first, *images = content
        return message | {
            "content": [first | {"text": privacy.without_phones(first["text"])}, *images]
        }
    return message | {"content": content and privacy.without_phones(content)}


async def _complete(
    endpoint: Endpoint, bill: Bill, request: Request, on_text: Callable[[str], None]
) -> Reply:
    def count(text: str) -> None:
        bill.usage = Usage(
            bill.usage.input_tokens, bill.usage.output_tokens + estimate_tokens(text)
        )
        on_text(text)

    reply = await apis.complete(endpoint, replace(request, most_tokens=bill.most_output), count)
    written = reply.text + reply.reasoning + "".join(call["arguments"] for call in reply.tool_calls)
    bill.usage = reply.usage or Usage(request.estimated_tokens(), estimate_tokens(written))
    bill.is_estimate = reply.usage is None
    return reply


def call(run: Run, purpose: str, size: int, work: Work[T]) -> tuple[T, Bill]:
    """`size` is about how many bytes the model will read."""
    errors = []
    for provider in run.providers(purpose):
        try:
            return _with_retries(run, provider, partial(Bill, run, provider, purpose, size), work)
        except ModelError as error:
            if isinstance(error, TooLong):
                raise
            logger.warning("Turn %s: %s failed. %s", run.turn.pk, provider.name, error)
            errors.append((provider, error))
    if not errors:
        raise ModelError(_("No model is set up for you yet. An admin can add one in the console."))
    raise ModelError(errors[0][1].reason, "\n".join(f"{name}: {error}" for name, error in errors))


def _with_retries(
    run: Run, provider: Provider, new_bill: Callable[[], Bill], work: Work[T]
) -> tuple[T, Bill]:
    failures, refused = 0, ""
    while True:
        endpoint = logins.endpoint(provider, refused=refused)
        try:
            return _attempt(run, endpoint, new_bill(), work)
        except KeyRefused:
            if refused or not provider.service.login:
                raise
            refused = endpoint.key
        except ModelError as error:
            failures += 1
            wait = backoff(failures, most=8) if error.wait is None else error.wait
            if not error.may_pass or failures == TRIES or wait > LONGEST_WAIT_SECONDS:
                raise
            run.wait(asyncio.sleep(wait))


def _attempt(run: Run, endpoint: Endpoint, bill: Bill, work: Work[T]) -> tuple[T, Bill]:
    """A failed call is paid for too, if the model had begun to write."""
    bill.reserve()
    try:
        return run.wait(work(endpoint, bill)), bill
    except ModelError as error:
        if error.usage:
            bill.usage, bill.is_estimate = error.usage, False
        bill.settle() if bill.usage.output_tokens else bill.cancel()
        raise


def warm_up() -> None:
    """So that the first person to write does not wait for imports."""
    for provider in setup.current().providers_for(Provider.Purpose.CHAT)[:1]:
        if not provider.service.login:
            logins.endpoint(provider)
