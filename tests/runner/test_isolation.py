from app.scripted.client import API_KEY
from tests.support.faults import processes_of
from tests.support.processes import is_alive
from tests.support.service import ADMIN_KEY, SECRET_KEY
from tests.support.steps import DONE, HOLD, call

ANYTHING = {"permission_mode": "bypassPermissions"}


def results(service, *steps):
    return service.run([*steps, DONE], ANYTHING).tool_results


def test_a_command_finds_no_key_in_its_own_or_its_workers_environment(service):
    [found] = results(service, call("Bash", command="env; cat /proc/$PPID/environ /proc/$PPID/cmdline"))
    assert "PATH=" in found.text
    assert not [key for key in (API_KEY, ADMIN_KEY, SECRET_KEY, "RUNYARD_", "ANTHROPIC_") if key in found.text]


def test_no_tool_reaches_the_data_folder_or_another_session(service):
    other = service.run([DONE], files={"private": "not for others"})
    for target in (service.data_dir / "node-id", service.data_dir / f"sessions/{other.session_id}/workspace/private"):
        content = target.read_text()
        attempts = results(
            service,
            call("Bash", command=f"cat {target}"),
            call("Read", file_path=str(target)),
            call("Grep", pattern=".", path=str(target), output_mode="content"),
            call("Bash", command=f"echo changed > {target}"),
        )
        assert [attempt.is_error for attempt in attempts] == [True] * 4
        assert content.strip() not in str(attempts)
        assert target.read_text() == content


def test_a_command_cannot_reach_a_listener_on_the_host(service, receiver):
    [attempt] = results(service, call("Bash", command=f"echo 'GET /' > /dev/tcp/127.0.0.1/{receiver.port}"))
    assert (attempt.is_error, receiver.received) == (True, [])


def test_nothing_that_a_run_started_outlives_it(service):
    command = "sleep 600 & (trap '' TERM HUP; setsid sleep 600 &); echo started"
    run = service.submit([call("Bash", command=command), DONE | HOLD], ANYTHING)
    run.wait_for_model(2)
    tree = processes_of(service, run.session_id)
    assert len(tree) > 1
    run.script.release()
    assert run.finish().tool_results[0].text == "started"
    assert not any(map(is_alive, tree))
