"""Memory through a run of 1,000 turns with a compaction after every 100: `python -m bench.long_run`. Linux only."""

from app.scripted.client import Script, ScriptedModel, scripted_model
from tests.support.processes import pss_mb
from tests.support.service import Service
from tests.support.steps import DONE, HOLD, call, say
from tests.support.waiting import wait_until

PARTS = 10
TURNS = 100

READ = call("Read", file_path="a.txt")
FULL = {"usage": {"input_tokens": 190_000}}


def parts(model: ScriptedModel) -> list[Script]:
    """Each part's last turn fills the window, and its summary names the next part."""
    scripts: list[Script] = []
    for number in reversed(range(PARTS)):
        kept_round = [{}] if number else []
        last = say(f"<summary>{scripts[0].marker}</summary>") if scripts else DONE
        steps = [*kept_round, *[READ] * (TURNS - 1), READ | HOLD | (FULL if scripts else {}), last]
        scripts.insert(0, model.script(steps, record=False, strict=False))
    return scripts


def main() -> None:
    with scripted_model() as model, Service(model) as service:
        scripts = parts(model)
        run = service.start().submit(scripts[0], {"model": "claude-haiku-4-5"}, {"a.txt": ("x" * 59 + "\n") * 100})
        print("| Turn | Service, MB | Its children, MB |\n|---|---|---|")
        for number, script in enumerate(scripts, 1):
            wait_until(lambda script=script: len(script.requests()) == TURNS, "the part's last turn")
            sizes = pss_mb([service.process.pid]), pss_mb(service.descendants())
            print(f"| {number * TURNS} | {sizes[0]:.1f} | {sizes[1]:.1f} |")
            script.release()
        result = run.finish().result
        print(result["subtype"], "after", len(run.of_type("system", "compact_boundary")), "compactions")


if __name__ == "__main__":
    main()
