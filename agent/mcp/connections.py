"""Connections to MCP servers. Each scope has its own, so a server's state never crosses people."""

import asyncio
import hashlib
import json
import shlex
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import TYPE_CHECKING, Any

from agent import errands
from agent.models import McpServer
from hermes_core.errors import Refused
from hermes_core.text import storable

if TYPE_CHECKING:
    from mcp import Client

CONNECT_SECONDS = 60
IDLE_SECONDS = 300
MOST_OPEN = 32
MOST_TOOLS = 500

Listed = list[dict[str, Any]]


class Unreachable(Refused):
    """The text may quote credentials, so it is redacted before anyone sees it."""


def warm_up() -> None:
    """Call on a thread: the loop would stand still during the import."""
    import mcp  # noqa: F401


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return f"{type(error).__name__}: {error}"


@asynccontextmanager
async def _connected(server: McpServer, credentials: dict[str, str]) -> AsyncIterator["Client"]:
    import httpx2
    from mcp import Client, StdioServerParameters, stdio_client
    from mcp.client.streamable_http import streamable_http_client

    with tempfile.TemporaryFile("w+", errors="replace") as errors:
        try:
            async with AsyncExitStack() as stack:
                if server.url:
                    http = httpx2.AsyncClient(headers=credentials, timeout=server.seconds)
                    await stack.enter_async_context(http)
                    transport: Any = streamable_http_client(server.url, http_client=http)
                else:
                    # Of our own environment, the SDK passes on only PATH, HOME and the like.
                    program, *args = shlex.split(server.command)
                    process = StdioServerParameters(command=program, args=args, env=credentials)
                    transport = stdio_client(process, errors)
                yield await stack.enter_async_context(Client(transport))
        except Exception as error:  # noqa: BLE001  The SDK lets through whatever its transport raises.
            errors.seek(0)
            raise Unreachable(f"{_cause(error)} {errors.read(100_000).strip()}".strip()) from None


async def _list(client: "Client") -> Listed:
    tools, cursor = [], None
    while True:
        page = await client.list_tools(cursor=cursor)
        tools += [
            {
                "name": tool.name,
                "description": tool.description or "",
                "parameters": tool.input_schema,
                "is_read_only": bool(tool.annotations and tool.annotations.read_only_hint),
            }
            for tool in page.tools
        ]
        if not (cursor := page.next_cursor) or len(tools) >= MOST_TOOLS:
            return [_storable(tool) for tool in tools[:MOST_TOOLS]]


def _storable(data: Any) -> Any:
    if isinstance(data, dict):
        return {storable(name): _storable(value) for name, value in data.items()}
    if isinstance(data, list):
        return [_storable(item) for item in data]
    return storable(data) if isinstance(data, str) else data


async def list_tools(server: McpServer, credentials: dict[str, str]) -> Listed:
    try:
        async with asyncio.timeout(CONNECT_SECONDS), _connected(server, credentials) as client:
            return await _list(client)
    except TimeoutError:
        raise Unreachable("It did not answer within a minute.") from None


class Connection:
    """A task of its own holds it, because the SDK must be entered and left in one."""

    def __init__(self, key: str, server: McpServer, credentials: dict[str, str]) -> None:
        self.ready: asyncio.Future[Client] = asyncio.Future()
        self.tools: Listed = []
        self.calls = 0
        self.used_at = time.monotonic()
        self._key = key
        self._task = errands.house(self._hold(server, credentials))

    async def _hold(self, server: McpServer, credentials: dict[str, str]) -> None:
        try:
            async with _connected(server, credentials) as client:
                self.tools = await _list(client)
                self.ready.set_result(client)
                while self.calls or time.monotonic() - self.used_at < IDLE_SECONDS:  # noqa: ASYNC110
                    await asyncio.sleep(5)
                self._forget()
        except Unreachable as error:
            if not self.ready.done():
                self.ready.set_exception(error)
        finally:
            self._forget()

    def _forget(self) -> None:
        if _open.get(self._key) is self:
            del _open[self._key]

    def close(self) -> None:
        self._forget()
        self._task.cancel()


_open: dict[str, Connection] = {}


def _connection(server: McpServer, credentials: dict[str, str], scope: str) -> Connection:
    facts = [server.name, server.url, server.command, credentials, scope]
    if (key := hashlib.sha256(json.dumps(facts).encode()).hexdigest()) not in _open:
        idle = [connection for connection in _open.values() if not connection.calls]
        if len(_open) >= MOST_OPEN and idle:
            min(idle, key=lambda connection: connection.used_at).close()
        _open[key] = Connection(key, server, credentials)
    return _open[key]


async def call(
    server: McpServer, credentials: dict[str, str], scope: str, name: str, arguments: dict[str, Any]
) -> tuple[Any, Listed]:
    """Returns the result, and the tools that the server listed when this connection began."""
    from mcp import MCPError
    from mcp.types import INVALID_PARAMS

    connection = _connection(server, credentials, scope)
    connection.calls += 1
    try:
        client = await asyncio.wait_for(asyncio.shield(connection.ready), CONNECT_SECONDS)
        result = await asyncio.wait_for(client.call_tool(name, arguments), server.seconds)
        return result, connection.tools
    except Unreachable:
        raise
    except Exception as error:  # noqa: BLE001  As above.
        if isinstance(error, MCPError) and error.code == INVALID_PARAMS:
            raise Refused(str(error)) from None
        connection.close()
        raise Unreachable(_cause(error)) from None
    finally:
        connection.calls -= 1
        connection.used_at = time.monotonic()
