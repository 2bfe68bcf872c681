"""What the client raises. All of it is a RunyardError."""

from typing import TYPE_CHECKING

from runyard_client.plain import Json

if TYPE_CHECKING:
    from runyard_client.messages import ResultMessage


class RunyardError(Exception):
    pass


class UnreachableError(RunyardError):
    """The service did not answer for as long as the client retries. A run that it had accepted goes on."""


class ApiError(RunyardError):
    """The service refused a request. `code` is stable, and `errors` names each faulty field."""

    def __init__(self, status: int, problem: Json) -> None:
        self.status = status
        self.code: str = problem.get("code", "unknown")
        self.detail: str = problem.get("detail", "")
        self.errors: list[Json] = problem.get("errors", [])
        super().__init__(f"{self.detail} ({status} {self.code})")


class ResultError(RunyardError):
    """A run failed or was cancelled."""

    def __init__(self, result: "ResultMessage") -> None:
        self.result = result
        super().__init__(f"{' '.join(result.errors or [])} ({result.subtype})")


class WebhookError(RunyardError):
    """A call did not come from the service, or is too old."""
