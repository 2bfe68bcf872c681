import hashlib
import hmac
import json
import re
import sys
from urllib.parse import quote

import pytest
from azure.core.credentials import AccessToken
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from app.gateway import ModelError
from app.gateway.config import ProviderConfig
from app.gateway.providers import provider_for
from tests.gateway import wire
from tests.gateway.wire import aws_frame, aws_frames, events, message, request, text

pytestmark = pytest.mark.anyio

SECRET, TOKEN = "made-up-aws-secret", "made-up-session-token"
HELLO = [{"type": "text", "text": "Hi there"}]
FRAMES = aws_frames(events(text("Hi", " there")))
VERTEX_PATH = "/projects/p/locations/global/publishers/anthropic/models/claude-opus-5-6:streamRawPredict"


@pytest.fixture(autouse=True)
def no_kept_aws_session():
    # Late, since each pytest process would otherwise take seconds to import it.
    from anthropic._cloud_clients.aws._auth import _get_session

    _get_session.cache_clear()


@pytest.fixture
def cloud(connect):
    def make(kind, **keys):
        lines = "".join(f'{key} = "{value}"\n' for key, value in keys.items())
        return connect(f'default_provider = "c"\n[providers.c]\ntype = "{kind}"\nbase_url = "{{url}}"\n{lines}')

    return make


@pytest.fixture
def aws_keys(monkeypatch):
    for name, value in {"ACCESS_KEY_ID": "AKIDMADEUP", "SECRET_ACCESS_KEY": SECRET, "SESSION_TOKEN": TOKEN}.items():
        monkeypatch.setenv(f"AWS_{name}", value)


@pytest.fixture
async def google_sign_in(start_server, tmp_path):
    """A service account whose tokens come from a loopback server."""
    sign_in = await start_server(wire.plain(200, {"access_token": "google-token", "expires_in": 3600}))
    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    account = {"type": "service_account", "project_id": "p", "client_email": "a@p.example", "token_uri": sign_in.url}
    (tmp_path / "google.json").write_text(json.dumps(account | {"private_key": key.decode()}))
    return sign_in


def signed_for(seen):
    """Checks the signature from AWS's definition of version 4, and gives its region and service."""
    pattern = r"AWS4-HMAC-SHA256 Credential=AKIDMADEUP/(\S+), SignedHeaders=(\S+), Signature=(\w+)"
    scope, names, signature = re.fullmatch(pattern, seen.headers["authorization"]).groups()
    headers = "".join(f"{name}:{seen.headers[name]}\n" for name in names.split(";"))
    canonical = "\n".join(["POST", quote(seen.target), "", headers, names, hashlib.sha256(seen.body).hexdigest()])
    lines = ["AWS4-HMAC-SHA256", seen.headers["x-amz-date"], scope, hashlib.sha256(canonical.encode()).hexdigest()]
    key = f"AWS4{SECRET}".encode()
    for part in [*scope.split("/"), "\n".join(lines)]:
        key = hmac.digest(key, part.encode(), "sha256")
    assert key.hex() == signature
    return scope.split("/")[1:3]


def binary(*frames):
    return wire.streamed(frames, "application/vnd.amazon.eventstream")


@pytest.mark.parametrize(
    ("model", "path", "version"),
    [
        ("opus", "global.anthropic.claude-opus-5-6", "2026-10-21"),
        (
            "us.anthropic.claude-haiku-4-5-20251001-v1:0",
            "us.anthropic.claude-haiku-4-5-20251001-v1:0",
            "bedrock-2023-05-31",
        ),
        ("arn:aws:bedrock:eu-west-1:1:profile/x", "arn:aws:bedrock:eu-west-1:1:profile%2Fx", "2026-10-21"),
    ],
)
async def test_bedrock_is_signed_and_its_frames_are_read(cloud, server, aws_keys, model, path, version):
    server.answer(binary(*FRAMES))
    gateway = cloud("bedrock", region="eu-west-1")
    history = [message("user", "One"), message("user", "Two")]
    completion = await gateway.send(request(gateway, model, messages=history, betas=["b-1"], api_key="a-tenants-key"))
    [seen] = server.seen
    assert seen.target == f"/model/{path}/invoke-with-response-stream"
    assert signed_for(seen) == ["eu-west-1", "bedrock"]
    assert seen.json.keys() == {"max_tokens", "anthropic_version", "anthropic_beta", "system", "messages"}
    assert (seen.json["anthropic_version"], seen.json["anthropic_beta"]) == (version, ["b-1"])
    assert ["cache_control" in sent["content"][-1] for sent in seen.json["messages"]] == [False, True]
    assert completion.message["content"] == HELLO


