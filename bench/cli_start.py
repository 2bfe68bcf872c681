"""Times `runyard-cli -p` and the Agent SDK's own binary, from their start to the model's first request.

Both work on the same small git repository, in turns, against the scripted model. The service is running already.
Run it from the repository's root, with the `bench` extra: python -m bench.cli_start
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path
from statistics import median

from app.scripted.client import ScriptedModel, scripted_model
from bench.offline import go_offline
from tests.support.service import Service
from tests.support.steps import DONE


def make_repository(folder: Path, files: int) -> None:
    for number in range(files):
        file = folder / f"package{number // 20}" / f"module{number}.py"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("".join(f"value_{number}_{line} = {line}\n" for line in range(200)))
    author = ["-c", "user.name=Bench", "-c", "user.email=bench@example.com"]
    for command in (["init"], ["add", "."], ["commit", "-m", "First"]):
        subprocess.run(["git", *author, *command], cwd=folder, check=True, capture_output=True)


def times(program: Path, model: ScriptedModel, folder: Path, env: dict[str, str]) -> tuple[float, float]:
    """Seconds to the first request, and to the exit."""
    script = model.script([DONE], strict=False)
    began = time.time()
    done = subprocess.run([program, "-p", script.marker], cwd=folder, env=env, input=b"", capture_output=True)
    ended = time.time()
    assert done.stdout.strip() == b"done", done
    return script.requests()[0]["at"] - began, ended - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--files", type=int, default=20)
    arguments = parser.parse_args()
    go_offline()
    if not ((sdk := find_spec("claude_agent_sdk")) and sdk.origin):
        parser.error("claude-agent-sdk is not installed")
    programs = {
        "runyard-cli": Path(sys.executable).with_name("runyard-cli"),
        "claude": Path(sdk.origin).with_name("_bundled") / "claude",
    }
    with scripted_model() as model, Service(model) as service, tempfile.TemporaryDirectory() as scratch:
        service.start()
        make_repository(folder := Path(scratch, "work"), arguments.files)
        (home := Path(scratch, "home")).mkdir()
        env = model.env | {"PATH": os.environ["PATH"], "HOME": str(home)}
        env |= {"RUNYARD_URL": service.url, "RUNYARD_KEY": service.key, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
        # The first round only warms the caches.
        _, *rounds = (
            {name: times(program, model, folder, env) for name, program in programs.items()}
            for _ in range(arguments.rounds + 1)
        )
    print(f"{arguments.files} files, {arguments.rounds} rounds, load {os.getloadavg()[0]:.1f}. Median ms (least):")
    for name in programs:
        first, whole = zip(*(each[name] for each in rounds), strict=True)
        print(f"{name:12} to the model {median(first) * 1e3:5.0f} ({min(first) * 1e3:.0f})", end="   ")
        print(f"to the exit {median(whole) * 1e3:5.0f} ({min(whole) * 1e3:.0f})")
    sooner = sum(each["runyard-cli"][0] < each["claude"][0] for each in rounds)
    print(f"runyard-cli reached the model sooner in {sooner} of {len(rounds)} rounds.")


if __name__ == "__main__":
    main()
