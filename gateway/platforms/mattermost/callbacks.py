"""Presses and slash commands, which Mattermost posts to our site.

Each must bring two proofs. A secret shows that it was meant for us: the command's token, or the
sealed value that the server keeps from clients. The server's signature shows who did it, so that
not even someone who has seen that secret can act as another.
"""

import time
from base64 import b64decode
from typing import Any

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from django.core import signing
from django.http import HttpRequest
from django.utils.crypto import constant_time_compare

from gateway.contract import MALFORMED, Json, Outgoing, RawEvent, parsed
from gateway.platforms.mattermost.api import Api

FRESH_SECONDS = 300
NAMED = ("user_id", "channel_id", "trigger_id")


class Unproven(Exception):
    """The request may have come from anyone."""


def card(message: Outgoing, url: str) -> Json:
    """The message's buttons, which call `url`."""
    place = {"channel_id": message.chat_id, "root_id": message.thread_id}
    seal = _signer(url).sign_object
    actions = [
        {
            "id": f"choice{number}",
            "type": "button",
            "name": button.label,
            "integration": {"url": url, "context": {"seal": seal(place | {"value": button.value})}},
        }
        for number, button in enumerate(message.buttons)
    ]
    return {"actions": actions}


def press_in(request: HttpRequest, url: str) -> Json:
    try:
        body = parsed(request.body)
        sealed = _signer(url).unsign_object(body["context"]["seal"])
        press = {name: str(body[name]) for name in (*NAMED, "post_id")}
    except (signing.BadSignature, *MALFORMED):
        raise Unproven from None
    if press["channel_id"] != sealed["channel_id"]:
        raise Unproven
    return press | dict(sealed)


def command_in(request: HttpRequest, tokens: str) -> Json:
    given = request.POST.get("token", "")
    if not (given and any(constant_time_compare(given, each) for each in tokens.split(","))):
        raise Unproven
    return {name: request.POST.get(name, "") for name in (*NAMED, "text", "root_id")}


async def event_of(kind: str, about: Json, api: Api) -> RawEvent:
    """Raises `Rejected` where the bot is no member, such as in two other people's direct chat."""
    config = await api.call("GET", "config", "client", params={"format": "old"})
    key = serialization.load_der_public_key(b64decode(config["AsymmetricSigningPublicKey"]))
    nonce = _nonce_of(about["trigger_id"], about["user_id"], key)
    await api.call("GET", "channels", about["channel_id"], "members", "me")
    channel = await api.call("GET", "channels", about["channel_id"])
    user = await api.call("GET", "users", about["user_id"])
    event = {"kind": kind, "about": about, "channel": channel, "user": user}
    return RawEvent(f"trigger:{nonce}", event)


def _nonce_of(trigger_id: str, user_id: str, key: Any) -> str:
    """A trigger id is `<nonce>:<user>:<milliseconds>:<signature>`, in base64."""
    try:
        nonce, user, made_at, signature = b64decode(trigger_id).decode().split(":")
        signed = f"{nonce}:{user}:{made_at}:".encode()
        key.verify(b64decode(signature), signed, ec.ECDSA(hashes.SHA256()))
    except (ValueError, InvalidSignature):
        raise Unproven from None
    if user != user_id or abs(time.time() - int(made_at) / 1000) > FRESH_SECONDS:
        raise Unproven
    return nonce


def _signer(url: str) -> signing.Signer:
    return signing.Signer(salt=f"mattermost.button {url}")
