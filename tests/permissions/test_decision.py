import pytest

from app.permissions import Decision, ToolCall, decide, path_denial, suggestions
from app.protocol.answers import PermissionUpdate

MODES = ["default", "dontAsk", "acceptEdits", "plan", "bypassPermissions", "auto"]


@pytest.mark.parametrize(
    ("tool", "subject", "rules", "by_mode"),
    [
        ("Read", "a.txt", {}, "allow allow allow allow allow allow"),
        ("Read", "../kept/out.txt", {}, "allow allow allow allow allow allow"),
        ("Read", "../other/b.txt", {}, "ask deny ask ask allow judge"),
        ("Grep", "to-other", {}, "ask deny ask ask allow judge"),
        ("Write", "x", {}, "ask deny allow ask allow judge"),
        ("Write", "../other/x", {}, "ask deny ask ask allow judge"),
        ("Write", "../other/x", {"additional_directories": ["other"]}, "ask deny allow ask allow judge"),
        ("Write", "x", {"allow": ["Write"]}, "allow allow allow ask allow allow"),
        ("Write", ".claude/settings.json", {"allow": ["Write"]}, "ask deny ask ask allow ask"),
        ("Edit", "to-git/config", {"allow": ["Edit"]}, "ask deny ask ask allow ask"),
        ("Write", "x", {"allow": ["Write"], "ask": ["Write"]}, "ask deny ask ask ask ask"),
        ("Write", "x", {"allow": ["Write"], "ask": ["Write"], "deny": ["Edit(x)"]}, "deny deny deny deny deny deny"),
        ("Bash", "make", {}, "ask deny ask ask allow judge"),
        ("Bash", "make", {"allow": ["Bash(make)"]}, "allow allow allow allow allow allow"),
        ("Bash", "ls && make", {"allow": ["Bash"], "ask": ["Bash(make *)"]}, "ask deny ask ask ask ask"),
        ("Bash", "echo a > x", {"allow": ["Edit(x)"]}, "allow allow allow ask allow allow"),
        ("Bash", "$X", {"deny": ["Bash(rm *)"]}, "ask deny ask ask ask ask"),
        ("mcp__shop__find", "", {}, "ask deny ask ask allow judge"),
        ("mcp__shop__find", "", {"allow": ["mcp__shop"]}, "allow allow allow ask allow allow"),
        ("WebSearch", "", {}, "ask deny ask ask allow judge"),
        ("Agent", "picker", {}, "allow allow allow allow allow allow"),
        ("TaskCreate", "", {}, "allow allow allow allow allow allow"),
        ("AskUserQuestion", "", {"allow": ["AskUserQuestion"]}, "ask deny ask ask ask ask"),
        ("ExitPlanMode", "", {}, "ask deny ask ask ask ask"),
    ],
)
def test_each_mode(yard, tool, subject, rules, by_mode):
    assert [yard.decide(tool, subject, mode, **rules).behavior for mode in MODES] == by_mode.split()


@pytest.mark.parametrize(
    ("opinion", "rules", "behavior", "step"),
    [
        ("allow", {}, "allow", "hook"),
        ("allow", {"deny": ["Bash(make)"]}, "deny", "deny_rule"),
        ("allow", {"ask": ["Bash"]}, "ask", "ask_rule"),
        ("ask", {"allow": ["Bash"]}, "ask", "hook"),
        ("ask", {"deny": ["Bash(make)"]}, "deny", "deny_rule"),
        ("deny", {"allow": ["Bash"]}, "deny", "hook"),
    ],
)
@pytest.mark.parametrize("mode", ["default", "auto", "bypassPermissions"])
def test_a_hook_settles_all_but_deny_and_ask_rules(yard, mode, opinion, rules, behavior, step):
    decision = yard.decide("Bash", "make", mode, Decision(opinion, "hook", "guard"), **rules)
    assert (decision.behavior, decision.step) == (behavior, step)


def test_a_decision_names_its_rules(yard):
    assert yard.decide("Bash", "a && ls && b", allow=["Bash(a), Bash(b:*)"]) == Decision(
        "allow", "allow_rule", "Bash(a), Bash(b:*)"
    )
    denial = yard.decide("Read", ".env", deny=["Read(.env)"])
    assert (denial.step, denial.detail) == ("deny_rule", "Read(.env)")
    assert "Read(.env)" in denial.message


