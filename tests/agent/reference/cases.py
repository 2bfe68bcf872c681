"""More of the Agent SDK's behaviour, as version 0.2.205 shows it, in the format of tests/conformance/checking.py."""

import json

from tests.support.steps import DONE, call, say, together

CASES = []
FILES = {"a.txt": "apple\n", "b.txt": "berry\n"}
READ, WRITE = call("Read", file_path="a.txt"), call("Write", file_path="x.txt", content="new\n")
OK, ERROR = {"is_error": False}, {"is_error": True}
ALLOW, DENY = {"behavior": "allow"}, {"behavior": "deny", "message": "refused-here"}
WRITTEN, UNWRITTEN = {"x.txt": "new\n"}, {"x.txt": None}
LOOKUP = {
    "server": "shop",
    "name": "lookup",
    "description": "Finds.",
    "input_schema": {"type": "object", "properties": {}},
}
SHOP = [LOOKUP | {"reply": {"content": [{"type": "text", "text": "shipped"}]}}]
COUNT = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
SUMMARY = say("<summary>short-version {script:after}</summary>")


def case(name, steps, expect, *, files=None, callbacks=None, scripts=None, then=(), prompt="Go.", **options):
    CASES.append(
        {"name": name, "steps": steps, "expect": expect, "files": FILES | (files or {}), "prompt": prompt}
        | {"callbacks": callbacks or {}, "scripts": scripts or {}, "then": list(then)}
        | {"options": {"model": "claude-sonnet-4-5", "tools": ["Agent", "Bash", "Edit", "Read", "Write"]} | options}
    )


def hook(event, reply=None, matcher=None, **specific):
    specific = {"hookSpecificOutput": {"hookEventName": event, **specific}} if specific else {}
    return {"event": event, "matcher": matcher, "reply": reply or specific}


def hooks(*given, **others):
    return {"hooks": list(given), **others}


def bash(command):
    return call("Bash", command=command)


def delegate(script="sub", kind="picker", **more):
    given = {"description": "side task", "subagent_type": kind, "prompt": f"Do it. {{script:{script}}}"}
    return call("Agent", **given | {"run_in_background": False} | more)


def picker(**fields):
    return {"picker": {"description": "Picks.", "prompt": "picker-role", **fields}}


def system(subtype, **fields):
    return {"type": "system", "subtype": subtype, **fields}


BLOCK, HALT = {"decision": "block", "reason": "not-yet"}, {"continue": False, "stopReason": "enough"}
SUCCESS = {"subtype": "success", "is_error": False}

