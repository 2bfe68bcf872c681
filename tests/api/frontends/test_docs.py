import os
import re
import subprocess
import sys
from pathlib import Path

from tests.support.steps import DONE, call

ROOT = Path(__file__).parents[3]

PAGE = """
const { url, session, token } = JSON.parse(process.env.GIVEN);
const text = process.env.TEXT;
const confirm = () => true;
%s
const messages = [{ id: "m", role: "user", parts: [{ type: "text", text }] }];
const chunks = await chatOptions.transport.sendMessages({ chatId: chatOptions.id, messages });
for await (const { type } of chunks) if (type.startsWith("tool-")) console.log(type);
console.log(agent.messages.at(-1).content);
"""


def test_the_manuals_backend_and_clients_work_together(service, node):
    manual = (ROOT / "docs/frontends.md").read_text()
    [backend], clients = (re.findall(rf"```{language}\n(.*?)```", manual, re.DOTALL) for language in ("python", "js"))
    script = service.model.script([call("Write", file_path="a.txt", content=""), DONE])
    env = {"PATH": os.environ["PATH"], "RUNYARD_URL": service.url, "RUNYARD_KEY": service.key, "TEXT": script.marker}

    given = subprocess.check_output([sys.executable, "-c", backend], env=env, text=True)
    command = ["node", "--input-type=module", "-e", PAGE % "".join(clients)]
    printed = subprocess.check_output(command, env=env | {"GIVEN": given}, cwd=ROOT, text=True)

    assert printed.split() == ["tool-input-available", "tool-approval-request", "done"]
