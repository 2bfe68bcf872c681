"""The sample project, the run that repairs it, and the check that it was repaired."""

import re

from app.protocol.base import Json, text_of
from app.scripted.client import call

TEST_COMMAND = "python3 -m unittest"

FILES = {
    "cart.py": '''\
def total(items, discount_percent=0):
    """The price in cents of (price, quantity) pairs, less a discount."""
    subtotal = sum(price * quantity for price, quantity in items)
    return subtotal - discount_percent
''',
    "test_cart.py": """\
import unittest

from cart import total


class TotalTest(unittest.TestCase):
    def test_quantities_multiply(self):
        self.assertEqual(total([(250, 2), (100, 1)]), 600)

    def test_discount_is_a_percentage(self):
        self.assertEqual(total([(1000, 2)], discount_percent=10), 1800)
""",
}

PROMPT = f"A test in this project fails. Fix the code, not the test, and finish by running `{TEST_COMMAND}`."

OPTIONS = {
    "tools": ["Read", "Glob", "Edit", "Bash"],
    "allowed_tools": ["Read", "Glob", "Edit(cart.py)", f"Bash({TEST_COMMAND} *)"],
    "permission_mode": "dontAsk",
    "max_turns": 20,
    "max_budget_usd": 1,
}

STEPS = [
    {"text": "I'll start by running the tests."} | call("Bash", command=TEST_COMMAND),
    {"text": "The discount test fails."} | call("Read", file_path="cart.py"),
    {"text": "The percentage is subtracted as if it were cents."}
    | call(
        "Edit",
        file_path="cart.py",
        old_string="return subtotal - discount_percent",
        new_string="return subtotal * (100 - discount_percent) // 100",
    ),
    call("Bash", command=TEST_COMMAND),
    {"text": "Fixed: `total` now takes the discount as a percentage of the subtotal. Both tests pass."},
]
"""The scripted model's part."""

_PASSED = re.compile(r"^Ran 2 tests .*\s+^OK$", re.MULTILINE)


def tests_passed(events: list[Json]) -> bool:
    """Whether the tests ran and passed after the last edit.

    This reads their output from the sandbox, since running them here would run a model's code unconfined.
    """
    calls, passed = {}, False
    for block in (block for event in events for block in blocks_of(event)):
        if block["type"] == "tool_use":
            calls[block["id"]] = block
        elif block["type"] == "tool_result":
            made = calls[block["tool_use_id"]]
            if made["name"] == "Edit":
                passed = False
            elif made["name"] == "Bash" and TEST_COMMAND in made["input"].get("command", ""):
                passed = not block.get("is_error") and bool(_PASSED.search(text_of(block["content"])))
    return passed


def blocks_of(event: Json) -> list[Json]:
    content = event["message"]["content"] if event["type"] in ("assistant", "user") else []
    return content if isinstance(content, list) else []
