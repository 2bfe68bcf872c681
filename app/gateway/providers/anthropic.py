"""The Anthropic API and servers that speak it. Its client takes a second to import, and only two headers are needed."""

from app.gateway.config import BUILT_IN, ProviderConfig, checked_url
from app.gateway.providers.base import Call, bearer, variable
from app.gateway.request import Request, beta_header, body, parameters
from app.gateway.sse import MessagesDecoder

API_VERSION = "2026-10-21"
DEFAULT_URL = "https://api.anthropic.com"


class Anthropic:
    """Only the built-in provider reads ANTHROPIC_* variables and takes tenants' keys: no other server may see them."""

    def __init__(self, name: str, config: ProviderConfig) -> None:
        self._built_in = name == BUILT_IN
        self._headers = {"anthropic-version": API_VERSION, "Content-Type": "application/json"}
        self._setting, base_url = config.api_key_env, config.base_url
        if self._built_in:
            base_url = base_url or _base_url_variable()
            self._setting = self._setting or _key_variable()
            self._headers |= _custom_headers()
        elif not base_url and not self._setting:
            raise ValueError(f"providers.{name}: give base_url, api_key_env or both")
        self._url = f"{base_url or DEFAULT_URL}/v1/messages"
        self._key = variable(self._setting)

    async def prepare(self, request: Request) -> Call:
        key, setting = self._key, self._setting
        if request.api_key and self._built_in:
            key, setting = request.api_key.strip(), "the tenant's own Anthropic key"
        headers = self._headers | beta_header(request) | (bearer(key, setting) if setting else {})
        content = body(request, parameters(request))
        return Call(self._url, headers, content, MessagesDecoder(), setting or "api_key_env in the models file")


def _key_variable() -> str:
    only_token = variable("ANTHROPIC_AUTH_TOKEN") and not variable("ANTHROPIC_API_KEY")
    return "ANTHROPIC_AUTH_TOKEN" if only_token else "ANTHROPIC_API_KEY"


def _base_url_variable() -> str | None:
    url = variable("ANTHROPIC_BASE_URL")
    try:
        return url and checked_url(url)
    except ValueError:
        raise ValueError("ANTHROPIC_BASE_URL must be an http or https URL with no user, password or query") from None


def _custom_headers() -> dict[str, str]:
    lines = (line.partition(":") for line in (variable("ANTHROPIC_CUSTOM_HEADERS") or "").splitlines())
    return {name.strip(): value.strip() for name, colon, value in lines if colon}
