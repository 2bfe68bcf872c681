"""The providers, by type."""

from app.gateway.config import ProviderConfig
from app.gateway.providers.anthropic import Anthropic
from app.gateway.providers.base import Provider
from app.gateway.providers.openai import OpenAI


def provider_for(name: str, config: ProviderConfig) -> Provider:
    if config.type == "anthropic":
        return Anthropic(name, config)
    if config.type == "openai":
        return OpenAI(config)
    # The `anthropic` package takes a second to import, so only a service that uses a cloud pays for it.
    from app.gateway.providers.cloud import Cloud

    return Cloud(name, config)
