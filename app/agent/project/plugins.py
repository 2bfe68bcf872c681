"""Plugins: folders in the workspace that bundle agents, skills, commands, hooks and MCP servers."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass

from app.agent.project.files import FileError, Files, Source, within
from app.agent.project.jsonfile import parse_object, respell_keys
from app.protocol.base import Json

_USUAL_PLACES = {
    "agents": ("agents",),
    "skills": ("skills",),
    "commands": ("commands",),
    "hooks": ("hooks", "hooks.json"),
    "mcpServers": (".mcp.json",),
}
_DECORATIVE = ("version", "description", "author", "homepage", "repository", "license", "keywords", "$schema")


@dataclass(frozen=True)
class Bundle:
    """A plugin, or a `.claude` folder, which is like a plugin with no name and no manifest."""

    files: Files
    source: Source
    manifest_path: str
    manifest: Json

    def paths(self, part: str) -> list[str]:
        """Where a part is kept: in its usual place, and in those that the manifest adds."""
        paths = [self.files.find(self.source.folder, *_USUAL_PLACES[part])]
        declared = self.manifest.get(part) or []
        if isinstance(declared, dict) and part in ("hooks", "mcpServers"):
            declared = []
        for item in declared if isinstance(declared, list) else [declared]:
            path = os.path.normpath(os.path.join(self.source.folder, str(item)))
            if within(path, self.source.folder) and os.path.exists(path):
                paths.append(path)
            else:
                self.files.warn("entry_skipped", self.manifest_path, f"`{part}` names {item}, not in the plugin.")
        return list(dict.fromkeys(filter(None, paths)))

    def objects(self, part: str) -> Iterator[tuple[str, Json]]:
        """The JSON of `hooks` or `mcpServers`, each with the path that holds it."""
        for path in self.paths(part):
            with self.files.skipping(path):
                yield path, parse_object(self.files.read(path))
        if isinstance(inline := self.manifest.get(part), dict):
            yield self.manifest_path, inline


def open_plugin(files: Files, given: str) -> Bundle:
    folder = os.path.normpath(os.path.join(files.places.workspace, given))
    if not os.path.isdir(folder) or not within(os.path.realpath(folder), os.path.realpath(files.places.workspace)):
        raise FileError("it is not a folder in the workspace")
    path = files.find(folder, ".claude-plugin", "plugin.json")
    manifest = respell_keys(parse_object(files.read(path)), "name", *_USUAL_PLACES) if path else {}
    name = manifest.get("name", os.path.basename(folder))
    if not isinstance(name, str) or not re.fullmatch(r"[\w.-]{1,64}", name):
        raise FileError("its `name` must be up to 64 letters, digits and `-_.`")
    for key in sorted(manifest.keys() - {"name", *_USUAL_PLACES, *_DECORATIVE}):
        files.warn("unsupported_key", path or folder, f"`{key}` is not supported, and has no effect.")
    return Bundle(files, Source(folder, name), path or folder, manifest)
