"""Fetching a file needs only the key in its message, so any process can, without the sidecar."""

import asyncio
import hmac
from base64 import b64decode
from collections.abc import Mapping
from contextlib import aclosing

from cryptography.hazmat.primitives.ciphers.modes import CBC
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from django.utils.translation import gettext as _
from httpx import AsyncClient

from gateway import http
from gateway.contract import LARGEST_FILE, Rejected
from gateway.platforms.aes import Decryptor

MAC_BYTES = 10
MOST_PADDING = 16


async def fetch(client: AsyncClient, server: str, reference: Mapping[str, str]) -> bytes:
    """Only from `server`. The sender wrote the path, and could have named any host."""
    if not (path := reference["path"]).startswith("/") or not path.isprintable():
        raise Rejected(_("Its message does not say where the file is."))
    sealed = bytearray()
    async with aclosing(http.download(client, server + path)) as chunks:
        async for chunk in chunks:
            sealed += chunk
            if len(sealed) > LARGEST_FILE + MOST_PADDING + MAC_BYTES:
                raise Rejected(_("It is larger than the limit of 50 MB."))
    try:
        return await asyncio.to_thread(_unseal, sealed, reference["key"], reference["kind"])
    except ValueError:
        raise Rejected(_("The file is damaged, or not the one that was sent.")) from None


def _unseal(sealed: bytearray, key: str, kind: str) -> bytes:
    keys = HKDF(SHA256(), 80, None, f"WhatsApp {kind} Keys".encode()).derive(b64decode(key))
    iv, cipher_key, mac_key = keys[:16], keys[16:48], keys[48:]
    body, mac = sealed[:-MAC_BYTES], sealed[-MAC_BYTES:]
    if not hmac.compare_digest(hmac.digest(mac_key, iv + body, "sha256")[:MAC_BYTES], mac):
        raise ValueError
    return Decryptor(cipher_key, CBC(iv)).whole(body)
