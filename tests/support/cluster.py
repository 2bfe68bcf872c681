"""Several nodes on one Postgres and one blob store, with the real nginx and PgBouncer where a test wants them."""

import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import sqlalchemy as sa

from app.demo.launch import free_port
from tests.support.caller import Caller
from tests.support.forked import ForkedService
from tests.support.waiting import wait_until

NGINX_CONF = Path(__file__).parents[2] / "docker/nginx.conf"


def program(name):
    return shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")


class Cluster(ExitStack):
    def __init__(self, model, database_url, **settings):
        super().__init__()
        self.model, self.nodes = model, []
        self.home = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="runyard-cluster-")))
        self.home.chmod(0o755)
        self.settings = {"database_url": database_url, "blob_url": f"file://{self.home}/blobs"} | settings

    def add(self, role="all", *, start=True, **settings):
        node = self.enter_context(ForkedService(self.model, arguments=["--role", role], **self.settings | settings))
        self.callback(lambda: node.process and thaw(node))
        self.nodes.append(node)
        return node.start() if start else node

    def node_of(self, run):
        """The node on which a run holds its slot."""
        [node_id] = wait_until(
            lambda: self.query("SELECT node FROM runs WHERE id = :id AND node IS NOT NULL", id=run.id)
        )[0]
        return next(node for node in self.nodes if (node.data_dir / "node-id").read_text().strip() == node_id)

    def query(self, statement, **parameters):
        engine = sa.create_engine(self.settings["database_url"], poolclass=sa.NullPool)
        with engine.begin() as connection:
            return connection.execute(sa.text(statement), parameters).all()

    def behind_nginx(self, read_timeout_s):
        """A caller that goes through the project's own nginx configuration."""
        port = free_port()
        servers = "".join(f"server 127.0.0.1:{node.port} fail_timeout=1s;" for node in self.nodes)
        site = NGINX_CONF.read_text().replace("server nodes:8000;", servers).replace("75s", f"{read_timeout_s}s")
        folders = "".join(
            f"{name}_temp_path {self.home};" for name in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        )
        main = f"daemon off; master_process off; pid {self.home}/nginx.pid; events {{ worker_connections 4096; }}"
        (self.home / "nginx.conf").write_text(
            f"{main} http {{ {folders} {site.replace('8080', f'127.0.0.1:{port}')} }}"
        )
        self.enter_context(serving([program("nginx"), "-e", "stderr", "-c", self.home / "nginx.conf"], port))
        return Caller(f"http://127.0.0.1:{port}", self.nodes[0].key, self.model)

    def through_pgbouncer(self):
        """The database's URL by way of a PgBouncer in transaction mode."""
        url, port = sa.make_url(self.settings["database_url"]), free_port()
        (self.home / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={url.port} user={url.username} password={url.password}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\ndefault_pool_size = 4\nmax_client_conn = 200\n"
        )
        as_user = {"user": pwd.getpwnam("nobody").pw_uid} if os.geteuid() == 0 else {}
        self.enter_context(serving([program("pgbouncer"), "-q", self.home / "pgbouncer.ini"], port, **as_user))
        return url.set(port=port).render_as_string(hide_password=False)


@contextmanager
def serving(command, port, **options):
    def listens():
        assert process.poll() is None, f"{command[0]} ended"
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    with subprocess.Popen(command, **options) as process:
        try:
            wait_until(listens, f"{command[0]} to listen")
            yield process
        finally:
            process.kill()


def freeze(node):
    """Stops the service's own process, and leaves its workers running."""
    node.process.send_signal(signal.SIGSTOP)


def thaw(node):
    node.process.send_signal(signal.SIGCONT)
