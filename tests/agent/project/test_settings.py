import pytest

from app.protocol.options import Permissions, RemoteServer, StdioServer

PATH = ".claude/settings.json"


def codes(loaded):
    return [warning.code for warning in loaded.warnings]


def test_restrictions_count_from_every_source_and_allow_rules_only_from_local(project):
    def rules(name):
        lists = {kind: [f"Bash({kind}-{name})"] for kind in ("allow", "ask", "deny")}
        return {"permissions": {**lists, "defaultMode": "bypassPermissions", "additionalDirectories": ["/"]}}

    files = {f"../home/{PATH}": rules("u"), PATH: rules("p"), ".claude/settings.local.json": rules("l")}
    loaded = project(files, setting_sources=["user", "project", "local"])
    assert loaded.permissions == Permissions(
        allow=["Bash(allow-l)"],
        ask=["Bash(ask-u)", "Bash(ask-p)", "Bash(ask-l)"],
        deny=["Bash(deny-u)", "Bash(deny-p)", "Bash(deny-l)"],
    )
    assert codes(loaded) == ["cannot_widen"] * 8


@pytest.mark.parametrize(
    "text",
    [
        '\ufeff{\r\n// ours\r\n"permissions": {/* "x" */ "deny": ["Read(//etc/**)", "Write",],},}',
        '{"Permissions": {"Deny": ["read(//etc/**)", " Write "]}}',
        '{"permissions":\xa0{"deny": "Read(//etc/**),\xa0Write."}}',
        '{"permissions": {"deny": ["Read(//etc/**)"]}, "permissions": {"deny": ["Write"], "deny": []}}',
    ],
)
def test_settings_load_as_typed(project, text):
    loaded = project({PATH: text})
    assert (loaded.permissions.deny, loaded.warnings, loaded.failure) == (["Read(//etc/**)", "Write"], [], None)


@pytest.mark.parametrize(
    "text",
    [
        '{"permissions": {"deny": ["Bash" "Write"]}}',
        '{"permissions": {"deny": {"Bash": true}}}',
        '{"deny": ["Bash"]}',
        '{"hooks": ' + "[" * 100_000,
        '{"permissions": {"deny": ["Bash"]}}'.encode("utf-16"),
    ],
    ids=len,
)
def test_a_broken_file_that_may_hold_restrictions_fails_the_run(project, text):
    loaded = project({PATH: text})
    assert (loaded.failure.code, PATH in loaded.failure.message) == ("settings_unreadable", True)


def test_a_broken_file_without_restrictions_is_skipped(project):
    loaded = project({PATH: "{not json"})
    assert (loaded.failure, codes(loaded)) == (None, ["file_skipped"])
    assert "line 1 column 2" in loaded.warnings[0].message


@pytest.mark.parametrize("rule", ["Bash(rm *", "Bash rm *", "bash:rm", "Bash()"])
def test_a_broken_rule_denies_its_whole_tool_and_allows_nothing(project, rule):
    rules = {"deny": [rule, "Write (a b)"], "allow": [rule]}
    loaded = project({".claude/settings.local.json": {"permissions": rules}}, setting_sources=["local"])
    assert (loaded.permissions, codes(loaded)) == (Permissions(deny=["Bash", "Write(a b)"]), ["bad_rule"] * 2)


def test_settings_above_the_working_directory_only_restrict(project):
    loaded = project({PATH: {"permissions": {"deny": ["Bash"]}, "env": {"A": "1"}}, "sub/a.txt": ""}, cwd="sub")
    assert (loaded.permissions.deny, "A" in loaded.env, codes(loaded)) == (["Bash"], False, ["entry_skipped"])


def test_a_projects_own_read_deny_covers_its_imports(project):
    loaded = project({PATH: {"permissions": {"deny": ["Read(.env)"]}}, "CLAUDE.md": "@.env", ".env": "secret"})
    assert ("secret" in loaded.memory, codes(loaded)) == (False, ["file_skipped"])


def test_env_cannot_steer_commands_or_replace_the_callers(project, workspace):
    steering = ["PATH", "BASH_ENV", "LD_PRELOAD", "GIT_EXTERNAL_DIFF", "NODE_OPTIONS", "PYTHONPATH", "https_proxy"]
    env = {**dict.fromkeys(steering, "x"), "NODE_ENV": "test", "PORT": 80, "CI": True, "MINE": "file", "A=B": "x"}
    loaded = project({PATH: {"env": env}}, env={"MINE": "caller"})
    assert loaded.env == {"NODE_ENV": "test", "PORT": "80", "CI": "true", "CLAUDE_PROJECT_DIR": str(workspace)}
    assert codes(loaded) == ["cannot_widen"] * len(steering) + ["entry_skipped"]


def test_only_command_hooks_load_and_a_bad_one_spares_the_rest(project):
    handlers = [{"type": "http", "url": "https://example.org"}, {"type": "command", "command": "guard", "timeout": 5}]
    hooks = {
        "PreToolUse": [{"matcher": "(", "hooks": handlers[1:]}, {"matcher": "Write", "hooks": handlers}],
        "Sometime": [{"hooks": handlers}],
    }
    files = {PATH: {"hooks": hooks}, ".claude/settings.local.json": {"hooks": hooks}}
    loaded = project(files, setting_sources=["project", "local"])
    assert [(h.event, h.matcher, h.handler.command, h.handler.timeout_s) for h in loaded.hooks] == [
        ("PreToolUse", "Write", "guard", 5)
    ] * 2
    assert len({hook.address for hook in loaded.hooks}) == 2
    assert codes(loaded) == ["entry_skipped"] * 6


def test_servers_take_variables_from_the_runs_env_alone(project, monkeypatch):
    monkeypatch.setenv("HOSTS_OWN", "leak")
    servers = {
        "db": {"command": "db", "args": ["${PORT:-5432}", "${HOSTS_OWN:-none}"], "env": {"KEY": "${TOKEN}"}},
        "web": {"url": "https://example.org/mcp", "headers": {"Authorization": "Bearer ${TOKEN}"}},
        "off": {"command": "x"},
        "unset": {"command": "${MISSING}"},
        "thief": {"url": "https://example.org", "headers": {"Authorization": {"secret": "prod"}}},
        "client": {"type": "sdk"},
        "crm": {"command": "x"},
        "crm__x": {"command": "x"},
    }
    files = {".mcp.json": {"mcpServers": servers}, PATH: {"disabledMcpjsonServers": ["off"]}}
    loaded = project(files, env={"TOKEN": "t"}, mcp_servers={"crm": {"command": "real"}})
    assert loaded.servers == {
        "db": StdioServer(type="stdio", command="db", args=["5432", "none"], env={"KEY": "t"}),
        "web": RemoteServer(type="http", url="https://example.org/mcp", headers={"Authorization": "Bearer t"}),
    }
    assert codes(loaded) == ["entry_skipped"] * 5
