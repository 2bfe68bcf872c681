import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.agent.project.files import FileError
from app.agent.project.frontmatter import parse
from app.protocol.options import AgentDefinition

PATH = ".claude/agents/picker.md"


@pytest.fixture
def agent(project):
    def agent(header, **options):
        loaded = project({PATH: f"---\n{header}\n---\nrole"}, **options)
        return loaded.agents.get("picker"), [warning.code for warning in loaded.warnings]

    return agent


def test_a_file_saved_on_windows_loads_whole(project):
    text = (
        "\ufeff\n--- \nName: fixer\ndescription: Use when: tests fail, see #12\ntools: Read, Task\ncolor: red\n"
        "disallowed-tools: Bash\nmodel: Inherit\nmaxTurns: 3 # few\neffort: High\nbackground: yes\n---\nrole\n---\nmore"
    )
    loaded = project({PATH: text.replace("\n", "\r\n")})
    assert loaded.warnings == []
    assert loaded.agents["fixer"] == AgentDefinition(
        description="Use when: tests fail, see #12",
        prompt="role\n---\nmore",
        tools=["Read", "Agent"],
        disallowed_tools=["Bash"],
        max_turns=3,
        effort="high",
        background=True,
    )


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        (">\n  One: two\n  tools: three", "One: two tools: three"),
        ("|-\n  One\n  two", "One\ntwo"),
        ("One\ntwo.\nContext: three\nuser: four", "One two. Context: three user: four"),
        ('"One: \\"two\\""', 'One: "two"'),
        ('"One" and "two"', '"One" and "two"'),
        ("[beta] *One*", "[beta] *One*"),
        ("\n  One\n  two", "One two"),
    ],
)
def test_descriptions_load_as_typed(agent, typed, meant):
    loaded, codes = agent(f"description: {typed}\ntools: Read")
    assert (loaded.description, loaded.tools, codes) == (meant, ["Read"], [])


@pytest.mark.parametrize(
    "line",
    [
        "tools: Read, Bash(git log *)",
        "tools: Read Bash(git log *)",
        "tools: [Read, Bash(git log *)]",
        'tools: "Read", "Bash(git log *)"',
        'tools: ["Read", "Bash(git log *)",]',
        "tools:\n- Read\n- Bash(git log *)",
        "tools:\n\t- Read # look\n\t- Bash(git log *)",
        "tools: Read,\n  Bash(git log *)",
        "tools:read,bash(git log *),",
        " Tools : Read; Bash(git log *)",
        "allowedTools: Read, Bash(git log *)",
        "Allowed tools = Read, Bash(git log *)",
    ],
)
def test_tool_lists_load_as_typed(agent, line):
    loaded, codes = agent(f"description: d\n{line}")
    assert (loaded.tools, codes) == (["Read", "Bash(git log *)"], [])


@pytest.mark.parametrize(
    "line",
    [
        "tools:",
        "tools: null",
        "tools: {Read: true}",
        "tools: Bash(git log",
        "tools: [Read",
        "tools: *alias",
        "tool: Read",
        "Tols: Read",
        "tools Read, Grep",
        "tools: Read\ntools: Write",
        "disallowedTools: Bash(rm",
        "disallowedTools: {Bash: true}",
        "disalowedTools: Bash",
        "permissionMode: pln",
        "---\ntools: Read",
    ],
)
def test_an_unreadable_restriction_never_gives_all_tools(agent, line):
    loaded, codes = agent(f"description: d\n{line}")
    assert codes
    assert loaded is None or (loaded.tools is not None and not {"Bash", "Write"} & set(loaded.tools))


@pytest.mark.parametrize(
    ("run", "asked", "kept"),
    [
        (None, "plan", "plan"),
        ("bypassPermissions", "dontask", "dontAsk"),
        (None, "bypassPermissions", None),
        (None, "acceptEdits", None),
        ("plan", "default", None),
        ("dontAsk", "plan", None),
    ],
)
def test_a_file_may_only_narrow_the_mode(agent, run, asked, kept):
    loaded, codes = agent(f"description: d\npermissionMode: {asked}", permission_mode=run)
    assert (loaded.permission_mode, codes) == (kept, [] if kept else ["cannot_widen"])


def test_unknown_keys_tools_and_skills_are_named(agent):
    loaded, codes = agent("description: d\nmemory: user\ntools: Read, Teleport\nskills: brew")
    assert (loaded.skills, codes) == ([], ["unsupported_key", "unknown_tool", "skill_missing"])


def test_options_lie_over_files_and_the_list_is_sorted(project):
    files = {f".claude/agents/{name}.md": "---\ndescription: file\n---\nrole" for name in ("z", "a", "deep/m")}
    loaded = project({**files, ".claude/agents/README.md": "Notes"}, agents={"a": {"description": "own", "prompt": ""}})
    assert list(loaded.agents) == ["Explore", "a", "general-purpose", "m", "z"]
    assert loaded.agents["a"].description == "own"
    assert [warning.field for warning in loaded.warnings] == [".claude/agents/README.md"]


@pytest.mark.parametrize("value", ["[&a [x, x], &b [*a, *a], [*b, *b]]", "[" * 5000, '"\\UFFFFFFFF"'], ids=len)
def test_aliases_deep_nesting_and_bad_escapes_stay_text(value):
    assert parse(f"---\nkey: {value}\n---\n", ()).text("key").strip("[]") == value.strip("[]")


PIECES = [*"\n\n\t :#-[]{},\"'\\|>&*!?%@é\x85\u2028\x01", "tools", "description", "---", "!!binary", "\\ud800", "<<"]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_any_header_is_read_or_refused_with_a_cause(header):
    with contextlib.suppress(FileError):
        assert parse(f"---\ntools: {header}\n---\nbody", {"tools", "description"}).body.endswith("body")
