"""Settings files, which may restrict a run but never widen it."""

import re
from dataclasses import dataclass, field

from app.agent.project.files import FileError, Files
from app.agent.project.hooks import read_hooks
from app.agent.project.jsonfile import as_object, parse_object, respell_keys
from app.agent.project.rules import read_rules
from app.protocol.base import Json
from app.protocol.frames import Failure
from app.protocol.options import Hook

_KEYS = ("permissions", "hooks", "env", "disabledMcpjsonServers", "enableAllProjectMcpServers", "$schema")
_KINDS = ("allow", "ask", "deny")
_WIDENING = ("defaultMode", "additionalDirectories")
_MAY_RESTRICT = re.compile(r"\b(deny|ask|hooks)\b", re.IGNORECASE)

# Variables through which shells and common tools find programs, code, options or hosts.
_STEERING = re.compile(
    r"""
    (BASH|LD_|DYLD_|GIT_|SSH_|SSL_|XDG_|LESS|PERL|RUBY|GEM_|BUNDLE_|LUA_|NPM_|YARN_|PNPM_|PIP_|UV_|CARGO_|RUSTC|RUSTUP
        |PYTEST_|MAKE|CMAKE_|CGO_|DOCKER_|GCONV|GLIBC|CURL_|TAR_|CLAUDE_|ANTHROPIC_|RUNYARD_).*
    | PYTHON(?!UNBUFFERED$|DONTWRITEBYTECODE$|UTF8$|HASHSEED$).*
    | NODE_(?!ENV$).*
    | .*(PATH|HOME|OPTS?|OPTIONS|FLAGS|CONFIG|CONFIG_FILE|CONFIG_DIR|PROXY|PAGER|EDITOR|SHELL|COMMAND|CMD|PRELOAD
        |ASKPASS|WRAPPER|PLUGINS|CA_BUNDLE|RC|PWD|TMPDIR)
    | ENV|IFS|PS[0-4]|GLOBIGNORE|EXECIGNORE|POSIXLY_CORRECT|ZDOTDIR|VISUAL|BROWSER|VIRTUAL_ENV|CC|CXX|CPP|LD|AR|AS
    | GOENV|GOROOT|GOTOOLCHAIN|GZIP|ZIP|UNZIP
    """,
    re.VERBOSE | re.IGNORECASE,
)


@dataclass
class Settings:
    """What the settings files add up to."""

    files: Files
    rules: dict[str, list[str]] = field(default_factory=lambda: {kind: [] for kind in _KINDS})
    hooks: list[Hook] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    disabled_servers: list[str] = field(default_factory=list)
    failure: Failure | None = None

    def add(self, path: str, *, may_allow: bool, above: bool) -> None:
        """A file `above` the working directory gives only its deny and ask rules: the rest assumes its own folder."""
        text = None
        try:
            text = self.files.read(path)
            self._take(path, respell_keys(parse_object(text), *_KEYS), may_allow, above)
        except FileError as error:
            self.files.warn("file_skipped", path, f"The file was skipped: {error}.")
            # A caller who hides the file has chosen to do without it.
            if not self.files.hidden(path) and (text is None or _MAY_RESTRICT.search(text)):
                self.failure = self.failure or Failure(
                    "settings_unreadable",
                    f"{self.files.label(path)} cannot be used: {error}. The run would lack its deny rules and hooks. "
                    "Mend the file, or take its source out of setting_sources.",
                )

    def _take(self, path: str, given: Json, may_allow: bool, above: bool) -> None:
        for key in given:
            if key in ("deny", "ask"):
                raise FileError(f"`{key}` belongs inside `permissions`")
            if key not in _KEYS:
                self.files.warn("unsupported_key", path, f"`{key}` is not supported, and has no effect.")
        self._take_permissions(path, as_object(given.get("permissions"), "`permissions`"), may_allow)
        if above:
            self.files.warn("entry_skipped", path, "Above the run's `cwd`, only a file's deny and ask rules count.")
            return
        self.hooks += read_hooks(self.files, path, given.get("hooks"), {})
        with self.files.skipping(path, "`env`"):
            self._take_env(path, as_object(given.get("env"), "it"))
        disabled = given.get("disabledMcpjsonServers") or []
        self.disabled_servers += map(str, disabled if isinstance(disabled, list) else [disabled])

    def _take_permissions(self, path: str, given: Json, may_allow: bool) -> None:
        for key, value in respell_keys(given, *_KINDS, *_WIDENING).items():
            if key in ("ask", "deny"):
                self.rules[key] += read_rules(self.files, path, key, value)
            elif key == "allow" and may_allow:
                with self.files.skipping(path, "`permissions.allow`"):
                    self.rules[key] += read_rules(self.files, path, key, value)
            elif key not in ("allow", *_WIDENING):
                self.files.warn("unsupported_key", path, f"`permissions.{key}` is not supported, and has no effect.")
            elif value:
                place = "settings.local.json or the run's options" if key == "allow" else "the run's options"
                self.files.warn("cannot_widen", path, f"`permissions.{key}` has no effect here. Give it in {place}.")

    def _take_env(self, path: str, given: Json) -> None:
        for name, value in given.items():
            with self.files.skipping(path, f"`env.{name}`"):
                text = env_value(name, value)
                if _STEERING.fullmatch(name) or name in self.files.places.env:
                    message = f"`env.{name}` has no effect: it could change what approved commands do."
                    self.files.warn("cannot_widen", path, f"{message} Give it in the run's `env`.")
                else:
                    self.env[name] = text


def env_value(name: str, value: object) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise FileError(f"{name!r} is not a variable's name")
    if not isinstance(value, str | int | float) or "\0" in str(value):
        raise FileError(f"the value of {name} must be text")
    return str(value).lower() if isinstance(value, bool) else str(value)
