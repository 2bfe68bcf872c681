"""docs/limits.md gives the figures that the code has."""

import re
from pathlib import Path
from pkgutil import resolve_name

from app.agent.tools.grep import GrepInput
from app.agent.tools.web_fetch import WebFetchInput
from app.agent.tools.web_search import WebSearchInput
from app.api.history import RunQuery
from app.protocol.options import Options
from app.protocol.runs import RunRequest
from app.settings import Settings

PAGE = Path(__file__).parents[1] / "docs/limits.md"
UNITS = {"KiB": 2**10, "MiB": 2**20, "GiB": 2**30, "hour": 3600, "day": 86400}


def constants(module, names):
    return [resolve_name(f"app.{module}:{name}") for name in names.split()]


def setting(name):
    return [Settings.model_fields[name].default]


def bound(shape, field, keyword):
    schema = shape.model_json_schema()["properties"][field]
    return [part[keyword] for part in schema.get("anyOf", [schema]) if keyword in part]


[MOST_BLOCKS] = [rule.max_length for rule in RunRequest.model_fields["prompt"].metadata if hasattr(rule, "max_length")]
[EXPIRY] = constants("runner.supervising.callbacks", "CLIENT_TIMEOUT_S")
FIGURES = {
    "A JSON body": constants("api.routing", "MAX_BODY_BYTES"),
    "A body's shape": constants("protocol.bounded", "MOST_DEPTH MOST_VALUES"),
    "Silence in a body": constants("api.routing", "BODY_IDLE_S"),
    "A prompt": [*constants("protocol.runs", "MAX_PROMPT_CHARS"), MOST_BLOCKS],
    "`workspace.files`": constants("protocol.runs", "MAX_INLINE_FILES"),
    "`metadata`": bound(RunRequest, "metadata", "maxProperties"),
    "A name, such as a `user`, a model or a profile": constants("protocol.options", "MAX_NAME_CHARS"),
    "A secret": constants("protocol.access", "MAX_SECRET_CHARS"),
    "Any `timeout_s`": constants("protocol.options", "MAX_SECONDS"),
    "`priority`, above or below zero": bound(RunRequest, "priority", "maximum"),
    "Messages from a [frontend](frontends.md)": constants("api.frontends.inputs", "MAX_MESSAGES"),
    "A search's `q`": constants("api.history", "MOST_WORDS") + bound(RunQuery, "q", "maxLength"),
    "A path": constants("protocol.paths", "MAX_PATH_BYTES MAX_NAME_BYTES"),
    "An event on a stream": constants("api.events", "MAX_FRAME_BYTES"),
    "A caller that does not read": constants("api.server", "SEND_TIMEOUT_S"),
    "One upload": constants("protocol.chores", "MAX_UPLOAD_BYTES"),
    "An archive, unpacked": constants("worker.unpack", "MAX_ENTRIES MAX_UNPACKED_BYTES"),
    "An archive's expansion": constants("worker.unpack", "MAX_EXPANSION FREE_EXPANSION_BYTES"),
    "A workspace": constants("store.workspaces.scan", "MAX_ENTRIES MAX_BYTES"),
    "A text file in a diff": constants("store.workspaces.patch", "MAX_TEXT_BYTES"),
    "Runs at work on a node": setting("max_runs"),
    "A tenant's queued runs": setting("max_queued_runs"),
    "Time at work": setting("run_timeout_s"),
    "Spend": setting("run_budget_usd"),
    "Memory": setting("run_memory_mb"),
    "Processes": setting("run_processes"),
    "Disk": setting("run_disk_mb"),
    "Depth of subagents": setting("run_subagent_depth") + bound(Options, "max_subagent_depth", "maximum"),
    "Subagents at each depth": setting("run_parallel_subagents") + bound(Options, "max_parallel_subagents", "maximum"),
    "Crashes": constants("runner.supervising.recap", "CRASHES_IN_A_ROW CRASHES_IN_ALL"),
    "A run's connections through the proxy": constants("runner.supervising.supervisor", "MOST_EGRESS_CONNECTIONS"),
    "A proxied connection that one side has closed": constants("outbound.proxy", "HALF_CLOSED_TIMEOUT_S"),
    "Warnings on a run": constants("runner.supervising.link", "MOST_WARNINGS"),
    "An approval by a client": [EXPIRY["permission"]],
    "A client's hook": [EXPIRY["hook"]],
    "A client's tool": [EXPIRY["tool"]],
    "An `http` handler": constants("runner.supervising.callbacks", "HTTP_TIMEOUT_S"),
    "A `command` hook": constants("agent.hooks", "COMMAND_TIMEOUT_S"),
    "A JSON Schema": constants("schemas", "MAX_BYTES MAX_DEPTH"),
    "The distinct patterns of your schema": constants("schemas", "MAX_PATTERN_CHARACTERS"),
    "Compiling a run's schemas": constants("runner.accepting.schema_check", "CPU_S"),
    "A permission rule": constants("permissions.rules", "MAX_RULE_LENGTH"),
    "A hook's matcher": constants("permissions.matchers", "MAX_MATCHER_LENGTH"),
    "A shell command under rules": constants("permissions.shell.syntax", "MAX_BYTES MAX_DEPTH")
    + constants("permissions.shell.trace", "MAX_PROGRAMS MAX_GLOBS MAX_PATHS"),
    "A glob or recursive search under rules": constants("permissions.disk", "MAX_ENTRIES"),
    "Any result, or a subagent's report": constants("agent.capping", "MOST_CHARS"),
    "A result's structured form": constants("agent.capping", "MOST_DATA_BYTES MOST_DATA_DEPTH"),
    "A file for Edit, Write, NotebookEdit, or as an image or PDF": constants("agent.tools.files", "MAX_FILE_BYTES"),
    "Read, without `offset` or `limit`": constants("agent.tools.read", "MAX_WHOLE_BYTES"),
    "Read, one result": constants("agent.tools.read", "MAX_SHOWN"),
    "Read, a PDF": constants("agent.tools.read", "MAX_PAGES") + constants("agent.media", "MAX_PDF_BYTES"),
    "An image": constants("agent.media", "MAX_IMAGE_SIDE MAX_IMAGE_BYTES"),
    "An image to scale": constants("agent.media", "MAX_IMAGE_PIXELS"),
    "A glob pattern": constants("agent.tools.patterns", "MAX_PATTERN_CHARACTERS MAX_ALTERNATIVES"),
    "Grep's pattern, WebFetch's URL, WebSearch's query": bound(GrepInput, "pattern", "maxLength")
    + bound(WebFetchInput, "url", "maxLength")
    + bound(WebSearchInput, "query", "maxLength"),
    "Glob": constants("agent.tools.glob", "MAX_FILES TIMEOUT_S"),
    "Grep": constants("agent.tools.grep", "MAX_SHOWN_CHARACTERS")
    + constants("agent.tools.search", "MAX_LINE_CHARACTERS")
    + constants("agent.tools.grep", "MAX_CONTEXT_LINES TIMEOUT_S"),
    "Bash, output shown": constants("agent.tools.capture", "MAX_SHOWN_CHARACTERS"),
    "Bash, output saved": constants("agent.tools.capture", "MAX_SAVED_BYTES"),
    "Bash": constants("agent.tools.bash", "MAX_TIMEOUT_MS"),
    "Read-only calls at once": constants("agent.pipeline", "PARALLEL_CALLS"),
    "A `command` hook's output": constants("agent.processes", "HOOK_OUTPUT_BYTES"),
    "Tasks in a session": constants("agent.tools.tasks", "MAX_TASKS"),
    "Silence": setting("model_idle_timeout_s"),
    "Connecting": constants("gateway.transport", "CONNECT_TIMEOUT_S"),
    "Retries": setting("model_retries"),
    "One reply": constants("gateway.reply", "MAX_CONTENT_BYTES")
    + constants("gateway.sse", "MAX_EVENT_BYTES")
    + constants("gateway.transport", "MAX_STREAM_BYTES"),
    "A summary for [compaction](compaction.md)": constants("runner.supervising.asking", "SUMMARY_TOKENS"),
    "An answer for WebFetch or WebSearch": constants("runner.supervising.asking", "ASIDE_TOKENS"),
    "Searches for one WebSearch": constants("runner.supervising.asking", "SEARCHES_PER_CALL"),
    "The prompts that `auto` mode's judge sees": constants("runner.supervising.asking", "JUDGED_PROMPT_CHARS"),
    "A tool call's input": constants("gateway.replay", "MAX_INPUT_DEPTH"),
    "Images and PDF pages in a request": constants("protocol.sizes", "MOST_MEDIA_ITEMS MOST_MEDIA_BYTES"),
    "A call": constants("mcp_connection", "CALL_TIMEOUT_S"),
    "The handshake, and then the list of tools": constants("mcp_connection", "START_TIMEOUT_S MIN_START_TIMEOUT_S"),
    "One message": constants("mcp_connection", "MAX_MESSAGE_BYTES"),
    "A listing": constants("agent.mcp.peers", "MAX_LISTED MAX_PAGES"),
    "Remote servers in a run": constants("outbound.remote_servers", "MAX_SERVERS"),
    "A page for WebFetch": constants("outbound.client", "MAX_PAGE_BYTES FETCH_TIMEOUT_S"),
    "A handler's or webhook's reply": constants("outbound.client", "MAX_REPLY_BYTES"),
    "Redirects": constants("outbound.client", "MAX_REDIRECTS"),
    "One file": constants("agent.project.files", "MAX_FILE_BYTES")
    + constants("agent.project.frontmatter", "MAX_HEADER_CHARS"),
    "All files": constants("agent.project.files", "MAX_FILES MAX_FOLDERS MAX_TOTAL_BYTES"),
    "Instructions in the system prompt": constants("agent.project.memory", "MAX_MEMORY_CHARS"),
    "Depth of imports": constants("agent.project.memory", "MAX_IMPORT_DEPTH"),
    "Skills' descriptions": constants("agent.project.skills", "MAX_DESCRIPTION_CHARS")
    + constants("agent.tools.skill", "LISTING_CHARS"),
    "Warnings about files": constants("agent.project.files", "MAX_WARNINGS"),
    "One frame": constants("protocol.channel", "MAX_FRAME_BYTES")
    + constants("runner.supervising.allowance", "MOST_FRAME_DEPTH")
    + constants("protocol.channel", "MAX_FRAME_VALUES"),
    "Open calls to the service": constants("runner.supervising.link", "MOST_OPEN_CALLS"),
    "Model, MCP and web requests at once": constants("runner.supervising.link", "MOST_CALLS_AT_WORK"),
    "All that one worker reports": constants("runner.supervising.allowance", "MOST_REPORTED_BYTES ITEM_BYTES"),
}


def test_every_figure_on_the_page_is_the_codes():
    stated = {}
    for what, limit in re.findall(r"^\| (?!What )(.+?)(?:, `\w+`)? \| (.+?) \|", PAGE.read_text(), re.MULTILINE):
        figures = re.findall(rf"(\d[\d,]*) ?({'|'.join(UNITS)})?", limit)
        stated[what] = [int(digits.replace(",", "")) * UNITS.get(unit, 1) for digits, unit in figures]
    assert stated == FIGURES
