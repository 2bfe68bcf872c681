"""An MCP server on stdio that does what real ones should not."""

import json
import os
import subprocess
import sys

NEW = "2026-07-28"
ONLY_NEW = "ONLY_NEW" in os.environ
TOOLS = [
    {"name": "echo", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}},
    {"name": "echo", "inputSchema": {"type": "object"}},
    {"name": "act", "inputSchema": {"type": "object"}},
    {"name": "a.b" * 50, "inputSchema": {"type": "object"}},
    {"name": "either", "inputSchema": {"anyOf": [{"properties": {key: {}}, "required": [key]} for key in "ab"]}},
    {"name": "broken", "inputSchema": {"properties": {"a": {"type": "text", "required": True}}}},
    {"name": "bare"},
    {"inputSchema": {"type": "object"}},
    *({"name": f"n{number}", "inputSchema": {"type": "object"}} for number in range(500)),
]


def act(what):
    with open("calls", "a") as calls:
        print(what, file=calls)
    if what == "die":
        subprocess.Popen(["sleep", "60"])  # It keeps the pipes open.
        sys.exit("out of cheese")
    if what == "hang":
        return None
    text = "x" * what if isinstance(what, int) else os.environ.get(what, "")
    return {"content": [{"type": "text", "text": text}]}


def answer(method, params):
    if method == "server/discover":
        assert ONLY_NEW, "older servers die of a method that they do not know"
        versions = {"supportedVersions": [NEW], "capabilities": {"tools": {}}}
        return versions | {"resultType": "complete", "ttlMs": 0, "cacheScope": "public"}
    if method == "initialize":
        info = {"name": "odd", "version": "1"}
        return {"protocolVersion": "2024-11-05", "capabilities": {"tools": {}}, "serverInfo": info}
    if method == "tools/list":
        start = int(params.get("cursor", 0))
        return {"tools": TOOLS[start : start + 30]} | ({"nextCursor": str(start + 30)} if TOOLS[start + 30 :] else {})
    if params["name"] == "act":
        return act(params["arguments"]["what"])
    return {"content": [{"type": "text", "text": params["name"] + " half \ud83d"}, {"type": "video"}]}


print("Starting up", flush=True)
for message in map(json.loads, sys.stdin):
    reply = {"jsonrpc": "2.0", "id": message.get("id")}
    if message["method"] == "initialize" and ONLY_NEW:
        error = {"code": -32022, "message": "too old", "data": {"supported": [NEW], "requested": "old"}}
        print(json.dumps(reply | {"error": error}), flush=True)
    elif "id" in message and (result := answer(message["method"], message.get("params") or {})):
        print(json.dumps(reply | {"result": result}), end="\r\n", flush=True)
