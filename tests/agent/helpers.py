"""What the agent's end-to-end tests share."""

import json

from tests.support.steps import call

CLIENT = {"type": "client"}
ALLOW, DENY = {"behavior": "allow"}, {"behavior": "deny", "message": "not today"}
ASKING = {"can_use_tool": CLIENT}
FILES = {"a.txt": "apple\n"}
READ, WRITE = call("Read", file_path="a.txt"), call("Write", file_path="x.txt", content="new\n")


def bash(command):
    return call("Bash", command=command)


def delegate(script, kind="general-purpose", *, background=False, call_id=None):
    step = call(
        "Agent", description="side task", prompt=script.marker, subagent_type=kind, run_in_background=background
    )
    step["tools"][0]["id"] = call_id
    return step


def on(*events, handler=CLIENT, matcher=None):
    return {"hooks": {event: [{"matcher": matcher, "hooks": [handler]}] for event in events}}


def specific(**fields):
    return {"hookSpecificOutput": fields}


def event_of(request):
    return request["input"].get("hook_event_name")


def sent(request):
    """The messages of a model request, as text to search."""
    return json.dumps(request["body"]["messages"], ensure_ascii=False)


def assert_usable(run):
    assert run.follow_up([{"text": "hello"}], prompt="Hello.").result["result"] == "hello"
