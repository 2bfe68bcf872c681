"""Orders of entries and deltas that a live run meets only by chance."""

from hypothesis import given, settings
from hypothesis import strategies as st

from app.api.frontends import beats
from app.api.frontends.ag_ui_events import AgUiEvents
from app.api.frontends.ai_sdk_chunks import AiSdkChunks
from app.api.frontends.drafts import Draft
from app.api.frontends.telling import Span, Telling
from app.protocol.base import text_block
from app.protocol.log import MAIN, Logged, Notice, Reply, Returned
from app.store.feed import Deltas

PIECES = st.lists(st.tuples(st.sampled_from(["text", "thinking"]), st.text("ab", max_size=2)), max_size=4)


def reply(agent, turn, *blocks):
    return Reply(agent, turn, {"content": list(blocks)}, 1000)


def use(call_id, name):
    return {"type": "tool_use", "id": call_id, "name": name, "input": {}}


def begun(turn, text):
    delta = {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}}
    return Deltas("run", MAIN, turn, [{"type": "message_start"}, delta])


def told(dialect, *items):
    numbered = [item if isinstance(item, Deltas) else Logged(seq, "run", item) for seq, item in enumerate(items, 1)]
    return list(Telling(Span("run", "session", 1), dialect).tell(numbered))


@settings(derandomize=True, max_examples=300)
@given(streamed=PIECES, stored=PIECES, same_start=st.booleans())
def test_whatever_was_streamed_the_stored_reply_is_what_stands(streamed, stored, same_start):
    stored = streamed + stored if same_start else stored
    draft = Draft(MAIN, "reply")
    heard = [beat for kind, text in streamed for beat in draft.write(kind, text)]
    heard += draft.complete([{"type": kind, kind: text} for kind, text in stored])

    shown, opened = [], None
    for beat in heard:
        assert opened == (beat.passage if isinstance(beat, beats.Wrote | beats.Shut) else None)
        opened = beat.passage if isinstance(beat, beats.Opened | beats.Wrote) else None
        if isinstance(beat, beats.Wrote):
            shown += [(opened.kind, letter) for letter in beat.text]
        elif isinstance(beat, beats.Discarded):
            assert not same_start
            shown = []
    assert opened is None
    assert shown == [(kind, letter) for kind, text in stored for letter in text]


def test_a_reset_spares_what_a_background_subagent_did_meanwhile():
    chunks = told(
        AiSdkChunks("run", "session"),
        reply(MAIN, 1, use("task", "Agent")),
        Notice("task_started", {"task_id": "task"}),
        begun(2, "Half"),
        reply("task", 1, use("read", "Read")),
        Returned("task", "read", "contents", "succeeded"),
        begun(2, "Whole"),
    )

    kinds = [chunk["type"] for chunk in chunks]
    after_reset = ["tool-input-available", "tool-output-available", "finish-step", "start-step", "text-start"]
    assert kinds[kinds.index("reset-step") + 1 : -1] == after_reset


def test_a_stopped_subagent_takes_its_own_subagents_with_it():
    events = told(
        AgUiEvents("run", "session", {}, []),
        reply(MAIN, 1, use("outer", "Agent")),
        Notice("task_started", {"task_id": "outer"}),
        reply("outer", 1, use("inner", "Agent")),
        Notice("task_started", {"task_id": "inner"}),
        Notice("task_notification", {"task_id": "outer", "status": "stopped", "summary": "Stopped."}),
    )

    assert events[-3]["parentSubagentRunId"] == "outer"
    assert [(event["type"], event["subagentRunId"]) for event in events[-2:]] == [
        ("SUBAGENT_ERROR", "inner"),
        ("SUBAGENT_ERROR", "outer"),
    ]


def test_an_image_in_a_result_keeps_its_bytes():
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
    entries = [reply(MAIN, 1, use("read", "Read")), Returned(MAIN, "read", [text_block("a.png"), image], "succeeded")]

    part = {"type": "image", "source": {"type": "data", "mimeType": "image/png", "value": "AAAA"}}
    assert told(AgUiEvents("run", "session", {}, []), *entries)[-1]["content"] == [text_block("a.png"), part]
    assert told(AiSdkChunks("run", "session"), *entries)[-1]["output"] == [text_block("a.png"), image]