# The loop
case(
    "last-turns-tools-run",
    [WRITE, DONE],
    {
        "result": {
            "subtype": "error_max_turns",
            "num_turns": 2,
            "terminal_reason": "max_turns",
            "stop_reason": "tool_use",
        },
        "files": WRITTEN,
    },
    max_turns=1,
    allowed_tools=["Write"],
    then=[{"steps": [DONE], "expect": {"result": SUCCESS | {"num_turns": 1}}}],
)
case(
    "a-batch-is-one-turn",
    [together(READ, READ, READ), DONE],
    {"result": SUCCESS | {"num_turns": 4, "stop_reason": "end_turn", "terminal_reason": "completed"}},
    max_turns=2,
)
case(
    "answer-can-pass-the-budget",
    [DONE | {"usage": {"input_tokens": 400_000}}],
    {"result": {"subtype": "error_max_budget_usd", "num_turns": 1}},
    max_budget_usd=1,
)
case(
    "budget-stops-before-the-calls",
    [WRITE | {"usage": {"input_tokens": 100_000}}, DONE],
    {"result": {"subtype": "error_max_budget_usd"}, "files": UNWRITTEN},
    max_budget_usd=0.25,
    allowed_tools=["Write"],
)
case(
    "budget-includes-subagents",
    [delegate(), DONE],
    {"result": {"subtype": "error_max_budget_usd"}},
    max_budget_usd=0.3,
    agents=picker(),
    scripts={"sub": [DONE | {"usage": {"input_tokens": 120_000}}]},
)
case(
    "cut-reply-counts",
    [say("half") | {"stop_reason": "max_tokens"}, say("rest")],
    {"result": SUCCESS | {"result": "rest", "num_turns": 2}},
)
case(
    "stop-block-counts",
    [say("one"), say("two")],
    {"result": SUCCESS | {"num_turns": 2}},
    callbacks=hooks(hook("Stop", [BLOCK, {}])),
)
case(
    "init-names-what-the-run-has",
    [DONE],
    {
        "messages": [
            system(
                "init",
                model="claude-sonnet-4-5",
                permissionMode="plan",
                tools=["Task", "Read", "mcp__shop__lookup"],
                mcp_servers=[{"name": "shop", "status": "connected"}],
            )
        ]
    },
    tools=["Agent", "Read"],
    permission_mode="plan",
    callbacks={"tools": SHOP},
)
case(
    "denial-is-announced",
    [WRITE, DONE],
    {"messages": [system("permission_denied", tool_name="Write")], "denied": ["Write"]},
    permission_mode="dontAsk",
)
case(
    "first-system-prompt-stays",
    [DONE],
    {},
    system_prompt={"type": "preset", "preset": "claude_code", "append": "extra-rule"},
    then=[
        {
            "steps": [READ, DONE],
            "expect": {"requests": [{"step": 0, "saw": ["extra-rule"]}, {"step": 1, "saw": ["extra-rule"]}]},
        }
    ],
)
case(
    "overflow-compacts",
    [READ, bash("cat b.txt") | SUMMARY, SUMMARY | {"faults": ["too_long"]}],
    {
        "result": {"result": "on"},
        "requests": [{"script": "after", "saw": ["berry"], "never_saw": ["apple"]}],
        "messages": [system("compact_boundary", compact_metadata={"trigger": "auto"})],
    },
    scripts={"after": [say("on")] * 3},
)
case(
    "compact-takes-instructions",
    [say("long")],
    {},
    callbacks=hooks(hook("PreCompact", matcher="manual"), hook("UserPromptSubmit"), hook("Stop")),
    then=[
        {
            "prompt": "/compact keep-names {script:main}",
            "steps": [say("<summary>short</summary>")],
            "expect": {
                "hooks": ["PreCompact"],
                "result": SUCCESS | {"num_turns": 0},
                "requests": [{"saw": ["keep-names"]}],
            },
        }
    ],
)

# Structured output
OUTPUT = {"output_format": {"type": "json_schema", "schema": COUNT}}
case(
    "output-is-the-result",
    [call("StructuredOutput", n=1)],
    {
        "result": {"structured_output": {"n": 1}, "result": '{"n":1}', "num_turns": 2},
        "hooks": ["PreToolUse:StructuredOutput", "PostToolUse:StructuredOutput", "Stop"],
    },
    callbacks=hooks(hook("PreToolUse"), hook("PostToolUse"), hook("Stop")),
    **OUTPUT,
)
case("output-on-the-last-turn", [call("StructuredOutput", n=1)], {"result": SUCCESS}, max_turns=1, **OUTPUT)
case(
    "prose-is-not-an-invalid-call",
    [say("prose"), *[call("StructuredOutput")] * 4, call("StructuredOutput", n=1)],
    {"result": SUCCESS},
    **OUTPUT,
)

