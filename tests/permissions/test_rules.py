import random

import pytest

from app.permissions import RuleError, check_rule, hook_matcher, split_rules, warnings
from app.protocol.options import Options


@pytest.mark.parametrize(
    ("text", "rules"),
    [
        ("Read, Bash(git log *) Grep", ["Read", "Bash(git log *)", "Grep"]),
        (" Read ,,\r\nBash(a, (b c))", ["Read", "Bash(a, (b c))"]),
        ("Bash(echo \\) a) Read", ["Bash(echo \\) a)", "Read"]),
        ("", []),
    ],
)
def test_lists_split_outside_brackets(text, rules):
    assert split_rules(text) == rules


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (" ", "blank"),
        ("Bash(rm *", "not a rule"),
        ("Bash (rm *)", "right after"),
        ("Bash()", "empty brackets"),
        ("mcp__shop__find(1)", "does not take"),
        ("WebFetch(https://example.com)", "domain:example.com"),
        ("WebFetch(domain:example.com/a)", "no scheme, port or path"),
        ("Read(!a)", "negated"),
        ("Read(a\0)", "NUL"),
        pytest.param("a" * 9000, "8192", id="long"),
    ],
)
def test_a_bad_rule_is_refused_with_its_cause(text, cause):
    with pytest.raises(RuleError, match=cause):
        check_rule(text)


def test_any_text_is_refused_or_usable_as_a_rule(yard):
    rng, usable = random.Random(1), 0
    bits = [*"()[]*?\\/.,~!^-: \né'", "**", "..", "a", "domain:", "__", "[z-a]"]
    for _ in range(1500):
        tool = rng.choice(["Bash", "Read", "Edit", "WebFetch", "Skill", "mcp__a", ""])
        text = rng.choice(["{}({})", "{}({})", "{}{}"]).format(tool, "".join(rng.choices(bits, k=rng.randrange(7))))
        warnings(Options(allowed_tools=[text]))
        try:
            check_rule(text)
        except RuleError:
            continue
        usable += 1
        for name, subject in (("Bash", "cat a.txt"), ("Write", "x"), ("WebFetch", "https://a.example"), ("Skill", "a")):
            assert yard.decide(name, subject, deny=[text]).behavior in ("deny", yard.decide(name, subject).behavior)
    assert usable > 300


@pytest.mark.parametrize(
    ("matcher", "selected"),
    [
        (None, "Read Edit NotebookEdit Agent mcp__a__b"),
        ("*", "Read Edit NotebookEdit Agent mcp__a__b"),
        ("Edit | Read", "Read Edit"),
        ("Rea", ""),
        ("Task", "Agent"),
        ("Edit$", "Edit NotebookEdit"),
        ("mcp__.*__.*|Note.*", "NotebookEdit mcp__a__b"),
        ("^(?!mcp__|Read).*", "Edit NotebookEdit Agent"),
    ],
)
def test_matchers_select_names(matcher, selected):
    assert (
        list(filter(hook_matcher(matcher), ["Read", "Edit", "NotebookEdit", "Agent", "mcp__a__b"])) == selected.split()
    )


@pytest.mark.parametrize(
    ("matcher", "cause"),
    [
        ("Edit(", "not a valid"),
        ("(a+)+$", "too long"),
        ("(a|aa)*b", "too long"),
        (".*" * 6 + "x", "too long"),
        ("a?" * 30 + "b", "too long"),
        ("(){999999999}", "too long"),
        pytest.param("a" * 1001, "1000", id="long"),
    ],
)
def test_a_bad_or_costly_matcher_is_refused(matcher, cause):
    with pytest.raises(RuleError, match=cause):
        hook_matcher(matcher)
