import re
import time
from collections.abc import Mapping

from django.utils.http import parse_http_date_safe
from django.utils.translation import gettext as _

from agent.providers.contract import KeyRefused, ModelError, TooLong

TOO_LONG = re.compile(
    r"context.(length|window|size)|prompt is too long|input is too long|too many tokens"
    r"|maximum (prompt length|number of tokens)|max_model_len|exceeded model token limit",
    re.IGNORECASE,
)
NUMBER = re.compile(r"[0-9]+(\.[0-9]+)?")


def _too_long(detail: str) -> TooLong:
    return TooLong(_("The conversation is too long for it. Start a new one with /new."), detail)


def from_stream(said: str) -> ModelError:
    """An error that came under HTTP 200."""
    if TOO_LONG.search(said):
        return _too_long(said[:500])
    return ModelError(_("Its provider reported an error."), said[:500], may_pass=True)


def from_status(status: int, body: str, headers: Mapping[str, str]) -> ModelError:
    detail = f"HTTP {status}: {body[:500]}"
    if status == 413 or (status in (400, 422) and TOO_LONG.search(body)):
        return _too_long(detail)
    if status == 401:
        return KeyRefused(_("Its provider did not accept the API key."), detail)
    reason = {
        402: _("The account with its provider is out of credit."),
        403: _("Its provider refused access."),
        404: _("Its provider does not know this model or address."),
        429: _("Its provider is limiting requests."),
    }.get(status)
    if 300 <= status < 400:
        reason = _("Its address redirects elsewhere. An admin can enter the new one.")
    elif status >= 500:
        reason = _("Its provider is having trouble.")
    return ModelError(
        reason or _("It refused the request."),
        detail,
        may_pass=status in (408, 409, 429) or status >= 500,
        wait=_asked_wait(headers),
    )


def _asked_wait(headers: Mapping[str, str]) -> float | None:
    if NUMBER.fullmatch(milliseconds := headers.get("retry-after-ms", "")):
        return float(milliseconds) / 1000
    if NUMBER.fullmatch(retry_after := headers.get("retry-after", "")):
        return float(retry_after)
    moment = parse_http_date_safe(retry_after)
    return None if moment is None else max(moment - time.time(), 0)
