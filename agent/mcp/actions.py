"""Every change to MCP servers and their credentials."""

import re

from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils.translation import gettext as _

from accounts import audit
from accounts.actor import Actor
from accounts.rights import Right
from agent.mcp import connections
from agent.models import McpCredential, McpServer
from agent.setup import secrets_in
from hermes_core import loop, snapshots
from hermes_core.errors import Refused
from hermes_core.redaction import redact
from hermes_core.text import storable


def _require_manager(server: McpServer, by: Actor) -> None:
    by.require(Right.MANAGE_AGENT)
    by.require_unlocked(server.variable)
    if server.command or McpServer.objects.filter(pk=server.pk).exclude(command="").exists():
        by.require_admin()


def _check(server: McpServer, credentials: dict[str, str]) -> None:
    allowed = re.compile(r"[ -~]*" if server.url else r"[^\0]*")
    if not all(map(allowed.fullmatch, credentials.values())):
        raise ValidationError(_("A header's value has only ASCII characters."))


@transaction.atomic
def save_server(server: McpServer, credentials: dict[str, str] | None = None, *, by: Actor) -> None:
    """None keeps the stored credentials, but never for a new address: that would give them away."""
    _require_manager(server, by)
    stored = McpServer.objects.filter(pk=server.pk)
    if stored.exclude(url=server.url, command=server.command).exists():
        if credentials is None and server.credentials:
            raise ValidationError(_("The address has changed, so enter the credentials again."))
        McpCredential.objects.filter(server=server).delete()
        server.tools = []
    server.credentials = server.credentials if credentials is None else credentials
    _check(server, server.credentials)
    audit.save("mcp_server", server, by=by, address=server.url, is_stdio=bool(server.command))


@transaction.atomic
def remove_server(server: McpServer, *, by: Actor) -> None:
    _require_manager(server, by)
    audit.delete("mcp_server", server, by=by)


def list_tools(server: McpServer, *, by: Actor) -> int:
    """Connect, and store what the server offers. Returns how many tools that is."""
    by.require(Right.MANAGE_AGENT)
    own = McpCredential.objects.filter(server=server, person=by.user).first()
    return _list(server, server.credentials | (own.credentials if own else {}))


def _list(server: McpServer, credentials: dict[str, str]) -> int:
    connections.warm_up()
    try:
        tools = loop.run(connections.list_tools(server, credentials))
    except connections.Unreachable as error:
        trouble = redact(str(error), secrets_in(credentials))[:1000]
        note_state(server, server.tools, trouble)
        raise Refused(_("The server failed. %s") % trouble) from None
    note_state(server, tools, "")
    return len(tools)


def note_state(server: McpServer, tools: connections.Listed, trouble: str) -> None:
    if (tools, trouble) != (server.tools, server.trouble):
        with transaction.atomic():
            McpServer.objects.filter(pk=server.pk).update(tools=tools, trouble=storable(trouble))
            snapshots.move_on()


def save_credential(credential: McpCredential, *, by: Actor) -> None:
    if credential.person != by.user:
        by.require(Right.MANAGE_PEOPLE)
    server = credential.server
    if not server.is_personal:
        raise Refused(_("That server uses the team's credentials."))
    # A variable such as PATH or NODE_OPTIONS would run a program of one's own on the worker.
    if server.command and (unknown := credential.credentials.keys() - server.credentials.keys()):
        raise Refused(_("An admin has not listed %s for this server.") % ", ".join(sorted(unknown)))
    _check(server, credential.credentials)
    if not server.tools:
        _list(server, server.credentials | credential.credentials)
    with transaction.atomic():
        audit.save("mcp_credential", credential, by=by)


@transaction.atomic
def remove_credential(credential: McpCredential, *, by: Actor) -> None:
    if credential.person != by.user:
        by.require(Right.MANAGE_PEOPLE)
    audit.delete("mcp_credential", credential, by=by)
