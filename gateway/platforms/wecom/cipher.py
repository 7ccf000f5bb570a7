"""WeCom's AES-256-CBC, for a bot's files and an app's callbacks."""

from base64 import b64decode

from cryptography.hazmat.primitives.ciphers.modes import CBC

from gateway.platforms.aes import Decryptor

PADDED_TO_BITS = 256  # Twice AES's own block.


def decryptor_for(key_text: str) -> Decryptor:
    key = b64decode(key_text.rstrip("=") + "=")
    return Decryptor(key, CBC(key[:16]), PADDED_TO_BITS)
