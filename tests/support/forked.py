"""A service that is forked from a process which has already imported it, since imports are most of a start."""

import multiprocessing
import os
import subprocess
from contextlib import suppress

from app.demo.launch import once_ready
from tests.support.service import Service

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["app.cli", "app.api.server", "app.runner.automation.engine", "psycopg", __name__])


def _serve(arguments, env, log_file):
    from app.cli import main

    os.environ.clear()
    os.environ.update(env)
    with log_file.open("ab") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    main(arguments)


class _Process(_CONTEXT.Process):
    """With the methods of a Popen."""

    def poll(self):
        return self.exitcode

    def wait(self, timeout=None):
        self.join(timeout)
        if self.exitcode is None:
            raise subprocess.TimeoutExpired("runyard serve", timeout)
        return self.exitcode

    def send_signal(self, number):
        if self.exitcode is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)


class ForkedService(Service):
    def launch(self, env):
        process = _Process(
            target=_serve, args=(["serve", "--port", str(self.port), *self.arguments], env, self.log_file)
        )
        process.start()
        return once_ready(process, self.port, self.log_file)
