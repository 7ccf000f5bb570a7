"""HTTP for adapters. It tells "never left" from "may have arrived", and never retries."""

import re
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any

import httpx
from django.conf import settings
from django.utils.translation import gettext as _

from gateway.contract import (
    BadCredentials,
    NotSent,
    OutcomeUnknown,
    PlatformError,
    Rejected,
    parsed,
)

NEVER_LEFT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout, httpx.ProxyError)
UNSENDABLE = (httpx.InvalidURL, httpx.UnsupportedProtocol, UnicodeError)


@contextmanager
def _in_our_terms() -> Iterator[None]:
    """Errors never quote the URL, which may hold a token."""
    try:
        yield
    except UNSENDABLE as error:
        raise Rejected(_("No request can be made of that (%s).") % type(error).__name__) from None
    except NEVER_LEFT as error:
        raise NotSent(_("The platform could not be reached (%r).") % error) from None
    except httpx.RequestError as error:
        raise OutcomeUnknown(_("The platform did not answer (%r).") % error) from None


def _timeout(held_for: float) -> httpx.Timeout:
    return httpx.Timeout(settings.PLATFORM_TIMEOUT + held_for, connect=10)


async def exchange(
    http: httpx.AsyncClient, method: str, url: str, *, held_for: float = 0, **options: Any
) -> httpx.Response:
    """`held_for` is how long the server may keep a long poll."""
    with _in_our_terms():
        return await http.request(method, url, timeout=_timeout(held_for), **options)


def json_of(response: httpx.Response) -> Any:
    """An error page, such as a proxy's, counts as an empty object."""
    try:
        return parsed(response.content)
    except ValueError:
        if response.is_success and response.content:
            raise OutcomeUnknown(_("The answer did not come from the platform.")) from None
        return {}


def error_of(response: httpx.Response, said: str) -> PlatformError:
    """What a failing status means, where the platform's own codes say no more."""
    status = response.status_code
    said = f"{status} {said or response.reason_phrase}"[:500]
    if status == 401:
        return BadCredentials(said)
    if status in (500, 504):
        return OutcomeUnknown(said)
    if response.is_client_error and status not in (408, 429):
        return Rejected(said)
    wait = response.headers.get("Retry-After", "")
    return NotSent(said, wait=float(wait) if re.fullmatch(r"[0-9]{1,6}(\.[0-9]+)?", wait) else None)


@asynccontextmanager
async def stream(
    http: httpx.AsyncClient, url: str, *, held_for: float = 0, **options: Any
) -> AsyncIterator[httpx.Response]:
    """A GET whose body is still to be read. `held_for` is how long it may fall silent."""
    with _in_our_terms():
        async with http.stream("GET", url, timeout=_timeout(held_for), **options) as response:
            yield response


async def download(http: httpx.AsyncClient, url: str, **options: Any) -> AsyncGenerator[bytes]:
    async with stream(http, url, **options) as response:
        if not response.is_success:
            may_pass = response.is_server_error or response.status_code == 429
            problem = _("The platform answered HTTP %d.") % response.status_code
            raise NotSent(problem) if may_pass else Rejected(problem)
        async for chunk in response.aiter_bytes():
            yield chunk
