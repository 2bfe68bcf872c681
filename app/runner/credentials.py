"""What a tenant's runs use to prove themselves to others. A secret is checked again each time that it is used."""

import base64
from collections.abc import Collection
from functools import cached_property

from app.outbound import OutboundError
from app.protocol.base import Json
from app.protocol.chores import WorkspaceError
from app.protocol.options import Options, SecretRef, Values
from app.protocol.runs import GitSource
from app.runner.accepting.reach import host_outside, targets
from app.runner.masking import Masks
from app.runner.plan import to_json, with_changed
from app.runner.sealing import Sealer, derived_key
from app.store import secrets
from app.store.database import Database, Row

_HEADER, _MODEL_KEY = "header", "model key"


class Credentials:
    def __init__(self, secret_key: str, tenant: str, database: Database) -> None:
        self._secret_key, self._tenant, self._database = secret_key, tenant, database
        self.masks = Masks()
        """Of every secret that was opened through this object."""

    @cached_property
    def _sealer(self) -> Sealer:
        return Sealer(self._secret_key, self._tenant)

    @property
    def signing_secret(self) -> str:
        """The Standard Webhooks secret of the tenant's handlers and webhooks."""
        return "whsec_" + base64.b64encode(derived_key(self._secret_key, f"signing:{self._tenant}")).decode()

    def seal_secret(self, name: str, value: str) -> str:
        return self._sealer.seal(value, f"secret:{name}")

    def seal_model_key(self, value: str) -> str:
        return self._sealer.seal(value, _MODEL_KEY)

    def model_key(self, sealed: str) -> str:
        try:
            return self._sealer.open(sealed, _MODEL_KEY)
        except ValueError as error:
            raise ValueError(f"the tenant's model key cannot be read: {error}") from None

    def with_sealed_headers(self, options: Options) -> Options:
        """Options from a caller as they may be stored: a literal header is as a rule a credential too."""

        def seal(values: Json) -> Json:
            return values | {name: self._sealer.seal(v, _HEADER) for name, v in values.items() if isinstance(v, str)}

        if not any(target.headers for target in targets(options).values()):
            return options
        return Options.model_validate(with_changed(to_json(options), headers=seal))

    async def stored(self, names: Collection[str]) -> dict[str, Row]:
        if not names:
            return {}
        return await self._database.read(lambda transaction: secrets.named(transaction, self._tenant, names))

    def open(self, secret: Row) -> str:
        try:
            value = self._sealer.open(secret.sealed, f"secret:{secret.name}")
        except ValueError as error:
            raise ValueError(f"the secret {secret.name!r} cannot be read: {error}") from None
        self.masks.add(secret.name, value)
        return value

    def reveal(self, name: str, url: str | None, stored: dict[str, Row]) -> str:
        """The secret's value for a request to `url` or, without one, for a variable. Raises ValueError with why not."""
        if (secret := stored.get(name)) is None:
            raise ValueError(f"there is no secret named {name!r}. Store it with PUT /secrets/{{name}}")
        if url is None:
            if not secret.allow_env:
                raise ValueError(f"the agent can read `env`, and the secret {name!r} was stored without allow_env")
            return self.open(secret)
        if host := host_outside(url, secret.hosts):
            raise ValueError(f"{host} is not among the hosts of the secret {name!r}")
        # A value from a file often ends in a line break.
        if not ((value := self.open(secret).strip()).isascii() and value.isprintable()):
            raise ValueError(f"the secret {name!r} holds characters that a header cannot")
        return value

    async def headers(self, values: Values, url: str) -> dict[str, str]:
        """For the headers of stored options."""
        stored = await self.stored([value.secret for value in values.values() if isinstance(value, SecretRef)])

        def plain(value: str | SecretRef) -> str:
            return (
                self._sealer.open(value, _HEADER) if isinstance(value, str) else self.reveal(value.secret, url, stored)
            )

        try:
            return {name: plain(value) for name, value in values.items()}
        except ValueError as error:
            raise OutboundError(f"a header cannot be sent: {error}", refused=True) from None

    async def git_authorization(self, git: GitSource) -> str | None:
        """The secret is a whole header value, `user:password`, or a bare token."""
        if not git.secret:
            return None
        try:
            value = self.reveal(git.secret, git.url, await self.stored([git.secret]))
        except ValueError as error:
            raise WorkspaceError("clone_failed", str(error)) from None
        if value.lower().startswith(("basic ", "bearer ")):
            return value
        return "Basic " + base64.b64encode((value if ":" in value else f"x-access-token:{value}").encode()).decode()