# Hooks
case(
    "stop-blocks-eight-times",
    [say(str(n)) for n in range(12)],
    {"result": SUCCESS, "requests": [{"count": 9}], "hooks": ["Stop"] * 9},
    callbacks=hooks(hook("Stop", BLOCK)),
)
case(
    "stop-context-goes-on",
    [say("one"), say("two")],
    {"result": {"result": "two"}, "requests": [{"step": 1, "saw": ["more-here"]}]},
    callbacks=hooks(hook("Stop", [hook("Stop", additionalContext="more-here")["reply"], {}])),
)
case(
    "halt-beats-a-stop-block",
    [say("one"), say("two")],
    {"result": SUCCESS | {"terminal_reason": "stop_hook_prevented"}, "requests": [{"count": 1}]},
    callbacks=hooks(hook("Stop", BLOCK | HALT)),
)
case(
    "halt-before-a-call",
    [WRITE, DONE],
    {
        "result": SUCCESS | {"terminal_reason": "hook_stopped"},
        "files": WRITTEN,
        "denied": [],
        "requests": [{"count": 1}],
    },
    allowed_tools=["Write"],
    callbacks=hooks(hook("PreToolUse", HALT)),
)
case(
    "halt-in-a-batch",
    [together(WRITE, bash("touch y")), DONE],
    {"files": WRITTEN | {"y": ""}, "requests": [{"count": 1}]},
    allowed_tools=["Write", "Bash"],
    callbacks=hooks(hook("PostToolUse", HALT)),
)
case(
    "halt-at-the-prompt",
    [DONE],
    {"result": SUCCESS | {"num_turns": 0}, "requests": [{"count": 0}]},
    callbacks=hooks(hook("UserPromptSubmit", HALT)),
)
case(
    "halt-in-a-subagent",
    [delegate(), DONE],
    {"result": SUCCESS | {"result": "done"}, "requests": [{"script": "sub", "count": 1}]},
    agents=picker(),
    scripts={"sub": [READ, DONE]},
    callbacks=hooks(hook("PostToolUse", HALT, "Read")),
)
case(
    "block-denies-a-call",
    [WRITE, DONE],
    {"calls": [ERROR | {"contains": ["not-yet"]}], "denied": ["Write"]},
    permission_mode="acceptEdits",
    callbacks=hooks(hook("PreToolUse", BLOCK)),
)
case(
    "system-message-is-not-for-the-model",
    [READ, DONE],
    {"requests": [{"never_saw": ["for-people"]}]},
    callbacks=hooks(hook("PostToolUse", {"systemMessage": "for-people"})),
)
case(
    "allow-keeps-ask-rules",
    [WRITE, DONE],
    {"asked": ["Write"]},
    settings=json.dumps({"permissions": {"ask": ["Write"]}}),
    callbacks=hooks(hook("PreToolUse", permissionDecision="allow"), can_use_tool=DENY),
)
case(
    "allow-holds-in-dont-ask",
    [WRITE, DONE],
    {"files": WRITTEN},
    permission_mode="dontAsk",
    callbacks=hooks(hook("PreToolUse", permissionDecision="allow")),
)
case(
    "deny-rules-see-a-rewrite",
    [bash("ls"), DONE],
    {"denied": ["Bash"], "files": FILES},
    disallowed_tools=["Bash(rm *)"],
    callbacks=hooks(hook("PreToolUse", permissionDecision="allow", updatedInput={"command": "rm a.txt"})),
)
case(
    "path-denies-precede-hooks",
    [READ, DONE],
    {"hooks": [], "calls": [ERROR], "denied": ["Read"]},
    disallowed_tools=["Read(a.txt)"],
    callbacks=hooks(hook("PreToolUse")),
)
case(
    "unread-edit-stops-early",
    [call("Edit", file_path="a.txt", old_string="apple", new_string="x"), DONE],
    {"hooks": [], "asked": [], "calls": [ERROR]},
    callbacks=hooks(hook("PreToolUse"), hook("PostToolUseFailure"), can_use_tool=ALLOW),
)
case(
    "request-hook-denies",
    [WRITE, DONE],
    {"calls": [ERROR | {"contains": ["refused-here"]}], "denied": ["Write"]},
    callbacks=hooks(hook("PermissionRequest", decision=DENY)),
)
case(
    "request-hook-rewrites",
    [WRITE, DONE],
    {"files": UNWRITTEN | {"y": "z"}},
    callbacks=hooks(hook("PermissionRequest", decision=ALLOW | {"updatedInput": {"file_path": "y", "content": "z"}})),
)
case(
    "failure-hook-adds-context",
    [bash("exit 3"), DONE],
    {
        "hooks": [{"hook_event_name": "PostToolUseFailure", "error": "Exit code 3", "is_interrupt": False}],
        "requests": [{"step": 1, "saw": ["try-this"]}],
    },
    allowed_tools=["Bash"],
    callbacks=hooks(hook("PostToolUse"), hook("PostToolUseFailure", additionalContext="try-this")),
)
case(
    "bash-output-is-replaced",
    [bash("cat a.txt"), DONE],
    {"calls": [{"contains": ['two\n"lines"'], "lacks": ["apple", "stdout"]}]},
    callbacks=hooks(
        hook("PostToolUse", updatedToolOutput={"stdout": 'two\n"lines"', "stderr": "", "interrupted": False})
    ),
)
case(
    "custom-tool-response",
    [call("mcp__shop__lookup"), DONE],
    {"hooks": [{"tool_response": [{"type": "text", "text": "shipped"}]}]},
    allowed_tools=["mcp__shop__*"],
    callbacks=hooks(hook("PostToolUse", matcher="^mcp__.*"), tools=SHOP),
)
case(
    "deferred-call-is-no-turn",
    [WRITE],
    {"files": UNWRITTEN, "result": {"terminal_reason": "tool_deferred", "num_turns": 1}},
    allowed_tools=["Write"],
    callbacks=hooks(hook("PreToolUse", permissionDecision="defer")),
)

