"""Each prompt is a session with a name of its own, so it starts once however often we do.

A result lives in the database until its batch's file has it.
"""

import fcntl
import json
import math
import os
import re
import time
import uuid
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import sha256
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import Any

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone
from pydantic import BaseModel

from accounts.actor import Actor
from accounts.models import User
from agent import setup
from agent.models import Provider
from gateway.doors.batch import dataset, trajectories
from hermes_core.errors import Refused
from sessions import actions as sessions
from sessions.models import Scope, Session, Turn

JOB = "batch"
LOOK_SECONDS = 0.1
SEARCH_SECONDS = 3
COUNTED = ("completed", "partial", "over_budget")


class Checkpoint(BaseModel):
    key: str
    digest: str


class Line(BaseModel):
    """What is read back from a batch's file."""

    prompt_index: int
    tool_stats: dict[str, dict[str, int]]


@dataclass
class Batch:
    prompts: list[str]
    name: str
    size: int
    at_once: int
    most_steps: int
    distribution: str
    instructions: str
    most_tokens: int | None
    provider: Provider
    by: Actor

    def __post_init__(self) -> None:
        if not re.fullmatch(r"\w[\w.-]{0,99}", self.name):
            raise Refused("run_name takes letters, digits, dots and dashes.")
        if self.distribution not in dataset.DISTRIBUTIONS:
            raise Refused(f"distribution is one of: {', '.join(dataset.DISTRIBUTIONS)}.")
        self.folder = Path("data", self.name)
        self._key = ""
        self._done: set[int] = set()  # In the files.
        self._left: Counter[int] = Counter()  # For each batch, how many are not in its file.
        self._ended: dict[int, set[int]] = {}  # For each batch, those that wait to be written.
        self.failures: dict[int, str] = {}

    @contextmanager
    def opened(self, *, resumes: bool) -> Iterator[int]:
        """Gives how many are done."""
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with (self.folder / ".lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                self._key = self._checkpoint(resumes)
                self._done = {line["prompt_index"] for line in self._written()}
                self._forget(self._done)
                yield len(self._done)
        except BlockingIOError:
            raise Refused(f"Another process is running {self.folder}.") from None
        except OSError as error:
            raise Refused(f"{error.filename or self.folder}: {error.strerror}.") from None

    def _checkpoint(self, resumes: bool) -> str:
        path = self.folder / "checkpoint.json"
        digest = sha256(json.dumps([self.prompts, self.size]).encode()).hexdigest()
        if not path.exists():
            new = {"run_name": self.name, "key": uuid.uuid4().hex, "digest": digest}
            self._write(path.name, json.dumps(new))
        elif not resumes:
            raise Refused(f"{self.folder} has a run already. Add --resume, or choose another name.")
        if (saved := _parsed(path.read_bytes(), path, Checkpoint))["digest"] != digest:
            raise Refused("The prompts or the batch size differ from those this run began with.")
        return str(saved["key"])

    def run(self, advance: Callable[[], None], find_workers: Callable[[], None]) -> None:
        began, next_search = time.monotonic(), 0.0
        to_do = [index for index in range(len(self.prompts)) if index not in self._done]
        self._left.update(index // self.size for index in to_do)
        waiting = iter(to_do)
        flying: dict[int, int] = {}
        while True:
            flying |= {
                self._start(index): index for index in islice(waiting, self.at_once - len(flying))
            }
            if not flying:
                break
            if time.monotonic() > next_search:  # The site may have stopped.
                find_workers()
                next_search = time.monotonic() + SEARCH_SECONDS
            still = set(Turn.objects.open().filter(pk__in=flying).values_list("pk", flat=True))
            if still == flying.keys():
                time.sleep(LOOK_SECONDS)
            for turn_id in flying.keys() - still:
                self._note_end(flying.pop(turn_id))
                advance()
        self._sum_up(time.monotonic() - began)

    def _turn(self, index: int) -> Turn | None:
        return Turn.objects.filter(session__in=self._sessions([index])).order_by("id").first()

    def _sessions(self, indexes: Iterable[int]) -> QuerySet[Session]:
        return Session.objects.filter(
            owner=self.by.user, name__in=[f"{self._key} {i}" for i in indexes]
        )

    @transaction.atomic
    def _start(self, index: int) -> int:
        assert self.by.user is not None
        if turn := self._turn(index):
            if not (turn.finished_at and _has_failed(turn)):
                return turn.pk
            self._forget([index])
        name = f"{self._key} {index}"
        preferences = {
            "toolsets": dataset.toolsets_for(self.distribution, name),
            "provider": self.provider.pk,
            "instructions": self.instructions,
            "most_steps": self.most_steps,
        }
        scope = Scope.objects.part(self.by.user, name)
        session = sessions.start_session(
            by=self.by, audience=scope, name=name, job=JOB, preferences=preferences
        )
        return sessions.say(session, self.prompts[index], by=self.by).pk

    def _note_end(self, index: int) -> None:
        number = index // self.size
        self._ended.setdefault(number, set()).add(index)
        if len(self._ended[number]) == self._left[number]:
            self._write_batch(number, self._ended.pop(number))

    def _write_batch(self, number: int, indexes: set[int]) -> None:
        lines = [*_lines(self.folder / f"batch_{number}.jsonl")]
        for index in indexes:
            if (turn := self._turn(index)) is None or _has_failed(turn):
                self.failures[index] = (turn and turn.error) or "It was stopped."
                continue
            model = turn.usage.values_list("model", flat=True).last()
            metadata = {
                "batch_num": number,
                "timestamp": turn.created_at.isoformat(),
                "model": model,
            }
            lines.append(
                {
                    "prompt_index": index,
                    "metadata": metadata,
                    **trajectories.describe(turn, self.most_tokens),
                }
            )
        lines.sort(key=itemgetter("prompt_index"))
        self._write(f"batch_{number}.jsonl", "".join(json.dumps(line) + "\n" for line in lines))
        self._forget(indexes)

    def _forget(self, indexes: Collection[int]) -> None:
        remaining = iter(indexes)
        while some := list(islice(remaining, 50)):
            with transaction.atomic():
                Scope.objects.filter(
                    pk__in=list(self._sessions(some).values_list("audience", flat=True))
                ).delete()

    def _written(self) -> Iterator[dict[str, Any]]:
        for number in range(math.ceil(len(self.prompts) / self.size)):
            yield from _lines(self.folder / f"batch_{number}.jsonl")

    def _write(self, name: str, text: str) -> None:
        with (draft := self.folder / f".{name}").open("w") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self.folder / name)

    def _sum_up(self, seconds: float) -> None:
        tools: dict[str, Counter[str]] = {}
        counts = Counter(dict.fromkeys(COUNTED, 0))
        with (self.folder / "trajectories.jsonl").open("w") as merged:
            for line in self._written():
                merged.write(json.dumps(line) + "\n")
                counts.update(name for name in COUNTED if line.get(name))
                for name, own in line["tool_stats"].items():
                    tools.setdefault(name, Counter()).update(own)
        statistics = {
            "run_name": self.name,
            "distribution": self.distribution,
            "model": self.provider.model,
            "total_prompts": len(self.prompts),
            "total_batches": math.ceil(len(self.prompts) / self.size),
            "batch_size": self.size,
            **counts,
            "failed": len(self.failures),
            "completed_at": timezone.now().isoformat(),
            "duration_seconds": round(seconds, 2),
            "tool_statistics": tools,
        }
        self._write("statistics.json", json.dumps(statistics, indent=2))


def _lines(path: Path) -> list[dict[str, Any]]:
    lines = path.read_bytes().splitlines() if path.exists() else []
    return [_parsed(line, path, Line) for line in lines if line.strip()]


def _parsed(text: bytes, path: Path, shape: type[BaseModel]) -> dict[str, Any]:
    try:
        shape.model_validate(parsed := json.loads(text), strict=True)
        return dict(parsed)
    except (ValueError, RecursionError):
        raise Refused(f"{path} is damaged. Restore it, or choose another name.") from None


def _has_failed(turn: Turn) -> bool:
    """One that used up its steps has a trajectory, which is marked as partial."""
    return turn.state != Turn.State.ANSWERED and turn.steps != turn.session.prefers.most_steps


def provider_for(model: str, base_url: str, person: User) -> Provider:
    """Only one that is set up, so that no key is ever sent to an address from the command line."""
    usable = setup.current().chat_models(Session(), person)
    for provider in usable:
        if model in ("", provider.model, provider.name) and base_url.rstrip("/") in (
            "",
            provider.address,
        ):
            return provider
    known = ", ".join(f"{each.model} at {each.address}" for each in usable) or "none"
    raise Refused(f"No model provider matches. Those that are set up: {known}.")