@pytest.mark.parametrize(
    ("scope", "both", "deny_only", "neither"),
    [
        (".env", [".env", "app/.env"], [".ENV", "../other/.env"], [".env.example"]),
        ("*.key", ["a.key", "a/b/.c.key"], [], ["a.keys"]),
        ("/x", ["x", "x/y"], ["../x"], ["a/x"]),
        ("./x", ["x"], ["a/x"], ["xx"]),
        ("dir/**", ["dir/a", "dir/a/b"], ["a/dir/b"], ["dir-old/a"]),
        ("dir/", ["dir/a", "a/dir/b"], [], ["dirs/a"]),
        ("conf/*.key", ["conf/a.key"], [], ["conf/deep/a.key", "a/conf/a.key"]),
        ("a/**/b/*.c", ["a/b/x.c", "a/b/1/b/x.c"], [], ["a/b/1/x.c"]),
        ("app/[id]/**", ["app/[id]/x", "app/i/x"], [], ["app/x/x"]),
        ("../other/**", ["../other/b.txt", "to-other/b.txt"], [], ["other/b.txt"]),
        ("~/notes.txt", ["../home/notes.txt"], [], ["notes.txt"]),
        ("/ROOT/other/*", ["src/../../other/b.txt"], [], ["a.txt"]),
        ("secret.txt", ["to-secret"], [], ["a.txt"]),
        ("to-secret", [], ["to-secret"], ["a.txt"]),
    ],
)
def test_path_patterns_deny_widely_and_allow_narrowly(yard, scope, both, deny_only, neither):
    rule, paths = [f"Edit({scope.replace('/ROOT', f'/{yard.root}')})"], both + deny_only + neither
    assert [path for path in paths if yard.decide("Write", path, allow=rule).behavior == "allow"] == both
    assert [path for path in paths if yard.decide("Write", path, deny=rule).behavior == "deny"] == both + deny_only


@pytest.mark.parametrize(
    ("rule", "denied"),
    [
        ("Read(keys/**)", "Read Grep Glob Edit Write NotebookEdit"),
        ("Edit(keys/**)", "Edit Write NotebookEdit"),
        ("Write(keys/**)", "Edit Write NotebookEdit"),
    ],
)
def test_path_denials_cover_a_family_of_tools(yard, rule, denied):
    policy, tools = yard.policy(deny=[rule]), ["Read", "Grep", "Glob", "Edit", "Write", "NotebookEdit"]
    assert [tool for tool in tools if path_denial(yard.call(tool, "keys"), policy)] == denied.split()


def test_a_read_deny_hides_files_and_links_to_them(yard):
    policy = yard.policy(deny=["Read(secret.txt)", "Edit(a.txt)"])
    assert [policy.hides(f"{yard.cwd}/{name}") for name in ("secret.txt", "to-secret", "a.txt")] == [True, True, False]


@pytest.mark.parametrize(
    ("pattern", "behavior"), [("src/**/*.py", "allow"), ("../*", "ask"), ("/*", "ask"), ("*/../../*", "ask")]
)
def test_a_glob_pattern_cannot_leave_the_working_folder_unasked(yard, pattern, behavior):
    assert decide(ToolCall("Glob", {"pattern": pattern}), yard.policy(), "default").behavior == behavior


@pytest.mark.parametrize(
    ("rule", "tool", "covered", "not_covered"),
    [
        ("WebFetch(domain:Example.com)", "WebFetch", "https://u@EXAMPLE.com.:8/a", "https://example.com@example.org/"),
        ("WebFetch(domain:*.example.com)", "WebFetch", "https://a.b.example.com", "https://notexample.com"),
        ("WebFetch(domain:bücher.example)", "WebFetch", "https://xn--bcher-kva.example", "https://bucher.example"),
        ("Agent(picker)", "Agent", "picker", "pickers"),
        ("Task(general-purpose)", "Agent", "", "picker"),
        ("Skill(brew)", "Skill", "/brew", "toast"),
        ("Skill(tea:*)", "Skill", "tea:brew", "team"),
    ],
)
def test_scopes_of_other_tools(yard, rule, tool, covered, not_covered):
    behaviors = [yard.decide(tool, subject, allow=[tool], deny=[rule]).behavior for subject in (covered, not_covered)]
    assert behaviors == ["deny", "allow"]