# Permissions
case(
    "approved-input-is-not-checked-again",
    [bash("touch y"), DONE],
    {"files": {"a.txt": None}},
    disallowed_tools=["Bash(rm *)"],
    callbacks={"can_use_tool": ALLOW | {"updated_input": {"command": "rm a.txt"}}},
)
case(
    "interrupt-stops-the-batch",
    [together(WRITE, bash("touch y")), DONE],
    {"asked": ["Write"], "denied": ["Write"], "files": {"y": None}, "result": {"subtype": "error_during_execution"}},
    callbacks={"can_use_tool": DENY | {"interrupt": True}},
)
case("removed-tool-is-no-denial", [WRITE, DONE], {"calls": [ERROR], "denied": []}, disallowed_tools=["Write"])
case(
    "plan-asks-for-custom-tools",
    [call("mcp__shop__lookup"), DONE],
    {"asked": ["mcp__shop__lookup"], "handled": []},
    permission_mode="plan",
    allowed_tools=["mcp__shop"],
    callbacks={"tools": SHOP, "can_use_tool": DENY},
)

# Subagents
SUB = {"sub": [WRITE, say("sub-answer")]}
case(
    "task-messages",
    [delegate(), DONE],
    {
        "messages": [
            system("task_started", description="side task"),
            system("task_progress"),
            system("task_notification", status="completed"),
        ]
    },
    agents=picker(),
    scripts={"sub": [READ, DONE]},
)
case(
    "subagent-denials-are-listed",
    [delegate(), DONE],
    {"denied": ["Write"]},
    agents=picker(),
    scripts=SUB,
    permission_mode="dontAsk",
)
case(
    "subagent-inherits-the-mode",
    [delegate(), DONE],
    {"files": WRITTEN},
    agents=picker(),
    scripts=SUB,
    permission_mode="acceptEdits",
)
case(
    "subagent-has-its-own-mode",
    [delegate(), DONE],
    {"files": WRITTEN},
    agents=picker(permissionMode="acceptEdits"),
    scripts=SUB,
)
case(
    "subagent-disallowed-tools",
    [delegate(), DONE],
    {"requests": [{"script": "sub", "offered": ["Read", "Edit", "mcp__shop__lookup"]}]},
    agents=picker(disallowedTools=["Write", "Bash", "Agent"]),
    scripts=SUB,
    callbacks={"tools": SHOP},
)
case(
    "subagent-may-delegate",
    [delegate(), DONE],
    {"requests": [{"script": "sub", "offered": ["Agent", "Read"]}]},
    tools=["Agent", "Read"],
    agents=picker(),
    scripts={"sub": [DONE]},
)
case(
    "subagent-turn-limit",
    [delegate(), DONE],
    {"result": SUCCESS, "calls": [OK | {"contains": ["so-far"]}], "requests": [{"script": "sub", "count": 1}]},
    agents=picker(maxTurns=1),
    scripts={"sub": [READ | say("so-far"), DONE]},
)
case(
    "run-turn-limit-spares-subagents",
    [delegate(), DONE],
    {"result": SUCCESS, "requests": [{"script": "sub", "count": 4}]},
    max_turns=2,
    agents=picker(),
    scripts={"sub": [READ, READ, READ, DONE]},
)
case(
    "subagent-stop-blocks",
    [delegate(), DONE],
    {
        "calls": [{"contains": ["second"]}],
        "hooks": [{"stop_hook_active": False, "last_assistant_message": "first"}, {"stop_hook_active": True}],
    },
    agents=picker(),
    scripts={"sub": [say("first"), say("second")]},
    callbacks=hooks(hook("SubagentStop", [BLOCK, {}], "picker")),
)
case(
    "subagent-failure-is-an-error-result",
    [delegate(), DONE],
    {"result": SUCCESS, "calls": [ERROR]},
    agents=picker(),
    scripts={"sub": [DONE | {"faults": [400] * 5}]},
)
case(
    "subagent-sees-project-memory",
    [delegate(), DONE],
    {"requests": [{"script": "sub", "saw": ["house-rule"], "model": "claude-sonnet-4-5"}]},
    agents=picker(model="inherit"),
    scripts={"sub": [DONE]},
    files={"CLAUDE.md": "house-rule"},
    setting_sources=["project"],
)
case(
    "hook-sees-the-agent-input",
    [call("Agent", description="d", prompt="{script:sub}", run_in_background=False), DONE],
    {
        "hooks": [
            {"tool_input": {"description": "d"}},
            {"tool_response": {"status": "completed", "content": [{"text": "sub-answer"}]}},
        ]
    },
    scripts={"sub": [say("sub-answer")]},
    callbacks=hooks(hook("PreToolUse", matcher="Task"), hook("PostToolUse", matcher="Agent")),
)

