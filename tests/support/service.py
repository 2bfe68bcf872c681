"""A real `runyard serve` process."""

import os
import shutil
import tempfile
from pathlib import Path

from app.demo.launch import free_port, start_service, stop_service
from tests.support.caller import Caller
from tests.support.processes import descendants

ADMIN_KEY = "made-up-admin-key-for-tests"
SECRET_KEY = "made-up-secret-key-for-tests-only-0123456789"


def _variables(settings):
    """`max_runs=2` is RUNYARD_MAX_RUNS. A name in capitals stands as it is."""
    return {name if name.isupper() else f"RUNYARD_{name.upper()}": value for name, value in settings.items()}


class Service(Caller):
    """Calls with the admin key. A setting of None is left unset, and `arguments` are passed to `serve`."""

    def __init__(self, model, *, arguments=(), **settings):
        self.port, self.arguments, self.process = free_port(), arguments, None
        self._home = Path(tempfile.mkdtemp(prefix="runyard-test-"))
        self._home.chmod(0o755)  # So that the sandbox, not this folder's mode, is what keeps a run out.
        self.log_file = self._home / "service.log"
        self.log_file.touch()
        defaults = {"data_dir": self._home / "data", "admin_key": ADMIN_KEY, "secret_key": SECRET_KEY}
        inherited = {name: os.environ.get(name) for name in ("PATH", "HOME", "LANG")}
        self.env = inherited | (model.env if model else {}) | _variables(defaults) | _variables(settings)
        super().__init__(f"http://127.0.0.1:{self.port}", self.env["RUNYARD_ADMIN_KEY"], model)

    @property
    def data_dir(self):
        return Path(self.env["RUNYARD_DATA_DIR"])

    @property
    def log(self):
        return self.log_file.read_text(errors="replace")

    def start(self, **settings):
        """Starts on the same port and data as before, or raises `StartError` with the log."""
        self.env |= _variables(settings)
        env = {name: str(value) for name, value in self.env.items() if value is not None}
        self.process = self.launch(env)
        return self

    def launch(self, env):
        return start_service(self.port, env, self.log_file, self.arguments)

    def stop(self):
        stop_service(self.process)

    def kill(self):
        """kill -9, of the service's own process only."""
        self.process.kill()
        self.process.wait()

    def restart(self, **settings):
        self.stop()
        self.start(**settings)

    def descendants(self):
        return descendants(self.process.pid)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process:
            self.stop()
        self.http.close()
        shutil.rmtree(self._home, ignore_errors=True)
