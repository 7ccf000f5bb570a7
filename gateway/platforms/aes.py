"""Padded AES, in which several platforms send files and webhooks."""

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.padding import PKCS7


class Decryptor:
    """Raises `ValueError` if the key is malformed, or does not fit."""

    def __init__(self, key: bytes, mode: modes.CBC | modes.ECB, padded_to_bits: int = 128) -> None:
        self._cipher = Cipher(algorithms.AES(key), mode).decryptor()
        self._padding = PKCS7(padded_to_bits).unpadder()

    def update(self, chunk: bytes | bytearray) -> bytes:
        return self._padding.update(self._cipher.update(chunk))

    def finalize(self) -> bytes:
        return self._padding.update(self._cipher.finalize()) + self._padding.finalize()

    def whole(self, sealed: bytes | bytearray) -> bytes:
        return self.update(sealed) + self.finalize()
