import json
import subprocess
import sys

from tests.support.steps import call, say


def runyard(service, *arguments, **variables):
    env = {name: str(value) for name, value in (service.env | variables).items() if value is not None}
    return subprocess.run([sys.executable, "-m", "app", *arguments], env=env, capture_output=True, text=True)


def printed(service, *arguments):
    done = runyard(service, *arguments)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_tenants_and_keys_are_managed_beside_a_running_service(service):
    [tenant] = printed(service, "tenants", "create", "acme", "--limits", '{"max_active_runs": 2}')
    [key] = printed(service, "keys", "create", tenant["id"], "--scopes", "read")
    caller = service.with_key(key["key"])
    assert (caller.get("/me")["tenant"]["limits"], caller.get("/me")["scopes"]) == ({"max_active_runs": 2}, ["read"])
    printed(service, "keys", "revoke", key["id"])
    assert caller.http.get("/me").status_code == 401


def test_a_bad_limit_is_named_without_a_traceback(service):
    done = runyard(service, "tenants", "update", "default", "--limits", '{"max_runs": 2}')
    assert (done.returncode, done.stderr) == (1, "runyard: limits.max_runs: is not a known field\n")


def test_the_doctor_passes_beside_a_running_service(service, model):
    script = model.script([call("ping")], match="runyard doctor")
    done = runyard(service, "doctor")
    [request] = script.requests()
    script.remove()
    assert done.returncode == 0, done.stdout + done.stderr
    assert request["rejected"] is None
    for finding in ("ok    database", "ok    sandbox: tier", "ripgrep", "ok    provider anthropic"):
        assert finding in done.stdout
    assert not list(service.data_dir.glob("doctor-*"))


def test_the_doctor_says_how_to_mend_each_failure(service, model, tmp_path):
    (models := tmp_path / "models.toml").write_text(
        f'[providers.local]\ntype = "anthropic"\nbase_url = "{model.url}"\napi_key_env = "LOCAL_KEY"\n'
    )
    script = model.script([say("I have no tools.")], match="runyard doctor")
    broken = {"RUNYARD_DATABASE_URL": "mysql://x", "RUNYARD_MODELS_FILE": models, "LOCAL_KEY": "wrong"}
    done = runyard(service, "doctor", **broken)
    script.remove()
    assert done.returncode == 1
    assert done.stdout.count("FAIL") == 3, done.stdout
    for advice in ("Check RUNYARD_DATABASE_URL", "LOCAL_KEY", "a model that can call tools"):
        assert advice in done.stdout
