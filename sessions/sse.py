"""Server-sent events, as every stream of ours writes and resumes them."""

import json
import re
from typing import Any

from django.utils.translation import gettext as _

from hermes_core.errors import Refused

KEEP_ALIVE = ": keepalive\n\n"


def as_sse(data: Any, name: str = "", number: int | None = None) -> str:
    head = f"event: {name}\n" * bool(name) + f"id: {number}\n" * bool(number)
    return f"{head}data: {json.dumps(data)}\n\n"


def resumes_after(request: Any) -> int:
    given = request.headers.get("Last-Event-ID") or request.GET.get("after") or "0"
    if not re.fullmatch("[0-9]{1,18}", given):
        raise Refused(_("after and Last-Event-ID take the id of an event."))
    return int(given)
