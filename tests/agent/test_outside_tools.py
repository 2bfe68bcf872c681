"""Tools that reach beyond the worker, in real confined runs."""

import io
import json
import subprocess
import tarfile
from pathlib import Path

import anyio
import pytest
from pydantic import BaseModel

from tests.agent.helpers import ALLOW, ASKING, CLIENT, sent
from tests.outbound.test_remote_servers import serving, shop
from tests.support.receiver import Reply
from tests.support.steps import DONE, call, say, together

ROOT = Path(__file__).parents[2]
EVERYTHING = "@modelcontextprotocol/server-everything"


def node_package(name):
    """An archive of what Node needs to run the package, since a sandbox cannot see the project's node_modules."""
    names = [name]
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w") as tar:
        for each in names:
            folder = ROOT / "node_modules" / each
            needed = json.loads((folder / "package.json").read_text()).get("dependencies", {})
            names += [other for other in needed if other not in names and (ROOT / "node_modules" / other).is_dir()]
            for path in folder.rglob("*"):
                if path.is_file() and path.suffix in (".js", ".mjs", ".json", ".md"):
                    tar.add(path, path.relative_to(ROOT))
    return archive.getvalue()


def test_servers_that_others_wrote_work_in_the_sandbox(service):
    session = service.post("/sessions", {})["id"]
    service.put(f"/sessions/{session}/archive", content=node_package(EVERYTHING))
    servers = {
        "time": {"command": "python", "args": ["-m", "mcp_server_time", "--local-timezone", "UTC"]},
        "all": {"command": "node", "args": [f"node_modules/{EVERYTHING}/dist/index.js", "stdio"]},
        "dead": {"command": "false"},
    }
    convert = call("mcp__time__convert_time", time="12:00", source_timezone="UTC", target_timezone="Asia/Tokyo")
    options = {"resume": session, "mcp_servers": servers, "allowed_tools": ["mcp__time", "mcp__all"]}
    run = service.run([together(convert, call("mcp__all__get-tiny-image")), DONE], options)
    statuses = {server["name"]: server["status"] for server in run.of_type("system", "init")[0]["mcp_servers"]}
    assert statuses == {"all": "connected", "dead": "failed", "time": "connected"}, run.get()["warnings"]
    assert "21:00" in run.tool_results[0].text and "image" in [block["type"] for block in run.tool_results[1].content]


@pytest.mark.anyio
@pytest.mark.parametrize("transport", ["http", "sse"])
async def test_a_remote_server_is_called_once_across_a_wake_up(parking, transport):
    async with serving(shop(transport, keys := [])) as port:
        server = {"type": transport, "url": f"http://127.0.0.1:{port}/mcp", "headers": {"X-Key": "hush"}}
        steps, options = (
            [call("mcp__shop__repeat", text="ab", times=2), DONE],
            ASKING | {"mcp_servers": {"shop": server}},
        )
        run = await anyio.to_thread.run_sync(lambda: parking.run(steps, options, answer=ALLOW))
    assert run.tool_results[0].text == "abab" and set(keys) == {b"hush"}


def tools_of(names, description=""):
    tools = [{"name": name, "description": description, "input_schema": {"type": "object"}} for name in names]
    return {"type": "sdk", "handler": CLIENT, "tools": tools}


def test_the_order_in_which_servers_and_agents_are_given_does_not_change_the_request(service):
    def first_request(names):
        agents = {name: {"description": name, "prompt": name} for name in names}
        options = {"mcp_servers": {name: tools_of(names) for name in names}, "agents": agents}
        return service.run([DONE], options).model_requests[0]["raw"].partition('"messages"')[0]

    assert first_request(["a", "b"]) == first_request(["b", "a"])


def test_many_tools_are_deferred_until_searched_for_and_may_be_gone_in_a_follow_up(service):
    options = {"mcp_servers": {"s": tools_of([f"t{n}" for n in range(50)], "word " * 200)}, "allowed_tools": ["mcp__s"]}
    steps = [call("ToolSearch", query="select:mcp__s__t7"), call("mcp__s__t7"), DONE]
    run = service.run(steps, options, answer={"content": [{"type": "text", "text": "seven"}]})
    assert sum("defer_loading" in tool for tool in run.model_requests[0]["body"]["tools"]) == 50
    assert "tool_reference" in sent(run.model_requests[1]) and run.tool_results[1].text == "seven"
    assert "tool_reference" not in sent(run.follow_up([DONE], {"tools": ["Read"]}).model_requests[0])


def test_web_fetch_gives_a_small_model_the_page_as_markdown_under_the_rules(service, model, receiver):
    receiver.reply = Reply(body="<h1>Plums</h1><script>noise</script>", headers={"content-type": "text/html"})
    reader = model.script([say("It is about plums.")])
    fetch = call("WebFetch", url=receiver.url, prompt=reader.marker)
    assert service.run([fetch, DONE]).tool_results[0].is_error and receiver.received == []
    run = service.run([fetch, DONE], {"allowed_tools": ["WebFetch(domain:127.0.0.1)"]})
    [request] = reader.requests()
    assert run.tool_results[0].text == "It is about plums." and len(run.result["modelUsage"]) == 2
    assert "# Plums" in sent(request) and "noise" not in sent(request)


def test_web_fetch_says_when_its_answer_is_cut_off(service, model, receiver):
    receiver.reply = Reply(body="Prices", headers={"content-type": "text/plain"})
    reader = model.script([say("The prices are: 1,") | {"stop_reason": "max_tokens"}])
    run = service.run([call("WebFetch", url=receiver.url, prompt=reader.marker), DONE], {"allowed_tools": ["WebFetch"]})
    assert run.tool_results[0].text.startswith("The prices are: 1,") and "cut off" in run.tool_results[0].text


def test_web_search_needs_approval_and_is_billed(service, model):
    found = {"web_search": {"query": "plums", "results": [{"url": "https://example.org/", "title": "Plums"}]}}
    search = call("WebSearch", query=model.script([found | say("Ripe.")]).marker, allowed_domains=["example.org"])
    assert service.run([search, DONE]).result["permission_denials"][0]["tool_name"] == "WebSearch"
    run = service.run([search, DONE], {"allowed_tools": ["WebSearch"]})
    assert "Plums: https://example.org/" in run.tool_results[0].text and run.result["total_cost_usd"] > 0.01


class Node(BaseModel):
    name: str
    children: list["Node"]


def zod_schema():
    code = """const {z} = require("zod");
        const node = z.object({name: z.string().min(1), get children() { return z.array(node) }});
        console.log(JSON.stringify(z.toJSONSchema(node)))"""
    return json.loads(subprocess.run(["node", "-e", code], cwd=ROOT, capture_output=True, check=True).stdout)


@pytest.mark.parametrize("schema", [Node.model_json_schema, zod_schema], ids=["pydantic", "zod"])
def test_prose_and_a_wrapped_answer_are_sent_back_until_the_output_is_valid(service, schema):
    tree = {"name": "a", "children": [{"name": "b", "children": []}]}
    steps = [say("A tree."), call("StructuredOutput", output=tree), call("StructuredOutput", **tree)]
    run = service.run(steps, {"output_format": {"type": "json_schema", "schema": schema()}})
    assert 'wrapped in "output"' in run.tool_results[0].text and run.result["structured_output"] == tree


def test_prose_after_the_reminder_fails_the_run(service):
    run = service.run([say("One."), say("Two.")], {"output_format": {"type": "json_schema", "schema": {}}})
    assert (run.result["subtype"], len(run.model_requests)) == ("error_max_structured_output_retries", 2)
