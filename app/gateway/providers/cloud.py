"""Claude on the clouds. The `anthropic` package's clients find the credentials, the URL and the signature."""

import asyncio
import importlib
from collections.abc import Awaitable, Callable
from typing import Any

import anthropic
import httpx2
import structlog
from anthropic._base_client import AsyncAPIClient
from anthropic._models import FinalRequestOptions

from app.gateway.config import ProviderConfig, ProviderType
from app.gateway.errors import ModelError
from app.gateway.providers.base import Call, Decoder, variable
from app.gateway.request import Request, beta_header, body, parameters
from app.gateway.sse import MessagesDecoder, parse

log = structlog.get_logger()

FOUNDRY_SCOPE = "https://ai.azure.com/.default"
# Bedrock takes the current API version only for Claude 4.7 and later.
OLD_BEDROCK_VERSION = "bedrock-2023-05-31"

_AWS = "the service's AWS credentials (AWS_PROFILE, AWS_ACCESS_KEY_ID or its role)"
_GOOGLE = "the service's Google credentials (GOOGLE_APPLICATION_CREDENTIALS or its service account)"
_CREDENTIALS: dict[ProviderType, str] = {
    "bedrock": f"AWS_BEARER_TOKEN_BEDROCK or {_AWS}",
    "bedrock-mantle": f"AWS_BEARER_TOKEN_BEDROCK or {_AWS}",
    "aws": f"ANTHROPIC_AWS_API_KEY or {_AWS}",
    "vertex": _GOOGLE,
    "google-cloud": _GOOGLE,
    "foundry": "ANTHROPIC_FOUNDRY_API_KEY or the service's Entra identity",
}


class Cloud:
    def __init__(self, name: str, config: ProviderConfig) -> None:
        self._name, self._type = name, config.type
        self._credentials = config.api_key_env or _CREDENTIALS[config.type]
        if config.api_key_env and not variable(config.api_key_env):
            raise ValueError(f"providers.{name}.api_key_env: {config.api_key_env} is not set")
        try:
            self._client = _client(config)
        except Exception as error:  # Each cloud's credential library has exceptions of its own.
            raise ValueError(f"providers.{name}: {error}") from None
        self._decoder: Callable[[], Decoder] = MessagesDecoder
        if config.type == "bedrock":
            from app.gateway.providers.bedrock_stream import BedrockDecoder

            self._decoder = BedrockDecoder

    async def prepare(self, request: Request) -> Call:
        """Runs the client's steps one by one, to put the history in between: its own calls would parse and copy it."""
        fields = parameters(request)
        if self._type == "bedrock" and (version := request.model.traits.version) and version < (4, 7):
            fields["anthropic_version"] = OLD_BEDROCK_VERSION
        options = FinalRequestOptions.construct(
            method="post", url="/v1/messages", json_data=fields, headers=beta_header(request)
        )
        try:
            draft = self._client._build_request(await self._client._prepare_options(options))
            content = body(request, parse(draft.content), automatic_cache=self._type not in ("bedrock", "vertex"))
            del draft.headers["content-length"]
            draft.headers["accept-encoding"] = "identity"
            signed = httpx2.Request("POST", draft.url, headers=draft.headers, content=content)
            await self._client._prepare_request(signed)
        except Exception as error:
            raise self._unprepared(error) from None
        return Call(str(signed.url), dict(signed.headers), content, self._decoder(), self._credentials)

    def _unprepared(self, error: Exception) -> ModelError:
        # The library's words can name files, accounts and tokens, so they go to the operator alone.
        log.warning("provider_credentials_failed", provider=self._name, error=f"{type(error).__name__}: {error}")
        if isinstance(error, anthropic.APIConnectionError):
            return ModelError("connection", f"The sign-in service of provider {self._name} cannot be reached.")
        message = f"A request to provider {self._name} could not be signed. Check {self._credentials}."
        return ModelError("auth", f"{message} The service's log has the cause.")


def _client(config: ProviderConfig) -> AsyncAPIClient:
    key = variable(config.api_key_env)
    if config.type in ("bedrock", "bedrock-mantle", "aws"):
        _require("boto3", extra="aws")
        aws = _given(base_url=config.base_url, api_key=key, aws_region=config.region, aws_profile=config.profile)
        if config.type == "aws":
            return anthropic.AsyncAnthropicAWS(workspace_id=config.workspace_id, **aws)
        if config.type == "bedrock":
            return anthropic.AsyncAnthropicBedrock(**aws)
        return anthropic.AsyncAnthropicBedrockMantle(**aws)
    if config.type == "foundry":
        entra = None if key or variable("ANTHROPIC_FOUNDRY_API_KEY") else _entra_tokens()
        foundry = _given(base_url=config.base_url, resource=config.resource, api_key=key)
        return anthropic.AsyncAnthropicFoundry(azure_ad_token_provider=entra, **foundry)
    _require("google.auth", extra="google")
    if config.type == "google-cloud":
        return anthropic.AsyncAnthropicGoogleCloud(
            base_url=config.base_url, location=config.region, project=config.project, workspace_id=config.workspace_id
        )
    vertex = anthropic.AsyncAnthropicVertex(
        **_given(base_url=config.base_url, region=config.region, project_id=config.project)
    )
    if not vertex.project_id:
        raise ValueError("give project, or set ANTHROPIC_VERTEX_PROJECT_ID")
    return vertex


def _entra_tokens() -> Callable[[], Awaitable[str]]:
    _require("azure.identity", extra="azure")
    from azure.identity import DefaultAzureCredential, get_bearer_token_provider

    token = get_bearer_token_provider(DefaultAzureCredential(), FOUNDRY_SCOPE)
    return lambda: asyncio.to_thread(token)


def _given(**arguments: str | None) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if value is not None}


def _require(module: str, extra: str) -> None:
    try:
        importlib.import_module(module)
    except ImportError:
        raise ValueError(f"this type needs more packages: pip install 'runyard[{extra}]'") from None
