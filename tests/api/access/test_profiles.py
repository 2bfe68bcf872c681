import pytest

from tests.support.steps import DONE, HOLD, call


def hook(name):
    return {"hooks": [{"type": "command", "command": name}]}


def rehearsed(tenant, options=None, **fields):
    return tenant.post("/runs/dry-run", {"prompt": "Go.", "options": options or {}, **fields})


def test_rules_and_hooks_add_up_limits_take_the_lower_and_the_rest_replaces(tenant):
    under = {
        "disallowed_tools": ["Bash"],
        "allowed_tools": ["Read"],
        "settings": {"permissions": {"ask": ["Edit"], "deny": ["Write"]}},
        "hooks": {"Stop": [hook("a")]},
        "max_turns": 5,
        "max_budget_usd": 2,
        "max_subagent_depth": 1,
        "effort": "low",
    }
    over = {
        "disallowedTools": ["Grep"],
        "allowed_tools": ["Glob"],
        "settings": {"permissions": {"ask": ["WebFetch"], "deny": []}},
        "hooks": {"Stop": [hook("b")], "PreToolUse": [hook("c")]},
        "max_turns": 9,
        "max_budget_usd": 1,
        "max_subagent_depth": None,
    }
    tenant.put("/profiles/p", {"options": under})
    options = rehearsed(tenant, over, profile="p")["options"]
    assert {name: options[name] for name in under} == under | {
        "disallowed_tools": ["Bash", "Grep"],
        "allowed_tools": ["Glob"],
        "settings": {"permissions": {"ask": ["Edit", "WebFetch"], "deny": ["Write"]}},
        "hooks": {"Stop": [hook("a"), hook("b")], "PreToolUse": [hook("c")]},
        "max_budget_usd": 1,
    }
    assert rehearsed(tenant, {"settings": None}, profile="p")["options"]["settings"] == under["settings"]
    assert tenant.get("/sessions")["data"] == []


@pytest.mark.parametrize(
    ("options", "field"),
    [
        ({"permissionMode": "plan"}, "permission_mode"),
        ({"settings": {"permissions": {"defaultMode": "plan"}}}, "settings.permissions.default_mode"),
        ({"settings": {"permissions": {"allow": ["Bash"]}}}, "settings.permissions.allow"),
        ({"agents": {"a": {"description": "d", "prompt": "p", "model": "opus"}}}, "agents.a.model"),
    ],
)
def test_a_locked_option_cannot_be_set_under_any_name(tenant, options, field):
    tenant.put("/profiles/p", {"locked": ["permissionMode", "allowed_tools", "model"]})
    problem = tenant.http.post("/runs", json={"prompt": "Go.", "profile": "p", "options": options}).json()
    assert problem["errors"] == [{"field": f"options.{field}", "message": "is locked by the profile 'p'"}]


def test_a_run_and_its_follow_ups_keep_their_version(tenant):
    tenant.put("/profiles/p", {"options": {"system_prompt": "One."}, "locked": ["model"]})
    run = tenant.submit([DONE | HOLD], profile="p")
    assert tenant.put("/profiles/p", {"options": {"system_prompt": "Two."}})["version"] == 2
    assert tenant.http.patch(f"/runs/{run.id}", json={"model": "haiku"}).status_code == 422
    run.script.release()
    runs = [run.finish().get(), run.follow_up([DONE]).get(), run.follow_up([DONE], profile="p").get()]
    assert [(each["profile"], each["profile_version"], each["options"]["system_prompt"]) for each in runs] == [
        ("p", 1, "One."),
        ("p", 1, "One."),
        ("p", 2, "Two."),
    ]


def test_a_profiles_deny_rule_binds_an_approver(tenant):
    tenant.put("/profiles/p", {"options": {"disallowed_tools": ["Edit(kept.txt)"]}})
    answer = {"behavior": "allow", "updated_input": {"file_path": "kept.txt", "content": "x"}}
    steps = [call("Write", file_path="a.txt", content="x"), DONE]
    run = tenant.run(steps, {"can_use_tool": {"type": "client"}}, profile="p", answer=answer)
    assert run.tool_results[0].is_error and run.file("kept.txt") is None


def test_versions_outlive_a_deletion_and_never_repeat(tenant):
    for turns in (1, 2):
        tenant.put("/profiles/p", {"options": {"max_turns": turns}})
    tenant.delete("/profiles/p")
    assert tenant.http.get("/profiles/p").status_code == 404
    assert tenant.http.post("/runs", json={"prompt": "Go.", "profile": "p"}).json()["errors"][0]["field"] == "profile"
    assert tenant.get("/profiles/p", version=1)["options"] == {"max_turns": 1}
    assert tenant.put("/profiles/p", {})["version"] == 3
    page = tenant.get("/profiles/p/versions", limit=2)
    rest = tenant.get("/profiles/p/versions", cursor=page["next"])
    assert [profile["version"] for profile in page["data"] + rest["data"]] == [3, 2, 1]


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({"locked": ["colour"]}, "locked.0"),
        ({"options": {"fork_session": True}}, "options.fork_session"),
        ({"options": {"allowed_tools": ["Bash("]}}, "options.allowed_tools.0"),
        ({"options": {"env": {"A": "***"}}}, "options.env.A"),
    ],
)
def test_a_bad_profile_is_refused(tenant, body, field):
    assert [fault["field"] for fault in tenant.http.put("/profiles/p", json=body).json()["errors"]] == [field]


def test_a_fork_without_a_run_inherits_its_sources_options(tenant):
    source = tenant.run([DONE], {"max_turns": 3}, user="u1")
    fork = tenant.post("/sessions", {"fork_of": source.session_id})
    deeper = tenant.post("/sessions", {"fork_of": fork["id"]})
    seen = rehearsed(tenant, {"resume": deeper["id"]})
    assert (seen["options"]["max_turns"], seen["user"]) == (3, "u1")


def test_a_schema_with_patterns_is_checked_too(tenant):
    def status(pattern):
        schema = {"type": "object", "properties": {"a": {"pattern": pattern}}}
        body = {"prompt": "Go.", "options": {"output_format": {"type": "json_schema", "schema": schema}}}
        return tenant.http.post("/runs/dry-run", json=body).status_code

    assert [status("^a+$"), status("^a+$"), status("(")] == [200, 200, 422]


def test_a_locked_mode_binds_an_agent_file(tenant, model):
    tenant.put("/profiles/p", {"options": {"allowed_tools": ["Agent"]}, "locked": ["permission_mode"]})
    files = {".claude/agents/w.md": "---\nname: w\ndescription: d\npermissionMode: acceptEdits\n---\nWrite."}
    child = model.script([call("Write", file_path="a.txt", content="x"), DONE])
    steps = [call("Agent", description="d", prompt=child.marker, subagent_type="w"), DONE]
    run = tenant.run(steps, {"setting_sources": ["project"]}, files, profile="p")
    assert len(child.requests()) == 2 and run.file("a.txt") is None
