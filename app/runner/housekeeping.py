"""What callers do to sessions between runs."""

from uuid import UUID, uuid4

from app.protocol.problems import conflict, invalid, not_found
from app.runner.files import forget, require_idle
from app.runner.node import Node
from app.store import admission, branches, runs, sessions
from app.store.database import Transaction
from app.store.workspaces import EMPTY


def unused_id(transaction: Transaction, wanted: UUID | None) -> str:
    """Hold the admission lock, which keeps two callers from taking one id."""
    if wanted and sessions.exists(transaction, str(wanted)):
        raise conflict("session_exists", "This session_id is taken. To go on with that session, use options.resume.")
    return str(wanted or uuid4())


async def create_session(
    node: Node, tenant: str, wanted: UUID | None, user: str | None, fork_of: UUID | None, at: UUID | None
) -> str:
    def create(transaction: Transaction) -> str:
        admission.lock(transaction)
        session_id = unused_id(transaction, wanted)
        if fork_of:
            source = sessions.get(transaction, str(fork_of), tenant, lock=True)
            point = (
                branches.at_event(transaction, source.id, at, "at")
                if at
                else branches.latest_point(transaction, source)
            )
            branches.fork(transaction, source, session_id, user, point)
        else:
            sessions.create(transaction, session_id, tenant, user, home=node.id)
        return session_id

    return await node.database.write(create)


async def delete_session(node: Node, tenant: str, session_id: str) -> None:
    def delete(transaction: Transaction) -> None:
        sessions.get(transaction, session_id, tenant, lock=True)
        require_idle(transaction, session_id)
        sessions.delete(transaction, session_id)

    await node.database.write(delete)
    await forget(node, session_id)


async def rewind(node: Node, tenant: str, session_id: str, to: str | UUID) -> None:
    """Goes back to before a run, or to an event. The files follow when they are next used, on whichever node."""

    def work(transaction: Transaction) -> None:
        sessions.get(transaction, session_id, tenant, lock=True)
        require_idle(transaction, session_id)
        if isinstance(to, UUID):
            point = branches.at_event(transaction, session_id, to, "to_event")
        elif (run := runs.get(transaction, to, tenant)).session_id == session_id:
            point = branches.before_run(transaction, run)
        else:
            raise not_found("run in this session")
        if not point.exact:
            message = "lies between two changes of one run, and files are kept only as of a run's start and end"
            raise invalid("to_event", message)
        branches.rewind(transaction, session_id, point.seq, point.manifest or EMPTY)
        sessions.update(transaction, session_id, manifest=point.manifest or EMPTY, home=None)

    await node.database.write(work)
