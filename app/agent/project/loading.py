"""Puts a project together from its sources. Of two things with one name, the later source's counts."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from app.agent.project.agents import BUILT_IN_AGENTS, read_agents
from app.agent.project.files import Files, Source
from app.agent.project.hooks import read_hooks
from app.agent.project.jsonfile import parse_object
from app.agent.project.memory import Memory, folders_down
from app.agent.project.plugins import Bundle, open_plugin
from app.agent.project.servers import read_servers
from app.agent.project.settings import Settings
from app.agent.project.skills import Skill, find_skill, read_commands, read_skills
from app.permissions import Policy
from app.protocol.cell import Places
from app.protocol.frames import Failure
from app.protocol.options import AgentDefinition, Hook, Options, Permissions, RemoteServer, RunWarning, StdioServer

T = TypeVar("T")

_SLASH = re.compile(r"\s*/(\S+)(.*)", re.DOTALL)
_SETTINGS = {"user": "settings.json", "project": "settings.json", "local": "settings.local.json"}


@dataclass(frozen=True)
class Project:
    memory: str
    """The instructions that every agent gets."""
    memory_for: Callable[[str], dict[str, str]]
    """The further instructions that apply once the file at this absolute path is read, by the file that holds them."""
    permissions: Permissions
    hooks: list[Hook]
    env: dict[str, str]
    servers: dict[str, StdioServer | RemoteServer]
    agents: dict[str, AgentDefinition]
    skills: dict[str, Skill]
    """Those that the model may call."""
    slash_commands: dict[str, Skill]
    warnings: list[RunWarning]
    failure: Failure | None
    """Set where a settings file that may hold restrictions cannot be read. The run must not go on."""

    @property
    def commands(self) -> list[str]:
        return list(self.slash_commands)

    def without_commands(self) -> "Project":
        """For a tenant that may not use Bash, as hooks and stdio servers would run commands all the same."""
        remote = {name: server for name, server in self.servers.items() if not isinstance(server, StdioServer)}
        fields = [hook.address for hook in self.hooks] + [
            f"mcpServers.{name}" for name in self.servers if name not in remote
        ]
        message = "It is left out, because this tenant's runs may not run commands."
        warnings = [RunWarning(code="entry_skipped", field=field, message=message) for field in fields]
        return replace(self, hooks=[], servers=dict(remote), warnings=self.warnings + warnings)

    def expand(self, prompt: str) -> str:
        """The text that `/name arguments` stands for. Any other prompt is unchanged."""
        match = _SLASH.fullmatch(prompt)
        command = match and match[1] != "compact" and find_skill(self.slash_commands, match[1])
        return command.render(match[2]) if match and command else prompt


def load(options: Options, places: Places, cwd: str, hidden: Callable[[str], bool]) -> Project:
    """`hidden` says whether a deny rule keeps an absolute path from being read. A bad file never raises."""
    files = Files(places, hidden)
    folders = folders_down(places.workspace, cwd)
    settings = _settings(files, options, folders)
    permissions = Permissions.model_validate(settings.rules)
    if permissions.deny:
        policy = Policy.of(permissions, workspace=places.workspace, cwd=cwd, home=places.home)
        files.hidden = lambda path: hidden(path) or policy.hides(path)
    plugins = _plugins(files, options)
    bundles = [*_claude_folders(files, options, folders), *plugins]

    given_env = {**(options.settings.env if options.settings else {}), **options.env}
    env = {name: value for name, value in settings.env.items() if name not in given_env} | {"CLAUDE_PROJECT_DIR": cwd}
    run_env = places.env | env | {name: value for name, value in given_env.items() if isinstance(value, str)}

    skills = _choose(files, options, _gather(bundles, "skills", read_skills))
    commands = _gather(bundles, "commands", read_commands) | skills
    for_model = {name: skill for name, skill in skills.items() if skill.for_model}
    from_files = _gather(bundles, "agents", partial(read_agents, mode=options.permissions.default_mode))
    agents = sorted((BUILT_IN_AGENTS | from_files | options.agents).items())
    memory = Memory(files, options.setting_sources, folders)
    return Project(
        memory=memory.text,
        memory_for=memory.for_path,
        permissions=permissions,
        hooks=[*settings.hooks, *_plugin_hooks(plugins)],
        env=env,
        servers=_servers(settings, options, cwd, plugins, run_env),
        agents={name: _with_known_skills(files, options, name, agent, for_model) for name, agent in agents},
        skills=for_model,
        slash_commands={name: command for name, command in sorted(commands.items()) if command.for_user},
        warnings=files.warnings,
        failure=settings.failure,
    )


def _settings(files: Files, options: Options, folders: list[str]) -> Settings:
    settings = Settings(files)
    for source, name in _SETTINGS.items():
        if source not in options.setting_sources:
            continue
        places = [files.places.home] if source == "user" else folders
        for folder in places:
            if path := files.find(folder, ".claude", name):
                above = folder != places[-1]
                settings.add(path, may_allow=source == "local" and not above, above=above)
    return settings


def _claude_folders(files: Files, options: Options, folders: list[str]) -> Iterator[Bundle]:
    for source, parents in (("user", [files.places.home]), ("project", folders)):
        for parent in parents if source in options.setting_sources else []:
            if folder := files.find(parent, ".claude"):
                yield Bundle(files, Source(folder), folder, {})


def _plugins(files: Files, options: Options) -> list[Bundle]:
    plugins = {}
    for index, plugin in enumerate(options.plugins):
        with files.skipping(f"options.plugins.{index}", f"The plugin {plugin.path}"):
            bundle = open_plugin(files, plugin.path)
            plugins[bundle.source.folder] = bundle
    return list(plugins.values())


def _gather(
    bundles: list[Bundle], part: str, read: Callable[[Files, Source, str], Iterable[tuple[str, str, T]]]
) -> dict[str, T]:
    """One part of every bundle, sorted by name. `read` gives each thing with its path and name."""
    found: dict[str, T] = {}
    paths: dict[str, str] = {}
    for bundle in bundles:
        files = bundle.files
        for top in bundle.paths(part):
            for path, name, thing in read(files, bundle.source, top):
                if paths.get(name, path) != path:
                    files.warn("file_skipped", paths[name], f"The file was skipped: {files.label(path)} is {name} too.")
                found[name], paths[name] = thing, path
    return dict(sorted(found.items()))


def _choose(files: Files, options: Options, skills: dict[str, Skill]) -> dict[str, Skill]:
    if not isinstance(options.skills, list):
        return skills
    chosen = set(_skill_names(files, "options.skills", options.skills, skills))
    return {name: skill for name, skill in skills.items() if name in chosen}


def _with_known_skills(
    files: Files, options: Options, name: str, agent: AgentDefinition, skills: dict[str, Skill]
) -> AgentDefinition:
    field = f"options.agents.{name}.skills" if name in options.agents else f"agents.{name}.skills"
    return agent.model_copy(update={"skills": _skill_names(files, field, agent.skills, skills)})


def _skill_names(files: Files, field: str, wanted: list[str], skills: dict[str, Skill]) -> list[str]:
    names = []
    for name in wanted:
        if skill := find_skill(skills, name):
            names.append(skill.name)
        else:
            files.warn("skill_missing", field, f"No skill named {name} is loaded. Check setting_sources and plugins.")
    return names


def _plugin_hooks(plugins: list[Bundle]) -> Iterator[Hook]:
    for plugin in plugins:
        for path, given in plugin.objects("hooks"):
            yield from read_hooks(plugin.files, path, given.get("hooks", given), plugin.source.variables)


def _servers(
    settings: Settings, options: Options, cwd: str, plugins: list[Bundle], env: dict[str, str]
) -> dict[str, StdioServer | RemoteServer]:
    files = settings.files
    declared = [(plugin.source, path, given) for plugin in plugins for path, given in plugin.objects("mcpServers")]
    if "project" in options.setting_sources and os.path.lexists(path := os.path.join(cwd, ".mcp.json")):
        with files.skipping(path):
            declared.insert(0, (Source(cwd), path, parse_object(files.read(path))))
    servers = {}
    for source, path, given in declared:
        with files.skipping(path):
            for name, server in read_servers(files, source, path, given, env).items():
                if name in options.mcp_servers:
                    files.warn("entry_skipped", path, f"The server {name} was skipped: the options have one so named.")
                elif name not in settings.disabled_servers:
                    servers[name] = server
    return dict(sorted(servers.items()))
