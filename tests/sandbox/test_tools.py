"""What must go on working in every tier."""

import os
import zipfile

import pytest

from tests.sandbox.cells import until

pytestmark = pytest.mark.anyio


async def test_git_commits_and_clones(shell):
    script = """
        git init -q . && echo needle > a && chmod +x a && git add a
        git -c user.name=a -c user.email=a@example.org commit -qm first
        git clone -q . ~/copy && test -x ~/copy/a && git -C ~/copy log --format=%s
    """
    assert await shell.bash(script) == "first"


async def test_pip_installs_into_a_venv(shell):
    with zipfile.ZipFile(shell.folder / "workspace/tiny-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "print('installed')")
        wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n")
        wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("tiny-1.dist-info/RECORD", "")
    script = """
        python3 -m venv --without-pip env
        pip --python env/bin/python install -q --no-index --disable-pip-version-check *.whl
        env/bin/python -m tiny
    """
    assert (await shell.bash(script)).endswith("installed")


async def test_node_runs_a_child(shell):
    assert await shell.bash("""node -p 'child_process.execSync("echo hello").toString()'""") == "hello"


async def test_files_keep_their_modes_and_times_through_tar(shell):
    script = """
        mkdir -p a/b out && echo x > a/b/f && ln -s f a/b/link && chmod 751 a/b/f && touch -d @86400 a/b/f
        tar cf $TMPDIR/t.tar a && tar xpf $TMPDIR/t.tar -C out && cp -a out/a ~/a && mv ~/a/b ~/c
        stat -c '%a %Y' ~/c/f && cat <(echo substituted) > /dev/stdout
    """
    assert await shell.bash(script) == "751 86400\nsubstituted"


async def test_a_command_signals_what_it_started(shell):
    assert await shell.bash("timeout 0.01 sleep 60 || echo $?; sleep 60 & kill $!; wait $! || echo $?") == "124\n143"


async def test_orphans_are_collected(shell):
    before = shell.pids()
    await shell.bash("(sleep 0.05 & setsid sleep 0.05 &) &> /dev/null")
    await until(lambda: shell.pids() == before)


async def test_a_session_keeps_its_files_and_its_owner(open_shell):
    first = await open_shell()
    await first.bash("echo 1 > f; echo 2 > ~/f; echo 3 > $TMPDIR/f; chmod 0 .")
    await first.worker.stop()
    second = await open_shell(first.folder)
    assert await second.bash("cat f ~/f $TMPDIR/f") == "1\n2\n3"
    assert (first.folder / "workspace/f").stat().st_uid == (first.folder / "workspace").stat().st_uid


async def test_sessions_have_uids_of_their_own_unless_a_gap_says_so(sandbox, open_shell):
    owners = {(await open_shell()).folder.stat().st_uid for _ in range(2)}
    shared = os.geteuid() != 0 or any("service's uid" in gap or "Nothing" in gap for gap in sandbox.workers.gaps)
    assert (owners == {os.geteuid()}) if shared else (len(owners - {0}) == 2)
