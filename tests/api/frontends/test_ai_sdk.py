"""The real `ai` package, with a browser's token. It checks each chunk, and each message is validated too."""

import pytest

from tests.support.steps import DONE, call, say, together

WRITE = call("Write", file_path="a.txt", content="hello")
MID_STREAM = {"hold": "mid_stream", "chunk_chars": 4}


@pytest.fixture
def transport(node, thread):
    """DefaultChatTransport with readUIMessageStream."""
    return thread.client(node, "Transport", "ai-sdk")


@pytest.fixture
def chat(node, thread):
    """The class behind useChat, which sends approvals by itself once it has them all."""
    return thread.client(node, "Chat", "ai-sdk")


def user(text):
    return {"id": "first", "role": "user", "parts": [{"type": "text", "text": text}]}


def shown(message):
    """Each part but the steps: its text, or its tool and state, or its type."""
    return [
        (part["toolName"], part["state"]) if "toolName" in part else part.get("text", part["type"])
        for part in message["parts"]
        if part["type"] != "step-start"
    ]


def waiting(message):
    return [part for part in message["parts"] if part.get("state") == "approval-requested"]


def responses(outcome, **verdict):
    return [{"id": part["approval"]["id"], **verdict} for part in waiting(outcome["messages"][-1])]


def test_a_run_with_a_tool_call_and_an_approval_is_one_message(thread, transport):
    echo = {"thinking": "Look first.", "text": "Looking."} | call("Bash", command="echo hi")
    prompt = user(thread.prompt([echo, WRITE, DONE]))

    asked = transport("send", messages=[prompt])["message"]
    assert shown(asked) == ["Look first.", "Looking.", ("Bash", "output-available"), ("Write", "approval-requested")]
    assert [part["output"] for part in asked["parts"] if "output" in part] == ["hi"]
    assert thread.file("a.txt") is None

    [part] = waiting(asked)
    part |= {"state": "approval-responded", "approval": part["approval"] | {"approved": True}}
    part["input"]["content"] = "changed by the browser"
    ended = transport("send", messages=[prompt, asked])

    [run] = thread.runs()
    assert shown(ended["message"])[2:] == [("Bash", "output-available"), ("Write", "output-available"), "done"]
    assert ended["frames"][-1] == {"type": "finish", "finishReason": "stop"}
    assert (ended["message"]["id"], ended["message"]["metadata"]["costUsd"]) == (run["id"], run["cost_usd"])
    assert thread.file("a.txt") == b"hello"


def test_a_cancel_ends_the_open_text_and_aborts(thread, transport):
    prompt = user(thread.prompt([say("Once upon a time") | MID_STREAM]))

    outcome = transport("send", messages=[prompt], cue={"at": "text-delta", "cancel": True})

    assert outcome["message"]["parts"][1] == {"type": "text", "text": "Once", "state": "done"}
    assert (outcome["frames"][-1]["type"], outcome["message"]["metadata"]["status"]) == ("abort", "cancelled")


def test_resume_replays_from_the_start_and_is_204_when_idle(thread, transport, chat):
    assert transport("reconnect")["message"] is None
    prompt = thread.prompt([WRITE, call("Write", file_path="b.txt", content=""), say("Once upon a time") | MID_STREAM])
    asked = chat("call", method="sendMessage", given={"text": prompt})
    asked = chat("approve", responses=responses(asked, approved=False))

    replayed = transport("reconnect")["message"]
    assert (
        shown(replayed) == shown(asked["messages"][-1]) == [("Write", "output-denied"), ("Write", "approval-requested")]
    )

    [request] = thread.runs()[0]["requests"]
    thread.service.post(f"/runs/{request['run_id']}/requests/{request['id']}", {"behavior": "allow"})
    resumed = chat("call", method="resumeStream", cue=thread.release_at("start"))
    assert len(resumed["messages"]) == 2
    assert shown(resumed["messages"][-1]) == [
        ("Write", "output-denied"),
        ("Write", "output-available"),
        "Once upon a time",
    ]
    assert transport("reconnect")["message"] is None


