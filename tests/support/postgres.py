"""A throwaway Postgres server, from the machine's own programs."""

import os
import pwd
import shutil
import subprocess
import tempfile
import uuid
from pathlib import Path

from app.demo.launch import free_port


def find_programs():
    """The folder that holds initdb and pg_ctl, or None."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    found = debian[-1] if debian else shutil.which("initdb")
    return Path(found).resolve().parent if found else None


class Postgres:
    def __init__(self, *, durable=False):
        """Only a benchmark needs it `durable`: tests kill processes, never the machine."""
        self._fsync = "on" if durable else "off"
        self.programs, self.port = find_programs(), free_port()
        self._home = Path(tempfile.mkdtemp(prefix="runyard-postgres-"))
        self._account = {}
        if os.geteuid() == 0:  # Postgres refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            os.chown(self._home, nobody.pw_uid, nobody.pw_gid)
            self._account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        self._password = uuid.uuid4().hex

    def _run(self, program, *arguments):
        command = [self.programs / program, "--pgdata=data", *arguments]
        done = subprocess.run(command, cwd=self._home, capture_output=True, text=True, **self._account)
        assert done.returncode == 0, f"{program} failed: {done.stdout}{done.stderr}"

    def start(self):
        settings = "-c listen_addresses=127.0.0.1 -c unix_socket_directories= -c max_connections=300"
        self._run("pg_ctl", "start", "--wait", "--log=log", "-o", f"-p {self.port} {settings} -c fsync={self._fsync}")

    def stop(self):
        """Stops at once, as in a crash."""
        self._run("pg_ctl", "stop", "--wait", "--mode=immediate")

    def restart(self):
        self.stop()
        self.start()

    def _url(self, name):
        return f"postgresql://postgres:{self._password}@127.0.0.1:{self.port}/{name}"

    def new_database(self):
        """The URL of a new, empty database."""
        import psycopg  # Late, so that tests without Postgres start sooner.

        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._url(name)

    def __enter__(self):
        password = self._home / "password"
        password.write_text(self._password)
        password.chmod(0o644)
        login = ["--username=postgres", "--auth=scram-sha-256", "--pwfile=password"]
        self._run("initdb", *login, "--encoding=UTF8", "--no-locale", "--no-sync")
        self.start()
        return self

    def __exit__(self, *_):
        if (self._home / "data/postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self._home)


if __name__ == "__main__":
    raise SystemExit(find_programs() is None)
