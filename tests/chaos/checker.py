"""Judges a run by what the people and the model saw. It knows nothing of the database.

Every message has a mark, such as `p7n12`: person 7's twelfth. An answer lists the marks it is for.
"""

import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise

MARK = re.compile(r"p\d+n\d+")
JOB = re.compile(r"jobp\d+n\d+")
REPEAT = "(Possibly a repeat.)"
FAILURE = re.compile("I could not get an answer from the model|I was cut off three times")


@dataclass
class Story:
    """One person's."""

    said: list = field(default_factory=list)  # Marks, in order.
    shown: list = field(default_factory=list)  # What their chat holds in the end.
    jobs: set = field(default_factory=set)  # Those that the model was told had been made.
    reported: set = field(default_factory=set)  # Commands that the model was told had run.
    ran: list | None = None  # Each command adds its name to a file, which is read in the end.


def faults_in(story):
    return [*_owed(story), *_replies(story), *_done_twice(story), *_never_done(story)]


def is_owed_something(story):
    return any(_owed(story))


def is_failure(text):
    """A notice in the place of an answer. One about a job excuses no message."""
    return bool(FAILURE.search(text)) and not JOB.search(text)


def answered_by(text):
    return MARK.findall(text) if "ANSWER" in text else []


def _replies(story):
    places = {mark: place for place, mark in enumerate(story.said)}
    for mark in set(MARK.findall(" ".join(story.shown))) - places.keys():
        yield f"{mark} is in the wrong chat"
    unmarked = (text for text in story.shown if REPEAT not in text)
    for mark, count in Counter(mark for text in unmarked for mark in answered_by(text)).items():
        if count > 1:
            yield f"{mark} was answered {count} times, unmarked"
    # A message whose turn failed may yet be answered with the next, so it is still in order.
    firsts = dict.fromkeys(mark for text in story.shown for mark in answered_by(text))
    order = [mark for mark in firsts if mark in places]
    for before, after in pairwise(order):
        if places[before] > places[after]:
            yield f"{after} was answered after {before}"


def _unanswered(story):
    """Each gap in the answers needs a notice of failure, in its place."""
    answered = {mark for text in story.shown for mark in answered_by(text)}
    excused, next_place = set(), 0
    for text in story.shown:
        places = [story.said.index(mark) + 1 for mark in answered_by(text) if mark in story.said]
        next_place = max([next_place, *places])
        if is_failure(text):
            for mark in story.said[next_place:]:
                if mark in answered:
                    break
                excused.add(mark)
    for mark in story.said:
        if mark not in answered | excused:
            yield f"{mark} was lost"


def _owed(story):
    yield from _unanswered(story)
    news = (text for text in story.shown if "REPORT" in text or FAILURE.search(text))
    for name in sorted(story.jobs - set(JOB.findall(" ".join(news)))):
        yield f"nothing was heard of {name}"


def _done_twice(story):
    reports = (text for text in story.shown if REPEAT not in text)
    for name, count in Counter(re.findall(r"REPORT (\w+)", " ".join(reports))).items():
        if count > 1:
            yield f"{name} reported {count} times, unmarked"
    for name, count in Counter(story.ran).items():
        if count > 1:
            yield f"{name} ran {count} times"


def _never_done(story):
    if story.ran is None:
        return [f"the file of commands was not read after {story.said[-1]}"]
    return [f"{name} never ran" for name in sorted(story.reported - set(story.ran))]
