"""The schedule's times, as microseconds since 1970."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from journeys.config import DAY, Data, microseconds
from journeys.config.events import Schedule
from journeys.errors import InputError, quoted
from journeys.io.times import in_zone, local

MAX_SCHEDULED = 20_000  # decision times in one schedule
LONG_AGO = -(2**62)
NEVER = 2**62  # in microseconds: later than any real time


@dataclass(frozen=True)
class Clock:
    schedule: Schedule
    zone: str | None
    unit: str | None  # set where the schedule counts in numbers and not in dates

    @classmethod
    def of(cls, data: Data) -> Self:
        assert data.schedule, "the config's checks require one with events"
        times = filter(None, [data.schedule.until, data.schedule.start, *data.schedule.at])
        numbered = _number(next(times, "")) is not None
        return cls(data.schedule, data.time_zone, data.time_unit if numbered else None)

    @cached_property
    def until(self) -> int:
        until = self.schedule.until
        return self.moment(until, "data.schedule.until") if until else NEVER

    @cached_property
    def start(self) -> int:
        if self.schedule.at:
            return int(self._listed()[0])
        if not self.schedule.start:
            return LONG_AGO
        start = self.moment(self.schedule.start, "data.schedule.from")
        if start >= self.until:
            raise InputError("data.schedule: `from` is not before `until`. Correct one of them.")
        return start

    @cached_property
    def bounds(self) -> np.ndarray:
        """The scheduled decisions whose periods the log covers whole, and the last one's end."""
        if self.schedule.at:
            return np.append(self._listed(), self.until)
        if not self.schedule.every:
            return np.zeros(0, np.int64)
        step = microseconds(self.schedule.every)
        if (count := (self.until - self.start) // step) > MAX_SCHEDULED:
            raise InputError(
                f"data.schedule has {count:,} times, and the limit is {MAX_SCHEDULED:,}. Lengthen "
                "`every`, or decide at `triggers`."
            )
        bounds = self.shifted(np.full(count + 2, self.start), step, np.arange(count + 2))
        if (bounds <= self.until).sum() < 2:
            raise InputError(
                "data.schedule: no whole period fits between `from` and `until`. Shorten `every`, "
                "or move `until`."
            )
        return bounds[bounds <= self.until]

    def check(self) -> None:
        """Finds the schedule's mistakes before any file is read."""
        cure = "To begin a programme without learning from this log, use `journeys start`."
        if self.schedule.every and not self.schedule.start:
            raise InputError(f"data.schedule: add `from`: the time of the first decision. {cure}")
        if not self.schedule.until:
            raise InputError(
                f"data.schedule: add `until`: the time up to which the log is complete. {cure}"
            )
        _ = self.start, self.bounds

    def moment(self, time: str | float | datetime, key: str) -> int:
        """One time from the config or from a caller."""
        number = None if isinstance(time, datetime) else _number(time)
        if number is not None and self.unit and abs(number * microseconds(self.unit)) < NEVER:
            return round(number * microseconds(self.unit))
        try:
            if number is None and not self.unit:
                date = time if isinstance(time, datetime) else datetime.fromisoformat(str(time))
                return int(self._moments(pd.Series([date]))[0])
        except (ValueError, OverflowError):
            pass
        like = (
            "a number, like the schedule's"
            if self.unit
            else "a date such as 2026-03-30 or 2026-03-30T09:00; numbers need `data.time_unit`"
        )
        raise InputError(f"{key}: {quoted(time)} is not a time. Write {like}.")

    def shifted(self, moments: np.ndarray, length: int, times: np.ndarray | int = 1) -> np.ndarray:
        """Whole days keep the local hour, so a week after Monday 09:00 is always Monday 09:00."""
        if not self.zone or self.unit or length % DAY:
            return moments + length * times
        wall = local(moments, self.zone).dt.tz_localize(None)
        return self._moments(wall + pd.to_timedelta(length * times, "us"))

    def midnights(self, moments: np.ndarray) -> np.ndarray:
        """The start of each moment's day."""
        if not self.zone or self.unit:
            return moments - moments % DAY
        return self._moments(local(moments, self.zone).dt.tz_localize(None).dt.normalize())

    def shown(self, moments: np.ndarray) -> pd.Series:
        """As the schedule writes them."""
        if self.unit:
            return pd.Series(moments / microseconds(self.unit))
        return local(moments, self.zone)

    def text(self, moment: int) -> str:
        return str(self.shown(np.array([moment]))[0]).removesuffix(" 00:00:00").removesuffix(".0")

    def _moments(self, times: pd.Series) -> np.ndarray:
        return (
            in_zone(times, self.zone).dt.tz_convert(UTC).dt.as_unit("us").astype("int64").to_numpy()
        )

    def _listed(self) -> np.ndarray:
        times = np.unique([self.moment(time, "data.schedule.at") for time in self.schedule.at])
        if times[-1] >= self.until:
            raise InputError(
                "data.schedule: `at` has a time that is not before `until`. Remove it."
            )
        return times


def _number(time: str | float) -> float | None:
    try:
        return number if math.isfinite(number := float(time)) else None
    except (ValueError, TypeError):
        return None
