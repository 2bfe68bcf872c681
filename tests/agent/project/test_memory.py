import os

import pytest

from app.agent.project import memory


def test_without_sources_no_file_is_touched(project, workspace, monkeypatch):
    project({"CLAUDE.md": "house", "lib/CLAUDE.md": "library"})
    for name in ("stat", "lstat", "listdir"):
        monkeypatch.setattr(os, name, None)
    loaded = project({}, setting_sources=[])
    nested = loaded.memory_for(f"{workspace}/lib/a.py")
    monkeypatch.undo()
    assert (loaded.memory, nested, list(loaded.agents)) == ("", {}, ["Explore", "general-purpose"])


def test_sources_load_from_the_widest_to_the_nearest(project):
    files = {
        "CLAUDE.local.md": "mine",
        "CLAUDE.md": "house",
        ".claude/rules/b/all.md": "rule",
        "sub/claude.md": "\ufeffnear\r\nby",
        "../home/.claude/CLAUDE.md": "user",
    }
    assert project(files, setting_sources=["local", "project", "user"], cwd="sub").memory == (
        "## From ~/.claude/CLAUDE.md\n\nuser\n\n## From CLAUDE.md\n\nhouse\n\n## From CLAUDE.local.md\n\nmine\n\n"
        "## From .claude/rules/b/all.md\n\nrule\n\n## From sub/claude.md\n\nnear\nby"
    )
    assert project({}).memory == "## From CLAUDE.md\n\nhouse\n\n## From .claude/rules/b/all.md\n\nrule"


def test_imports_nest_but_skip_code_cycles_and_mentions(project):
    loaded = project(
        {
            "CLAUDE.md": "See @docs/one.md, not `@code.md`, a@code.md or @types/node.\n```\n@code.md\n```\n@gone.md",
            "docs/one.md": "first (@two\\ b.md) @../CLAUDE.md",
            "docs/two b.md": "second",
            "code.md": "quoted",
        }
    )
    assert [loaded.memory.count(word) for word in ("See", "first", "second", "quoted")] == [1, 1, 1, 0]
    assert [warning.message for warning in loaded.warnings] == ["The import @gone.md names no file."]


def test_imports_stop_at_a_depth(project):
    loaded = project({"CLAUDE.md": "@1.md", **{f"{n}.md": f"level-{n} @{n + 1}.md" for n in range(1, 9)}})
    assert "level-5" in loaded.memory and "level-6" not in loaded.memory
    assert [warning.field for warning in loaded.warnings] == ["6.md"]


def test_hidden_and_outside_files_are_not_imported_even_through_links(project, workspace):
    (workspace / "link.md").symlink_to(".env")
    (workspace / "out.md").symlink_to("../outside.md")
    files = {"CLAUDE.md": "@.env @link.md @out.md @../outside.md", ".env": "secret", "../outside.md": "secret"}
    loaded = project(files, hidden=lambda path: path.endswith(".env"))
    assert "secret" not in loaded.memory
    assert {".env", "out.md"} <= {warning.field for warning in loaded.warnings}


@pytest.mark.parametrize(
    ("content", "cause"),
    [("é".encode("utf-16"), "UTF-8"), (b"x" * (2 << 20), "1 MiB"), (b"x" * (memory.MAX_MEMORY_CHARS + 1), "400,000")],
    ids=["utf-16", "file", "total"],
)
def test_a_file_that_cannot_load_is_named_with_the_cause(project, content, cause):
    loaded = project({"CLAUDE.md": content})
    assert loaded.memory == ""
    assert [(warning.field, cause in warning.message) for warning in loaded.warnings] == [("CLAUDE.md", True)]


def test_pipes_and_folder_loops_do_not_hang(project, workspace):
    (workspace / ".claude/rules").mkdir(parents=True)
    os.mkfifo(workspace / "CLAUDE.md")
    (workspace / ".claude/rules/loop").symlink_to(".")
    assert project({".claude/rules/a.md": "once"}).memory == "## From .claude/rules/a.md\n\nonce"


def test_nested_instructions_apply_below_their_folder(project, workspace):
    loaded = project({"CLAUDE.md": "house", "lib/CLAUDE.md": "library"})
    assert "library" not in loaded.memory
    assert loaded.memory_for(f"{workspace}/lib/x/a.py") == {"lib/CLAUDE.md": "## From lib/CLAUDE.md\n\nlibrary"}
    assert loaded.memory_for(f"{workspace}/library/a.py") == loaded.memory_for("/elsewhere/a.py") == {}


@pytest.mark.parametrize(
    "paths",
    [
        '\n  - "src/**/*.py"',
        "\n- **/*.py",
        "src/**/*.{py,pyi}, lib/*",
        "[*.py, *.pyi]",
        "[**/*.py]",
        '["./src/"]',
        "[src/**/*.{py,pyi}]",
        "src\\**\\*.py",
    ],
)
def test_a_rule_with_paths_applies_to_matching_files(project, workspace, paths):
    loaded = project({".claude/rules/py.md": f"---\npaths: {paths}\n---\npython"})
    assert (loaded.memory, loaded.warnings, loaded.memory_for(f"{workspace}/a.txt")) == ("", [], {})
    assert list(loaded.memory_for(f"{workspace}/src/m.py")) == [".claude/rules/py.md"]


def test_a_pattern_that_expands_without_end_is_refused(project):
    loaded = project({".claude/rules/py.md": f"---\npaths: x{'{a,b}' * 40}\n---\npython"})
    assert [warning.code for warning in loaded.warnings] == ["file_skipped"]
