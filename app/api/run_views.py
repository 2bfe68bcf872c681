"""A run as callers see it."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime

from pydantic import BaseModel, Field

from app.protocol.base import Json
from app.protocol.log import Status
from app.protocol.options import RunWarning
from app.runner.accepting.intake import Draft
from app.runner.plan import to_json, without_credentials
from app.store import ledger, requests
from app.store.database import Row, Transaction
from app.store.tables import NANOS


class RunError(BaseModel):
    code: str
    message: str
    retryable: bool


class Run(BaseModel):
    id: str
    session_id: str
    status: Status
    prompt: str = Field(description="The start of the prompt's text")
    model: str
    result: Json | None = Field(description="The result message, once the run has ended")
    error: RunError | None
    cost_usd: float | None = Field(description="Null where a model has no known price")
    unconfirmed_usd: float = Field(description="Reserved for requests that were cut off, which may have been billed")
    usage: Json
    requests: list[Json] = Field(description="Those that wait for an answer")
    options: Json | None = Field(description="The effective ones, without header and variable values")
    profile: str | None
    profile_version: int | None
    warnings: list[RunWarning]
    user: str | None
    metadata: Json
    priority: int
    timeout_s: float
    created_at: datetime
    started_at: datetime | None
    ended_at: datetime | None

    def for_token(self) -> "Run":
        """Without what the server set up: warnings quote its rules, and metadata is its own."""
        approvals = [request for request in self.requests if request["kind"] == "permission"]
        return self.model_copy(update={"options": None, "warnings": [], "metadata": {}, "requests": approvals})


class Rehearsal(BaseModel):
    options: Json = Field(description="The effective ones, without header and variable values")
    profile: str | None
    profile_version: int | None
    warnings: list[RunWarning]
    user: str | None
    timeout_s: float

    @classmethod
    def of(cls, draft: Draft) -> "Rehearsal":
        return cls.model_validate(_planned(to_json(draft.plan)) | {"warnings": draft.warnings, "user": draft.user})


def views(transaction: Transaction, rows: Sequence[Row]) -> list[Run]:
    totals = ledger.of_runs(transaction, rows)
    waiting = defaultdict[str, list[Json]](list)
    if active := [run.id for run in rows if run.ended_at is None]:
        for request in requests.for_clients(transaction, active):
            waiting[request.run_id].append(request.request)
    return [_view(run, totals[run.id], waiting[run.id]) for run in rows]


def _view(run: Row, totals: ledger.Totals, open_requests: list[Json]) -> Run:
    return Run.model_validate(
        run._asdict()
        | {
            "result": run.result and {"type": "result", "session_id": run.session_id} | run.result,
            "cost_usd": totals.cost_usd,
            "unconfirmed_usd": totals.sum("unconfirmed") / NANOS,
            "usage": totals.usage,
            "requests": open_requests,
        }
        | _planned(run.plan)
    )


def _planned(plan: Json) -> Json:
    profile = plan.get("profile") or {}
    return {
        "options": without_credentials(plan["options"]),
        "profile": profile.get("name"),
        "profile_version": profile.get("version"),
        "timeout_s": plan["timeout_s"],
    }
