"""AES-GCM for what must be stored but never read by a person: requests, responses and tokens."""

import os

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from adapters.services import Service, Services
from adapters.settings import Settings
from genjin.errors import GenjinError, InvalidInput

_FORMAT = b"\x01"
_KEY_ID_BYTES = 4
_NONCE_BYTES = 12
_SHORTEST_SECRET = 16


class SealError(GenjinError):
    pass


def secret_keys(settings: Settings) -> list[str]:
    """The present key, then those that it replaced."""
    present = settings.required("secret_key")
    if len(present) < _SHORTEST_SECRET:
        raise InvalidInput(f"secret_key needs {_SHORTEST_SECRET} characters or more: use `openssl rand -hex 32`")
    return [present, *(key.get_secret_value() for key in settings.previous_secret_keys)]


def derive_key(secret: str, purpose: str, length: int = 32) -> bytes:
    return HKDF(SHA256(), length, salt=None, info=f"genjin {purpose}".encode()).derive(secret.encode())


class Sealer(Service):
    """A sealed value is: format byte, key id, nonce, ciphertext."""

    def __init__(self, services: Services) -> None:
        self._ciphers = {
            _FORMAT + derive_key(secret, "key id", _KEY_ID_BYTES): AESGCM(derive_key(secret, "sealing"))
            for secret in secret_keys(services.settings)
        }
        self._header = next(iter(self._ciphers))

    def seal(self, plain: bytes) -> bytes:
        nonce = os.urandom(_NONCE_BYTES)
        return self._header + nonce + self._ciphers[self._header].encrypt(nonce, plain, self._header)

    def open(self, sealed: bytes) -> bytes:
        header, rest = sealed[: len(self._header)], sealed[len(self._header) :]
        try:
            return self._ciphers[header].decrypt(rest[:_NONCE_BYTES], rest[_NONCE_BYTES:], header)
        except KeyError, InvalidTag:
            raise SealError(
                "a stored value was sealed with another secret_key: list that key in previous_secret_keys"
            ) from None

    def is_current(self, sealed: bytes) -> bool:
        return sealed.startswith(self._header)
