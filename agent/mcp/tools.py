import hashlib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from accounts import toolsets
from agent.mcp import actions, connections
from agent.models import McpCredential, McpServer
from agent.setup import secrets_in
from agent.tools import registry
from agent.tools.registry import Effect, Tool
from agent.turns.run import Run
from hermes_core.errors import Refused
from hermes_core.redaction import redact

LONGEST_NAME = 64
TOOLSET = "mcp"


@dataclass
class McpTool(Tool):
    server: McpServer
    listed: dict[str, Any]
    credentials: dict[str, str]

    def __post_init__(self) -> None:
        self.toolset = TOOLSET
        self.effect = Effect.NONE if self.listed["is_read_only"] else Effect.OUTSIDE
        name = re.sub(r"[^A-Za-z0-9_]", "_", f"mcp__{self.server.name}__{self.listed['name']}")
        digest = hashlib.sha256(name.encode()).hexdigest()[:8]
        self.name = name if len(name) <= LONGEST_NAME else f"{name[: LONGEST_NAME - 9]}_{digest}"

    @property
    def schema(self) -> dict[str, Any]:
        parameters = {"properties": {}, **self.listed["parameters"], "type": "object"}
        function = {"name": self.name, "description": self.listed["description"][:2000]}
        return {"type": "function", "function": function | {"parameters": parameters}}

    def parse(self, arguments: str) -> dict[str, Any]:
        try:
            parsed = json.loads(arguments.strip() or "{}")
        except (ValueError, RecursionError):
            parsed = None
        if not isinstance(parsed, dict):
            raise Refused("Nothing was done. The arguments must be one whole JSON object.")
        return parsed

    def call(self, run: Run, call_id: str, arguments: dict[str, Any]) -> str:
        connections.warm_up()
        secrets = secrets_in(self.credentials)
        calling = connections.call(
            self.server, self.credentials, str(run.scope.pk), self.listed["name"], arguments
        )
        try:
            result, tools = run.wait(calling)
        except connections.Unreachable as error:
            trouble = run.redact(redact(str(error), secrets))[:1000]
            actions.note_state(self.server, self.server.tools, trouble)
            raise Refused(f"The MCP server {self.server} failed: {trouble}") from None
        except Refused as refusal:
            raise Refused(redact(str(refusal), secrets)) from None
        actions.note_state(self.server, self.server.tools if self.server.is_personal else tools, "")
        text = "\n".join(map(_as_text, result.content)) or json.dumps(result.structured_content)
        if result.is_error:
            raise Refused(redact(text, secrets))
        return redact(text, secrets)


def _as_text(part: Any) -> str:
    inner = getattr(part, "resource", part)
    return getattr(inner, "text", None) or f"[{part.type} {getattr(inner, 'uri', 'left out')}]"


def wanted(server: McpServer) -> list[dict[str, Any]]:
    def matches(tool: dict[str, Any], globs: list[str]) -> bool:
        return any(fnmatchcase(tool["name"], glob) for glob in globs)

    included = (tool for tool in server.tools if matches(tool, server.include or ["*"]))
    return [tool for tool in included if not matches(tool, server.exclude)]


def offered_to(run: Run) -> Iterator[Tool]:
    for server in run.setup.servers:
        if not registry.allows(run, TOOLSET, f"{TOOLSET}-{server.name}"):
            continue
        credentials = server.credentials
        if server.is_personal:
            own = McpCredential.objects.filter(server=server, person=run.person).first()
            if own is None or run.scope.is_room:
                continue
            credentials = credentials | own.credentials
        yield from (McpTool(server, listed, credentials) for listed in wanted(server))


registry.SOURCES.append(offered_to)
toolsets.KNOWN.add(TOOLSET)
