"""What an attempt at a run starts from."""

from dataclasses import dataclass
from typing import Self

from app.protocol.log import Logged
from app.store import ledger, log, runs, sessions, tenants
from app.store.admission import Admitted
from app.store.database import Row, Transaction


@dataclass
class Past:
    session: Row
    tenant: Row
    run: Row
    entries: list[Logged]
    uploads: list[dict[str, bytes]]
    spent: ledger.Totals

    @classmethod
    def read(cls, transaction: Transaction, admitted: Admitted) -> Self | None:
        """None where the attempt is already over."""
        session = sessions.leased(transaction, admitted.session_id, admitted.lease)
        if session is None:
            return None
        # The log comes before the run's row: a cancel between the two is then in the row and in the news to come.
        entries = log.whole(transaction, session.id)
        run = runs.get(transaction, admitted.run_id)
        if run.attempt != admitted.attempt:
            return None
        return cls(
            session,
            tenants.get(transaction, run.tenant),
            run,
            entries,
            list(sessions.due_uploads(transaction, session.id, run.first_seq)),
            ledger.of_run(transaction, run) if run.attempt > 1 else ledger.Totals(),
        )
