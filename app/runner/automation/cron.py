"""When a cron expression fires."""

import re
from datetime import UTC, datetime
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from croniter import CroniterBadDateError, CroniterError, croniter

from app.store.tables import now

_RANDOM_FIELD = re.compile(r"(?<![a-z])r(?![a-z])", re.IGNORECASE)


def checked_cron(text: str) -> str:
    cron = " ".join(text.split())
    if len(cron.split()) not in (5, 6) and not cron.startswith("@"):
        raise ValueError("needs five fields (minute hour day month weekday), or six with seconds first")
    if _RANDOM_FIELD.search(cron):
        raise ValueError("cannot have a random field. Name the time")
    try:
        following(cron, "UTC", now())
    except CroniterBadDateError:
        raise ValueError("names a day that never comes") from None
    except CroniterError as error:
        raise ValueError(f"is not a cron expression: {error}") from None
    return cron


def checked_zone(name: str) -> str:
    if zone := _zones().get(name.strip().lower()):
        return zone
    raise ValueError("is not an IANA time zone, such as Europe/Paris or UTC")


@cache
def _zones() -> dict[str, str]:
    # `localtime` is whatever the machine is set to, and nodes may differ.
    return {name.lower(): name for name in available_timezones() - {"localtime"}}


def following(cron: str, zone: str, after: datetime) -> datetime:
    """A time that the clocks skip fires when they jump. One that they repeat fires once, unless every hour does."""
    times = croniter(cron, after.astimezone(ZoneInfo(zone)), second_at_beginning=True)
    hourly = times.expanded[1] == ["*"]
    while True:
        moment: datetime = times.get_next(datetime).astimezone(UTC)
        if moment > after and (hourly or not moment.astimezone(ZoneInfo(zone)).fold):
            return moment


def upcoming(cron: str, zone: str, first: datetime, count: int) -> list[datetime]:
    times = [first]
    while len(times) < count:
        times.append(following(cron, zone, times[-1]))
    return times
