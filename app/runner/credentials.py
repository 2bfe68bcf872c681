"""What a tenant's runs use to prove themselves to others."""

import base64
import hmac

from app.protocol.options import Values
from app.protocol.runs import GitSource


class Credentials:
    def __init__(self, secret_key: str, tenant: str) -> None:
        self._secret_key, self._tenant = secret_key, tenant

    @property
    def signing_secret(self) -> str:
        """The Standard Webhooks secret of the tenant's handlers and webhooks."""
        digest = hmac.digest(self._secret_key.encode(), f"signing:{self._tenant}".encode(), "sha256")
        return "whsec_" + base64.b64encode(digest).decode()

    async def headers(self, values: Values, url: str) -> dict[str, str]:
        return {name: value for name, value in values.items() if isinstance(value, str)}

    async def git_authorization(self, git: GitSource) -> str | None:
        return None
