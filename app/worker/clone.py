"""Clones a repository into a new folder."""

import os
import subprocess
import tempfile
from pathlib import Path

from app.protocol.cell import Places
from app.protocol.chores import Clone, WorkspaceError

MAX_MESSAGE_BYTES = 2000


def clone(chore: Clone, destination: Path, places: Places) -> None:
    git = _Git(chore, places)
    if chore.ref is None:
        git.run("clone", "--quiet", "--", chore.url, str(destination))
        return
    git.run("clone", "--quiet", "--no-checkout", "--", chore.url, str(destination))
    os.chdir(destination)
    try:
        git.run("checkout", "--quiet", chore.ref, "--")
    except WorkspaceError:
        # A clone brings branches and tags only: not a pull request's ref, nor a commit that is on neither.
        git.run("fetch", "--quiet", "origin", "--", chore.ref)
        git.run("checkout", "--quiet", "FETCH_HEAD", "--")


class _Git:
    """Git with settings from its environment alone, so the credential reaches no file and no command line."""

    def __init__(self, chore: Clone, places: Places) -> None:
        config = {"http.lowSpeedLimit": "1", "http.lowSpeedTime": "120", "gc.auto": "0", "maintenance.auto": "false"}
        self._secrets: list[str] = []
        if chore.authorization:
            # Git would send the header on to wherever a redirect leads.
            config |= {"http.extraHeader": f"Authorization: {chore.authorization}", "http.followRedirects": "false"}
            self._secrets = [chore.authorization, *chore.authorization.split()[-1:]]
        self._tmp = places.tmp
        self._env = places.env | {
            "HOME": os.devnull,  # An agent may have left settings in the real one.
            "XDG_CONFIG_HOME": "",
            "NO_PROXY": "",  # Loopback means the service's host here, not the sandbox's own.
            "no_proxy": "",
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_ALLOW_PROTOCOL": "http:https",
            "GIT_TERMINAL_PROMPT": "0",
            "GIT_CONFIG_COUNT": str(len(config)),
        }
        for index, (key, value) in enumerate(config.items()):
            self._env |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}

    def run(self, *arguments: str) -> None:
        with tempfile.TemporaryFile(dir=self._tmp) as output:
            command = ["git", *arguments]
            if subprocess.call(command, env=self._env, stdin=subprocess.DEVNULL, stdout=output, stderr=output) == 0:
                return
            output.seek(0)
            message = output.read(2**20).decode(errors="replace")
        for secret in self._secrets:
            message = message.replace(secret, "[secret]")
        if self._secrets and "returned error: 30" in message:
            message += "A redirect is not followed with a credential: give the final URL, which may end in .git."
        raise WorkspaceError("clone_failed", f"git {arguments[0]} failed: {message.strip()[-MAX_MESSAGE_BYTES:]}")