THROTTLED = aws_frame({":message-type": "exception", ":exception-type": "throttlingException"}, {"message": "Slow"})


@pytest.mark.parametrize(
    ("answer", "kind", "maybe_billed"),
    [
        (binary(FRAMES[0], THROTTLED), "rate_limit", True),
        (binary(FRAMES[0], aws_frame({":message-type": "error", ":error-code": "Internal"}, {})), "server", True),
        (binary(FRAMES[0], FRAMES[1][:-1] + b"?"), "server", True),
        (binary(*FRAMES[:-1], FRAMES[-1][:20]), "connection", True),
        (wire.plain(400, {"message": "Input is too long for requested model."}), "too_long", False),
        (wire.plain(403, {"message": f"The canonical string was x-amz-security-token:{TOKEN}"}), "auth", False),
        (wire.plain(503, {"message": "Unavailable"}), "overloaded", False),
    ],
)
async def test_bedrocks_failures_are_classified(cloud, server, aws_keys, answer, kind, maybe_billed):
    server.answer(answer)
    gateway = cloud("bedrock", region="eu-west-1")
    with pytest.raises(ModelError) as raised:
        await gateway.send(request(gateway))
    assert (raised.value.kind, raised.value.maybe_billed) == (kind, maybe_billed)
    assert TOKEN not in str(raised.value)


@pytest.mark.parametrize(
    ("kind", "keys", "signer", "model"),
    [
        ("bedrock-mantle", {}, "bedrock-mantle", "anthropic.claude-opus-5-6"),
        ("aws", {"workspace_id": "w"}, "aws-external-anthropic", "claude-opus-5-6"),
    ],
)
async def test_the_other_aws_platforms_are_signed(cloud, server, aws_keys, kind, keys, signer, model):
    gateway = cloud(kind, region="us-east-1", **keys)
    assert (await gateway.send(request(gateway))).message["content"] == HELLO
    [seen] = server.seen
    assert (seen.target, seen.json["model"], signed_for(seen)) == ("/v1/messages", model, ["us-east-1", signer])
    assert seen.headers.get("anthropic-workspace-id") == keys.get("workspace_id")
    assert "made-up-model-key" not in str(seen.headers)


async def test_a_bedrock_api_key_needs_no_signature(cloud, server, monkeypatch):
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", "bedrock-key")
    server.answer(binary(*FRAMES))
    gateway = cloud("bedrock", region="us-east-1")
    await gateway.send(request(gateway))
    assert server.seen[0].headers["authorization"] == "Bearer bedrock-key"


@pytest.mark.parametrize(
    ("kind", "keys", "path"),
    [
        ("vertex", {"region": "global", "project": "p"}, VERTEX_PATH),
        ("google-cloud", {"workspace_id": "w"}, "/v1/messages"),
    ],
)
async def test_google_signs_in_once(cloud, server, google_sign_in, kind, keys, path):
    gateway = cloud(kind, **keys)
    for _ in range(2):
        assert (await gateway.send(request(gateway))).message["content"] == HELLO
    assert {(seen.target, seen.headers["authorization"]) for seen in server.seen} == {(path, "Bearer google-token")}
    assert ("anthropic_version" in server.seen[0].json) == ("model" not in server.seen[0].json) == (kind == "vertex")
    assert len(google_sign_in.seen) == 1


async def test_a_sign_in_service_that_is_down_is_retried(cloud, google_sign_in):
    google_sign_in.answer([wire.CLOSE])
    gateway = cloud("vertex", region="global", project="p")
    with pytest.raises(ModelError) as raised:
        await gateway.send(request(gateway))
    assert (raised.value.kind, raised.value.retryable, raised.value.maybe_billed) == ("connection", True, False)


