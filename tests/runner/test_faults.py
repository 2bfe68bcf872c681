import random

import pytest

from tests.support.faults import EVENTS, REQUESTS, STATIONS, TURNS, VICTIMS, Course, Wave
from tests.support.forked import ForkedService
from tests.support.sampling import sample


@pytest.fixture(scope="module")
def doomed(model, new_database):
    with ForkedService(model, database_url=new_database(), private_hosts="127.0.0.1") as own:
        yield own.start()


def test_the_stations_cover_an_undisturbed_run(doomed, receiver):
    course = Course(doomed, receiver.url)
    receiver.reply = lambda received: course.handle(received.json)
    course.follow()
    course.check()
    assert (len(course.script.requests()), len(course.answered)) == (TURNS, REQUESTS)
    assert abs(len(course.run.events) - EVENTS) < 8
    assert not any(result.is_error for result in course.run.tool_results)


@pytest.mark.parametrize("victim", VICTIMS)
def test_a_run_survives_a_kill_at_every_step(doomed, receiver, victim):
    # Each victim dies at each station on one of the databases, and each station is tried on both.
    first = VICTIMS.index(victim) + bool(doomed.env["RUNYARD_DATABASE_URL"])
    wave = Wave(doomed, receiver, sample(STATIONS, 2, first))
    wave.kill_at_stations(victim)
    for course in wave.courses:
        assert course.recovered, course.station
        cut_short = course.station[0] in ("command", "subagent", "http")
        assert sum(outcome != "succeeded" for outcome in course.outcomes) == cut_short, course.station
        assert all("unknown" in result.text for result in course.run.tool_results if result.is_error)


@pytest.mark.parametrize("victim", VICTIMS)
def test_a_run_survives_a_kill_at_a_random_moment(doomed, receiver, victim):
    wave = Wave(doomed, receiver, [None] * 8)
    wave.kill_at_random(victim, random.Random(4))
    assert any(course.recovered for course in wave.courses)
