"""The real @ag-ui/client, with a browser's token. It accepts a stream that stops short, so each is checked here too."""

import json

import pytest
from ag_ui.core import Event
from pydantic import BaseModel, TypeAdapter

from tests.support.steps import DONE, call, say, together

EVENT = TypeAdapter(Event)
WRITE = call("Write", file_path="a.txt", content="hello")
MID_STREAM = {"hold": "mid_stream", "chunk_chars": 4}


def unknown_fields(value):
    if isinstance(value, BaseModel):
        return [
            *(value.model_extra or ()),
            *unknown_fields([getattr(value, name) for name in type(value).model_fields]),
        ]
    return [name for item in value for name in unknown_fields(item)] if isinstance(value, list) else []


@pytest.fixture
def connect(node):
    def connect(thread):
        client = thread.client(node, "AgUi", "ag-ui")

        def run(ends, **given):
            outcome = client("run", **given)
            frames = outcome["frames"]
            assert unknown_fields([EVENT.validate_python(frame) for frame in frames]) == []
            if ends != "broken":
                assert "error" not in outcome
                last = frames[-1]
                assert (last["outcome"]["type"] if last["type"] == "RUN_FINISHED" else last["type"]) == ends
            return outcome

        return run

    return connect


def answers(outcome, **payload):
    return [{"interruptId": each["id"], "status": "resolved", "payload": payload} for each in outcome["interrupts"]]


def chat(outcome):
    """What the client holds after the first message: each message's role, and its text or its tools."""
    return [
        (message["role"], message.get("content") or [each["function"]["name"] for each in message.get("toolCalls", [])])
        for message in outcome["messages"][1:]
    ]


def test_a_run_thinks_calls_a_tool_and_answers_and_the_next_goes_on_from_it(thread, connect):
    run = connect(thread)
    listing = {"thinking": "Look first.", "text": "Looking."} | call("Bash", command="echo hi")

    first = run("success", say=thread.prompt([listing, say("It said hi.")]))

    assert chat(first) == [
        ("reasoning", "Look first."),
        ("assistant", "Looking."),
        ("tool", "hi"),
        ("assistant", "It said hi."),
    ]
    assert json.loads(first["messages"][2]["toolCalls"][0]["function"]["arguments"]) == {"command": "echo hi"}
    assert first["result"] == "It said hi."
    assert first["frames"][-1]["usage"][0]["totalTokens"] == 240
    assert first["frames"][-1]["metadata"]["costUsd"] == thread.runs()[0]["cost_usd"]

    second = run("success", say=thread.prompt([DONE]))

    assert chat(second)[-1] == ("assistant", "done")
    assert thread.script.requests()[0]["raw"].count("It said hi.") == 1


def test_an_approval_is_an_interrupt_that_the_next_request_resumes(thread, connect):
    run = connect(thread)

    asked = run("interrupt", say=thread.prompt([WRITE, call("Write", file_path="b.txt", content=""), DONE]))
    [interrupt] = asked["interrupts"]
    assert interrupt["toolCallId"] == asked["messages"][1]["toolCalls"][0]["id"]
    assert interrupt["metadata"]["input"]["content"] == "hello"
    assert thread.file("a.txt") is None

    asked = run("interrupt", resume=answers(asked, approved=True))
    ended = run("success", resume=answers(asked, approved=False, reason="Not that one."))

    assert [role for role, _ in chat(ended)] == ["assistant", "tool", "assistant", "tool", "assistant"]
    assert (ended["messages"][-2]["content"], ended["messages"][-2]["metadata"]) == (
        "Not that one.",
        {"outcome": "denied"},
    )
    assert (thread.file("a.txt"), thread.file("b.txt"), len(thread.runs())) == (b"hello", None, 1)


def test_a_cancel_closes_the_open_message(thread, connect):
    prompt = thread.prompt([say("Once upon a time") | MID_STREAM])

    outcome = connect(thread)("cancelled", say=prompt, cue={"at": "TEXT_MESSAGE_CONTENT", "cancel": True})

    assert [frame["type"] for frame in outcome["frames"][-3:]] == [
        "TEXT_MESSAGE_CONTENT",
        "TEXT_MESSAGE_END",
        "RUN_FINISHED",
    ]
    assert thread.runs()[0]["status"] == "cancelled"


def test_a_cancel_closes_a_subagent_and_its_thinking(thread, connect):
    task = thread.prompt([{"thinking": "Let me see now.", "text": "x"} | MID_STREAM])
    prompt = thread.prompt([call("Agent", description="Think", prompt=task, run_in_background=False)])

    outcome = connect(thread)("cancelled", say=prompt, cue={"at": "REASONING_MESSAGE_CONTENT", "cancel": True})

    assert [frame["type"] for frame in outcome["frames"][-4:-1]] == [
        "REASONING_MESSAGE_END",
        "REASONING_END",
        "SUBAGENT_ERROR",
    ]


