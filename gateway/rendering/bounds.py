"""How much of a text is styled. Past any of these it is sent as it was written."""

import re
import time

LONGEST = 100_000
MOST_MARKS = 10_000
MOST_RUNS = 15_000  # Indents and a table's repeated header make more runs than the text has marks.
MOST_SECONDS = 0.8  # For what no count foresees, such as links in links, which are read many times.

# Wherever the parser stops to think: possible markup, a line's end, a list's number.
MARK = re.compile(r"[\n\r!#$%&*+\-:<=>@\[\\\]^_`{|}~]|[.)](?<=[0-9].)[ \t]")


class TooIntricate(Exception):
    pass


def check_size(markdown: str) -> None:
    if len(markdown) > LONGEST or len(MARK.findall(markdown)) > MOST_MARKS:
        raise TooIntricate


class Allowance:
    """Of this thread's CPU time, so a busy machine styles as much as an idle one."""

    def __init__(self) -> None:
        self._until = time.thread_time() + MOST_SECONDS

    def check(self) -> None:
        if time.thread_time() > self._until:
            raise TooIntricate
