"""Three nodes behind nginx take runs with approvals and edits, while nodes are killed and frozen and Postgres restarts.

    python -m bench.cluster [--runs 1000] [--faults 12] [--node-timeout 3] [--seed 1]

It fails unless every run ends once, every viewer gets each stored event once and in order, no effect is doubled and
every workspace matches its log. Needs Postgres and nginx.
"""

import argparse
import time
from itertools import cycle, islice

from app.scripted.client import scripted_model
from tests.support.cluster import Cluster
from tests.support.postgres import Postgres
from tests.support.storm import storm


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--faults", type=int, default=12)
    parser.add_argument("--node-timeout", type=float, default=3)
    parser.add_argument("--seed", type=int, default=1)
    given = parser.parse_args()
    faults = list(islice(cycle(["kill", "freeze", "postgres"]), given.faults))
    with scripted_model() as model, Postgres() as postgres:
        began = time.monotonic()
        with Cluster(model, postgres.new_database(), node_timeout_s=given.node_timeout) as cluster:
            outcome = storm(cluster, postgres, runs=given.runs, seed=given.seed, faults=faults)
    print(f"{outcome.runs} runs succeeded through {outcome.faults} faults in {time.monotonic() - began:.0f} s")
    print(f"{outcome.recovered} were recovered, and {outcome.unknown_outcomes} calls had an unknown outcome")
    print(f"slowest takeover: {max(outcome.takeovers_s):.1f} s, with a node timeout of {given.node_timeout:g} s")


if __name__ == "__main__":
    main()
