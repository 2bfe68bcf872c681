"""Random kills under runs in flight: python -m bench.kills [--kills N] [--seed N] [--postgres]"""

import argparse
import itertools
import random
import time
from collections import Counter
from contextlib import ExitStack

from app.scripted.client import scripted_model
from tests.support.faults import Wave
from tests.support.postgres import Postgres
from tests.support.receiver import Receiver
from tests.support.service import Service

RUNS_IN_A_WAVE = 16
# A worker's kill meets one run, and the others meet a whole wave.
VICTIMS = ("worker", "worker", "fork server", "worker", "worker", "service")


def main(kills: int, seed: int, postgres: bool) -> None:
    chance, began = random.Random(seed), time.monotonic()
    sent, met, unknown, runs = Counter[str](), Counter[str](), 0, 0
    with ExitStack() as stack:
        url = stack.enter_context(Postgres()).new_database() if postgres else None
        model, receiver = stack.enter_context(scripted_model()), stack.enter_context(Receiver())
        service = stack.enter_context(Service(model, database_url=url, private_hosts="127.0.0.1")).start()
        for victim in itertools.takewhile(lambda _: sent.total() < kills, itertools.cycle(VICTIMS)):
            wave = Wave(service, receiver, [None] * RUNS_IN_A_WAVE)
            try:
                wave.kill_at_random(victim, chance)
            except AssertionError:
                print(f"After a kill of the {victim}. The service's log ends:\n{service.log[-4000:]}")
                raise
            recovered = sum(course.recovered for course in wave.courses)
            sent[victim] += recovered if victim == "worker" else 1
            met[victim] += recovered
            runs += RUNS_IN_A_WAVE
            unknown += sum(outcome != "succeeded" for course in wave.courses for outcome in course.outcomes)
    print(f"{'victim':<14}{'kills':>7}{'runs recovered':>16}")
    for victim, count in sent.items():
        print(f"{victim:<14}{count:>7}{met[victim]:>16}")
    print(f"All {runs} runs passed every check, in {time.monotonic() - began:.0f} s.")
    print(f"{unknown} calls were reported as of unknown outcome.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--postgres", action="store_true")
    main(**vars(parser.parse_args()))
