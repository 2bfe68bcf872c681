"""Skills and slash commands, which differ only in who may call them."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from app.agent.project.files import FileError, Files, Source
from app.agent.project.frontmatter import Document, read_document

MAX_DESCRIPTION_CHARS = 1536

_USED = {"name", "description", "whentouse", "disablemodelinvocation", "userinvocable"}
_DECORATIVE = {"argumenthint", "license", "version", "author", "metadata", "compatibility", "tags"}
_PLACEHOLDER = re.compile(r"\$ARGUMENTS\[(\d{1,3})\]|\$ARGUMENTS\b|\$([1-9])(?![.,]?\d)")
_ARGUMENT = re.compile(r""""([^"]*)"(?!\S)|'([^']*)'(?!\S)|(\S+)""")
_INLINE_COMMAND = re.compile(r"(?<!\S)!`[^`\n]+`")


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    body: str
    folder: str | None = None
    """Where the files that the body mentions are. A command has none."""
    aliases: tuple[str, ...] = ()
    for_model: bool = True
    for_user: bool = True

    def render(self, args: str = "") -> str:
        args = args.strip()
        words = ["".join(groups) for groups in _ARGUMENT.findall(args)]
        placed = False

        def fill(match: re.Match[str]) -> str:
            nonlocal placed
            if not (match[1] or match[2]):
                placed = True
                return args
            index = int(match[1]) if match[1] else int(match[2]) - 1
            # Without such an argument, `$2` is as likely a price or a line of awk.
            if index >= len(words):
                return match[0]
            placed = True
            return words[index]

        text = _PLACEHOLDER.sub(fill, self.body)
        if args and not placed:
            text += f"\n\nArguments: {args}"
        return f"The files of the {self.name} skill are in {self.folder}\n\n{text}" if self.folder else text


def find_skill(skills: Mapping[str, Skill], name: str) -> Skill | None:
    """The skill of this name, or the only one that is also known by it."""
    if name in skills:
        return skills[name]
    known = [skill for skill in skills.values() if name.casefold() in map(str.casefold, (skill.name, *skill.aliases))]
    return known[0] if len(known) == 1 else None


def read_skills(files: Files, source: Source, top: str) -> Iterator[tuple[str, str, Skill]]:
    for folder in [top] if files.find(top, "SKILL.md") else [os.path.join(top, name) for name in files.entries(top)]:
        folder_name = os.path.basename(folder)
        if folder_name.startswith("."):
            continue
        path = files.find(folder, "SKILL.md")
        with files.skipping(path or folder):
            if not path:
                raise FileError("a skill is a folder that holds a SKILL.md")
            document = read_document(files, path, _USED, _DECORATIVE)
            name = document.text("name")
            name = name if re.fullmatch(r"[\w.:-]{1,100}", name) else folder_name
            aliases = (name, folder_name, source.qualify(folder_name))
            yield path, source.qualify(name), _skill(files, source, path, document, name, aliases, folder)


def read_commands(files: Files, source: Source, top: str) -> Iterator[tuple[str, str, Skill]]:
    for path in files.markdown(top):
        with files.skipping(path):
            parts = (os.path.basename(path) if path == top else os.path.relpath(path, top))[:-3].split("/")
            document = read_document(files, path, _USED, _DECORATIVE)
            name = ":".join(parts)
            yield path, source.qualify(name), _skill(files, source, path, document, name, (parts[-1],), None)


def _skill(
    files: Files, source: Source, path: str, document: Document, name: str, aliases: tuple[str, ...], folder: str | None
) -> Skill:
    body = document.body
    if not body:
        raise FileError("it has no instructions")
    if _INLINE_COMMAND.search(body):
        files.warn("unsupported_key", path, "A !`command` is not run beforehand. The model sees it as text.")
    for variable, value in {**source.variables, "CLAUDE_SKILL_DIR": os.path.dirname(path)}.items():
        body = body.replace(f"${{{variable}}}", value)
    description = f"{document.text('description')} {document.text('whentouse')}".strip()
    return Skill(
        name=source.qualify(name),
        description=" ".join((description or body.partition("\n")[0].lstrip("# ")).split())[:MAX_DESCRIPTION_CHARS],
        body=body,
        folder=folder,
        aliases=aliases,
        for_model=not document.flag("disablemodelinvocation"),
        for_user=document.flag("userinvocable") is not False,
    )
