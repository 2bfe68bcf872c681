import pytest

from tests.conformance.checking import Observation, differences

SEEN = Observation(
    read_file={"a": b"A"}.get,
    messages=[
        {"type": "assistant", "message": {"content": [{"type": "tool_use", "id": "1", "name": "Read", "input": {}}]}},
        {"type": "user", "message": {"content": [{"type": "tool_result", "tool_use_id": "1", "content": "apple"}]}},
        {"type": "result", "subtype": "success", "session_id": "s"},
    ],
    requests={"main": [{"step": 0, "rejected": None, "body": {"system": "porter", "tools": [{"name": "Read"}]}}]},
)


@pytest.mark.parametrize(
    ("key", "right", "wrong"),
    [
        ("result", {"subtype": "success"}, {"subtype": "error_max_turns"}),
        ("denied", [], ["Read"]),
        ("calls", [{"contains": ["apple"]}], [{"is_error": True}]),
        ("asked", [], ["Read"]),
        ("hooks", [], ["Stop"]),
        ("handled", [], [{"name": "x"}]),
        ("files", {"a": "A", "b": None}, {"a": None}),
        ("offered", ["Read"], []),
        ("requests", [{"saw": ["porter"]}], [{"never_saw": ["porter"]}]),
        ("messages", [{"type": "user"}, {"type": "result"}], [{"type": "result"}, {"type": "user"}]),
        ("same_session", False, True),
    ],
)
def test_each_expectation_can_hold_and_fail(key, right, wrong):
    assert differences({key: right}, SEEN) == []
    assert differences({key: wrong}, SEEN)