async def test_foundry_takes_a_key(cloud, server, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_FOUNDRY_API_KEY", "foundry-key")
    server.answer(wire.HELLO, wire.plain(401, {"error": {"code": "401", "message": "Denied"}}))
    gateway = cloud("foundry")
    assert (await gateway.send(request(gateway))).message["content"] == HELLO
    assert (server.seen[0].headers["x-api-key"], server.seen[0].headers.get("authorization")) == ("foundry-key", None)
    with pytest.raises(ModelError, match="ANTHROPIC_FOUNDRY_API_KEY"):
        await gateway.send(request(gateway))


async def test_foundry_without_a_key_uses_the_entra_identity(cloud, server, monkeypatch):
    class Identity:
        """Stands in for Azure's chain, which would ask a metadata address."""

        def get_token(self, scope, **_):
            return AccessToken(f"token-for-{scope}", 2**40)

    monkeypatch.setattr("azure.identity.DefaultAzureCredential", Identity)
    gateway = cloud("foundry")
    await gateway.send(request(gateway))
    assert server.seen[0].headers["authorization"] == "Bearer token-for-https://ai.azure.com/.default"


@pytest.mark.parametrize(
    ("keys", "url"),
    [
        (
            {"type": "bedrock", "region": "r"},
            "https://bedrock-runtime.r.amazonaws.com/model/claude-opus-5-6/invoke-with-response-stream",
        ),
        ({"type": "bedrock-mantle", "region": "r"}, "https://bedrock-mantle.r.api.aws/anthropic/v1/messages"),
        ({"type": "aws", "region": "r", "workspace_id": "w"}, "https://aws-external-anthropic.r.api.aws/v1/messages"),
        ({"type": "vertex", "region": "global", "project": "p"}, f"https://aiplatform.googleapis.com/v1{VERTEX_PATH}"),
        (
            {"type": "google-cloud", "workspace_id": "w"},
            "https://claude.googleapis.com/v1/projects/p/locations/global/workspaces/w/invoke/v1/messages",
        ),
        (
            {"type": "foundry", "resource": "r", "api_key_env": "AWS_SESSION_TOKEN"},
            "https://r.services.ai.azure.com/anthropic/v1/messages",
        ),
    ],
)
async def test_each_platform_has_its_own_address(gateway, aws_keys, google_sign_in, keys, url):
    unsent = await provider_for("c", ProviderConfig(**keys)).prepare(request(gateway))
    assert unsent.url == url


@pytest.mark.parametrize(
    ("kind", "keys", "setting"),
    [
        ("bedrock", {"region": "r"}, "AWS_ACCESS_KEY_ID"),
        ("vertex", {"region": "global", "project": "p"}, "GOOGLE_APPLICATION_CREDENTIALS"),
    ],
)
async def test_missing_credentials_name_the_setting(cloud, server, kind, keys, setting):
    gateway = cloud(kind, **keys)
    with pytest.raises(ModelError, match=setting) as raised:
        await gateway.send(request(gateway))
    assert (raised.value.kind, raised.value.retryable, server.seen) == ("auth", False, [])


@pytest.mark.parametrize(
    ("kind", "keys", "named"),
    [
        ("bedrock", {}, "AWS_REGION"),
        ("bedrock", {"profile": "absent"}, "absent"),
        ("aws", {"region": "r"}, "workspace_id"),
        ("vertex", {"region": "r"}, "project"),
        ("foundry", {"api_key_env": "AZURE_UNSET"}, "AZURE_UNSET"),
    ],
)
async def test_an_incomplete_provider_stops_the_start(cloud, kind, keys, named):
    with pytest.raises(ValueError, match=rf"providers\.c.*{named}"):
        cloud(kind, **keys)


async def test_a_missing_extra_says_what_to_install(cloud, monkeypatch):
    monkeypatch.setitem(sys.modules, "boto3", None)
    with pytest.raises(ValueError, match=r"runyard\[aws\]"):
        cloud("bedrock", region="r")