# Commands


def commands(name, *, unasked=(), asked=(), denied=(), **options):
    """Each command runs with no question, reaches the callback, or is denied with none."""
    every = [*unasked, *asked, *denied]
    expect = {
        "asked": [{"input": {"command": text}} for text in asked],
        "denied": ["Bash"] * (len(asked) + len(denied)),
    }
    case(name, [*map(bash, every), DONE], expect, callbacks={"can_use_tool": DENY}, **options)


commands(
    "read-only-programs",
    unasked=[
        "sort a.txt | uniq -c | cut -c1 | tr a b",
        "diff a.txt a.txt",
        "stat a.txt",
        "du -sh .",
        "file a.txt",
        "printf '%s' a",
        "which ls",
        "date +%Y",
        "seq 3",
        "sleep 0",
        "test -f a.txt && true",
        "sed -n 1p a.txt",
        "find . -name '*.txt'",
        "ls -la 2>/dev/null",
        "ls 2>&1 | head -1",
        "wc -l < a.txt",
        "tail -n 1 *.txt",
    ],
    asked=[
        "sort -o c a.txt",
        "find . -delete",
        "find . -exec touch c ;",
        "sed -n 'w c' a.txt",
        "date -s 0",
        "git branch new",
        "tee c",
        "cat ../outside",
        "ls /",
        "cd .. && ls",
        "echo $(touch c)",
    ],
)
commands(
    "allow-rule-edges",
    allowed_tools=["Bash(sh log*)", "Bash(touch *)", "Bash(sh a.txt:*)"],
    unasked=[
        "sh log1",
        "touch",
        "sh a.txt",
        "nice -n 5 touch c",
        "nohup touch c",
        "timeout 5 touch c",
        "NODE_ENV=test touch c",
        "touch c\ntouch d",
        "touch c || touch d",
        "touch c; ls",
    ],
    asked=[
        "sh -c 'touch c'",
        "bash -c 'touch c'",
        "eval touch c",
        "touch `mkdir c`",
        "touch <(mkdir c)",
        "A=1 touch c",
        "touch c & mkdir d",
        "touch c\nmkdir d",
        "sh a.txt2",
    ],
)
commands(
    "deny-rule-edges",
    allowed_tools=["Bash"],
    disallowed_tools=["Bash(rm *)", "Bash(wc *)"],
    unasked=["echo rm a.txt", "echo 'a; rm b'", "touch rm", "rmdir none"],
    denied=[
        "(rm a.txt)",
        "{ rm a.txt; }",
        "if true; then rm a.txt; fi",
        "for f in a.txt; do rm $f; done",
        "echo a.txt | xargs rm",
        "command rm a.txt",
        "env A=1 rm a.txt",
        "echo `rm a.txt`",
        "wc a.txt",
        "ls | wc",
        "r''m a.txt",
        "rm",
    ],
)
commands(
    "deny-rules-leave-other-commands-alone",
    permission_mode="acceptEdits",
    allowed_tools=["Bash"],
    disallowed_tools=["Bash(rm *)"],
    unasked=[
        "A=1; echo $A",
        "for f in a b; do touch $f; done",
        "echo $(ls)",
        "sh -c 'touch c'",
        "sh a.txt",
        "echo $HOME > c",
    ],
)
commands(
    "accept-edits-commands",
    permission_mode="acceptEdits",
    unasked=["mkdir -p d/e && touch d/e/f", "sed -i s/a/b/ a.txt", "cp a.txt c", "echo x >> c", "rm -r d", "rm c"],
    asked=[
        "cp -r a.txt c",
        "mv a.txt c",
        "touch ../c",
        "touch .bashrc",
        "mkdir .vscode",
        "echo x > .npmrc",
        "chmod +x a.txt",
        "cp a.txt .git/config",
    ],
)
commands(
    "plan-commands",
    permission_mode="plan",
    allowed_tools=["Bash(sh *)"],
    unasked=["ls", "sh a.txt"],
    asked=["touch c", "echo x > c"],
)
commands(
    "path-denies-cover-commands",
    allowed_tools=["Bash"],
    disallowed_tools=["Read(a.txt)", "Edit(b.txt)"],
    unasked=["cat b.txt", "echo a.txt", "ls"],
    denied=["head a.txt", "grep x ./a.txt", "wc < a.txt", "echo x > b.txt", "sed -i s/a/b/ b.txt"],
)

