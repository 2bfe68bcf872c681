import re
from pathlib import Path

import pytest

from app.outbound import check_host_pattern
from app.protocol.options import Options, SdkServer
from app.schemas import check_schema

pytestmark = pytest.mark.anyio


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (Path(__file__).parents[2] / "docs" / page).read_text(), re.DOTALL)


@pytest.mark.parametrize("example", examples("mcp.md", "json") + examples("network.md", "json"), ids=len)
def test_the_example_options_are_valid(example):
    options = Options.model_validate_json(example)
    assert options.mcp_servers or options.output_format or options.network
    for server in options.mcp_servers.values():
        for tool in server.tools if isinstance(server, SdkServer) else ():
            check_schema(tool.input_schema)
    if options.output_format:
        check_schema(options.output_format.json_schema)
    for pattern in options.network.allow if options.network else ():
        check_host_pattern(pattern)


async def test_the_example_verifies_a_signed_call(site, outbound_to):
    [example] = examples("network.md", "python")
    exec(example, names := {})
    site.reply("/")
    secret = "whsec_c2VjcmV0"
    await outbound_to(site.host).post_signed(site.url(), b"{}", message_id="m", secret=secret, headers={}, timeout_s=20)
    [(_, headers, body)] = site.requests
    assert names["verified"](secret, body, headers) == {}
