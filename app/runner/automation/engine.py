"""The one module that knows DBOS: timers that survive restarts, a queue shared by the nodes, and takeover.

Each tick and each attempt at a delivery is one delayed workflow, named after its row and its time. DBOS's own
scheduler is not used, because it fires twice when the clocks go back and knows only all or none of the missed ticks.
Every call here blocks, and importing this module is slow, so neither belongs on the event loop.
"""

import logging
import threading
from collections.abc import Callable, Collection, Sequence
from concurrent.futures.thread import _threads_queues
from datetime import datetime
from itertools import islice
from typing import Any, cast

import sqlalchemy as sa
from dbos import DBOS, DBOSConfig, DBOSPortableJSONSerializer, SetEnqueueOptions, SetWorkflowID

from app.settings import Settings
from app.store.due import Due, Kind
from app.store.engines import POSTGRES_OPTIONS, database_url
from app.store.tables import now

VERSION = "1"
"""Pinned, since DBOS runs only workflows of its own version, and would derive a new one from each change of code."""

AT_ONCE: dict[Kind, int] = {"tick": 4, "delivery": 64}
AT_ONCE_FOR_A_TENANT = 16
"""So that one tenant's slow receiver cannot hold up the others."""

_FINISHED = ["SUCCESS", "ERROR", "CANCELLED", "MAX_RECOVERY_ATTEMPTS_EXCEEDED"]
_BATCH = 500


class Engine:
    """DBOS is a singleton, so a process has one of these at most."""

    def __init__(self, settings: Settings, node_id: str, perform: Callable[[Due], None]) -> None:
        def work(kind: Kind, row_id: str, tenant: str, at: str) -> None:
            perform(Due(kind, row_id, tenant, datetime.fromisoformat(at)))

        # With a handler in place DBOS adds none of its own, and its records reach the service's log.
        logging.getLogger("dbos").addHandler(logging.NullHandler())
        try:
            DBOS(config=_config(settings, node_id))
            self._work = DBOS.workflow(name="work")(work)
            DBOS.launch()
            self._queues = {
                kind: DBOS.register_queue(
                    kind,
                    worker_concurrency=most,
                    partition_worker_concurrency=min(most, AT_ONCE_FOR_A_TENANT),
                    on_conflict="always_update",
                )
                for kind, most in AT_ONCE.items()
            }
        except BaseException:
            self.close()
            raise

    def arm(self, work: Sequence[Due]) -> None:
        """Any node may arm the same work any number of times."""
        rest = iter(work)
        while batch := {f"{due.id}@{due.at.isoformat()}": due for due in islice(rest, _BATCH)}:
            for known in _listed(workflow_ids=list(batch)):
                del batch[known.workflow_id]
            for name, due in batch.items():
                delay_s = max(0, (due.at - now()).total_seconds()) or None
                with SetWorkflowID(name), SetEnqueueOptions(queue_partition_key=due.tenant, delay_seconds=delay_s):
                    self._queues[due.kind].enqueue(self._work, due.kind, due.id, due.tenant, due.at.isoformat())
                if not delay_s:
                    self.wake(due.kind)

    def wake(self, kind: Kind) -> None:
        DBOS.wake_queue(kind)

    def mend(self, alive: Collection[str]) -> None:
        """Takes over from all nodes but these. Forgets finished workflows, so that a failed one is armed anew."""
        if gone := {workflow.executor_id for workflow in _listed(status="PENDING")} - {None, *alive}:
            DBOS.recover_workflows(sorted(gone))
        while finished := _listed(status=_FINISHED, limit=_BATCH):
            DBOS.delete_workflows([workflow.workflow_id for workflow in finished])

    def close(self) -> None:
        # Python joins a pool's threads at exit, and without their database these retry for ever. Neither Python nor
        # DBOS has a public way out of that.
        for thread in threading.enumerate():
            if thread.name.startswith("dbos-executor"):
                cast(dict[Any, Any], _threads_queues).pop(thread, None)
        DBOS.destroy(destroy_registry=True)


def _listed(**filters: Any) -> list[Any]:
    return DBOS.list_workflows(**filters, load_input=False, load_output=False)


def _config(settings: Settings, node_id: str) -> DBOSConfig:
    config: DBOSConfig = {
        "name": "runyard",
        "application_version": VERSION,
        "executor_id": node_id,
        "serializer": DBOSPortableJSONSerializer(),
        "log_level": "WARNING",
        "use_listen_notify": False,
        "sys_db_pool_size": 6,
        # Nothing here waits for a notification, but stopping waits out one of these.
        "notification_listener_polling_interval_sec": 0.25,
    }
    if settings.database_url:
        # DBOS migrates under a session's lock, which a pooler in transaction mode cannot keep.
        url = database_url((settings.listen_url or settings.database_url).get_secret_value(), settings.data_dir)
        # Its statements need transactions, so it takes all of our connection options but that one.
        options = {name: value for name, value in POSTGRES_OPTIONS.items() if name != "autocommit"}
        config["db_engine_kwargs"] = {"connect_args": options}
    else:
        # A file of its own, so that its polling never takes the write lock from a run.
        (file := settings.data_dir / "engine.db").touch(0o600)
        url = sa.URL.create("sqlite", database=str(file))
        with sa.create_engine(url, poolclass=sa.NullPool).connect() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode=WAL")
    config["system_database_url"] = url.render_as_string(hide_password=False)
    return config
