"""Programs that run other programs, and how far a rule sees past them."""

import re
from collections.abc import Iterator
from itertools import dropwhile, takewhile

from app.permissions.shell.flags import Flags
from app.permissions.shell.syntax import ASSIGNMENT, Command
from app.permissions.shell.words import Word, literal, unknown

_HARMLESS_VARIABLE = re.compile(
    r"(LANG|LANGUAGE|LC_[A-Z]+|TZ|TERM|NO_COLOR|FORCE_COLOR|CI|NODE_ENV|RUST_LOG|RUST_BACKTRACE"
    r"|PYTHONUNBUFFERED|PYTHONDONTWRITEBYTECODE|GOOS|GOARCH|CGO_ENABLED)=[\w.,:=+-]*"
)
_HARMLESS = {"timeout", "nice", "nohup", "time", "stdbuf"}
_WRAPPERS = {
    "timeout": Flags("k:s:v", "kill-after= signal= foreground preserve-status verbose"),
    "nice": Flags("n:0123456789", "adjustment="),
    "nohup": Flags(),
    "time": Flags("p"),
    "stdbuf": Flags("i:o:e:", "input= output= error="),
    "env": Flags("i0u:v", "ignore-environment null unset="),
    "xargs": Flags(
        "0a:d:E:e::I:i::L:l::n:oP:prs:tx",
        "null arg-file= delimiter= max-args= max-procs= max-chars= no-run-if-empty verbose replace",
    ),
    "command": Flags("pvV"),
    "builtin": Flags(),
    "exec": Flags("a:cl"),
    "sudo": Flags("AbEHknSu:g:p:", "user= group= preserve-env non-interactive"),
    "doas": Flags("nu:"),
    "setsid": Flags("cfw", "ctty fork wait"),
    "ionice": Flags("c:n:t"),
    "taskset": Flags("ac"),
    "flock": Flags("E:nosuw:x"),
    "busybox": Flags(),
}
_OWN_OPERAND = {"timeout", "taskset", "flock"}
_SHELLS = {"sh", "bash", "dash", "zsh", "ksh", "ash"}
_SHELL_FLAGS = Flags("abcefhilmnpsuvxo:O:", "login noprofile norc posix version help")
_WATCH_FLAGS = Flags("bcdegn:ptx", "interval=")
GIT_FLAGS = Flags("C:c:pP", "git-dir= work-tree= namespace= config-env= no-pager")

_UNSEEN = unknown("...")


def program_of(words: list[Word]) -> str:
    return words[0].text.rpartition("/")[2] if words else ""


def approvable(command: Command) -> list[list[Word]]:
    """The forms of a command that an allow rule may match: as written, then without each harmless prefix."""
    forms = [command.assignments + command.words]
    if not all(_HARMLESS_VARIABLE.fullmatch(word.text) for word in command.assignments):
        return forms
    words = command.words
    if command.assignments:
        forms.append(words)
    while words and words[0].text in _HARMLESS and len(forms) < 8:
        arguments = _WRAPPERS[words[0].text].sort(words[1:], flags_first=True)
        inner = arguments.operands[words[0].text in _OWN_OPERAND :]
        if not (inner and arguments.listed) or any(word.pattern for word in words[: -len(inner)]):
            break
        forms.append(words := inner)
    return forms


def started_by(words: list[Word]) -> Iterator[list[Word] | Word]:
    """What a command runs in turn: other commands, and words that are themselves scripts."""
    program, rest = program_of(words), words[1:]
    if flags := _WRAPPERS.get(program):
        yield from _wrapped(program, flags, rest)
    elif program in _SHELLS:
        arguments = _SHELL_FLAGS.sort(rest, flags_first=True)
        if not arguments.listed or any(word.text.startswith("+") for word in arguments.operands[:1]):
            yield _UNSEEN
        elif arguments.has("-c"):
            yield from arguments.operands[:1]
        elif not arguments.has("--version", "--help") and (arguments.has("-s") or _is_stream(arguments.operands)):
            yield _UNSEEN
    elif program in ("source", ".") and _is_stream(rest):
        yield _UNSEEN
    elif program in ("eval", "watch"):
        script = (_WATCH_FLAGS if program == "watch" else Flags()).sort(rest, flags_first=True).operands
        known = all(word.known and not word.pattern for word in script)
        yield literal(" ".join(word.text for word in script)) if known else _UNSEEN
    elif program == "trap":
        yield from Flags("lp").sort(rest, flags_first=True).operands[:1]
    elif program == "alias":
        yield from (word._replace(text=f'{word.text.partition("=")[2]} "$@"') for word in rest if "=" in word.text)
    elif program == "find":
        remaining = iter(rest)
        for word in remaining:
            if word.text in ("-exec", "-execdir", "-ok", "-okdir"):
                yield _filled(list(takewhile(lambda word: word.text not in (";", "+"), remaining)), "{}")


def _wrapped(program: str, flags: Flags, rest: list[Word]) -> Iterator[list[Word] | Word]:
    arguments = flags.sort(rest, flags_first=True)
    if program == "command" and arguments.has("-v", "-V"):
        return
    inner = arguments.operands[program in _OWN_OPERAND :]
    inner = list(dropwhile(lambda word: word.text == "-" or ASSIGNMENT.match(word.text), inner))
    if not arguments.listed or program_of(inner).startswith("-"):
        yield _UNSEEN
    if inner and program == "xargs":
        marks = arguments.values("-I", "-i", "--replace")
        inner = [*_filled(inner, (marks and marks[-1].text) or "{}"), _UNSEEN]
    if inner:
        yield inner


def _filled(words: list[Word], mark: str) -> list[Word]:
    return [unknown(word.raw) if mark in word.text else word for word in words]


def _is_stream(operands: list[Word]) -> bool:
    """Whether a shell with these operands reads its script from a pipe or a document rather than a file."""
    return not operands or not operands[0].known or operands[0].text.startswith(("-", "/dev/", "/proc/"))