def test_a_run_cancelled_while_it_waits_says_so_to_the_resume(thread, connect):
    run = connect(thread)
    asked = run("interrupt", say=thread.prompt([WRITE]))
    thread.browser.post(f"/runs/{asked['frames'][0]['metadata']['runId']}/cancel")

    assert run("cancelled", resume=answers(asked, approved=True))["interrupts"] == []
    assert thread.file("a.txt") is None


def test_a_new_message_abandons_the_open_interrupt(thread, connect):
    run = connect(thread)
    [interrupt] = run("interrupt", say=thread.prompt([WRITE]))["interrupts"]

    run("success", say=thread.prompt([DONE]), resume=[{"interruptId": interrupt["id"], "status": "cancelled"}])

    assert [each["status"] for each in thread.runs()] == ["cancelled", "succeeded"]


def test_subagents_are_suspended_for_their_approvals_and_go_on(thread, connect):
    run = connect(thread)
    tasks = [thread.prompt([call("Write", file_path=name, content=name), say(f"Wrote {name}.")]) for name in "ab"]
    calls = [call("Agent", description="Write", prompt=task, run_in_background=False) for task in tasks]

    asked = run("interrupt", say=thread.prompt([together(*calls), DONE]))
    suspended = {f["subagentRunId"]: f["outcome"] for f in asked["frames"] if f["type"] == "SUBAGENT_FINISHED"}
    assert suspended == {
        i["subagentRunId"]: {"type": "suspended", "interruptIds": [i["id"]]} for i in asked["interrupts"]
    }
    ended = run("success", resume=answers(asked, approved=True))

    reports = {f["subagentRunId"]: f["result"] for f in ended["frames"] if f["type"] == "SUBAGENT_FINISHED"}
    assert sorted(reports.values()) == ["Wrote a.", "Wrote b."]
    texts = {
        m.get("subagentRunId"): m["content"] for m in ended["messages"] if m["role"] == "assistant" and m.get("content")
    }
    assert texts == reports | {None: "done"}


@pytest.mark.parametrize("thinking", [{}, {"thinking": "Think it over."}])
def test_a_retry_takes_its_partial_text_back(thread, connect, thinking):
    prompt = thread.prompt([thinking | {"text": "The whole answer.", "chunk_chars": 4, "faults": ["error_event"]}])

    outcome = connect(thread)("success", say=prompt)

    assert [text for _, text in chat(outcome)] == [*thinking.values(), "The whole answer."]
    assert outcome["messages"][0]["content"] == prompt
    assert [frame["value"]["subtype"] for frame in outcome["frames"] if frame["type"] == "CUSTOM"] == ["api_retry"]


def test_after_a_broken_connection_the_same_run_is_replayed_without_repeats(thread, connect):
    run = connect(thread)
    asked = run("interrupt", say=thread.prompt([WRITE, say("Once upon a time") | {"delay_ms": 200} | MID_STREAM]))
    resume = answers(asked, approved=True)
    assert "error" in run("broken", resume=resume, cue={"at": "TOOL_CALL_RESULT"})

    outcome = run("success", resume=resume, cue=thread.release_at("RUN_STARTED"))

    assert [role for role, _ in chat(outcome)] == ["assistant", "tool", "assistant"]
    assert chat(outcome)[-1] == ("assistant", "Once upon a time")
    assert chat(run("success")) == chat(outcome)
    assert len(thread.runs()) == 1


def test_a_reloaded_page_finds_the_open_interrupt(thread, connect):
    before = connect(thread)("interrupt", say=thread.prompt([WRITE, DONE]))
    run = connect(thread)

    after = run("interrupt")

    assert after["messages"] == before["messages"][1:]
    assert run("success", resume=answers(after, approved=True))["result"] == "done"


def test_questions_are_answered_in_the_payload(thread, connect):
    run = connect(thread)
    choices = [{"label": label, "description": label} for label in ("Red", "Blue")]
    question = call("AskUserQuestion", questions=[{"question": "Which?", "header": "Colour", "options": choices}])
    asked = run("interrupt", say=thread.prompt([question, DONE]))

    ended = run("success", resume=answers(asked, approved=True, answers={"Which?": "Blue"}))

    assert chat(ended)[1] == ("tool", "Which?\nThe user answered: Blue")


def test_structured_output_is_the_result(new_thread, connect):
    thread = new_thread(output_format={"type": "json_schema", "schema": {"type": "object"}})

    assert connect(thread)("success", say=thread.prompt([call("StructuredOutput", n=3)]))["result"] == {"n": 3}


def test_a_failed_run_is_an_error_and_its_message_is_not_sent_twice(thread, connect):
    run = connect(thread)
    refused = thread.prompt([DONE | {"faults": [401]}])

    failed = run("RUN_ERROR", say=refused)
    run("success", say=thread.prompt([DONE]))

    assert failed["frames"][-1]["code"] == thread.runs()[0]["error"]["code"]
    assert thread.script.requests()[0]["raw"].count(refused) == 1