def test_calls_that_wait_in_line_do_not_hold_an_approval_back(thread, chat):
    prompt = thread.prompt([together(WRITE, call("Write", file_path="b.txt", content="")), DONE])

    outcome = chat("call", method="sendMessage", given={"text": prompt})
    outcome = chat("approve", responses=responses(outcome, approved=True))
    outcome = chat("approve", responses=responses(outcome, approved=False, reason="Not that one."))

    assert shown(outcome["messages"][-1]) == [("Write", "output-available"), ("Write", "output-denied"), "done"]
    assert "Not that one." in thread.script.requests()[-1]["raw"]


def test_parallel_subagents_ask_together(thread, chat):
    tasks = [thread.prompt([call("Write", file_path=name, content=name), say(f"Wrote {name}.")]) for name in "ab"]
    calls = [call("Agent", description="Write", prompt=task, run_in_background=False) for task in tasks]

    asked = chat("call", method="sendMessage", given={"text": thread.prompt([together(*calls), DONE])})
    parts = chat("approve", responses=responses(asked, approved=True))["messages"][-1]["parts"]

    agents = {part["id"]: part["data"] for part in parts if part["type"] == "data-subagent"}
    assert {part["toolMetadata"]["subagent"] for part in waiting(asked["messages"][-1])} == agents.keys()
    assert sorted((each["status"], each["summary"]) for each in agents.values()) == [
        ("completed", "Wrote a."),
        ("completed", "Wrote b."),
    ]
    assert [part["text"] for part in parts if part["type"] == "text"] == ["done"]
    assert (thread.file("a"), thread.file("b")) == (b"a", b"b")


def test_a_retry_takes_its_partial_text_back(thread, transport):
    prompt = user(thread.prompt([{"text": "The whole answer.", "chunk_chars": 4, "faults": ["error_event"]}]))

    assert shown(transport("send", messages=[prompt])["message"]) == ["The whole answer."]


def test_a_run_cancelled_while_it_waits_settles_its_approval(thread, chat):
    asked = chat("call", method="sendMessage", given={"text": thread.prompt([WRITE])})
    thread.browser.post(f"/runs/{asked['messages'][-1]['metadata']['runId']}/cancel")

    outcome = chat("approve", responses=responses(asked, approved=True))

    assert shown(outcome["messages"][-1]) == [("Write", "output-denied")]
    assert outcome["frames"][-1]["type"] == "abort"


def test_questions_are_answered_beside_the_approval(thread, chat):
    choices = [{"label": label, "description": label} for label in ("Red", "Blue")]
    question = call("AskUserQuestion", questions=[{"question": "Which?", "header": "Colour", "options": choices}])
    [response] = responses(
        chat("call", method="sendMessage", given={"text": thread.prompt([question, DONE])}), approved=True
    )

    chat("approve", responses=[response | {"options": {"body": {"answers": {response["id"]: {"Which?": "Blue"}}}}}])

    assert "The user answered: Blue" in thread.script.requests()[-1]["raw"]


def test_structured_output_is_a_data_part(new_thread, node):
    thread = new_thread(output_format={"type": "json_schema", "schema": {"type": "object"}})
    prompt = user(thread.prompt([call("StructuredOutput", n=3)]))

    message = thread.client(node, "Transport", "ai-sdk")("send", messages=[prompt])["message"]

    assert message["parts"][-1] == {"type": "data-output", "data": {"n": 3}}


def test_a_failed_run_is_the_chats_error(thread, chat):
    outcome = chat("call", method="sendMessage", given={"text": thread.prompt([DONE | {"faults": [401]}])})

    assert outcome["error"] == thread.runs()[0]["error"]["message"]


def test_regenerate_follows_an_active_run_and_never_repeats_an_ended_one(thread, chat):
    prompt = thread.prompt([say("Once upon a time") | MID_STREAM])
    assert "error" in chat("call", method="sendMessage", given={"text": prompt}, cue={"at": "text-delta"})

    followed = chat("call", method="regenerate", cue=thread.release_at("start"))
    assert shown(followed["messages"][-1]) == ["Once upon a time"]

    assert "cannot_regenerate" in chat("call", method="regenerate")["error"]
    again = chat("call", method="sendMessage", given={"text": prompt, "messageId": followed["messages"][0]["id"]})
    assert [shown(message) for message in again["messages"]] == [[prompt], ["Once upon a time"]]
    assert len(thread.runs()) == 1
