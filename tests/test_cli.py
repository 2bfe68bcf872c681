import stat
import subprocess
import sys
from pathlib import Path

import pytest

from app.demo.launch import StartError, free_port
from tests.support.steps import DONE
from tests.support.waiting import wait_until


def refusal(start_service, **settings):
    with pytest.raises(StartError) as error:
        start_service(**settings)
    assert "Traceback" not in str(error.value)
    return str(error.value)


def test_keys_are_made_once_kept_private_and_shown_once(start_service):
    service = start_service(admin_key=None, secret_key=None)
    key = (service.data_dir / "admin-key").read_text().strip()
    modes = [stat.S_IMODE((service.data_dir / name).stat().st_mode) for name in ("admin-key", "secret-key")]
    assert modes == [0o600, 0o600]
    assert {path.stat().st_mode & 0o777 for path in service.data_dir.glob("*.db*")} == {0o600}
    service.restart()
    assert service.with_key(key).run([DONE]).status == "succeeded"
    assert service.log.count(key) == 1
    assert (service.data_dir / "secret-key").read_text().strip() not in service.log


def test_each_bad_setting_is_named_without_its_value(start_service):
    message = refusal(start_service, max_runs=0, sandbox="chroot", secret_key="too-short")
    assert all(f"RUNYARD_{name}" in message for name in ("MAX_RUNS", "SANDBOX", "SECRET_KEY"))
    assert "too-short" not in message


def test_a_database_of_another_kind_is_refused(start_service):
    message = refusal(start_service, database_url="mysql://user:made-up-password@127.0.0.1/db")
    assert "RUNYARD_DATABASE_URL" in message
    assert "made-up-password" not in message


def test_a_second_service_on_one_folder_is_refused(service, start_service):
    assert "Another Runyard is using" in refusal(start_service, data_dir=service.data_dir)
    assert service.run([DONE]).status == "succeeded"


def test_without_a_sandbox_there_is_no_start_but_ways_out(tmp_path):
    command = [sys.executable, "-m", "tests.sandbox.host", "root", "forbidden"]
    command += ["-m", "app", "serve", "--port", str(free_port())]
    env = {"RUNYARD_DATA_DIR": str(tmp_path), "RUNYARD_SANDBOX": "namespaces"}
    done = subprocess.run(command, env=env, cwd=Path(__file__).parents[1], capture_output=True, text=True, timeout=90)
    assert done.returncode == 1
    assert "No sandbox works" in done.stderr
    assert "RUNYARD_SANDBOX=none" in done.stderr


@pytest.mark.parametrize("key", [None, "made-up-wrong-key"])
def test_a_missing_or_wrong_model_key_fails_the_run_and_names_the_setting(start_service, key):
    run = start_service(ANTHROPIC_API_KEY=key).run([DONE])
    assert (run.status, run.get()["cost_usd"]) == ("failed", 0)
    assert "ANTHROPIC_API_KEY" in run.error["message"]
    [logged] = wait_until(lambda: [line for line in run.caller.log.splitlines() if "run failed" in line], "the log")
    assert run.id in logged and run.error["code"] in logged
