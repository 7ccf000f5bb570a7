"""Schedules as people write them, and when each comes due. Every moment returned is in UTC."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from hermes_core.errors import Refused

LONGEST = 200
FURTHEST = timedelta(days=100 * 365)
NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
MINUTES_IN = {
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 1),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 60),
    **dict.fromkeys(("d", "day", "days"), 1440),
    **dict.fromkeys(("w", "week", "weeks"), 10080),
}
SPAN = re.compile(r"(?:(every|in) )?([0-9]*) ?([a-z]+)")
DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
DATE_AND_MORE = re.compile(f"{DATE.pattern}[t ]")


class Schedule(ABC):
    @abstractmethod
    def __str__(self) -> str:
        """Parsed again at any later time, it gives the same schedule."""

    @abstractmethod
    def after(self, moment: datetime, previous: datetime | None = None) -> datetime | None:
        """The first occurrence after `moment`. An interval keeps in step with `previous`."""

    @abstractmethod
    def in_words(self) -> str: ...


@dataclass(frozen=True)
class Cron(Schedule):
    expression: str
    zone: ZoneInfo

    def __str__(self) -> str:
        return self.expression

    def after(self, moment: datetime, previous: datetime | None = None) -> datetime | None:
        # In the second pass of a repeated hour, cronsim offers times from the first.
        offered = CronSim(self.expression, moment.astimezone(self.zone))
        found = (at.astimezone(UTC) for at in offered)
        return next((at for at in found if at > moment), None)

    def in_words(self) -> str:
        return f"{CronSim(self.expression, datetime.now(UTC)).explain()} ({self.zone})"

    @property
    def names_its_hours(self) -> bool:
        return not self.expression.split()[1].startswith("*")


@dataclass(frozen=True)
class Interval(Schedule):
    minutes: int

    def __str__(self) -> str:
        count, unit = self._in_largest_unit()
        return f"every {count}{unit}"

    def after(self, moment: datetime, previous: datetime | None = None) -> datetime | None:
        step, start = timedelta(minutes=self.minutes), (previous or moment).astimezone(UTC)
        return start + step * ((moment - start) // step + 1)

    def in_words(self) -> str:
        count, unit = self._in_largest_unit()
        return {
            "m": ngettext("Every minute", "Every %(count)d minutes", count),
            "h": ngettext("Every hour", "Every %(count)d hours", count),
            "d": ngettext("Every 24 hours", "Every %(count)d days", count),
        }[unit] % {"count": count}

    def _in_largest_unit(self) -> tuple[int, str]:
        unit = next(unit for unit in "dhm" if self.minutes % MINUTES_IN[unit] == 0)
        return self.minutes // MINUTES_IN[unit], unit


@dataclass(frozen=True)
class Once(Schedule):
    at: datetime
    zone: ZoneInfo

    def __str__(self) -> str:
        return self.at.astimezone(self.zone).isoformat(timespec="seconds")

    def after(self, moment: datetime, previous: datetime | None = None) -> datetime | None:
        return self.at if self.at > moment else None

    def in_words(self) -> str:
        time = shown(self.at, self.zone)
        return _("Once, on %(time)s (%(zone)s)") % {"time": time, "zone": self.zone}


def shown(moment: datetime, zone: ZoneInfo) -> str:
    return f"{moment.astimezone(zone):%a %Y-%m-%d %H:%M}"


@cache
def _zone_names() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones()}


def zone_named(name: str) -> ZoneInfo:
    if (found := _zone_names().get(name.strip().lower())) is None:
        raise Refused(_("%r is not a time zone. Give one such as Europe/Berlin.") % name[:80])
    return ZoneInfo(found)


def parse(text: str, zone: ZoneInfo, now: datetime) -> Schedule:
    if len(text) > LONGEST:
        raise _bad(_("A schedule has at most %d characters.") % LONGEST)
    text = " ".join(text.split()).strip("\"'`\u2018\u2019\u201c\u201d ").lower()
    if DATE.match(text):
        return _once(text, zone, now)
    if span := SPAN.fullmatch(text):
        return _span(*span.groups(), zone=zone, now=now)
    return _cron(NICKNAMES.get(text, text), zone, now)


def _bad(cause: str) -> Refused:
    examples = _("Examples: 0 9 * * mon-fri; @daily; every 30m; 2h; 2031-03-03T09:00.")
    return Refused(f"{cause} {examples}")


def _once(text: str, zone: ZoneInfo, now: datetime) -> Once:
    if not DATE_AND_MORE.match(text):  # Python would read the offset in 2031-03-03+02:00 as a time.
        raise _bad(_("That date needs a time of day."))
    try:
        at = datetime.fromisoformat(text.upper())
        at = at.replace(tzinfo=at.tzinfo or zone).astimezone(UTC).replace(microsecond=0)
    except (ValueError, OverflowError):
        raise _bad(_("%r is not an ISO time.") % text) from None
    if abs(at - now) > FURTHEST:
        raise _bad(_("That is more than a hundred years away."))
    return Once(at, zone)


def _span(word: str | None, count: str, unit: str, *, zone: ZoneInfo, now: datetime) -> Schedule:
    if unit not in MINUTES_IN:
        raise _bad(_("%r is not minutes, hours, days or weeks.") % unit)
    implied = 1 if word == "every" else 0  # As in "every hour".
    minutes = int(count or implied) * MINUTES_IN[unit]
    if not 0 < minutes <= FURTHEST.total_seconds() / 60:
        raise _bad(_("Give a span from a minute to a hundred years."))
    if word == "every":
        return Interval(minutes)
    return Once(now.astimezone(UTC).replace(microsecond=0) + timedelta(minutes=minutes), zone)


def _cron(text: str, zone: ZoneInfo, now: datetime) -> Cron:
    if len(text.split()) != 5:
        raise _bad(_("Cron has five fields: minute, hour, day of month, month and weekday."))
    schedule = Cron(text, zone)
    try:
        if schedule.after(now) is None:
            raise _bad(_("That never comes."))
    except CronSimError as error:
        raise _bad(f"{error}.") from None
    return schedule
