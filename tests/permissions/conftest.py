import pytest

from app.permissions import Policy, ToolCall, decide
from app.protocol.options import Permissions

FILES = ["work/a.txt", "work/secret.txt", "work/.env", "work/src/m.py", "work/keys/k.pem", "work/.git/config"]
FILES += ["other/b.txt", "kept/out.txt", "home/notes.txt"]
LINKS = {"work/to-secret": "secret.txt", "work/to-other": "../other", "work/to-git": ".git"}


class Yard:
    """A workspace whose working folder is `work`, and short ways to decide calls in it."""

    def __init__(self, root):
        self.root, self.cwd = root, root / "work"

    def policy(self, **rules):
        folders = {"cwd": str(self.cwd), "home": str(self.root / "home"), "readable": [str(self.root / "kept")]}
        return Policy.of(Permissions(**rules), workspace=str(self.root), **folders)

    def call(self, tool, subject=""):
        if tool in ("Read", "Write", "Edit", "NotebookEdit", "Grep", "Glob"):
            key = {"NotebookEdit": "notebook_path", "Grep": "path", "Glob": "path"}.get(tool, "file_path")
            return ToolCall(tool, {key: f"{self.cwd}/{subject}"})
        key = {"Bash": "command", "WebFetch": "url", "Skill": "skill"}.get(tool, "subagent_type")
        return ToolCall(tool, {key: subject})

    def decide(self, tool, subject="", mode="default", hook=None, **rules):
        return decide(self.call(tool, subject), self.policy(**rules), mode, hook)

    def bash(self, command, mode="default", **rules):
        return self.decide("Bash", command, mode, **rules).behavior


@pytest.fixture(scope="session")
def yard(tmp_path_factory):
    root = tmp_path_factory.mktemp("yard")
    for name in FILES:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("text\n")
    for name, target in LINKS.items():
        (root / name).symlink_to(target)
    return Yard(root)
