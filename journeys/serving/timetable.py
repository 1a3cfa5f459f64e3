"""When each send would go out, and what dates and quiet hours allow at that moment."""

from collections.abc import Sequence
from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo

import numpy as np

from journeys.config import Config
from journeys.config.actions import clock_time
from journeys.config.policy import Column, time_zones
from journeys.io.moments import as_datetime, moment_of, time_of_day
from journeys.io.raw_table import RawTable
from journeys.serving.variants import Variants


def next_time(at: int, clock: str, zone: str) -> int:
    """The first moment from `at` on at which that zone's clocks show that time.

    A time that comes twice is the first. One that is skipped is as much later as the clocks jump.
    """
    today, hour = as_datetime(at).astimezone(ZoneInfo(zone)), time.fromisoformat(clock_time(clock))
    days = (today.date() + timedelta(ahead) for ahead in range(-1, 3))
    moments = (moment_of(datetime.combine(day, hour), zone, "--at") for day in days)
    return next(moment for moment in moments if moment >= at)


def customers_zone(config: Config) -> Column | str | None:
    """What says where a customer is, for a send time."""
    quiet = [rule.time_zone for rule in config.policy.quiet_hours]
    own = [zone for zone in quiet if isinstance(zone, Column)]
    return next(filter(None, [config.policy.time_zone, *own, *quiet, config.data.time_zone]), None)


class Timetable:
    def __init__(self, config: Config, variants: Variants) -> None:
        policy, zone = config.policy, config.data.time_zone
        self._dates = [
            (
                variants.covered_in_time(rule),
                moment_of(rule.start, zone, "policy.dates") if rule.start else -np.inf,
                moment_of(rule.until, zone, "policy.dates") if rule.until else np.inf,
            )
            for rule in policy.dates
        ]
        self._quiet = [(variants.covered_in_time(rule), rule) for rule in policy.quiet_hours]
        clocks, self._clock_of = np.unique(variants.clocks, return_inverse=True)
        self._clocks = clocks[1:].tolist()  # after "", which is the decision's own time
        self.has_send_times = bool(self._clocks)
        self.sources = [rule.time_zone for rule in policy.quiet_hours]
        self.sources += [customers_zone(config) or "UTC"] * self.has_send_times

    def zones(self, raw: RawTable) -> np.ndarray:
        """Each customer's zone, or '': for each rule of quiet hours, and last for send times."""
        zones = np.empty((raw.rows, len(self.sources)), object)
        for position, source in enumerate(self.sources):
            zones[:, position] = _read_zones(raw, source) if isinstance(source, Column) else source
        return zones

    def allowed(self, zones: np.ndarray, at: int, at_once: bool = False) -> np.ndarray:
        """For decisions at that time; or, with `at_once`, for what goes out then. [n, slots]"""
        kinds: dict[tuple[str, ...], int] = {}
        if not self.sources:
            return np.tile(self._allowed_in((), at, at_once), (len(zones), 1))
        which = [kinds.setdefault(row, len(kinds)) for row in zip(*zones.T.tolist(), strict=True)]
        masks = np.array([self._allowed_in(row, at, at_once) for row in kinds], bool)
        return masks.reshape(-1, len(self._clock_of))[which]

    def _allowed_in(self, zones: Sequence[str], at: int, at_once: bool) -> np.ndarray:
        """With no zone it may be night, and a send time means nothing."""
        allowed, moments = np.ones(len(self._clock_of), bool), [at] * (1 + len(self._clocks))
        if self._clocks and not at_once:
            moments[1:] = [next_time(at, clock, zones[-1] or "UTC") for clock in self._clocks]
            allowed[self._clock_of > 0] = bool(zones[-1])
        for slots, start, until in self._dates:
            if any(is_out := [not start <= moment < until for moment in moments]):
                allowed &= ~(slots & np.array(is_out)[self._clock_of])
        for (slots, rule), zone in zip(self._quiet, zones, strict=False):
            is_quiet = [
                not zone or _is_within(time_of_day(moment, zone), rule.start, rule.until)
                for moment in moments
            ]
            if any(is_quiet):
                allowed &= ~(slots & np.array(is_quiet)[self._clock_of])
        return allowed


def _is_within(clock: str, start: str, until: str) -> bool:
    return start <= clock < until if start < until else not until <= clock < start


def _read_zones(raw: RawTable, source: Column) -> np.ndarray:
    texts = raw.coded(source.column)
    names = [time_zones().get(text.casefold()) if text else "" for text in texts.categories]
    raw.refuse(
        np.array([name is None for name in names], bool)[texts.codes],
        source.column,
        "is not a time zone. Write a name such as Europe/Paris, or leave it blank if unknown.",
    )
    return np.array(names, object)[texts.codes]
