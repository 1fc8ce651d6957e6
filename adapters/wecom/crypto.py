"""The signature and cipher around every callback."""

import base64
import functools
import hashlib
import hmac
import os

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from genjin.errors import InvalidInput

# WeCom pads to 32 bytes, twice AES's block, so a stock PKCS#7 unpadder refuses half of its messages.
_PAD_BLOCK = 32
_PREFIX_BYTES = 16
_HEADER_BYTES = _PREFIX_BYTES + 4
_WRONG_KEY = "the callback cannot be decrypted: aes_key differs from the EncodingAESKey in WeCom's console"


class CallbackCipher:
    def __init__(self, token: str, aes_key: str, receive_id: str) -> None:
        key = base64.b64decode(aes_key + "=")
        self._cipher = Cipher(algorithms.AES(key), modes.CBC(key[:16]))
        self._token = token
        self._receive_id = receive_id.encode()

    def sign(self, timestamp: str, nonce: str, encrypted: str) -> str:
        return hashlib.sha1("".join(sorted((self._token, timestamp, nonce, encrypted))).encode()).hexdigest()

    def has_signed(self, signature: str, timestamp: str, nonce: str, encrypted: str) -> bool:
        return hmac.compare_digest(self.sign(timestamp, nonce, encrypted).encode(), signature.encode())

    def decrypt(self, encrypted: str) -> bytes:
        decryptor = self._cipher.decryptor()
        try:
            padded = decryptor.update(base64.b64decode(encrypted)) + decryptor.finalize()
        except ValueError:
            raise InvalidInput("the callback's ciphertext is not whole blocks in Base64") from None
        if not padded or not 1 <= padded[-1] <= _PAD_BLOCK:
            raise InvalidInput(_WRONG_KEY)
        plain = padded[: -padded[-1]]
        end = _HEADER_BYTES + int.from_bytes(plain[_PREFIX_BYTES:_HEADER_BYTES], "big")
        if end > len(plain):
            raise InvalidInput(_WRONG_KEY)
        if plain[end:] != self._receive_id:
            raise InvalidInput("the callback's receive id is wrong: it is meant for another corp_id")
        return plain[_HEADER_BYTES:end]

    def encrypt(self, message: bytes, prefix: bytes | None = None) -> str:
        plain = (prefix or os.urandom(_PREFIX_BYTES)) + len(message).to_bytes(4, "big") + message + self._receive_id
        pad = _PAD_BLOCK - len(plain) % _PAD_BLOCK
        encryptor = self._cipher.encryptor()
        return base64.b64encode(encryptor.update(plain + bytes([pad]) * pad) + encryptor.finalize()).decode()


cipher_for = functools.cache(CallbackCipher)
