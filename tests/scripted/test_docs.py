import re
from pathlib import Path

from app.scripted.scripts import Spec, Step

PAGE = (Path(__file__).parents[2] / "docs/testing.md").read_text()


def test_the_example_runs(service, model, monkeypatch):
    for name, value in {"MODEL_URL": model.url, "RUNYARD_URL": service.url, "RUNYARD_KEY": service.key}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    [example] = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
    names = {}
    exec(example, names)
    assert names["run"]["status"] == "succeeded"


def test_every_field_of_a_script_is_described():
    assert [name for name in Spec.__struct_fields__ + Step.__struct_fields__ if f"`{name}`" not in PAGE] == []
