import json
import os
import pty
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
from runyard_cli import flags, options, stdio
from runyard_cli.errors import RefusedError
from runyard_cli.paths import Paths

from tests.client.official import CLI
from tests.support.receiver import Receiver, Reply
from tests.support.steps import DONE, HOLD, call, say
from tests.support.tls import self_signed
from tests.support.waiting import wait_until

WRITE = call("Write", file_path="a.txt", content="one")


@pytest.fixture
def cli(connected, folder):
    def cli(*arguments, stdin=""):
        return subprocess.run([CLI, *arguments], cwd=folder, input=stdin, capture_output=True, text=True)

    return cli


def test_a_slow_pipe_is_waited_for(monkeypatch):
    reading, writing = os.pipe()
    monkeypatch.setattr(stdio, "STDIN_WAIT_S", 0)
    monkeypatch.setattr(stdio, "complain", lambda _: (os.write(writing, b"late"), os.close(writing)))
    with open(reading) as pipe:
        monkeypatch.setattr("sys.stdin", pipe)
        assert stdio.read_prompt("Review") == "Review\n\nlate"


def test_it_prints_the_answer_and_continues_the_folders_session(cli, model, folder):
    first = model.script([WRITE, say("Written.")])
    done = cli("-p", first.marker, "--allowedTools", "Bash(git log *) Write", stdin="\ufeffpiped text")
    assert (done.returncode, done.stdout, done.stderr, (folder / "a.txt").read_text()) == (0, "Written.\n", "", "one")
    assert "max_turns" in cli("Refused, so no session of its own is left.", "--max-turns=0").stderr
    done = cli("-c", "-p", (second := model.script([DONE])).marker, "--output-format", "json")
    assert json.loads(done.stdout)["result"] == "done"
    assert "piped text" in str(second.requests()[0]["body"]["messages"])


def test_it_reaches_a_service_over_https(cli, monkeypatch, tmp_path):
    receiver = Receiver(Reply(403))
    context = self_signed(tmp_path / "service.pem", "IP:127.0.0.1")
    receiver._server.socket = context.wrap_socket(receiver._server.socket, server_side=True)
    monkeypatch.setenv("RUNYARD_URL", receiver.url.replace("http:", "https:"))
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "service.pem"))
    with receiver:
        assert "403" in cli("-p", "Go.").stderr
    assert [each.path for each in receiver.received] == ["/sessions"]


def test_resuming_at_a_message_takes_back_the_conversation_and_not_the_files(cli, model, folder):
    script = model.script([say("Kept.")])
    *_, kept, _ = json.loads(cli(script.marker, "--output-format=json", "--verbose").stdout)
    cli("-c", model.script([WRITE, say("Undone.")]).marker, "--allowedTools=Write")
    done = cli("-c", (last := model.script([DONE])).marker, "--resume-session-at", kept["uuid"])
    told = str(last.requests()[0]["body"]["messages"])
    assert ("Kept." in told, "Undone." in told, done.stderr, (folder / "a.txt").read_text()) == (True, False, "", "one")


def test_a_stream_shows_the_folders_paths_and_only_named_variables_are_forwarded(cli, model, folder, monkeypatch):
    for name, value in {"SHOWN": "yes", "HIDDEN": "no", "RUNYARD_FORWARD_ENV": "SHOWN"}.items():
        monkeypatch.setenv(name, value)
    script = model.script([call("Bash", command='echo "$SHOWN$HIDDEN$RUNYARD_KEY $PWD"'), DONE])
    done = cli("-p", script.marker, "--dangerously-skip-permissions", "--output-format=stream-json")
    init, _, returned, _, result = map(json.loads, done.stdout.splitlines())
    assert (init["cwd"], result["type"]) == (str(folder), "result")
    assert returned["message"]["content"][0]["content"].strip() == f"yes {folder}"


