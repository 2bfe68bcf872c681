"""Turns a script into a flat list of simple commands.

tree-sitter finds the tokens and the nesting, but it disagrees with bash in places: it skips some text, splits some
words, joins some lines and misses some substitutions. So only listed node types are trusted, every byte between two
tokens is checked, and commands are put together from the tokens by bash's own rules.
"""

import re
from dataclasses import dataclass, field
from functools import cache

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from app.permissions.shell.words import Word, literal, read_word, unknown

MAX_BYTES = 256 * 1024
MAX_DEPTH = 16

_TRUSTED = {
    *("program", "list", "pipeline", "subshell", "compound_statement", "negated_command", "redirected_statement"),
    *("if_statement", "elif_clause", "else_clause", "while_statement", "do_group"),
    *("command", "variable_assignments", "file_redirect", "herestring_redirect", "heredoc_redirect"),
    *("test_command", "unary_expression", "binary_expression", "declaration_command", "unset_command", "ERROR"),
}
_COMPOUND = {"for_statement", "c_style_for_statement", "case_statement", "function_definition"}
_STATEMENTS = _TRUSTED - {"unary_expression", "binary_expression"}
_SUBSTITUTIONS = {"command_substitution", "process_substitution"}
_UNBROKEN = {"concatenation", "command_name", "variable_assignment", "simple_expansion"}
_OPERATORS = {"&&", "||", "|", "|&", ";", "&", "(", ")"}
_KEYWORDS = {"!", "{", "}", "if", "then", "elif", "else", "fi", "while", "until", "do", "done"}
_REDIRECTS = {"<", ">", ">>", ">|", "&>", "&>>", "<&", ">&", "<&-", ">&-", "<<<", "<<", "<<-"}
RESERVED = _KEYWORDS | {"for", "select", "case", "esac", "function", "coproc", "[[", "]]"}
ASSIGNMENT = re.compile(r"[A-Za-z_]\w*\+?=", re.ASCII)

_RUNS_CODE = re.compile(rb"`|\$\(|[<>]\(")
_DISGUISED = re.compile(r"\w\[\\?(?:\$\(|`)|@P\}|[$<>]\\\n")
"""Code in a subscript or a prompt string, which bash may evaluate later, or an operator split over two lines."""
_MERGE_AFTER_HEREDOC = re.compile(rb"""(<<-? ?['"]?\w+['"]?) 2>&1(?= +[|&])""")
"""tree-sitter cannot parse this common form, so it is shown spaces in place of the harmless `2>&1`."""
_DELIMITER = re.compile(rb"""(['"]?)([\w.-]+)\1|\\(\w+)""")


@dataclass
class Command:
    link: str
    """The operators and keywords since the command before."""
    assignments: list[Word] = field(default_factory=list)
    words: list[Word] = field(default_factory=list)
    inputs: list[Word] = field(default_factory=list)
    outputs: list[Word] = field(default_factory=list)


@dataclass
class Script:
    commands: list[Command] = field(default_factory=list)
    sure: bool = True
    """It does nothing but run `commands`, and every word is known."""
    complete: bool = True
    """No command can be missing from `commands`."""
    repeats: bool = False
    """It has a loop or a function, so commands may run out of order."""


@cache
def _language() -> Language:
    return Language(tree_sitter_bash.language())


def parse(text: str) -> Script:
    source = text.encode(errors="replace")
    if len(source) > MAX_BYTES or "\0" in text or _is_costly(source):
        return Script(sure=False, complete=False)
    root = Parser(_language()).parse(_MERGE_AFTER_HEREDOC.sub(rb"\1     ", source)).root_node
    script = Script(complete=not root.has_error and not _DISGUISED.search(text))
    _Reader(source, script, 0).read([root], 0, len(source))
    script.sure &= script.complete
    return script


def _is_costly(source: bytes) -> bool:
    """In a here-document, tree-sitter goes back to the start of the line for each `$`."""
    return b"<<" in source and sum(len(line) * line.count(b"$") for line in source.split(b"\n")) > 50_000_000


