from pathlib import PurePath

import pytest

from app.api.setting_paths import first_setting

OPTIONS = {"cwd": "web/app", "plugins": [{"path": "kit"}]}


@pytest.mark.parametrize(
    ("links", "path"),
    [
        ({}, "lib/.MCP.j\N{LATIN SMALL LETTER LONG S}on"),
        ({}, "web"),
        ({".claude": "conf"}, "conf/settings.json"),
        ({"web/.Claude": "../conf"}, "conf/settings.json"),
        ({".claude/skills": "../shared/skills"}, "shared/skills/a/SKILL.md"),
        ({".mcp.json": "first", "first": "second"}, "first"),
        ({".mcp.json": "first", "first": "second"}, "second"),
        ({"kit": "vendor/kit"}, "vendor/kit/hooks/hooks.json"),
        ({".claude": "loop", "loop": ".claude"}, "loop"),
    ],
)
def test_a_setting_is_known_under_any_name(tmp_path, links, path):
    for link, target in links.items():
        (tmp_path / link).parent.mkdir(exist_ok=True)
        (tmp_path / link).symlink_to(target)
    assert first_setting(tmp_path, OPTIONS, ["notes.txt", "web/index.html", path]) == PurePath(path)


@pytest.mark.parametrize("target", ["/workspace/conf", "../home/conf", ".claude/deeper"])
def test_a_link_that_cannot_be_followed_makes_every_path_a_setting(tmp_path, target):
    (tmp_path / ".claude").symlink_to(target)
    assert first_setting(tmp_path, {}, ["notes.txt"])