@pytest.mark.parametrize("url", ["https://example.org\\@example.com/", "https://[", "example.com"])
def test_an_unclear_host_is_neither_approved_nor_let_past_a_deny(yard, url):
    assert yard.decide("WebFetch", "https://example.com", allow=["WebFetch(domain:example.com)"]).behavior == "allow"
    assert yard.decide("WebFetch", url, allow=["WebFetch(domain:example.com)"]).behavior == "ask"
    assert yard.decide("WebFetch", url, allow=["WebFetch"], deny=["WebFetch(domain:example.org)"]).behavior == "ask"


@pytest.mark.parametrize(
    ("rule", "removed"),
    [
        ("Bash", ["Bash"]),
        ("Bash(*)", ["Bash"]),
        ("Bash(rm *)", []),
        ("Task", ["Agent"]),
        ("mcp__shop", ["mcp__shop__find", "mcp__shop__pay"]),
        ("mcp__shop__*", ["mcp__shop__find", "mcp__shop__pay"]),
        ("mcp__shop__pay", ["mcp__shop__pay"]),
        ("mcp__sho", []),
    ],
)
def test_a_bare_deny_removes_tools(yard, rule, removed):
    tools = ["Bash", "Agent", "mcp__shop__find", "mcp__shop__pay", "mcp__shops__find"]
    assert list(filter(yard.policy(deny=[rule]).removes, tools)) == removed


def test_rules_match_an_mcp_tools_original_name(yard):
    call = ToolCall("mcp__a_b__find", {}, aliases=("mcp__a.b__find",))
    assert decide(call, yard.policy(deny=["mcp__a.b"]), "bypassPermissions").behavior == "deny"


def update(kind, behavior, *scopes):
    rules = [{"toolName": "Bash", "ruleContent": scope} for scope in scopes]
    return PermissionUpdate.model_validate({"type": kind, "behavior": behavior, "rules": rules})


@pytest.mark.parametrize(
    ("updates", "behaviors"),
    [
        ([], "allow deny ask ask"),
        ([update("addRules", "allow", "b", "c", "d")], "allow deny ask allow"),
        ([update("replaceRules", "allow", "d")], "ask deny ask allow"),
        ([update("removeRules", "allow", "a")], "ask deny ask ask"),
        ([update("addRules", "deny", "a"), update("removeRules", "deny", "a", "b")], "allow deny ask ask"),
        ([update("replaceRules", "deny", "d"), update("replaceRules", "ask")], "allow deny ask deny"),
    ],
)
def test_updates_never_lift_the_runs_own_deny_and_ask_rules(yard, updates, behaviors):
    policy = yard.policy(allow=["Bash(a)", "Bash(c)"], deny=["Bash(b)"], ask=["Bash(c)"]).updated(updates)
    assert [decide(yard.call("Bash", text), policy, "default").behavior for text in "abcd"] == behaviors.split()


def test_updates_add_and_remove_folders(yard):
    call = yard.call("Read", "../other/b.txt")
    wider = yard.policy().updated([PermissionUpdate(type="addDirectories", directories=["other"])])
    narrower = wider.updated([PermissionUpdate(type="removeDirectories", directories=["other/"])])
    assert [decide(call, policy, "default").behavior for policy in (wider, narrower)] == ["allow", "ask"]


@pytest.mark.parametrize(
    ("tool", "subject", "similar"),
    [
        ("Bash", "LANG=C make 'a  b' *.c | tail && touch x", "make other.c"),
        ("Read", "../other/b.txt", "../home/notes.txt"),
        ("WebFetch", "https://example.com/a", "https://example.org/a"),
    ],
)
def test_a_suggestion_approves_the_call_and_little_else(yard, tool, subject, similar):
    call = yard.call(tool, subject)
    offered = suggestions(call, decide(call, yard.policy(), "default"))
    policy = yard.policy().updated([PermissionUpdate.model_validate(item) for item in offered])
    assert [decide(c, policy, "default").behavior for c in (call, yard.call(tool, similar))] == ["allow", "ask"]


def test_suggestions_use_the_wire_spelling_and_skip_what_no_rule_can_settle(yard):
    def offered(tool, subject):
        return suggestions(yard.call(tool, subject), yard.decide(tool, subject))

    assert offered("Write", "x") == [{"type": "setMode", "mode": "acceptEdits", "destination": "session"}]
    assert offered("WebSearch", "") == [
        {"type": "addRules", "rules": [{"toolName": "WebSearch"}], "behavior": "allow", "destination": "session"}
    ]
    assert offered("Write", ".git/config") == offered("Bash", "make $X") == []
