import re
from pathlib import Path

from app.permissions import warnings
from app.protocol.options import Options

PAGE = (Path(__file__).parents[2] / "docs/permissions.md").read_text()


def test_the_example_has_the_outcomes_that_the_page_gives(yard):
    options = Options.model_validate_json(re.search(r"```json\n(.*?)```", PAGE, re.DOTALL)[1])
    rows = re.findall(r"^\| `(.+)` \| (allow|ask|deny) \| `(\w+)` \|$", PAGE, re.MULTILINE)
    decisions = {command: yard.decide("Bash", command, **dict(options.permissions)) for command, _, _ in rows}
    assert rows
    assert [(command, decision.behavior, decision.step) for command, decision in decisions.items()] == rows
    assert warnings(options) == []
