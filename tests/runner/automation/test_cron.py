from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from app.runner.automation.cron import checked_cron, checked_zone, following, upcoming

NEW_YORK = "America/New_York"


def times(cron, zone, after, count):
    first = following(cron, zone, datetime.fromisoformat(after))
    return [moment.astimezone(ZoneInfo(zone)).isoformat()[5:] for moment in upcoming(cron, zone, first, count)]


def test_a_time_that_the_clocks_repeat_fires_once():
    expected = ["11-07T01:30:00-04:00", "11-08T01:30:00-05:00"]
    assert times("30 1 * * *", NEW_YORK, "2027-11-06T12:00-04:00", 2) == expected


def test_a_time_that_the_clocks_skip_fires_when_they_jump():
    expected = ["03-14T03:00:00-04:00", "03-15T02:30:00-04:00"]
    assert times("30 2 * * *", NEW_YORK, "2027-03-13T12:00-05:00", 2) == expected


@pytest.mark.parametrize("cron", ["0 * * * *", "@hourly", "0 0-23 * * *"])
@pytest.mark.parametrize("start", ["2027-11-07T03:30Z", "2027-03-14T04:30Z"])
def test_an_hourly_schedule_keeps_its_pace_through_both_changes(cron, start):
    first = following(cron, NEW_YORK, datetime.fromisoformat(start))
    assert upcoming(cron, NEW_YORK, first, 6) == [first + timedelta(hours=hours) for hours in range(6)]


@pytest.mark.parametrize("zone", [NEW_YORK, "Europe/Dublin", "Australia/Lord_Howe", "America/Santiago", "Asia/Kolkata"])
@pytest.mark.parametrize("cron", ["0 0 * * *", "45 1 * * *", "15 2 * * *", "30 23 * * *"])
def test_a_daily_schedule_fires_on_each_day_of_a_year_once(cron, zone):
    first = following(cron, zone, datetime(2027, 1, 1, tzinfo=UTC))
    days = [moment.astimezone(ZoneInfo(zone)).date() for moment in upcoming(cron, zone, first, 365)]
    assert days == [days[0] + timedelta(days=number) for number in range(365)]


@pytest.mark.parametrize(
    ("cron", "cause"),
    [
        ("", "five fields"),
        ("* * * *", "five fields"),
        ("0 0 0 1 1 * 2030", "five fields"),
        ("61 * * * *", "not a cron"),
        ("*/0 * * * *", "not a cron"),
        ("@reboot", "not a cron"),
        ("0 0 30 2 *", "never comes"),
        ("R R * * *", "random"),
    ],
)
def test_a_bad_expression_is_refused_with_its_cause(cron, cause):
    with pytest.raises(ValueError, match=cause):
        checked_cron(cron)


def test_loose_spacing_and_letter_case_are_accepted():
    assert checked_cron(" 0\t9  * MAR,Apr Fri\r\n") == "0 9 * MAR,Apr Fri"
    assert checked_zone(" europe/paris ") == "Europe/Paris"


@pytest.mark.parametrize("zone", ["", "Mars/Olympus", "Europe", "localtime", "../UTC", "+02:00"])
def test_an_unknown_zone_is_refused(zone):
    with pytest.raises(ValueError, match="IANA"):
        checked_zone(zone)
