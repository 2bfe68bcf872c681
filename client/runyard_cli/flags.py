"""The command line: the flags of `claude -p`, and those with which the Agent SDKs start it."""

import argparse
import re
from typing import NoReturn
from uuid import UUID

from runyard_cli.errors import RefusedError

PROTOCOL_VERSION = "2.1.358"
"""The version of Claude Code whose flags and frames this command was checked against."""

MODES = ("default", "dontAsk", "acceptEdits", "plan", "bypassPermissions", "auto")
_REFUSED = {
    "--session-mirror": "the service keeps the transcript. Read GET /sessions/{id}/events instead of a session_store",
    "--task-budget": "use --max-budget-usd or --max-turns",
    "--resume-drops-turn": "use --resume-session-at alone",
    "--include-hook-events": "hooks have no events of their own. GET /audit shows what they decided",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise RefusedError(f"{message}. See runyard-cli --help.")


def parse(arguments: list[str]) -> argparse.Namespace:
    flags, unknown = _parser().parse_known_args(arguments)
    if unknown:
        name = unknown[0].partition("=")[0]
        if not name.startswith("-"):
            raise RefusedError(f"Unexpected argument {unknown[0]!r}. Put the prompt in quotes.")
        raise RefusedError(f"{name} is not supported: {_REFUSED.get(name, 'see runyard-cli --help')}.")
    resumes = flags.resume or flags.latest
    conflicts = {
        "--input-format stream-json needs --output-format stream-json, and takes its prompts from stdin": (
            flags.input_format == "stream-json" and (flags.output_format != "stream-json" or flags.prompt)
        ),
        "--permission-prompt-tool stdio needs --input-format stream-json": (
            flags.permission_prompt_tool and flags.input_format != "stream-json"
        ),
        "--resume and --continue cannot be combined": flags.resume and flags.latest,
        "--resume-session-at needs --resume": flags.resume_session_at and not resumes,
        "--session-id names a new session, so with --resume it needs --fork-session": (
            flags.session_id and resumes and not flags.fork_session
        ),
    }
    if message := next((message for message, found in conflicts.items() if found), None):
        raise RefusedError(f"{message}.")
    return flags


def names(values: list[str]) -> list[str]:
    """Splits lists at commas and spaces, but not inside a rule's brackets."""
    found, name, depth = [], "", 0
    for character in re.findall(r"\\?.", ",".join(values) + ",", re.DOTALL):
        depth = max(0, depth + (character == "(") - (character == ")"))
        if depth == 0 and (character == "," or character.isspace()):
            found.append(name)
            name = ""
        else:
            name += character
    return [name for name in (*found, name.removesuffix(",")) if name]


def uuid(text: str) -> str:
    return str(UUID(text.strip()))


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="runyard-cli",
        usage='runyard-cli -p "prompt" [options]',
        description="Runs an agent on a copy of the current folder, and brings its changes back.",
        epilog="RUNYARD_URL and RUNYARD_KEY name the service. RUNYARD_FORWARD_ENV lists the variables to pass on.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("prompt", nargs="?", help="what is piped in is added to it")
    add("-p", "--print", action="store_true", help="run one prompt and exit, as this command always does")
    add("-v", "--version", action="version", version=f"{PROTOCOL_VERSION} (runyard-cli)")

    add = parser.add_argument_group("input and output").add_argument
    add("--output-format", choices=("text", "json", "stream-json"), default="text")
    add("--input-format", choices=("text", "stream-json"), default="text")
    add("--json-schema", metavar="JSON", help="the shape of the structured output")
    add("--verbose", action="store_true", help="with json, print every message and not only the result")
    add("--include-partial-messages", action="store_true", help="with stream-json, print text as it is written")
    add("--replay-user-messages", action="store_true", help="with stream-json, print each prompt too")

    add = parser.add_argument_group("model and limits").add_argument
    add("--model")
    add("--fallback-model", metavar="MODEL")
    add("--effort")
    add("--thinking", choices=("adaptive", "enabled", "disabled"))
    add("--max-thinking-tokens", type=int, metavar="N")
    add("--thinking-display", metavar="DISPLAY")
    add("--betas", nargs="+", action="extend", metavar="BETA")
    add("--max-turns", type=int, metavar="N")
    add("--max-budget-usd", type=float, metavar="USD")
    for name in ("--system-prompt", "--append-system-prompt"):
        add(name, metavar="TEXT")
        add(f"{name}-file", metavar="FILE")

    add = parser.add_argument_group("tools and permissions").add_argument
    add("--tools", nargs="+", action="extend", metavar="TOOL", help='"default" for all, "" for none')
    add("--allowedTools", "--allowed-tools", dest="allowed", nargs="+", action="extend", default=[], metavar="RULE")
    add(
        "--disallowedTools", "--disallowed-tools", dest="denied", nargs="+", action="extend", default=[], metavar="RULE"
    )
    add("--permission-mode", choices=MODES)
    add("--dangerously-skip-permissions", dest="permission_mode", action="store_const", const="bypassPermissions")
    add("--allow-dangerously-skip-permissions", dest="may_bypass", action="store_true")
    add("--permission-prompt-tool", choices=("stdio",))
    add("--mcp-config", nargs="+", action="extend", default=[], metavar="JSON_OR_FILE")
    add("--strict-mcp-config", action="store_true")
    add("--allow-host", action="append", metavar="HOST", help="a host that the agent's commands may reach")
    add("--agents", metavar="JSON")

    add = parser.add_argument_group("the folder").add_argument
    add("--settings", metavar="JSON_OR_FILE")
    add("--setting-sources", metavar="LIST", default="project,local", help="default: %(default)s")
    add("--bare", dest="setting_sources", action="store_const", const="", help="load no settings from the folder")
    add("--add-dir", nargs="+", action="extend", default=[], metavar="FOLDER", help="inside the working folder")
    add("--plugin-dir", action="append", default=[], metavar="FOLDER", help="inside the working folder")

    add = parser.add_argument_group("sessions").add_argument
    add("-r", "--resume", type=uuid, metavar="SESSION")
    add("-c", "--continue", dest="latest", action="store_true", help="resume this folder's latest session")
    add("--fork-session", action="store_true")
    add("--resume-session-at", type=uuid, metavar="MESSAGE")
    add("--session-id", type=uuid, metavar="UUID")
    add("--no-session-persistence", action="store_true", help="delete the session at the end")
    # These announce what the handshake will bring, which is checked when it comes.
    add("--await-initialize", action="store_true", help=argparse.SUPPRESS)
    add("--initialize-fields", help=argparse.SUPPRESS)
    return parser
