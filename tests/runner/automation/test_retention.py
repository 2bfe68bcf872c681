import os
import re
import subprocess
from datetime import timedelta
from pathlib import Path

import sqlalchemy as sa

from app.store import deliveries, tables
from app.store.engines import database_url as parsed_url
from tests.support.receiver import Reply
from tests.support.steps import DONE, call
from tests.support.waiting import wait_until

ASKING = [call("Write", file_path="asked.txt", content="asked"), DONE], {"can_use_tool": {"type": "client"}}


def test_idle_sessions_expire_and_only_their_own_blobs_are_collected(start_service, database_url, receiver):
    service = start_service(database_url=database_url, private_hosts="127.0.0.1")
    idle = service.run([DONE], files={"own.txt": "own" * 1000}, webhook={"url": receiver.url})
    source = service.run([DONE], files={"a.txt": "inherited" * 1000})
    fork = source.follow_up([DONE], {"fork_session": True}, files={"a.txt": "second"})
    fork.follow_up([DONE], files={"a.txt": "third"})
    waiting = service.submit(*ASKING)
    waiting.wait_for_status("waiting")
    wait_until(lambda: service.get("/deliveries", status="delivered")["data"])
    service.stop()

    long_ago, runs = tables.now() - timedelta(days=31), tables.runs
    with sa.create_engine(parsed_url(database_url, service.data_dir), poolclass=sa.NullPool).begin() as connection:
        for table in (tables.sessions, deliveries.table):
            connection.execute(table.update().values(created_at=long_ago))
        connection.execute(runs.update().where(runs.c.id.in_([idle.id, source.id, fork.id])).values(ended_at=long_ago))
    blobs = [path for path in (service.data_dir / "blobs").rglob("*") if path.is_file()]
    for path in blobs:
        os.utime(path, (long_ago.timestamp(),) * 2)

    service.start(keep_sessions_days=30, collect_blobs=True)
    wait_until(lambda: "retention deleted" in service.log)

    assert {session["id"] for session in service.get("/sessions")["data"]} == {fork.session_id, waiting.session_id}
    assert service.get("/deliveries")["data"] == []
    assert not (service.data_dir / "sessions" / idle.session_id).exists()
    assert sum(not path.exists() for path in blobs) == 2, "the idle session's file and its manifest"
    service.post(f"/sessions/{fork.session_id}/rewind", {"before_run": fork.id})
    assert fork.file("a.txt") == b"inherited" * 1000


def test_the_manuals_backup_of_a_live_service_restores_it(start_service, new_database, receiver, tmp_path):
    blocks = re.findall(r"```sh\n(.*?)```", Path("docs/operations.md").read_text(), re.DOTALL)
    copy_sqlite, dump_postgres, pack, put_sqlite, load_postgres, unpack = blocks
    backup, restored_dir = tmp_path / "backup", tmp_path / "restored"
    backup.mkdir()
    restored_dir.mkdir()

    def follow(script, data_dir, url):
        variables = {"BACKUP": str(backup), "RUNYARD_DATA_DIR": str(data_dir), "RUNYARD_DATABASE_URL": url or ""}
        subprocess.run(["sh", "-ec", script], env=os.environ | variables, check=True)

    settings = {"secret_key": None, "private_hosts": "127.0.0.1", "webhook_retry_s": 0.1}
    service, receiver.reply = start_service(database_url=(url := new_database()), **settings), Reply(503)
    ended = service.run([DONE], files={"a.txt": "kept"}, webhook={"url": receiver.url})
    service.put(f"/sessions/{ended.session_id}/files/b.txt", content=b"uploaded")
    waiting = service.submit(*ASKING)
    waiting.wait_for_status("waiting")
    service.post("/schedules", {"cron": "@yearly", "run": {"prompt": "Go."}})
    paths = [f"/runs/{ended.id}", f"/runs/{ended.id}/events", "/schedules", "/signing-secret"]
    before = [service.get(path) for path in paths]
    follow((dump_postgres if url else copy_sqlite) + pack, service.data_dir, url)
    service.kill()

    follow((load_postgres if url else put_sqlite) + unpack, restored_dir, url := new_database())
    receiver.reply = {}
    restored = ended.caller = waiting.caller = start_service(data_dir=restored_dir, database_url=url, **settings)

    assert [restored.get(path) for path in paths] == before
    assert (ended.file("a.txt"), ended.file("b.txt")) == (b"kept", b"uploaded")
    assert (waiting.finish({"behavior": "allow"}).status, waiting.file("asked.txt")) == ("succeeded", b"asked")
    assert ended.follow_up([call("Read", file_path="a.txt"), DONE]).tool_results[0].text.endswith("kept")
    assert wait_until(lambda: restored.get("/deliveries", status="delivered")["data"])[0]["run_id"] == ended.id
