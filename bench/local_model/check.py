"""Has a real model under llama.cpp complete a run with a Read call, through each of the two protocols.

Run it from the repository's root, on a folder that `build` filled: python -m bench.local_model.check FOLDER
"""

import argparse
import os
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from app.demo.launch import free_port
from tests.support.caller import Run
from tests.support.service import Service
from tests.support.waiting import wait_until

CODE_WORD = "marmalade"
MODELS_FILE = """
[providers.messages]
type = "anthropic"
base_url = "{url}"
api_key_env = "LLAMA_KEY"

[providers.chat]
type = "openai"
base_url = "{url}/v1"
"""
# The model is tiny: it needs a short system prompt, and knows no tool but Read.
OPTIONS = {"system_prompt": "Answer from the file.", "tools": ["Read"], "max_turns": 3}


@contextmanager
def llama_server(folder):
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    command = [
        folder / "llama/bin/llama-server",
        "-m",
        folder / "smol.gguf",
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
    ]
    command += ["-t", "1", "-np", "1", "-c", "4096", "--temp", "0", "--offline", "--no-ui"]
    command += ["--chat-template-file", Path(__file__).with_name("tools.jinja")]
    env = os.environ | {"MKL_NUM_THREADS": "1"}
    with (folder / "llama.log").open("w") as log, subprocess.Popen(command, env=env, stdout=log, stderr=log) as process:

        def is_ready():
            assert process.poll() is None, f"llama-server ended: see {log.name}"
            with suppress(httpx.TransportError):
                return httpx.get(f"{url}/health", trust_env=False).is_success
            return False

        try:
            wait_until(is_ready, "llama-server")
            yield url
        finally:
            process.terminate()


def passes(service, provider):
    began = time.monotonic()
    body = {
        "prompt": "Read notes.txt. What is the code word?",
        "options": OPTIONS | {"model": f"{provider}/smol.gguf"},
        "workspace": {"files": {"notes.txt": f"The code word is {CODE_WORD}.\n"}},
    }
    accepted = service.post("/runs", body)
    run = Run(service, None, accepted["id"], accepted["session_id"])
    result = run.until(lambda event: event["type"] == "result")
    read = any(call.name == "Read" and CODE_WORD in call.text for call in run.tool_results)
    passed = read and result["subtype"] == "success" and CODE_WORD in result["result"].lower()
    print(f"{provider}: {'passed' if passed else 'FAILED'} in {time.monotonic() - began:.1f} s")
    print(*run.tool_results, result.get("result") or run.error, sep="\n")
    return passed


def main(folder):
    with llama_server(folder) as url, tempfile.NamedTemporaryFile("w", suffix=".toml") as models:
        models.write(MODELS_FILE.format(url=url))
        models.flush()
        with Service(None, models_file=models.name, LLAMA_KEY="unchecked") as service:
            service.start()
            outcomes = [passes(service, provider) for provider in ("messages", "chat")]
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    raise SystemExit(main(parser.parse_args().folder))