# Paths and tools


def writes(*paths):
    return [*(call("Write", file_path=path, content="x") for path in paths), DONE]


case(
    "protected-paths",
    writes(".idea/a", ".husky/a", ".mcp.json", "d/.claude/a", ".profile", ".gitignore", ".github/a"),
    {"asked": ["Write"] * 5, "files": {".gitignore": "x", ".github/a": "x"}},
    permission_mode="acceptEdits",
    callbacks={"can_use_tool": DENY},
)
case(
    "tree-allows-only-at-the-top",
    writes("src/a", "d/src/a", "src/../c"),
    {"calls": [OK, ERROR, ERROR]},
    allowed_tools=["Edit(src/**)"],
)
case(
    "tree-denies-at-any-depth",
    writes("src/a", "d/src/a", "top", "d/top"),
    {"calls": [ERROR, ERROR, ERROR, OK]},
    permission_mode="acceptEdits",
    disallowed_tools=["Edit(src/**)", "Edit(/top)"],
)
case(
    "read-deny-covers-new-files",
    writes("k.key"),
    {"calls": [ERROR], "files": {"k.key": None}},
    permission_mode="acceptEdits",
    disallowed_tools=["Read(*.key)"],
)
case(
    "written-file-needs-no-read",
    [
        WRITE,
        call("Edit", file_path="x.txt", old_string="new", new_string="a"),
        call("Edit", file_path="x.txt", old_string="a", new_string="$&"),
        DONE,
    ],
    {"files": {"x.txt": "$&\n"}},
    permission_mode="acceptEdits",
)
case(
    "partial-read-is-a-read",
    [call("Read", file_path="a.txt", limit=1), call("Write", file_path="a.txt", content="z"), DONE],
    {"files": {"a.txt": "z"}},
    permission_mode="acceptEdits",
)
case(
    "numbers-may-come-as-text",
    [
        call("Read", file_path="a.txt", offset="1", limit="1"),
        call("Read", file_path="a.txt", offset=0),
        call("Read", file_path="a.txt", offset=9),
        DONE,
    ],
    {"calls": [OK, OK, OK]},
)
case(
    "unknown-input-keys",
    [
        call("Read", file_path="a.txt", more=1),
        call("Bash", command="ls", more=1),
        call("Agent", description="d", prompt="{script:sub}", run_in_background=False, more=1),
        call("TaskCreate", subject="s", description="d", more=1),
        call("Glob", pattern="*", more=1),
        DONE,
    ],
    {"calls": [ERROR, ERROR, OK, OK, ERROR]},
    tools=["Read", "Bash", "Agent", "TaskCreate", "Glob"],
    scripts={"sub": [DONE]},
)
case(
    "large-file-needs-a-range",
    [call("Read", file_path="big"), call("Read", file_path="big", offset=5, limit=1), DONE],
    {"calls": [ERROR, OK | {"contains": ["5\tline"]}]},
    files={"big": "line\n" * 60_000},
)
case(
    "grep-modes",
    [
        call("Grep", pattern="e", output_mode="count"),
        call("Grep", pattern="P+", output_mode="content", **{"-i": True, "-o": True}),
        call("Grep", pattern="("),
        call("Grep", pattern="zzz"),
        call("Glob", pattern="*", path="none"),
        DONE,
    ],
    {"calls": [{"contains": ["a.txt:1"]}, {"contains": ["a.txt:1:pp"]}, ERROR, OK, ERROR]},
    tools=["Grep", "Glob"],
)
case(
    "unknown-tasks",
    [
        call("TaskGet", taskId="9"),
        call("TaskUpdate", taskId="9", status="completed"),
        call("TaskStop", task_id="9"),
        DONE,
    ],
    {"calls": [OK, OK, ERROR]},
    tools=["TaskGet", "TaskUpdate", "TaskStop"],
)
case(
    "plan-cannot-end-outside-plan-mode",
    [call("ExitPlanMode"), DONE],
    {"asked": [], "calls": [ERROR]},
    tools=["ExitPlanMode"],
    callbacks={"can_use_tool": ALLOW},
)
case(
    "file-tool-responses",
    [READ, WRITE, DONE],
    {
        "hooks": [
            {"tool_response": {"type": "text", "file": {"content": "apple\n"}}},
            {"tool_response": {"type": "create", "content": "new\n"}},
        ]
    },
    permission_mode="acceptEdits",
    callbacks=hooks(hook("PostToolUse")),
)

