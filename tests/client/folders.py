"""A local folder and its real session."""

import subprocess

from runyard_cli.folder.choice import SessionChoice
from runyard_cli.folder.mirror import Mirror
from runyard_client import AgentOptions

from tests.support.steps import DONE, call


def git(folder, *arguments):
    return subprocess.check_output(["git", *arguments], cwd=folder, text=True, stderr=subprocess.DEVNULL).strip()


def fill(folder, files):
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)


def read(folder):
    return {
        str(p.relative_to(folder)): p.read_text() for p in folder.rglob("*") if p.is_file() and ".git" not in p.parts
    }


class Work:
    def __init__(self, runyard, model, folder, **choice):
        self.runyard, self.model, self.warnings = runyard, model, {}
        self.mirror = Mirror(runyard, folder, SessionChoice(**choice), self.warnings.__setitem__)

    async def sent(self):
        session = await self.mirror.send()
        return {row["path"] async for row in session.files() if row["kind"] != "folder"}

    async def shell(self, command):
        options = AgentOptions(resume=self.mirror.session.id, permission_mode="bypassPermissions")
        run = await self.runyard.start(self.model.script([call("Bash", command=command), DONE]).marker, options)
        self.mirror.expect(run.id)
        [block] = [event["message"]["content"][0] async for event in run.events() if event["type"] == "user"]
        assert not block["is_error"], block
        return await run.result()
