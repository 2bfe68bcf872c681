import pytest

from app.permissions import warnings
from app.protocol.options import Options

CLIENT = {"type": "client"}
SHOP = {"shop": {"type": "sdk", "handler": CLIENT, "tools": [{"name": "find", "input_schema": {}}]}}
AGENTS = {"picker": {"description": "Picks.", "prompt": "Pick."}}


def hooks(event, matcher):
    return {"hooks": {event: [{"matcher": matcher, "hooks": [CLIENT]}]}}


def found(options):
    return [f"{warning.code} {warning.field.removeprefix('options.')}" for warning in warnings(Options(**options))]


@pytest.mark.parametrize(
    ("options", "warning"),
    [
        ({"allowed_tools": ["Read", "Bash(ls)"], "disallowed_tools": ["Bash"]}, "dead_allow allowed_tools.1"),
        ({"allowed_tools": ["Bash(git log *)"], "disallowed_tools": ["Bash(git:*)"]}, "dead_allow allowed_tools.0"),
        ({"allowed_tools": ["Write"], "settings": {"permissions": {"ask": ["Write"]}}}, "dead_allow allowed_tools.0"),
        ({"allowed_tools": ["Write"], "tools": ["Read"]}, "dead_allow allowed_tools.0"),
        ({"allowed_tools": ["Read"], "permission_mode": "bypassPermissions"}, "allow_under_bypass allowed_tools"),
        ({"can_use_tool": CLIENT, "permission_mode": "dontAsk"}, "shadowed_callback can_use_tool"),
        ({"can_use_tool": CLIENT, "permission_mode": "bypassPermissions"}, "shadowed_callback can_use_tool"),
        ({"can_use_tool": CLIENT, "allowed_tools": ["Read", "Bash"]}, "shadowed_callback can_use_tool"),
        ({"disallowed_tools": ["bash(rm *)"]}, "unknown_tool disallowed_tools.0"),
        ({"tools": ["Read", "Reed"]}, "unknown_tool tools.1"),
        ({"allowed_tools": ["mcp__shop__fnd"], "mcp_servers": SHOP}, "unknown_tool allowed_tools.0"),
        ({"allowed_tools": ["mcp__crm"], "mcp_servers": SHOP}, "unknown_tool allowed_tools.0"),
        (hooks("PreToolUse", "write"), "unknown_tool hooks.PreToolUse.0.matcher"),
        (hooks("Stop", "Bash"), "ignored_matcher hooks.Stop.0.matcher"),
        ({"disallowed_tools": ["Read(/tmp/private/**)"]}, "rule_looks_absolute disallowed_tools.0"),
        ({"agents": AGENTS, "tools": ["Read"]}, "unreachable_agents agents"),
        ({"skills": "all", "disallowed_tools": ["Skill"]}, "unreachable_skills skills"),
    ],
)
def test_an_option_that_misleads_is_named(options, warning):
    assert found(options) == [warning]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"allowed_tools": ["Read", "Edit", "Bash(pytest *)"], "permission_mode": "dontAsk"},
        {
            "allowed_tools": ["Bash", "Bash(git *)"],
            "disallowed_tools": ["Bash(git push *)", "Read(/src/**)", "Read(//tmp/a)"],
        },
        {"allowed_tools": ["Read", "Bash(ls *)"], "can_use_tool": CLIENT},
        {"allowed_tools": ["Bash"], "can_use_tool": CLIENT, "settings": {"permissions": {"ask": ["Bash(rm *)"]}}},
        {"tools": ["Write", "Bash"], "allowed_tools": ["Write"], "can_use_tool": CLIENT},
        {"tools": ["Bash"], "allowed_tools": ["Edit(out/**)"]},
        {"tools": ["Bash"], "allowed_tools": ["Bash"], "permission_mode": "bypassPermissions"},
        {"tools": ["Task"], "agents": AGENTS},
        {"tools": [], "allowed_tools": ["mcp__shop", "mcp__shop__find", "mcp__shop__*"], "mcp_servers": SHOP},
        {"allowed_tools": ["mcp__crm"], "setting_sources": ["project"]},
        hooks("PreToolUse", "Edit|MultiEdit"),
        hooks("SessionStart", "resume"),
    ],
)
def test_sensible_options_raise_no_warning(options):
    assert found(options) == []


def test_a_misspelt_name_gets_a_hint():
    [warning] = warnings(Options(allowed_tools=["bash"]))
    assert "Did you mean Bash?" in warning.message
