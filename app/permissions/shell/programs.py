"""What well-known programs do with their arguments. A flag that is not listed makes a command an unknown one."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from app.permissions.shell.flags import Arguments, Flags
from app.permissions.shell.sed import is_plain_sed
from app.permissions.shell.words import Word, literal
from app.permissions.shell.wrappers import GIT_FLAGS, program_of

Kind = Literal["read", "edit", "other"]
Descent = Literal["no", "visible", "all"]


@dataclass
class Use:
    kind: Kind
    """`read` changes nothing, `edit` changes only the paths given here, and `other` may do anything."""
    lists: list[Word] = field(default_factory=list)
    """Paths of which it shows only names, sizes and times."""
    reads: list[Word] = field(default_factory=list)
    writes: list[Word] = field(default_factory=list)
    descends: Descent = "no"
    """Which files beneath a folder in `reads` it reads too."""
    sweeps: list[Word] = field(default_factory=list)
    """Paths that it removes, moves or changes with all that is beneath them."""


_HERE = [literal(".")]
_DIGITS = "0123456789"
_ENDS = Flags(f"c:n:qvzfF{_DIGITS}", "bytes= lines= quiet silent verbose")
_PRINTERS = {
    "pwd": Flags("LP"),
    "which": Flags("a"),
    "seq": Flags(f"f:s:w.{_DIGITS}"),
    "sleep": Flags(),
    "tr": Flags("cCdst", "complement delete squeeze-repeats"),
    "basename": Flags("as:z"),
    "dirname": Flags("z"),
}
_LISTERS = {
    "ls": Flags(
        "aAbBcCdfFgGhiI:klmnNopqQrRsStT:uUvw:xX1",
        "all almost-all classify color directory full-time group-directories-first human-readable ignore= inode "
        "recursive reverse size sort= time= time-style=",
    ),
    "stat": Flags("c:fLt", "format= printf= terse"),
    "du": Flags("0abB:cd:hkmsSt:x", "all apparent-size bytes exclude= human-readable max-depth= summarize total"),
}
_READERS = {
    "cat": Flags("AbeEnstTuv", "number number-nonblank show-all show-ends show-tabs squeeze-blank"),
    "head": _ENDS,
    "tail": _ENDS,
    "wc": Flags("clLmw", "bytes chars lines max-line-length words"),
    "cut": Flags("b:c:d:f:nsz", "bytes= characters= complement delimiter= fields= only-delimited output-delimiter="),
    "file": Flags("bhikL", "brief mime mime-encoding mime-type"),
    "nl": Flags("b:n:s:v:w:"),
    "sort": Flags(
        "bcCdfghik:MnrRst:uVz",
        "field-separator= human-numeric-sort ignore-case key= numeric-sort reverse stable unique version-sort",
    ),
}
_SEARCH = (
    "after-context= before-context= context= count files-with-matches files-without-match fixed-strings ignore-case "
    "invert-match line-buffered line-number line-regexp max-count= no-filename no-messages null only-matching quiet "
    "regexp= text with-filename word-regexp"
)
_GREP = Flags(
    f"aA:bB:cC:e:EFGhHiIlLm:noPqrsvwxzZ{_DIGITS}",
    f"{_SEARCH} binary-files= color colour exclude= exclude-dir= extended-regexp include= perl-regexp recursive",
)
_RG = Flags(
    "aA:bB:cC:d:e:Fg:HiIlm:M:nNopPqr:sSt:T:uUvwx0.",
    f"{_SEARCH} case-sensitive color= column count-matches files glob= heading hidden iglob= json max-columns= "
    "max-depth= multiline no-heading no-ignore no-line-number pcre2 pretty replace= smart-case sort= stats type= "
    "type-not= vimgrep",
)
_DIFF = Flags(
    "abBcC:diNpqrsuU:wW:x:yZ",
    "brief color exclude= ignore-all-space ignore-case new-file recursive side-by-side strip-trailing-cr unified",
)
_UNIQ = Flags("cdDf:is:uw:z", "count ignore-case repeated unique")
_DATE = Flags("d:I::Ru", "date= iso-8601 rfc-3339= rfc-email utc")
_SED = Flags("e:Ei::nrsuz", "expression= in-place null-data quiet regexp-extended separate silent")
_BRANCH = Flags(
    "alrv",
    "all color contains= format= list merged= no-color no-contains= no-merged= points-at= remotes show-current sort= "
    "verbose",
)
_EDITORS = {
    "mkdir": Flags("m:pv", "mode= parents verbose"),
    "touch": Flags("acd:mt:", "date= no-create"),
    "rm": Flags("dfrRv", "dir force recursive verbose"),
    "rmdir": Flags("v", "ignore-fail-on-non-empty verbose"),
}
_OTHER_WRITERS = {"tee": Flags(), "truncate": Flags("r:s:"), "shred": Flags("n:s:"), "unlink": Flags()}
_OWNERS = ("chmod", "chown", "chgrp")
_COPIERS = ("cp", "mv", "ln", "install")
_COPY = Flags("t:S:m:o:g:", "target-directory=")

WRITERS = frozenset({*_EDITORS, *_OTHER_WRITERS, *_OWNERS, *_COPIERS, "sed", "sort", "uniq", "dd"})
"""The programs whose use can have `writes`."""
FLAG_SENSITIVE = frozenset({"find", "sed", "sort", "rg", "git", "file", "date", "printf", "test", "[", "cp"})
"""A file whose name looks like a flag, brought in by a glob, could make these write or run something."""

_FIND_TESTS = re.compile(
    r"-(i?name|i?path|i?wholename|i?regex|regextype|x?type|maxdepth|mindepth|size|[acm](time|min)|perm|user|group"
    r"|links|newermt|printf)"
)
_FIND_SWITCHES = re.compile(
    r"[!(),]|-(a|and|o|or|not|empty|print0?|ls|prune|quit|depth|xdev|readable|writable|executable|true|false)"
)
_GIT_READS = {"status", "diff", "log", "show", "rev-parse", "ls-files"}
_GIT_UNSAFE = ("--output", "--ext-diff", "--textconv", "--no-index", "--show-signature", "--help", "--exclude-from")


def use_of(words: list[Word]) -> Use | None:
    """None for a program that is not known here."""
    program, rest = program_of(words), words[1:]
    if program in ("echo", "true", "false", ":"):
        return Use("read")
    if flags := _PRINTERS.get(program):
        return Use(_kind(flags.sort(rest).listed))
    if flags := _LISTERS.get(program):
        arguments = flags.sort(rest)
        return Use(_kind(arguments.listed), lists=arguments.operands or _HERE)
    if flags := _READERS.get(program):
        arguments = flags.sort(rest)
        output = Flags("o:k:t:", "output=").sort(rest).values("-o", "--output") if program == "sort" else []
        return Use(_kind(arguments.listed), reads=arguments.operands, writes=output)
    if flags := _EDITORS.get(program):
        arguments = flags.sort(rest)
        sweeps = arguments.operands if program == "rm" and _recursive(arguments) else []
        return Use(_kind(arguments.listed, "edit"), writes=arguments.operands, sweeps=sweeps)
    if flags := _OTHER_WRITERS.get(program):
        return Use("other", writes=flags.sort(rest).operands)
    if program in _OWNERS:
        arguments = Flags().sort(rest)
        return Use("other", writes=arguments.operands, sweeps=arguments.operands if _recursive(arguments) else [])
    if program in _COPIERS:
        return _copy(program, rest)
    special = _SPECIAL.get(program)
    return special(rest) if special else None


def _kind(safe: bool, kind: Kind = "read") -> Kind:
    return kind if safe else "other"


def _recursive(arguments: Arguments) -> bool:
    return arguments.has("-r", "-R") or any(flag.startswith(("--rec", "--der", "--dir")) for flag in arguments.flags)


def _joined(word: Word, suffix: str) -> Word:
    return word._replace(text=word.text + suffix)


def _copy(program: str, rest: list[Word]) -> Use:
    arguments = _COPY.sort(rest)
    targets = arguments.values("-t", "--target-directory")
    sources = arguments.operands if targets else arguments.operands[:-1]
    targets = targets or arguments.operands[-1:]
    inside = [_joined(target, "/" + os.path.basename(source.text)) for target in targets for source in sources]
    descends = program == "mv" or _recursive(arguments) or arguments.has("-a", "--archive")
    return Use(
        _kind(program == "cp" and not arguments.flags, "edit"),
        reads=sources,
        writes=[*targets, *inside],
        sweeps=sources if program == "mv" else [],
        descends="all" if descends else "no",
    )


def _searched(arguments: Arguments) -> list[Word]:
    """The first operand is the pattern, unless a flag gives that. One that is not known may be several words."""
    given = arguments.has("-e", "--regexp", "-f", "--file", "--files")
    return [word for index, word in enumerate(arguments.operands) if index or given or word.raw.startswith(("$", "{"))]


def _grep(rest: list[Word]) -> Use:
    arguments = _GREP.sort(rest)
    if _recursive(arguments) or arguments.has("-d"):
        return Use(_kind(arguments.listed), reads=_searched(arguments) or _HERE, descends="all")
    return Use(_kind(arguments.listed), reads=_searched(arguments))


def _rg(rest: list[Word]) -> Use:
    arguments = _RG.sort(rest)
    paths = _searched(arguments) or _HERE
    if arguments.has("--files"):
        return Use(_kind(arguments.listed), lists=paths)
    hidden = not arguments.listed or arguments.has("-.", "-u", "-g", "-t", "--hidden", "--glob", "--iglob", "--type")
    return Use(_kind(arguments.listed), reads=paths, descends="all" if hidden else "visible")


def _diff(rest: list[Word]) -> Use:
    arguments = _DIFF.sort(rest)
    return Use(_kind(arguments.listed), reads=arguments.operands, descends="all")


def _uniq(rest: list[Word]) -> Use:
    arguments = _UNIQ.sort(rest)
    source, output = arguments.operands[:1], arguments.operands[1:]
    is_single = not output and not any(word.pattern for word in source)
    return Use(_kind(arguments.listed and is_single), reads=source, writes=output)


def _date(rest: list[Word]) -> Use:
    arguments = _DATE.sort(rest)
    return Use(_kind(arguments.listed and all(word.text.startswith("+") for word in arguments.operands)))


def _printf(rest: list[Word]) -> Use:
    """`-v` and `%n` assign to a variable, whose subscript bash evaluates."""
    form = rest[0].text if rest else ""
    return Use(_kind(not form.startswith("-") and not re.search(r"%[^a-zA-Z%]*+[hjlLtz]*+n", form)))


def _test(rest: list[Word]) -> Use:
    """`-v` and `-R` take a variable, whose subscript bash evaluates."""
    return Use(_kind(not any(word.text in ("-v", "-R") for word in rest)), lists=rest)


def _find(rest: list[Word]) -> Use:
    count = next((index for index, word in enumerate(rest) if word.text.startswith(("-", "(", "!"))), len(rest))
    expression, safe = iter(rest[count:]), True
    for word in expression:
        if _FIND_TESTS.fullmatch(word.text):
            next(expression, None)
        elif not _FIND_SWITCHES.fullmatch(word.text):
            safe = False
    return Use(_kind(safe), lists=rest[:count] or _HERE)


def _sed(rest: list[Word]) -> Use:
    arguments = _SED.sort(rest)
    scripts = arguments.values("-e", "--expression")
    files = arguments.operands if scripts or arguments.has("-f", "--file") else arguments.operands[1:]
    safe = arguments.listed and all(is_plain_sed(script.text) for script in scripts or arguments.operands[:1])
    if not any(flag == "-i" or flag.startswith("--i") for flag in arguments.flags):
        return Use(_kind(safe), reads=files)
    suffixes = [suffix.text for suffix in arguments.values("-i", "--in-place") if suffix.text]
    safe &= all(re.fullmatch(r"[\w.~]+", suffix) for suffix in suffixes)
    backups = [_joined(file, suffix) for file in files for suffix in suffixes[-1:]]
    return Use(_kind(safe, "edit"), reads=files, writes=files + backups)


def _git(rest: list[Word]) -> Use | None:
    options = GIT_FLAGS.sort(rest, flags_first=True)
    action, rest = "".join(word.text for word in options.operands[:1]), options.operands[1:]
    folders = options.values("-C")
    safe = options.flags.keys() <= {"-C", "-P", "--no-pager"} and len(folders) < 2
    # A signature in a format starts gpg.
    safe &= not any("%G" in word.text or "signature" in word.text.partition("%(")[2] for word in rest)
    if action == "branch":
        arguments = _BRANCH.sort(rest)
        lists_only = arguments.listed and (not arguments.operands or arguments.has("-l", "--list"))
        return Use(_kind(safe and lists_only), lists=folders or _HERE)
    if action not in _GIT_READS:
        return None
    arguments = Flags("S:G:L:n:").sort(rest)
    safe &= not arguments.has("-O", "-X")
    safe &= not any(unsafe.startswith(flag) for flag in arguments.flags for unsafe in _GIT_UNSAFE)
    # `REVISION:path` and `-L 1,9:path` name a file too.
    named = [*arguments.operands, *arguments.values("-L")]
    named += [word._replace(text=word.text.rpartition(":")[2]) for word in named if ":" in word.text]
    if folders:
        named = [word if word.text[:1] == "/" else _joined(folders[0], f"/{word.text}") for word in named]
    return Use(_kind(safe), lists=folders or _HERE, reads=named)


def _dd(rest: list[Word]) -> Use:
    def files(key: str) -> list[Word]:
        return [word._replace(text=word.text[3:]) for word in rest if word.text.startswith(key)]

    return Use("other", reads=files("if="), writes=files("of="))


_SPECIAL: dict[str, Callable[[list[Word]], Use | None]] = {
    "grep": _grep,
    "egrep": _grep,
    "fgrep": _grep,
    "rg": _rg,
    "diff": _diff,
    "uniq": _uniq,
    "date": _date,
    "printf": _printf,
    "test": _test,
    "[": _test,
    "find": _find,
    "sed": _sed,
    "git": _git,
    "dd": _dd,
    "cd": lambda rest: Use(_kind(len(rest) == 1 and not rest[0].text.startswith("-")), lists=rest),
}
