from tests.sandbox.cells import anyio_backend, open_shell, sandbox, shell

__all__ = ["anyio_backend", "open_shell", "sandbox", "shell"]
