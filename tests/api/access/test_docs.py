import re
from pathlib import Path


def test_the_example_runs(service, monkeypatch):
    [example] = re.findall(
        r"```python\n(.*?)```", (Path(__file__).parents[3] / "docs/access.md").read_text(), re.DOTALL
    )
    monkeypatch.setenv("RUNYARD_URL", service.url)
    monkeypatch.setenv("RUNYARD_KEY", service.key)
    exec(example, names := {})
    assert names["run"]["options"] is None
