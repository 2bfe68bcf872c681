import subprocess

import pytest

BREW = {".claude/skills/brew/SKILL.md": "---\nname: brew\ndescription: Makes tea.\n---\nWarm the pot."}


@pytest.mark.parametrize(
    ("body", "prompt", "expanded"),
    [
        ("Greet $ARGUMENTS!", "/go Ada $1 \\1", "Greet Ada $1 \\1!"),
        ("$2 then $1, $ARGUMENTS[0]", '/go it\'s "b c"', "b c then it's, it's"),
        ("Pay $1.50 or $100 or $3", "/go now", "Pay $1.50 or $100 or $3\n\nArguments: now"),
        ('---\nargument-hint: [action] e.g. "list"\n---\nDo $ARGUMENTS.', "/go\na\nb", "Do a\nb."),
        ("Body", "/go", "Body"),
        ("Body", "/gone x", "/gone x"),
        ("Body", "please /go", "please /go"),
        ("Body", "/compact keep names", "/compact keep names"),
    ],
)
def test_slash_commands_expand(project, body, prompt, expanded):
    loaded = project({".claude/commands/go.md": body, ".claude/commands/compact.md": "ours"})
    assert (loaded.expand(prompt), loaded.warnings) == (expanded, [])


def test_a_command_in_a_folder_answers_to_both_names(project):
    loaded = project({".claude/commands/web/Lint.MD": "Lint it"})
    assert (loaded.commands, loaded.expand("/web:Lint"), loaded.expand("/lint")) == (["web:Lint"], "Lint it", "Lint it")


def test_a_skill_is_a_command_too_and_names_its_folder(project, workspace):
    assert project(BREW).expand("/brew green") == (
        f"The files of the brew skill are in {workspace}/.claude/skills/brew\n\nWarm the pot.\n\nArguments: green"
    )


def test_the_option_chooses_skills_and_names_missing_ones(project):
    loaded = project({**BREW, ".claude/skills/toast/skill.md": "Brown it."}, skills=["toast", "fry"])
    assert (list(loaded.skills), loaded.commands) == (["toast"], ["toast"])
    assert [(warning.code, warning.field) for warning in loaded.warnings] == [("skill_missing", "options.skills")]


def test_a_skill_says_who_may_call_it_but_allows_no_tools(project):
    loaded = project(
        {
            ".claude/skills/deploy/SKILL.md": "---\ndisable-model-invocation: true\nallowed-tools: Bash\n---\nShip.",
            ".claude/skills/lore/SKILL.md": "---\nuser-invocable: False\n---\nKnow.",
            ".claude/skills/loose.md": "Lost.",
        }
    )
    assert (list(loaded.skills), loaded.commands, loaded.permissions.allow) == (["lore"], ["deploy"], [])
    assert [warning.code for warning in loaded.warnings] == ["unsupported_key", "file_skipped"]


def test_a_plugin_brings_each_kind_under_its_name(project, workspace):
    root = "it's $(here)"
    hook = {"type": "command", "command": 'printf %s "${CLAUDE_PLUGIN_ROOT}"'}
    files = {
        ".claude-plugin/plugin.json": {"name": "kit", "version": "1", "commands": "./more/extra.md"},
        "agents/picker.md": "---\ndescription: d\nskills: [brew]\n---\nrole",
        "skills/brew/SKILL.md": "Brew.",
        "commands/go.md": "Run ${CLAUDE_PLUGIN_ROOT}/go",
        "more/extra.md": "Extra.",
        "hooks/hooks.json": {"hooks": {"Stop": [{"hooks": [hook]}]}},
        ".mcp.json": {"db": {"command": "${CLAUDE_PLUGIN_ROOT}/db"}},
    }
    plugins = [{"type": "local", "path": root}]
    loaded = project({f"{root}/{name}": text for name, text in files.items()}, setting_sources=[], plugins=plugins)
    assert loaded.warnings == []
    assert loaded.commands == ["kit:brew", "kit:extra", "kit:go"]
    assert loaded.agents["kit:picker"].skills == ["kit:brew"]
    assert loaded.expand("/kit:go") == f"Run {workspace / root}/go"
    assert loaded.servers["plugin_kit_db"].command == f"{workspace / root}/db"
    assert subprocess.getoutput(loaded.hooks[0].handler.command) == str(workspace / root)


@pytest.mark.parametrize("path", ["missing", "../home", "nul\0"])
def test_a_plugin_must_be_a_folder_in_the_workspace(project, path):
    loaded = project({}, plugins=[{"type": "local", "path": path}])
    assert [(warning.code, warning.field) for warning in loaded.warnings] == [("entry_skipped", "options.plugins.0")]
