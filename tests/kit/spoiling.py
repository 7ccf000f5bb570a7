"""Sound data with a few odd values in it gets further into a reader than random data does."""

import json
import random

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st

# Each example runs a whole command, and a smaller seed is no simpler one.
few = settings(
    max_examples=settings().max_examples // 4,
    phases=[Phase.explicit, Phase.generate],
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
chances = st.integers(0, 2**32).map(random.Random)
ODD = [
    *(None, True, False, 0, -1, 2**31, 2**63, 10**30, 10**400),
    *(1.5, 1e308, float("nan"), float("inf")),
    *("", "x", "a\0b", "\ud800", "x" * 5000, "../..", "/", "telegram", "a:b:c:d", "* * 31 2 *"),
    *("9999-12-31T23:59:59+00:00", "1970-01-01T00:00:00+23:00"),
    *([], [None], [1, {}], ["\ud800\0"]),
    *({}, {"\ud800": 1}, {"a": {"b": []}}, {"content": None}, {"text": 5}),
    *(json.loads("[" * depth + "]" * depth) for depth in (26, 91)),
]


def spoilt(document, chance, times=1):
    """A copy in which values, or now and then keys, are odd ones."""
    root = [_copy(document)]
    for _ in range(times):
        holder, key = chance.choice(list(_places(root)))
        odd = _copy(chance.choice(ODD))
        if isinstance(holder, dict) and isinstance(odd, str) and chance.random() < 0.25:
            holder[odd] = holder.pop(key)
        else:
            holder[key] = odd
    return root[0]


def _copy(value):
    return json.loads(json.dumps(value))  # Unlike deepcopy, it parts what was shared.


def _places(holder):
    for key, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
        yield holder, key
        if isinstance(value, dict | list):
            yield from _places(value)