def test_a_failed_run_exits_with_1_and_can_leave_no_session(cli, model, connected):
    done = cli(model.script([WRITE, DONE]).marker, "--max-turns=1", "--no-session-persistence", "--output-format=json")
    result = json.loads(done.stdout)
    assert (done.returncode, result["subtype"], result["errors"][0] in done.stderr) == (1, "error_max_turns", True)
    assert connected.http.get(f"/sessions/{result['session_id']}").status_code == 404


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_killed_command_cancels_its_run(connected, model, folder, number):
    script = model.script([WRITE, DONE | HOLD])
    command = [CLI, script.marker, "--allowedTools=Write", "--output-format=stream-json"]
    with subprocess.Popen(command, cwd=folder, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as process:
        run_id = json.loads(process.stdout.readline())["run_id"]
        wait_until(lambda: len(script.requests()) == 2)
        process.send_signal(number)
        process.communicate()
    assert connected.get(f"/runs/{run_id}", wait=30)["status"] == "cancelled"
    assert (folder / "a.txt").exists() == (number == signal.SIGTERM)


def test_closing_the_terminal_brings_the_changes_back(connected, model, folder):
    script, (ours, theirs), screen = model.script([WRITE, say("Late.") | HOLD]), pty.openpty(), b""
    command = [CLI, script.marker, "--allowedTools=Write"]
    with subprocess.Popen(command, cwd=folder, stdin=theirs, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        while b"Write a.txt" not in screen:
            screen += os.read(ours, 4096)
        wait_until(lambda: len(script.requests()) == 2)
        os.close(ours)
        wait_until(lambda: process.send_signal(signal.SIGHUP) or (folder / "a.txt").exists())
    assert (folder / "a.txt").read_text() == "one"


def test_output_that_cannot_be_written_is_an_error_and_the_changes_still_come_back(connected, model, folder):
    command = [CLI, model.script([WRITE, DONE]).marker, "--allowedTools=Write", "--output-format=stream-json"]
    with open("/dev/full", "wb") as full:
        done = subprocess.run(command, cwd=folder, input=b"", stdout=full, stderr=subprocess.PIPE)
    assert (done.returncode, b"No space" in done.stderr, (folder / "a.txt").read_text()) == (1, True, "one")


def test_a_terminal_shows_progress_text_calls_approvals_and_the_cost(connected, model, folder):
    (folder / "b.txt").write_text("b")
    choices = [{"label": label, "description": "d"} for label in ("Red", "Blue")]
    question = {"question": "Which?", "header": "Colour", "multiSelect": False, "options": choices}
    steps = [
        call("Bash", command="touch no"),
        WRITE,
        call("AskUserQuestion", questions=[question]),
        say("All\x1b[2J set"),
    ]
    script, (ours, theirs), screen = model.script(steps), pty.openpty(), b""
    with subprocess.Popen(
        [CLI, "-p", script.marker], cwd=folder, stdin=theirs, stdout=theirs, stderr=theirs
    ) as process:
        os.close(theirs)
        for count, cue, typed in ((1, b"Allow?", b"use Write\n"), (2, b"Allow?", b"y\n"), (1, b"answer:", b"2\n")):
            while screen.count(cue) < count:
                screen += os.read(ours, 4096)
            os.write(ours, typed)
        with suppress(OSError):
            while chunk := os.read(ours, 4096):
                screen += chunk
    os.close(ours)
    for shown in (
        "Sending the folder",
        "● Write a.txt",
        "command: touch no",
        "All\\x1b[2J set",
        "$0.0",
        "1 file changed",
    ):
        assert shown in screen.decode()
    assert (process.returncode, screen.count(b"2J set"), sorted(os.listdir(folder))) == (0, 1, ["a.txt", "b.txt"])
    results = [str(request["body"]["messages"][-1]) for request in script.requests()]
    assert "use Write" in results[1] and "Blue" in results[3]


def options_of(folder, *arguments):
    return options.from_flags(flags.parse(list(arguments)), Paths(folder))


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["--chrome"], "--chrome"),
        (["--session-mirror"], "session_store"),
        (["--add-dir", ".."], "--add-dir .."),
        (["--plugin-dir=/etc"], "plugin /etc"),
        (["--resume", "yesterday"], "--resume"),
        (["--json-schema", "{"], "--json-schema"),
        (["--settings", "missing.json"], "missing.json"),
        (["--settings", '{"sandbox": {"excludedCommands": ["git"]}}'], "sandbox.excludedCommands"),
        (["--mcp-config", json.dumps({"mcpServers": {"db": {"command": "python", "args": [__file__]}}})], "server db"),
        (["--settings", '{"permissions": {"deny": "Bash"}}'], "permissions.deny must be a list"),
        (["--settings", '{"permissions": {"deny": null}}'], "permissions.deny must be a list"),
        (["--settings", '{"permissions": {"deny": [1]}}'], "permissions.deny[0] must be text"),
        (["--settings", '{"permissions": {"additionalDirectories": ["\\u0000"]}}'], "NUL"),
        (["--settings", '{"sandbox": true}'], "sandbox must be a JSON object"),
        (["--settings", '{"sandbox": {"network": {"allowedDomains": "a.example"}}}'], "allowedDomains must be a list"),
        (["--mcp-config", '{"mcpServers": []}'], "mcpServers must be a JSON object"),
        (["--mcp-config", '{"db": {"command": "x", "args": "-v"}}'], "db.args must be a list"),
        (["--disallowedTools", "Read(//*/**/.env)"], "from above"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(folder, arguments, named):
    with pytest.raises(RefusedError) as refused:
        options_of(folder, *arguments)
    assert named in str(refused.value)


def test_the_users_own_settings_are_refused_only_where_there_are_some(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path))
    assert options_of(folder, "--setting-sources=user")["setting_sources"] == ["user"]
    (tmp_path / "CLAUDE.md").touch()
    with pytest.raises(RefusedError, match="`user`"):
        options_of(folder, "--setting-sources=user")


def test_lists_split_outside_brackets_and_rules_follow_the_folder(folder):
    given = options_of(folder, "--tools=", "--disallowedTools", f"Bash(a, b (c) *),Read(/{folder}/.env) Edit", "Grep")
    assert (given["tools"], given["disallowed_tools"]) == ([], ["Bash(a, b (c) *)", "Read(/.env)", "Edit", "Grep"])


def test_paths_are_mapped_but_a_files_text_is_not():
    paths = Paths(Path("/home/me/app"))
    paths.remote = "/workspace"
    others = "./workspace /workspace2 $HOME/workspace https://workspace/x"
    original = {"file_path": "/workspace/a", "content": "/workspace /home/me/app", "command": f"/home/me/app {others}"}
    shown = paths.shown(original)
    assert shown == original | {"file_path": "/home/me/app/a"}
    assert paths.meant(shown | {"file_path": "/home/me/app/b"}, original) == original | {"file_path": "/workspace/b"}