# Project files
PROJECT = {"setting_sources": ["project"]}
SKILL = {".claude/skills/peel/SKILL.md": "---\nname: peel\ndescription: Peels.\n---\nskill-body $ARGUMENTS"}
case(
    "skill-takes-arguments",
    [call("Skill", skill="peel", args="plum"), call("Skill", skill="none"), DONE],
    {"calls": [OK, ERROR], "requests": [{"step": 1, "saw": ["skill-body plum"]}]},
    files=SKILL,
    tools=["Skill"],
    permission_mode="dontAsk",
    **PROJECT,
)
case(
    "prompt-hook-sees-the-command",
    [DONE],
    {"requests": [{"saw": ["skill-body plum"]}], "hooks": ["UserPromptSubmit"]},
    prompt="/peel plum",
    files=SKILL,
    callbacks=hooks(hook("UserPromptSubmit")),
    **PROJECT,
)
case(
    "memory-survives-compaction",
    [say("long")],
    {},
    files={"CLAUDE.md": "house-rule"},
    then=[
        {"prompt": "/compact {script:main}", "steps": [say("<summary>short</summary>")], "expect": {}},
        {"steps": [DONE], "expect": {"requests": [{"saw": ["house-rule", "short"]}]}},
    ],
    **PROJECT,
)
