"""A fork server that is told of Landlock version 2, so that the kernel enforces no more than Linux 5.19 would."""

from app.sandbox import kernel, landlock
from app.worker import forkserver


def call(name, *arguments):
    return 2 if name == "landlock_create_ruleset" and arguments[0] is None else kernel.call(name, *arguments)


if __name__ == "__main__":
    landlock.call = call
    forkserver.main()
