"""The two ways in: Socket Mode, and signed requests."""

import hmac
from typing import Any

from django.http import HttpRequest
from django.utils.crypto import constant_time_compare
from django.utils.translation import gettext as _

from gateway.contract import BadCredentials, Json, Line, parsed
from gateway.platforms import checks
from gateway.platforms.slack.catch_up import CatchUp, step_seconds
from gateway.platforms.slack.reception import Reception
from gateway.sockets import Socket

SIGNED_FOR_SECONDS = 300


class SocketMode(Socket):
    def __init__(self, line: Line, reception: Reception, account: str) -> None:
        super().__init__(line)
        self._reception, self._account = reception, account

    async def receive_json(self, content: Any, **_options: Any) -> None:
        if "envelope_id" in content:
            await self._take(content)
        elif content["type"] == "hello":
            catch_up = CatchUp(self._reception, self.line)
            await catch_up.start()
            await self.ready(self._account)
            self.every(step_seconds(), catch_up.step)
        elif content["type"] == "disconnect":
            if content.get("reason") == "link_disabled":
                raise BadCredentials(_("Socket Mode is off. Turn it on in the app's settings."))
            await self.close()  # Slack renews connections every few hours.

    async def _take(self, envelope: Json) -> None:
        arrival = await self._reception.prepare(envelope["payload"])
        await self.line.store(arrival.events, arrival.notes)
        answer = {"payload": arrival.answer} if arrival.answer else {}
        await self.send_json({"envelope_id": envelope["envelope_id"], **answer})


def signature(secret: str, timestamp: str, body: bytes) -> str:
    signed = f"v0:{timestamp}:".encode() + body
    return "v0=" + hmac.new(secret.encode(), signed, "sha256").hexdigest()


def is_signed(request: HttpRequest, secret: str) -> bool:
    timestamp = request.headers.get("X-Slack-Request-Timestamp", "")
    if not (secret and checks.is_recent(timestamp, SIGNED_FOR_SECONDS)):
        return False
    return constant_time_compare(
        request.headers.get("X-Slack-Signature", ""), signature(secret, timestamp, request.body)
    )


def payload_of(request: HttpRequest) -> Json:
    """An event is JSON, a slash command is a form, and a press is JSON inside a form."""
    if request.content_type == "application/json":
        return dict(parsed(request.body))
    form = request.POST.dict()
    return dict(parsed(str(form["payload"]))) if "payload" in form else form
