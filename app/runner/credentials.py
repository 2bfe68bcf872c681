"""What a tenant's runs use to prove themselves to others. A secret is checked again each time that it is used."""

import base64
from collections.abc import Collection
from contextlib import suppress
from functools import cached_property

from app.outbound import OutboundError
from app.protocol.base import Json
from app.protocol.chores import WorkspaceError
from app.protocol.options import Options, SecretRef, Values
from app.protocol.runs import GitSource
from app.runner.accepting.reach import host_outside, named_values
from app.runner.masking import Masks
from app.runner.plan import to_json, with_changed
from app.runner.sealing import Sealer, derived_key
from app.store import secrets
from app.store.database import Database, Row

_LITERAL, _MODEL_KEY = "literal", "model key"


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

    def with_sealed_values(self, options: Options) -> Options:
        """Options from a caller as they may be stored: a literal header or variable is often a credential too."""

        def seal(values: Json) -> Json:
            return values | {name: self._sealer.seal(v, _LITERAL) for name, v in values.items() if isinstance(v, str)}

        if not any(values for _, values, _ in named_values(options)):
            return options
        return Options.model_validate(with_changed(to_json(options), headers=seal, env=seal))

    async def stored(self, names: Collection[str]) -> dict[str, Row]:
        if not names:
            return {}
        return await self._database.read(lambda transaction: secrets.named(transaction, self._tenant, names))

    def learn_masks(self, stored: dict[str, Row]) -> Masks:
        for secret in stored.values():
            with suppress(ValueError):  # One that cannot be read stops only a run that uses it.
                self._open(secret)
        return self.masks

    def _open(self, secret: Row) -> str:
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
            return self._open(secret)
        if host := host_outside(url, secret.hosts):
            raise ValueError(f"{host} is not among the hosts of the secret {name!r}")
        # A value from a file often ends in a line break.
        if not ((value := self._open(secret).strip()).isascii() and value.isprintable()):
            raise ValueError(f"the secret {name!r} holds characters that a header cannot")
        return value

    def opened(self, values: Json, url: str | None, stored: dict[str, Row]) -> dict[str, str]:
        """The headers for `url` or, without one, the variables of stored options."""

        def plain(name: str, value: str | SecretRef | Json) -> str:
            if not isinstance(value, str):
                return self.reveal(SecretRef.model_validate(value).secret, url, stored)
            try:
                return self._sealer.open(value, _LITERAL)
            except ValueError as error:
                raise ValueError(f"the value of {name} cannot be read: {error}") from None

        return {name: plain(name, value) for name, value in values.items()}

    async def headers(self, values: Values, url: str) -> dict[str, str]:
        stored = await self.stored([value.secret for value in values.values() if isinstance(value, SecretRef)])
        try:
            return self.opened(values, url, stored)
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
