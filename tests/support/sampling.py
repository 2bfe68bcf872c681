"""The slowest tables of cases are played in part, unless ALL_CASES=1."""

import os

ALL_CASES = bool(os.environ.get("ALL_CASES"))


def sample(cases, one_in, first=0):
    return cases if ALL_CASES else cases[first % one_in :: one_in]
