"""Turns a list of rules into a seccomp filter."""

import ctypes
import errno
import struct
from typing import NamedTuple

from app.sandbox.kernel import call
from app.sandbox.syscalls import AUDIT_ARCH, NUMBERS

ALLOW = 0x7FFF0000
ASK_BROKER = 0x7FC00000

_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_NUMBER, _ARCH, _ARGUMENTS = 0, 4, 16
_FIRST_UNKNOWN_CALL = 470
_SET_MODE_FILTER = 1
_NEW_LISTENER, _ONLY_KILL_INTERRUPTS = 8, 32

_Instruction = tuple[int, int, int, int]


class Arg(NamedTuple):
    """Holds when the low 32 bits of an argument, masked, equal a value."""

    position: int
    value: int
    mask: int = 0xFFFFFFFF


class Rule(NamedTuple):
    calls: str
    """Names, with spaces between."""
    verdict: int
    when: tuple[Arg, ...] = ()


def fail(code: int) -> int:
    """The verdict that skips the call and returns an error, or success for 0."""
    return 0x00050000 | code


class Filter:
    """The first rule that matches decides, and a call that none matches is allowed."""

    def __init__(self, rules: list[Rule]) -> None:
        # Another architecture's calls, and ones newer than our table, could do what a rule forbids.
        program: list[_Instruction] = [
            (_LOAD, 0, 0, _ARCH),
            (_IF_EQUAL, 0, 2, AUDIT_ARCH),
            (_LOAD, 0, 0, _NUMBER),
            (_IF_AT_LEAST, 0, 1, _FIRST_UNKNOWN_CALL),
            (_RETURN, 0, 0, fail(errno.ENOSYS)),
            *(instruction for rule in rules for instruction in _compile(rule)),
            (_RETURN, 0, 0, ALLOW),
        ]
        self._code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in program))
        self._header = struct.pack("HP", len(program), ctypes.addressof(self._code))
        self._asks = any(rule.verdict == ASK_BROKER for rule in rules)

    def install(self) -> int | None:
        """Bind this process and its children. Returns the descriptor on which a broker is asked, if a rule asks."""
        flags = _NEW_LISTENER | _ONLY_KILL_INTERRUPTS if self._asks else 0
        listener = call("seccomp", _SET_MODE_FILTER, flags, self._header)
        return listener if self._asks else None


def _compile(rule: Rule) -> list[_Instruction]:
    """Starts, and unless it returns ends, with the call's number loaded."""
    numbers = [number for name in rule.calls.split() if (number := NUMBERS[name]) is not None]
    body: list[_Instruction] = [(_RETURN, 0, 0, rule.verdict)]
    for arg in reversed(rule.when):
        load = (_LOAD, 0, 0, _ARGUMENTS + 8 * arg.position)
        body = [load, (_AND, 0, 0, arg.mask), (_IF_EQUAL, 0, len(body), arg.value), *body]
    if rule.when:
        body.append((_LOAD, 0, 0, _NUMBER))
    if not numbers:
        return []
    *others, last = numbers
    matches = [(_IF_EQUAL, len(others) - index, 0, number) for index, number in enumerate(others)]
    return [*matches, (_IF_EQUAL, 0, len(body), last), *body]
