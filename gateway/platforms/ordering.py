"""Putting a page of history in order, though any one of its events may be malformed."""

import re

from gateway.contract import Json


def position(event: Json, field: str) -> float:
    """Its time or number, as an `int` if whole. 0 if it has none."""
    if not (found := re.fullmatch(r"[0-9]{1,20}(\.[0-9]+)?", str(event.get(field)))):
        return 0
    return float(found[0]) if found[1] else int(found[0])


def is_after(event: Json, field: str, since: float) -> bool:
    """One that does not say counts as new, so that it is not passed over in silence."""
    return not 0 < position(event, field) <= since
