"""Doorbells and live notes. Any of them may be lost, so every listener also polls."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterator
from contextvars import Context

from django.conf import settings
from django.db import transaction

from hermes_core import loop
from hermes_core.doorbells.exchange import Exchange, Hear
from hermes_core.doorbells.exchange import Note as Note

POLL_SECONDS = 0.9

_exchanges: dict[asyncio.AbstractEventLoop, Exchange] = {}
_about_to_ring: set[str] = set()
_ringing: set[asyncio.Task[None]] = set()


def _exchange() -> Exchange:
    if (running := asyncio.get_running_loop()) not in _exchanges:
        _exchanges[running] = _across_processes() if settings.REDIS_URL else Exchange()
    return _exchanges[running]


def _across_processes() -> Exchange:
    from hermes_core.doorbells.redis_exchange import RedisExchange  # Redis's client takes 7 MB.

    return RedisExchange()


async def send(group: str, note: Note) -> None:
    await _exchange().send(group, note)


def ring(group: str) -> None:
    """Tell the group to look at the database, once the current transaction has committed."""
    transaction.on_commit(lambda: _ring_from_thread(group))


def _ring_from_thread(group: str) -> None:
    exchange = _exchanges.get(loop.get())
    if exchange is None or exchange.is_heard(group):
        loop.get().call_soon_threadsafe(_ring_soon, group, context=Context())


def _ring_soon(group: str) -> None:
    """Rings that come together, as one transaction's do, go out as one."""
    if group not in _about_to_ring:
        _about_to_ring.add(group)
        _ringing.add(task := asyncio.create_task(_ring_now(group)))
        task.add_done_callback(_ringing.discard)


async def _ring_now(group: str) -> None:
    _about_to_ring.discard(group)
    await send(group, {"type": "ring"})


@contextlib.contextmanager
def hearing(group: str, hear: Hear) -> Iterator[None]:
    """Pass on the group's notes meanwhile, through any outage of Redis. For the event loop."""
    (exchange := _exchange()).join(group, hear)
    try:
        yield
    finally:
        exchange.leave(group, hear)


async def listen(group: str, hear: Hear) -> None:
    """Until cancelled."""
    with hearing(group, hear):
        await asyncio.Event().wait()


class Doorbell:
    def __init__(self) -> None:
        self._rung = asyncio.Event()

    def ring(self) -> None:
        self._rung.set()

    async def wait(self, seconds: float = POLL_SECONDS) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._rung.wait()
        self._rung.clear()

    @contextlib.asynccontextmanager
    async def wired_to(self, group: str) -> AsyncIterator["Doorbell"]:
        def hear(note: Note) -> None:
            if note["type"] == "ring":
                self.ring()

        with hearing(group, hear):
            yield self
