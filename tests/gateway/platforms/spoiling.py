"""Spoiling events on their way from a fake, wherever it sends them: live, or in history."""

import copy
import json
import random
import re

MARK = re.compile(r"spoilt(\d+)")
# Under these names, a fake lists several events.
BATCHES = {"result", "msgs", "data", "messages", "items", "events", "chunk", "posts"}
# JSON that `json.dumps` cannot write, by the text that stands in for it.
UNWRITABLE = {
    "(digits)": "9" * 5000,
    "(infinity)": "1e999",
    "(lists)": "[" * 5000 + "]" * 5000,
    "(objects)": '{"a":' * 900 + "1" + "}" * 900,
}
NO_TEXT = [None, True, -1, 1.5, 10**30, [], [None], [[]], {}, {"": None}, *UNWRITABLE]
TEXT = ["", "x", "\x00", "\ud83d", "x" * 700, "\n", "../x", "{0}%s"]


def spoil(event, chance):
    """Changes a few values of it, in place."""
    for _ in range(chance.randint(1, 3)):
        if not (places := list(_places(event))):
            return
        holder, name = chance.choice(places)
        old = holder[name]
        # No address is made up, so that nothing is aimed anywhere but at the fake.
        is_address = re.search("url|uri|hook", str(name), re.IGNORECASE) or "://" in str(old)
        how = chance.random()
        if how < 0.25:
            del holder[name]
        elif how < 0.65 or is_address:
            holder[name] = copy.deepcopy(chance.choice(NO_TEXT))
        else:
            start = old if isinstance(old, str) and how < 0.8 else ""
            holder[name] = start + chance.choice(TEXT)


def spoil_within_types(event, chance):
    """For a protobuf, in which a field can only be missing or say the wrong thing."""
    holder, name = chance.choice(list(_places(event)))
    if isinstance(holder[name], str) and name != "type":
        holder[name] = chance.choice(TEXT)
    else:
        del holder[name]
    return event


def _places(node):
    if isinstance(node, dict | list):
        for name in list(node) if isinstance(node, dict) else range(len(node)):
            yield node, name
            yield from _places(node[name])


def _events(node, is_batch=True):
    """The members of the innermost batches that bear a mark."""
    if not isinstance(node, dict | list):
        return []
    members = node.items() if isinstance(node, dict) else enumerate(node)
    found = []
    for name, member in members:
        if isinstance(member, dict | list) and MARK.search(str(member)):
            lists_events = name in BATCHES and (isinstance(member, list) or name == "posts")
            found += _events(member, lists_events) or [member] * is_batch
    return found


class SpoilingJson:
    """In place of a fake's `json`. An event with a mark is spoilt the same way each time."""

    loads = staticmethod(json.loads)

    def __init__(self, seed):
        self.seed = seed

    def dumps(self, value, **options):
        if not MARK.search(text := json.dumps(value, **options)):
            return text
        value = json.loads(text)
        batch = _events(value, is_batch=isinstance(value, list))
        for event in batch or [value]:
            if "Re: " not in (written := str(event)):  # Our answers repeat the mark.
                chance = random.Random(f"{self.seed} {MARK.search(written)[1]} {len(event)}")
                if not batch and chance.random() < 0.1:
                    return text[: chance.randrange(1, len(text))]
                spoil(event, chance)
        text = json.dumps(value)
        for stand_in, unwritable in UNWRITABLE.items():
            text = text.replace(f'"{stand_in}"', unwritable)
        return text


def spoilt_bytes(whole, chance):
    """Cut short, or with a few bytes changed, dropped or repeated."""
    data = bytearray(whole)
    for _ in range(chance.randint(1, 3)):
        start = chance.randrange(len(data) + 1)
        end = start + chance.choice([0, 1, 1, 4, 30, len(data)])
        odd = chance.choice([b"\0", b"\xff" * 10, b"\xed\xa0\xbd", b"\r\n", b'"(<&;=?'])
        data[start:end] = chance.choice([b"", odd, chance.randbytes(1), data[start:end] * 2])
    return bytes(data)
