"""The operator's models file."""

import tomllib
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    HttpUrl,
    PositiveInt,
    StringConstraints,
    ValidationError,
    model_validator,
)

from app.gateway.prices import Price, Rates, nano

ProviderType = Literal["anthropic", "bedrock", "bedrock-mantle", "aws", "vertex", "google-cloud", "foundry", "openai"]

BUILT_IN = "anthropic"
"""The provider that is there without a file."""

_KEYS: dict[ProviderType, set[str]] = {
    "anthropic": {"api_key_env"},
    "bedrock": {"api_key_env", "region", "profile"},
    "bedrock-mantle": {"api_key_env", "region", "profile"},
    "aws": {"api_key_env", "region", "profile", "workspace_id"},
    "vertex": {"region", "project"},
    "google-cloud": {"region", "project", "workspace_id"},
    "foundry": {"api_key_env", "resource"},
    "openai": {"api_key_env"},
}


def checked_url(text: str) -> str:
    url = HttpUrl(text)
    if url.username or url.password or url.query or url.fragment:
        raise ValueError("a base URL holds no user, password, query or fragment")
    return str(url).rstrip("/")


Name = Annotated[str, StringConstraints(min_length=1)]
Usd = Annotated[Decimal, Field(ge=0, le=1_000_000)]


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, str_strip_whitespace=True)


class ProviderConfig(Table):
    type: ProviderType
    base_url: Annotated[str, AfterValidator(checked_url)] | None = None
    small_model: Name | None = None
    # Upper case only: errors name the variable, and must not repeat a key that was pasted here by mistake.
    api_key_env: Annotated[str, StringConstraints(pattern=r"^[A-Z_][A-Z0-9_]*$")] | None = None
    region: Name | None = None
    profile: Name | None = None
    project: Name | None = None
    workspace_id: Name | None = None
    resource: Name | None = None

    @model_validator(mode="after")
    def _fits_its_type(self) -> Self:
        if stray := self.model_fields_set - _KEYS[self.type] - {"type", "base_url", "small_model"}:
            raise ValueError(f"a provider of type {self.type} takes no {', '.join(sorted(stray))}")
        if self.type == "openai" and not self.base_url:
            raise ValueError("base_url is required, such as http://localhost:11434/v1")
        return self


class RatesConfig(Table):
    """USD for a million tokens."""

    input: Usd
    output: Usd
    cache_read: Usd | None = None
    cache_write: Usd | None = None
    cache_write_1h: Usd | None = None

    def rates(self, above: int) -> Rates:
        """A cache rate that is left out errs on the dear side, so that a budget still holds."""
        read = self.input if self.cache_read is None else self.cache_read
        write = self.input * Decimal("1.25") if self.cache_write is None else self.cache_write
        write_1h = self.input * 2 if self.cache_write_1h is None else self.cache_write_1h
        return Rates(above, *map(nano, (self.input, self.output, read, write, write_1h)))


class LongContextConfig(RatesConfig):
    above: PositiveInt


class PriceConfig(RatesConfig):
    web_search: Usd = Decimal("0.01")
    long_context: LongContextConfig | None = None

    def price(self) -> Price:
        long = [self.long_context.rates(self.long_context.above)] if self.long_context else []
        return Price((self.rates(0), *long), nano(self.web_search))


class ModelConfig(Table):
    like: Name | None = None
    context_window: PositiveInt | None = None
    max_output: PositiveInt | None = None
    web_search: bool | None = None
    price: PriceConfig | None = None


class Config(Table):
    default_provider: Name = BUILT_IN
    default_model: Name | None = None
    providers: dict[Annotated[str, StringConstraints(pattern=r"^[\w.-]+$")], ProviderConfig] = Field(
        default_factory=dict, validate_default=True
    )
    aliases: dict[Name, Name] = Field(default_factory=dict)
    models: dict[Name, ModelConfig] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _names_what_exists(self) -> Self:
        self.providers.setdefault(BUILT_IN, ProviderConfig(type="anthropic"))
        if self.providers[BUILT_IN].type != "anthropic":
            raise ValueError(f"providers.{BUILT_IN}.type: this name is kept for type anthropic")
        if self.default_provider not in self.providers:
            raise ValueError(f"default_provider: there is no [providers.{self.default_provider}]")
        if self.providers[self.default_provider].type == "openai" and not self.default_model:
            raise ValueError("default_model: required when the default provider is of type openai")
        return self


def load(path: Path | None) -> Config:
    """Raises ValueError, naming the key at fault."""
    try:
        return Config.model_validate(tomllib.loads(path.read_text("utf-8-sig"), parse_float=Decimal) if path else {})
    except ValidationError as error:
        faults = ((".".join(map(str, f["loc"])), f["msg"].removeprefix("Value error, ")) for f in error.errors())
        raise ValueError("; ".join(f"{key}: {fault}" if key else fault for key, fault in faults)) from None
    except OSError as error:
        raise ValueError(error.strerror) from None
