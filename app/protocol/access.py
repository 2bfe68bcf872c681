"""What callers send about tenants, keys, secrets, profiles and browser tokens."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field, StringConstraints
from pydantic.alias_generators import to_snake

from app.protocol.base import Shape
from app.protocol.options import SESSION_CHOICE, Mode, Name, Options

KeyScope = Literal["run", "read", "manage"]
Grant = Literal["prompt", "approve", "cancel", "files"]

Count = Annotated[int, Field(ge=0, le=10**9)]
Usd = Annotated[float, Field(ge=0, le=1e9)]
Names = Annotated[list[Name], Field(max_length=1000)]


class Limits(Shape):
    """What a tenant may use. One that is left out, or null, does not bind."""

    max_active_runs: Count | None = None
    max_queued_runs: Count | None = Field(None, description="Without it, RUNYARD_MAX_QUEUED_RUNS applies")
    monthly_usd: Usd | None = None
    user_daily_usd: Usd | None = None
    tools: Names | None = None
    modes: Annotated[list[Mode], Field(min_length=1)] | None = None
    models: Annotated[Names, Field(min_length=1)] | None = None
    hosts: Names | None = None


class NewTenant(Shape):
    name: Name
    limits: Limits = Limits()


class TenantChange(Shape):
    name: Name | None = None
    limits: Limits = Field(Limits(), description="Those that are named change, and null lifts one")


class NewKey(Shape):
    scopes: list[KeyScope] = Field(["run", "read"], min_length=1)
    name: Name | None = None


MAX_SECRET_CHARS = 65_536
SecretValue = Annotated[str, StringConstraints(min_length=1, max_length=MAX_SECRET_CHARS, pattern=r"^[^\x00]*$")]


class NewSecret(Shape):
    value: SecretValue
    hosts: Names = Field(default_factory=list, description="The only hosts that it is sent to")
    allow_env: bool = Field(False, description="Whether it may stand in `env`, where the agent can read it")


class NewModelKey(Shape):
    value: Annotated[str, StringConstraints(strip_whitespace=True, max_length=1024, pattern=r"^\s*[!-~]+\s*$")]


def _option_name(given: str) -> str:
    if (name := to_snake(given)) not in Options.model_fields or name in SESSION_CHOICE:
        raise ValueError(f"{given!r} is not an option that a profile can hold")
    return name


class NewProfile(Shape):
    options: Options = Options()
    locked: list[Annotated[str, AfterValidator(_option_name)]] = Field(
        default_factory=list, description="The options that a run may not set"
    )


class NewToken(Shape):
    grants: list[Grant] = Field(default_factory=list)
    ttl_s: float = Field(900, gt=0, le=3600)
    profile: Name | None = Field(None, description="The profile of the runs that it starts")