def _is_foreign(node: Node) -> bool:
    """A compound command whose tokens do not follow the rules of a simple one."""
    if node.type in ("test_command", "compound_statement"):
        return node.child_count > 0 and node.children[0].type in ("[[", "((")
    return node.type in _COMPOUND


def _tokens(nodes: list[Node]) -> list[Node]:
    tokens, stack = [], nodes[::-1]
    while stack:
        node = stack.pop()
        if node.type in _TRUSTED and not _is_foreign(node):
            stack += node.children[::-1]
        elif node.end_byte > node.start_byte:
            tokens.append(node)
    return tokens


class _Reader:
    """Reads one sequence of statements: the script itself, or one nested in a substitution or a compound command."""

    def __init__(self, source: bytes, script: Script, depth: int) -> None:
        self.source, self.script, self.depth = source, script, depth
        self.link = ";"
        self.command: Command | None = None
        self.pieces: list[Node] = []
        self.redirect = ""
        self.heredoc: Node | None = None

    def read(self, nodes: list[Node], position: int, end: int) -> None:
        for token in _tokens(nodes):
            if token.type in ("heredoc_body", "heredoc_end"):
                position = self._heredoc(token, position)
                continue
            self._gap(position, token.start_byte)
            self._token(token)
            position = token.end_byte
        self._gap(position, end)
        self._operator(";")
        self._expect(self.heredoc is None)

    def _expect(self, condition: object) -> None:
        if not condition:
            self.script.complete = False

    def _gap(self, start: int, end: int) -> None:
        gap = self.source[start:end].replace(b"\\\n", b"")
        if not gap:
            return
        if gap == b" - " and self.pieces and not self.redirect:  # tree-sitter drops the dash of `python - <<EOF`.
            self._end_word()
            self._current().words.append(literal("-"))
            return
        self._expect(not gap.strip(b" \t\n") or (self.heredoc and gap.rstrip(b" ") == b" 2>&1"))
        self._end_word()
        if b"\n" in gap:
            self._expect(self.heredoc is None)
            if self.command or not self.link.endswith(("&&", "|", "|&")):
                self._operator(";")

    def _token(self, token: Node) -> None:
        kind = token.type
        if kind in _OPERATORS:
            self._operator(kind)
        elif kind in _KEYWORDS and not self.pieces and not self.command:
            self._expect(self.source[token.end_byte : token.end_byte + 1] in b" \t\n;&|)")
            self.script.repeats |= kind == "do"
            self._operator(kind)
        elif kind in _REDIRECTS:
            self._start_redirect(kind)
        elif kind == "comment":
            self._expect(not self.pieces)
        elif kind == "heredoc_start":
            self._expect(self.heredoc is None and self.source[token.end_byte : token.end_byte + 1] in b" \t\n")
            self.heredoc, self.redirect = token, ""
        elif _is_foreign(token):
            self.script.sure = False
            self.script.repeats |= kind in _COMPOUND
            self._operator(";")
            self._search(token)
        else:
            self.pieces.append(token)

    def _operator(self, operator: str) -> None:
        self._end_word()
        self._expect(not self.redirect)
        self.command, self.redirect = None, ""
        self.link += operator

    def _current(self) -> Command:
        if not self.command:
            self.command, self.link = Command(self.link), ""
            self.script.commands.append(self.command)
        return self.command

    def _raw(self) -> str:
        return self.source[self.pieces[0].start_byte : self.pieces[-1].end_byte].decode(errors="replace")

    def _start_redirect(self, operator: str) -> None:
        if self.pieces and not self.redirect and operator[0] != "&":
            before = self._raw()
            self._expect(not before.startswith("{") and "\\\n" not in before)  # `{name}>file` sets a variable.
            if before.isascii() and before.isdigit():
                self.pieces = []
        self._end_word()
        self._expect(not self.redirect)
        self._current()
        self.redirect = "" if operator.endswith("&-") else operator

    def _end_word(self) -> None:
        if not self.pieces:
            return
        command, raw = self._current(), self._raw()
        word = read_word(raw)
        self._expect(not raw.startswith("#"))
        if word is None:
            word = unknown(raw)
            self._expect(re.search(r"[$`(]", raw))
            for piece in self.pieces:
                self._search(piece)
        self.script.sure &= word.known
        redirect, self.redirect, self.pieces = self.redirect, "", []
        if redirect == "<":
            command.inputs.append(word)
        elif redirect.endswith("&") and re.fullmatch(r"[0-9]+-?|-", word.text):
            return
        elif redirect.endswith("&"):  # bash expands the target of `>&` twice.
            self._expect(re.fullmatch(r"[\w./-]+", word.text))
            command.outputs.append(word)
        elif ">" in redirect:
            command.outputs.append(word)
        elif not redirect:
            is_assignment = not command.words and ASSIGNMENT.match(raw.replace("\\\n", ""))
            (command.assignments if is_assignment else command.words).append(word)

    def _heredoc(self, token: Node, position: int) -> int:
        """Checks that bash ends the document where tree-sitter does. Returns the position that is read up to."""
        self._end_word()
        if token.type == "heredoc_body":
            if self.heredoc and (self.heredoc.text or b"")[:1] not in b"'\"\\":
                self._search(token)
            return position
        start, self.heredoc = self.heredoc, None
        delimiter = _DELIMITER.fullmatch(start.text or b"") if start else None
        if start and delimiter:
            name = delimiter[2] or delimiter[3]
            strips_tabs = self.source[: start.start_byte].rstrip().endswith(b"<<-")
            rest, *lines = self.source[position : token.end_byte].split(b"\n")
            lines = [line.lstrip(b"\t") for line in lines] if strips_tabs else lines
            self._expect(not rest.strip(b" \t") and lines[-1:] == [name] and name not in lines[:-1])
            self._expect(self.source[token.end_byte : token.end_byte + 1] in b"\n")
            if start.text == name:
                self.script.sure &= not any(b"$" in line or b"`" in line for line in lines)
                self._expect(not any(line.endswith(b"\\") for line in lines))
        self._expect(delimiter)
        self._operator(";")
        return token.end_byte

    def _search(self, top: Node) -> None:
        """Finds the commands inside a node that is not trusted, and doubts any text that might hold more."""
        self.link += ")"
        stack = [top]
        while stack:
            node = stack.pop()
            children = node.children
            if node.type in _SUBSTITUTIONS and len(children) > 1:
                text = node.text or b""
                self._expect(children[0].type != "`" or (b"\\" not in text and text.count(b"`") == 2))
                self._nested(children[1:-1], children[0].end_byte, children[-1].start_byte)
            elif node.type in _STATEMENTS and not _is_foreign(node):
                self._nested([node], node.start_byte, node.end_byte)
            elif node.is_named and node.type != "comment" and not _is_inert(node):
                # tree-sitter takes `$ $(a)` for the variable `$$`, then text.
                self._expect(node.type != "simple_expansion" or (node.text or b"")[1:2].strip())
                edges = [node.start_byte, *(edge for child in children for edge in child.byte_range), node.end_byte]
                for start, end in zip(edges[::2], edges[1::2], strict=True):
                    text = self.source[start:end]
                    self._expect(not _RUNS_CODE.search(text) and not (text and node.type in _UNBROKEN))
                    self._expect(node.type != "word" or b"\n" not in text)
                stack += children[::-1]

    def _nested(self, nodes: list[Node], start: int, end: int) -> None:
        self._expect(self.depth < MAX_DEPTH)
        if self.depth < MAX_DEPTH:
            _Reader(self.source, self.script, self.depth + 1).read(nodes, start, end)


def _is_inert(node: Node) -> bool:
    """Single quotes keep text from running, but not inside `"${...}"` or arithmetic."""
    return node.type == "raw_string" and node.parent is not None and node.parent.type in ("command", "for_statement")
