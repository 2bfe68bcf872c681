"""Generated commands go to `decide` and then to real bash, in a folder whose only programs are stubs."""

import os
import random
import shutil
import subprocess

import pytest

from app.permissions import Policy, ToolCall, decide
from app.protocol.options import Permissions

ROUNDS = int(os.environ.get("SHELL_TEST_ROUNDS", "2000"))

PROGRAMS = ["ok"] * 8 + ["tool safe"] * 3 + ["echo", "true", "printf", "test", "'ok'", "o\\k", "cd sub", "cd .."]
PROGRAMS += ["bad", "tool risky", "b'a'd", "\\bad", "ba\\\nd", "$v", "{bad,x}", "tool {risky,x}", "tool $w"]
PREFIXES = [""] * 30 + ["LANG=C ", "X=1 ", "timeout 5 ", "nice ", "env ", "command ", "time ", "! ", "eval ", "2>&1 "]
WORDS = ["a", "-v", "1", "bad", "'a; bad'", '"a && bad"', "'$(bad)'", '"\\$(bad)"', "a\\;bad", "a\\ b", "''", "*", "$?"]
WORDS += ["#", "a#b", "\\\n", "'\nbad\n'", '"\nbad"', ">/dev/null", "2>&1", "<<<bad", "\"$(cat <<'E'\nbad\nE\n)\""]
ODD_WORDS = ["$(bad)", "`bad`", '"$(bad)"', '"`bad`"', "<(bad)", "${x:-$(bad)}", "${x:-`bad`}", "${v#$(bad)}", "$v"]
ODD_WORDS += ["\"${x:-'$(bad)'}\"", "$(($(bad)))", "'a[$(bad)]'", "$'\\''", ">made", ">&made", '"$\\\n(bad)"', "$(ok)"]
JOINS = [" && ", " || ", "; ", " | ", "\n", " & ", ";", "&&", "|&", " &&\n", " # c\n", "\n\n", "\r\n", "\n\\\n"]
SHAPES = ["({})", "{{ {}; }}", "if {}; then {}; fi", "for i in 1; do {}; done", "f() {{ {}; }}; f", "ok $({})"]
SHAPES += ["case a in a) {};; esac", "ok <<E\n{}\nE\n{}", "ok <<'E'\n{}\nE\n{}", "ok <<E\n $({})\nE\n{}", "ok `{}`"]
SHAPES += ["ok <<-E\n\t`{}`\n\tE\n{}", "ok <<E && {}\n E\nE\n{}", "bash -c '{}'", "[ a ] && {}", "[[ $({}) ]]"]
SHAPES += ["ok - <<'E' 2>&1 | {}\nE\n{}"]
NOISE = [*"'\"\\\n\t\r #;&|(){}$`<>!=", "\\\n", "\\ ", "bad", " bad ", "\nbad\n", "E\n", "é"]


def statement(rng, depth=0):
    roll = rng.random()
    if depth < 3 and roll < 0.35:
        return statement(rng, depth + 1) + rng.choice(JOINS) + statement(rng, depth + 1)
    if depth < 3 and roll < 0.55:
        return rng.choice(SHAPES).format(statement(rng, depth + 1), statement(rng, depth + 1))
    words = [rng.choice(WORDS if rng.random() < 0.85 else ODD_WORDS) for _ in range(rng.randrange(3))]
    return " ".join(["".join(rng.choices(PREFIXES, k=2)) + rng.choice(PROGRAMS), *words])


def commands(seed):
    rng = random.Random(seed)
    for _ in range(ROUNDS):
        text = statement(rng)
        for _ in range(rng.choice([0, 0, 1, 1, 2])):
            at = rng.randrange(len(text) + 1)
            text = text[:at] + rng.choice(NOISE) + text[at + rng.randrange(2) :]
        yield text


@pytest.fixture
def bash(tmp_path):
    """Runs a command and returns the stubs that it started, each with its first argument."""
    programs, log = tmp_path / "bin", tmp_path / "log"
    programs.mkdir()
    (tmp_path / "work/sub").mkdir(parents=True)
    for name in ("ok", "bad", "tool"):
        (programs / name).write_text(f"#!/bin/sh\nprintf '%s\\0' \"{name} $1\" >> {log}\n")
        (programs / name).chmod(0o755)
    for name in ("bash", "cat", "env", "nice", "timeout"):
        (programs / name).symlink_to(shutil.which(name))

    def run(text):
        log.write_text("")
        subprocess.run(
            [programs / "bash", "-c", text],
            cwd=tmp_path / "work",
            env={"PATH": str(programs), "HOME": str(tmp_path), "v": "bad", "w": "risky"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=20,
        )
        return log.read_text().split("\0")[:-1]

    return run


def allowed(tmp_path, seed, **rules):
    policy = Policy.of(Permissions(**rules), workspace=str(tmp_path), cwd="work", home=str(tmp_path))
    calls = (ToolCall("Bash", {"command": text}) for text in commands(seed))
    return [call.input["command"] for call in calls if decide(call, policy, "default").behavior == "allow"]


def test_the_stubs_report_what_bash_runs(bash):
    assert bash("ok a && tool $w `bad`") == ["ok a", "bad ", "tool risky"]


def test_allow_rules_let_no_other_program_run_and_no_file_be_written(tmp_path, bash):
    texts = allowed(tmp_path, 1, allow=["Bash(ok *)", "Bash(tool safe *)"])
    before = set(tmp_path.rglob("*")) | {tmp_path / "log"}
    escaped = [text for text in texts if any(not ran.startswith("ok ") and ran != "tool safe" for ran in bash(text))]
    assert escaped == []
    assert set(tmp_path.rglob("*")) == before
    assert len(texts) > ROUNDS / 10


def test_no_denied_program_runs_when_all_else_is_allowed(tmp_path, bash):
    texts = allowed(tmp_path, 2, allow=["Bash"], deny=["Bash(bad *)", "Bash(tool risky *)"])
    escaped = [text for text in texts if any(ran.startswith("bad ") or ran == "tool risky" for ran in bash(text))]
    assert escaped == []
    assert len(texts) > ROUNDS / 10
