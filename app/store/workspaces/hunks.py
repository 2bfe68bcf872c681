"""Line differences in about n log n time. difflib alone is quadratic or worse, so it gets only small stretches."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from difflib import SequenceMatcher
from io import BytesIO
from typing import NamedTuple

CONTEXT = 3
MAX_ROUNDS = 4
MAX_EXACT_PAIRS = 2500


class Change(NamedTuple):
    old_start: int
    old_end: int
    new_start: int
    new_end: int


def hunks(before: bytes, after: bytes) -> Iterator[bytes]:
    old, new = BytesIO(before).readlines(), BytesIO(after).readlines()
    group: list[Change] = []
    for change in _changes(old, new, Change(0, len(old), 0, len(new)), MAX_ROUNDS):
        if group and change.old_start - group[-1].old_end > 2 * CONTEXT:
            yield _hunk(old, new, group)
            group = []
        group.append(change)
    if group:
        yield _hunk(old, new, group)


def _changes(old: list[bytes], new: list[bytes], span: Change, rounds: int) -> Iterator[Change]:
    i, old_end, j, new_end = span
    while i < old_end and j < new_end and old[i] == new[j]:
        i, j = i + 1, j + 1
    while i < old_end and j < new_end and old[old_end - 1] == new[new_end - 1]:
        old_end, new_end = old_end - 1, new_end - 1
    if i == old_end and j == new_end:
        return
    left, right = old[i:old_end], new[j:new_end]
    if len(left) * len(right) <= MAX_EXACT_PAIRS:
        for tag, a, b, c, d in SequenceMatcher(None, left, right, autojunk=False).get_opcodes():
            if tag != "equal":
                yield Change(i + a, i + b, j + c, j + d)
    elif rounds and (anchors := _anchors(left, right)):
        old_start, new_start = i, j
        for a, b in [*anchors, (len(left), len(right))]:
            if old_start < i + a or new_start < j + b:
                yield from _changes(old, new, Change(old_start, i + a, new_start, j + b), rounds - 1)
            old_start, new_start = i + a + 1, j + b + 1
    else:
        yield Change(i, old_end, j, new_end)


def _anchors(left: list[bytes], right: list[bytes]) -> list[tuple[int, int]]:
    """The longest run, in order, of lines that are as frequent on both sides, paired first with first."""
    counts, other_counts = Counter(left), Counter(right)
    places: dict[bytes, list[int]] = {}
    for index in reversed(range(len(right))):
        if counts[line := right[index]] == other_counts[line]:
            places.setdefault(line, []).append(index)
    pairs = [(index, places[line].pop()) for index, line in enumerate(left) if line in places]

    tails: list[int] = []
    lengths = []
    for _, index in pairs:
        length = bisect_left(tails, index)
        tails[length : length + 1] = [index]
        lengths.append(length)
    run: list[tuple[int, int]] = []
    for pair, length in zip(reversed(pairs), reversed(lengths), strict=True):
        if length == len(tails) - len(run) - 1:
            run.append(pair)
    return run[::-1]


def _hunk(old: list[bytes], new: list[bytes], group: list[Change]) -> bytes:
    first, last = group[0], group[-1]
    lead, trail = min(CONTEXT, first.old_start), min(CONTEXT, len(old) - last.old_end)
    old_range = _range(first.old_start - lead, last.old_end + trail)
    new_range = _range(first.new_start - lead, last.new_end + trail)
    lines, position = [b"@@ -%s +%s @@\n" % (old_range, new_range)], first.old_start - lead
    for change in group:
        lines += [b" " + line for line in old[position : change.old_start]]
        lines += [b"-" + line for line in old[change.old_start : change.old_end]]
        lines += [b"+" + line for line in new[change.new_start : change.new_end]]
        position = change.old_end
    lines += [b" " + line for line in old[position : position + trail]]
    return b"".join(line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n" for line in lines)


def _range(start: int, end: int) -> bytes:
    return b"%d" % end if end - start == 1 else b"%d,%d" % (start + (end > start), end - start)
