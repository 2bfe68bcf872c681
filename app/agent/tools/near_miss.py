"""Why an Edit found no match, so that the model's next try can succeed."""

import difflib
import re

_COMPARED_LINES = 100
_SHOWN_LINES = 30
_LINE_CHARACTERS = 300


def explain_miss(text: str, old: str) -> str:
    lines, wanted = text.split("\n"), old.strip("\n").split("\n")
    if all(re.match(r" *\d+\t", line) for line in wanted):
        return "old_string is not in the file. Leave out the number and tab that Read puts before each line."
    squeezed, squeezed_old = _squeezed(lines), _squeezed(wanted)
    if squeezed_old.strip() and (at := squeezed.find(squeezed_old)) >= 0:
        start = squeezed.count("\n", 0, at)
        cause = f"old_string differs from the file only in whitespace. {_difference(lines, start, wanted)}"
    elif (nearest := _nearest(lines, wanted)) is not None:
        start, cause = nearest, "old_string is not in the file."
    else:
        return "old_string is not in the file, nor is anything like it. Read the file and copy the text exactly."
    shown = enumerate(lines[start : start + min(len(wanted), _SHOWN_LINES)], start + 1)
    excerpt = "\n".join(f"{number}\t{line[:_LINE_CHARACTERS]}" for number, line in shown)
    return f"{cause} Copy exactly from the nearest text:\n{excerpt}"


def _squeezed(lines: list[str]) -> str:
    return "\n".join("".join(line.split()) for line in lines)


def _difference(lines: list[str], start: int, wanted: list[str]) -> str:
    for index, (has, given) in enumerate(zip(lines[start:], wanted, strict=False)):
        # old_string may begin and end within a line.
        before = "" if index == 0 else "\n"
        after = "" if index == len(wanted) - 1 else "\n"
        if f"{before}{given}{after}" in f"\n{has}\n":
            continue
        if has.strip() == given.strip() and _indent(has) != _indent(given):
            return f"Line {start + index + 1} is indented by {_indent(has)}, but old_string has {_indent(given)}."
        return f"Line {start + index + 1} is {has[:_LINE_CHARACTERS]!r}, not {given[:_LINE_CHARACTERS]!r}."
    return "Check the line breaks at its start and end."


def _indent(line: str) -> str:
    indent = line[: len(line) - len(line.lstrip())]
    counts = {"tab": indent.count("\t"), "space": indent.count(" ")}
    return " and ".join(f"{count} {name}{'s' * (count > 1)}" for name, count in counts.items() if count) or "nothing"


def _nearest(lines: list[str], wanted: list[str]) -> int | None:
    """Where the text would start, going by the line most like its longest one."""
    anchor = max(wanted, key=lambda line: len(line.strip()))
    candidates = [line.strip()[:_LINE_CHARACTERS] for line in lines]
    sought = anchor.strip()[:_LINE_CHARACTERS]
    # difflib is slow, so it sees only the lines that share the most words with the one sought.
    words = set(re.findall(r"\w+", sought))
    related = {line: shared for line in candidates if (shared := len(words.intersection(re.findall(r"\w+", line))))}
    likely = sorted(related, key=related.__getitem__, reverse=True)[:_COMPARED_LINES]
    close = difflib.get_close_matches(sought, likely, n=1)
    return max(candidates.index(close[0]) - wanted.index(anchor), 0) if close else None
