"""What goes wrong. Each fault is a context, and is mended when it closes."""

import threading
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from django.conf import settings

LEASE_SECONDS = 3
BRIEFLY = (0.5, 4)
PAST_THE_LEASE = (LEASE_SECONDS + 2, LEASE_SECONDS + 6)
PAST_THE_TIMEOUT = (settings.PLATFORM_TIMEOUT + 2, settings.PLATFORM_TIMEOUT + 5)


@dataclass
class Kind:
    name: str
    targets: dict  # By name. Each suffers one fault at a time.
    inflict: Callable  # Given one of the targets.
    lasts: tuple = BRIEFLY


def of_processes(crew):
    for service in dict.fromkeys(crew.services.values()):
        members = {member: member for member, its in crew.services.items() if its == service}
        yield Kind(f"kill {service}", members, crew.killed)
        yield Kind(f"freeze {service}", members, crew.frozen, PAST_THE_LEASE)


def of_servers(postgres, redis):
    yield Kind("restart PostgreSQL", {"PostgreSQL": postgres}, _stopped)
    yield Kind("restart Redis", {"Redis": redis}, _stopped)
    yield Kind("flush Redis", {"Redis": redis}, _flushed)


def of_platforms(crowd):
    fakes = {fake.kind: fake for fake in crowd.platforms}
    yield from _of_any_service("platform", fakes, failure=502)
    yield Kind("platform hangs for long", fakes, _hanging, PAST_THE_TIMEOUT)
    yield Kind("platform loses an answer", fakes, _losing_an_answer)
    yield Kind("platform repeats", fakes, partial(_repeating, crowd.events))


def of_the_model(mind):
    return _of_any_service("model", {"the model": mind}, failure=500)


def _of_any_service(what, fakes, failure):
    yield Kind(f"{what} is away", fakes, _unreachable)
    yield Kind(f"{what} fails", fakes, partial(_answering, failure, {}))
    yield Kind(f"{what} throttles", fakes, partial(_answering, 429, {"Retry-After": 1}))
    yield Kind(f"{what} hangs", fakes, _hanging, (2, 8))


@contextmanager
def _stopped(server):
    server.stop()
    yield
    server.start()


@contextmanager
def _flushed(redis):
    redis.client().flushall()
    yield


@contextmanager
def _unreachable(fake):
    fake.refuse_connections()
    yield
    fake.listen()


@contextmanager
def _answering(status, headers, fake):
    fake.serve = lambda exchange: exchange.answer({}, status, headers)
    yield
    del fake.serve


@contextmanager
def _hanging(fake):
    """Requests take effect, but their clients hear nothing until it is over."""
    over, serve = threading.Event(), fake.serve

    def serve_in_silence(exchange):
        exchange.end_headers = lambda: (over.wait(), type(exchange).end_headers(exchange))
        serve(exchange)

    fake.serve = serve_in_silence
    yield
    del fake.serve
    over.set()


@contextmanager
def _losing_an_answer(fake):
    fake.will_lose_answer()
    yield


@contextmanager
def _repeating(events, fake):
    for event in events[fake][-10:]:
        fake.redeliver(event)
    yield
