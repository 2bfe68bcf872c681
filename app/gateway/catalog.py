"""Turns the names that callers use into models."""

from functools import lru_cache

from app.gateway.config import BUILT_IN, Config, ModelConfig, ProviderType
from app.gateway.listings import listing, seller_at
from app.gateway.models import OPENAI_TRAITS, Model, claude_traits

FAMILIES = {"opus": "claude-opus-5-6", "sonnet": "claude-sonnet-5-6", "haiku": "claude-haiku-5-5"}

_ID_PREFIXES: dict[ProviderType, str] = {"bedrock": "global.anthropic.", "bedrock-mantle": "anthropic."}
_SELLERS: dict[ProviderType, str] = {"bedrock": "aws", "bedrock-mantle": "aws", "vertex": "google", "foundry": "azure"}
_WITHOUT_SEARCH: set[ProviderType] = {"bedrock", "bedrock-mantle", "openai"}


class Catalog:
    """A name is an alias, `PROVIDER/ID`, or an id on the default provider."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._default = config.default_model or "opus"
        self._overrides: dict[tuple[str, str], ModelConfig] = {}
        for alias, target in config.aliases.items():
            if target != alias and target in config.aliases:
                raise ValueError(f"aliases.{alias}: {target} is an alias too; name the model itself")
        for name, overrides in config.models.items():
            provider, remote_id = self._locate(name)
            if (provider, remote_id) in self._overrides:
                raise ValueError(f"models.{name}: another table already describes this model")
            if overrides.web_search and config.providers[provider].type in _WITHOUT_SEARCH:
                raise ValueError(f"models.{name}.web_search: provider {provider} has no web search")
            self._overrides[provider, remote_id] = overrides
        # Bounded, because callers choose the names.
        self.model = lru_cache(maxsize=1024)(self._model)

    def small_model(self, beside: Model) -> Model:
        provider = self._config.providers[beside.provider]
        if provider.small_model:
            return self.model(f"{beside.provider}/{provider.small_model}")
        if (haiku := self.model("haiku")).provider == beside.provider and "haiku" in self._config.aliases:
            return haiku
        # Only a provider that serves one Claude model can be expected to serve another.
        return self.model(f"{beside.provider}/haiku") if beside.traits.version else beside

    def _locate(self, name: str) -> tuple[str, str]:
        name = self._config.aliases.get(name, name)
        provider, slash, remote_id = name.partition("/")
        if not (slash and remote_id and provider in self._config.providers):
            provider, remote_id = self._config.default_provider, name
        kind = self._config.providers[provider].type
        if remote_id not in FAMILIES:
            return provider, remote_id
        if kind != "openai":
            return provider, _ID_PREFIXES.get(kind, "") + FAMILIES[remote_id]
        # Agent files say `model: sonnet`, and should still run where there is no Claude.
        default = self._config.aliases.get(self._default, self._default)
        if provider == self._config.default_provider and default.rpartition("/")[2] not in FAMILIES:
            return self._locate(default)
        return provider, remote_id

    def _model(self, name: str | None) -> Model:
        provider_name, remote_id = self._locate(name or self._default)
        provider = self._config.providers[provider_name]
        overrides = self._overrides.get((provider_name, remote_id), ModelConfig())
        like = overrides.like or remote_id
        if provider.type == "openai":
            traits, listed = OPENAI_TRAITS, listing(seller_at(provider.base_url or ""), like)
        else:
            traits, listed = claude_traits(like), listing(_SELLERS.get(provider.type, BUILT_IN), like)
        searches = provider.type not in _WITHOUT_SEARCH and traits.version is not None
        return Model(
            id=remote_id if self._locate(remote_id) == (provider_name, remote_id) else f"{provider_name}/{remote_id}",
            provider=provider_name,
            remote_id=remote_id,
            context_window=overrides.context_window or listed.context_window or traits.context_window,
            max_output=overrides.max_output or traits.max_output,
            web_search=searches if overrides.web_search is None else overrides.web_search,
            price=overrides.price.price() if overrides.price else listed.price,
            traits=traits,
        )
