"""The command's own error."""

from runyard_client.errors import RunyardError


class RefusedError(RunyardError):
    """Something was asked for that cannot be honoured. The message names it."""
