"""How a run of 5,000 events opens and scrolls in the console: `python -m bench.console`. Needs chromium."""

from statistics import median, quantiles

from app.scripted.client import scripted_model
from tests.console.browser import chromium
from tests.support.service import Service
from tests.support.steps import DONE, call, say, together

TURNS, CALLS = 240, 10
ROUNDS = 5

OPENED = """() => new Promise(function look(resolve) {
  const afterPaint = () => setTimeout(() => resolve(performance.now()));
  requestAnimationFrame(() => (document.querySelector(".is-result") ? afterPaint() : look(resolve)));
})"""
SCROLLED = """async () => {
  const times = [];
  while (times.length < 300) { scrollBy(0, 100); times.push(await new Promise(requestAnimationFrame)) }
  return times.slice(1).map((time, index) => time - times[index]);
}"""


def main() -> None:
    turn = say("Next I read **these** files:\n\n- `a.py`\n- its tests") | together(
        *[call("Read", file_path="a.py")] * CALLS
    )
    with scripted_model() as model, Service(model) as service, chromium() as browser:
        script = model.script([*[turn] * TURNS, DONE], record=False, strict=False)
        run = service.start().run(script, files={"a.py": "print('a line of code')\n" * 10})
        print(f"{len(run.events)} events")
        address = f"{service.url}/console/runs/{run.id}#key={service.key}"
        opened: dict[str, list[float]] = {"empty cache": [], "warm cache": []}
        frames = []
        for _ in range(ROUNDS):
            with browser.new_context() as context:
                page = context.new_page()
                for times in opened.values():
                    page.goto("about:blank")
                    page.goto(address, wait_until="commit")
                    times.append(page.evaluate(OPENED))
                    page.wait_for_selector(".verdict")
                frames += page.evaluate(SCROLLED)
        for cache, times in opened.items():
            print(
                f"navigation to the last event drawn, {cache}: median {median(times):.0f} ms, most {max(times):.0f} ms"
            )
        print(f"a frame at 100 px each: median {median(frames):.1f} ms, p95 {quantiles(frames, n=20)[-1]:.1f} ms")


if __name__ == "__main__":
    main()
