"""What one worker may put into the log: only so much, and nothing that a later reader would fail on."""

from typing import Any

import msgspec
from pydantic import ValidationError

from app.protocol.bounded import nests_beyond
from app.protocol.channel import BadFrameError
from app.protocol.frames import AskCaller, Failure, FailureError, Finish, Report
from app.protocol.log import Notice, Returned
from app.protocol.options import RunWarning

MOST_REPORTED_BYTES = 2**30
ITEM_BYTES = 1024
"""What a frame, an entry or a call counts for beside its own bytes, since each takes a row or a statement."""
MOST_FRAME_DEPTH = 150

_COUNTS = range(2**31)


class Allowance:
    def __init__(self) -> None:
        self._left = MOST_REPORTED_BYTES
        self._asked = False

    def admit(self, report: Report) -> None:
        """Takes a frame whole or not at all."""
        try:
            data = msgspec.json.encode(report)
            few_brackets = data.count(b"[") + data.count(b"{") <= MOST_FRAME_DEPTH
            too_deep = not few_brackets and nests_beyond(msgspec.to_builtins(report), MOST_FRAME_DEPTH)
        except RecursionError:
            too_deep = True
        if too_deep:
            raise BadFrameError(f"a frame is nested more than {MOST_FRAME_DEPTH} levels deep")
        items = [*report.entries, *(call for _, call in report.calls)]
        self._left -= len(data) + ITEM_BYTES * (1 + len(items) + len(report.dropped_keys))
        if self._left < 0:
            message = f"The run has recorded over {MOST_REPORTED_BYTES >> 30} GiB without a pause. Resume it to go on."
            raise FailureError(Failure("log_limit", message))
        for item in items:
            if not _is_readable(item):
                raise BadFrameError(f"{type(item).__name__} lacks a field, or has one out of range")
            self._asked |= isinstance(item, AskCaller)
        if report.blocked and not self._asked:  # Waiting stops the run's clock.
            raise BadFrameError("it waits for the caller, but has asked nothing")


def _is_readable(item: Any) -> bool:
    match item:
        case Returned():
            return item.duration_ms in _COUNTS
        case Notice(subtype="warning"):
            try:
                RunWarning.model_validate(item.fields)
            except ValidationError:
                return False
        case AskCaller(kind="permission", fields={"tool_use_id": str(), "tool_name": str(), "input": dict()}):
            return item.handler == "can_use_tool"
        case AskCaller():
            return item.kind != "permission" and item.handler != "can_use_tool"
        case Finish():
            return (item.ending.turns or 0) in _COUNTS
    return True
