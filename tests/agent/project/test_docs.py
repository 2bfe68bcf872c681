import re
from pathlib import Path

PAGE = Path(__file__).parents[3] / "docs/project-files.md"


def test_the_examples_load_without_a_warning(project, workspace):
    loaded = project(dict(re.findall(r"```\w+ (\S+)\n(.*?)```", PAGE.read_text(), re.DOTALL)))
    assert loaded.warnings == []
    assert list(loaded.memory_for(f"{workspace}/src/a.py")) == [".claude/rules/python.md"]
    assert (loaded.permissions.deny, len(loaded.hooks), loaded.env["NODE_ENV"]) == (["Read(.env)"], 1, "test")
    assert loaded.agents["reviewer"].tools == ["Read", "Grep", "Glob"]
    assert "Set the version to 2.1 " in loaded.expand("/release 2.1")
    assert loaded.servers["db"].args == ["--port", "5432"]
