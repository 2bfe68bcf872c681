"""What it costs to hand a run to a supervisor: by assigning it in the accepting transaction, or through a DBOS queue.

python -m bench.dispatch
"""

import asyncio
import tempfile
import time
from pathlib import Path
from statistics import median

import sqlalchemy as sa
from dbos import DBOS, DBOSClient

JOBS = 200
started = {}


@DBOS.workflow(name="job")
async def job(number):
    started[number].set_result(None)


async def measure(engine, hand_over, arrival, first):
    def accept(number):
        with engine.begin() as connection:
            connection.execute(sa.text("INSERT INTO runs VALUES (:id, NULL)"), {"id": number})
            hand_over(connection, number)

    latencies, cpu = [], time.process_time()
    for number in range(first, first + JOBS):
        started[number], began = asyncio.Future(), time.perf_counter()
        await asyncio.to_thread(accept, number)
        await arrival(number)
        latencies.append(time.perf_counter() - began)
        await asyncio.sleep(0.02)
    return f"{median(latencies) * 1000:5.1f} ms to start, {(time.process_time() - cpu) / JOBS * 1000:5.1f} ms of CPU"


async def main(folder):
    url = f"sqlite:///{Path(folder, 'runs.db')}"
    engine = sa.create_engine(url)
    with engine.begin() as connection:
        connection.exec_driver_sql("PRAGMA journal_mode=WAL")
        connection.exec_driver_sql("CREATE TABLE runs (id INTEGER PRIMARY KEY, node TEXT)")

    def assign(connection, number):
        connection.execute(sa.text("UPDATE runs SET node = 'here' WHERE id = :id"), {"id": number})

    print("assigned:", await measure(engine, assign, lambda _: asyncio.sleep(0), 0))

    DBOS(config={"name": "bench", "system_database_url": url, "application_version": "1", "log_level": "ERROR"})
    DBOS.launch()
    await DBOS.register_queue_async("runs", worker_concurrency=16, polling_interval_sec=0.25)
    client = DBOSClient(system_database_engine=engine, application_name="bench")
    await asyncio.sleep(1.5)  # DBOS looks for new queues once a second.

    def enqueue(connection, number):
        client.enqueue_in_transaction(connection, {"workflow_name": "job", "queue_name": "runs"}, number)

    def woken(number):
        DBOS.wake_queue("runs")
        return started[number]

    print("queued:  ", await measure(engine, enqueue, woken, JOBS))
    DBOS.destroy()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(scratch))
