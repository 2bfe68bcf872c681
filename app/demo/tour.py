"""The demo from start to end."""

import os
import secrets
import signal
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
from rich.console import Console

from app.demo import sample
from app.demo.display import plain, show
from app.demo.launch import StartError, free_port, start_service, stop_service
from app.demo.stream import read_events
from app.protocol.base import Json
from app.scripted.client import scripted_model

_USERS_DATA = ("RUNYARD_DATABASE_URL", "RUNYARD_BLOB_URL")


def run(keep_serving: bool, port: int | None) -> int:
    console = Console(highlight=False)
    with ExitStack() as stack:
        # SIGTERM unwinds like Ctrl-C, so that the children and the data folder go too.
        stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler))
        try:
            return 0 if _tour(stack, console, keep_serving, free_port(port or 0)) else 1
        except KeyboardInterrupt:
            return 130
        except (OSError, StartError, httpx.HTTPError) as error:
            console.print(plain(f"The demo could not go on. {error}", "red"), soft_wrap=True)
            return 1


def _tour(stack: ExitStack, console: Console, keep_serving: bool, port: int) -> bool:
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="runyard-demo-", ignore_cleanup_errors=True)))
    url, key, prompt = f"http://127.0.0.1:{port}", secrets.token_urlsafe(24), sample.PROMPT
    env = {name: value for name, value in os.environ.items() if name.upper() not in _USERS_DATA}
    env |= {"RUNYARD_DATA_DIR": str(folder / "data"), "RUNYARD_ADMIN_KEY": key}
    if env.get("ANTHROPIC_API_KEY"):
        console.print("Using the real model, as ANTHROPIC_API_KEY is set.")
    else:
        console.print("Using the scripted model, so nothing is billed. Set ANTHROPIC_API_KEY to use the real one.")
        model = stack.enter_context(scripted_model())
        env |= model.env
        prompt += " " + model.script([step | {"usage": {"input_tokens": "measured"}} for step in sample.STEPS]).marker
    with console.status("Starting the service"):
        service = start_service(port, env, folder / "service.log")
    stack.callback(stop_service, service)

    console.print(plain(f"\nPOST {url}/runs", "bold"), plain(sample.PROMPT), sep="\n")
    headers = {"authorization": f"Bearer {key}"}
    with httpx.Client(base_url=url, headers=headers, timeout=120, trust_env=False) as http:
        fixed = _judge(console, http, _play(console, http, prompt))

    if not keep_serving:
        console.print("The service stops now. For a link to the console, run:\n  runyard demo --keep-serving")
    else:
        # Not wrapped, so that the link stays whole in a narrow terminal.
        console.print(f"Console: {url}/console#key={key}\nKey: {key}", soft_wrap=True)
        console.print("Ctrl-C stops the service and deletes its data.")
        with suppress(KeyboardInterrupt):
            service.wait()
    return fixed


def _play(console: Console, http: httpx.Client, prompt: str) -> list[Json]:
    body = {"prompt": prompt, "options": sample.OPTIONS, "workspace": {"files": sample.FILES}}
    events = []
    with http.stream("POST", "/runs", json=body, headers={"accept": "text/event-stream"}) as response:
        if response.is_error:
            raise httpx.HTTPError(f"The service refused the run: {response.read().decode()}")
        for _, event in read_events(response):
            show(console, event)
            events.append(event)
    return events


def _judge(console: Console, http: httpx.Client, events: list[Json]) -> bool:
    run = http.get(f"/runs/{events[0]['run_id']}").raise_for_status().json()
    cost = "unknown" if run["cost_usd"] is None else f"${run['cost_usd']:.4f}"
    console.print(plain(f"\nRun {run['status']}. Cost: {cost}.", "bold"))
    if run["status"] != "succeeded":
        console.print(plain((run["error"] or {}).get("message", ""), "red"))
        return False
    tests = http.get(f"/sessions/{run['session_id']}/files/test_cart.py")
    fixed = tests.text == sample.FILES["test_cart.py"] and sample.tests_passed(events)
    if fixed:
        console.print("The tests are unchanged, and passed in the sandbox after the last edit.", style="green")
    else:
        console.print("The fix is not proven: the unchanged tests did not pass after the last edit.", style="red")
    return fixed
