"""Encryption at rest, and the other keys that are derived from the service's secret key."""

import base64
import hmac
import os

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

_NONCE_BYTES = 12


def derived_key(secret_key: str, purpose: str) -> bytes:
    return hmac.digest(secret_key.encode(), purpose.encode(), "sha256")


class Sealer:
    """AES-256-GCM under a key of the tenant's own. A value opens only with the label that it was sealed with."""

    def __init__(self, secret_key: str, tenant: str) -> None:
        self._cipher = AESGCM(derived_key(secret_key, f"sealing:{tenant}"))

    def seal(self, value: str, label: str) -> str:
        nonce = os.urandom(_NONCE_BYTES)
        return base64.b64encode(nonce + self._cipher.encrypt(nonce, value.encode(), label.encode())).decode()

    def open(self, sealed: str, label: str) -> str:
        try:
            data = base64.b64decode(sealed)
            return self._cipher.decrypt(data[:_NONCE_BYTES], data[_NONCE_BYTES:], label.encode()).decode()
        except (InvalidTag, ValueError):
            raise ValueError("it was stored under another RUNYARD_SECRET_KEY, and must be given again") from None
