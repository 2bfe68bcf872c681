"""A run's way out to the network, and its limits, from the API down to the sandbox."""

from tests.support.receiver import Receiver
from tests.support.steps import DONE, HOLD, call

FREE = {"permission_mode": "bypassPermissions"}


def curl(url):
    return call("Bash", command=f"curl -sS --max-time 20 --noproxy '' {url}")


def verdicts(caller, run):
    rows = caller.get("/audit", run_id=run.id, kind="egress")["data"]
    return sorted((row["input"]["port"], row["decision"]) for row in rows)


def test_commands_reach_the_opened_host_alone_and_each_try_is_audited(tenant, receiver):
    receiver.reply = "hello"
    with Receiver() as closed:
        network = {"network": {"allow": [f"127.0.0.1:{receiver.port}"]}}
        run = tenant.run([curl(receiver.url), curl(closed.url), DONE], FREE | network)
    reached, refused = run.tool_results
    assert reached.text == "hello"
    assert "network.allow" in refused.text and closed.received == []
    assert verdicts(tenant, run) == sorted([(receiver.port, "allow"), (closed.port, "deny")])


def test_without_network_allow_commands_reach_nothing(tenant, receiver):
    run = tenant.run([curl(receiver.url), DONE], FREE)
    assert run.tool_results[0].is_error and receiver.received == []


def test_a_run_cannot_open_a_private_host_and_one_over_a_limit_fails_alone(start_service, receiver):
    service = start_service(run_memory_mb=200, run_processes=30, run_disk_mb=4)
    neighbour = service.submit([call("Bash", command="echo alive") | HOLD, DONE], FREE)
    private = service.run([curl(receiver.url), DONE], FREE | {"network": {"allow": ["127.0.0.1"]}})
    assert "RUNYARD_PRIVATE_HOSTS" in private.tool_results[0].text and receiver.received == []
    assert verdicts(service, private) == [(receiver.port, "deny")]

    excesses = {
        "memory_limit": "python3 -IS -c 'import time; held = b\"x\" * (250 << 20); time.sleep(60)'",
        "process_limit": "for _ in {1..35}; do sleep 60 & done; wait",
        "disk_limit": "for name in a b c; do head -c 2M /dev/zero > $name; done; sleep 60",
    }
    runs = {code: service.submit([call("Bash", command=command), DONE], FREE) for code, command in excesses.items()}
    slow = service.submit([call("Bash", command="sleep 60"), DONE], FREE, timeout_s=0.5)
    for code, run in runs.items():
        assert run.finish().error["code"] == code and "over the limit of" in run.error["message"]
    assert slow.finish().error["code"] == "timeout"
    neighbour.script.release()
    assert (neighbour.finish().status, neighbour.tool_results[0].text.strip()) == ("succeeded", "alive")
