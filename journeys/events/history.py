"""Features as of a moment, from the events strictly before it. Training and scoring share this."""

from functools import cached_property

import numpy as np
import pandas as pd

from journeys.config import DAY, Config, History, microseconds
from journeys.config.features import OTHER_KINDS
from journeys.events.cast import NO_ACTION, OTHER_ACTION
from journeys.events.clock import Clock
from journeys.events.columns import filter_columns, history_column, is_last_action
from journeys.events.kinds import Kinds, named_kinds
from journeys.events.sent_parts import selected
from journeys.io.names import text_form
from journeys.io.times import local
from journeys.maths.lags import position_within

_WEEKDAYS = np.array(["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"], object)
ANOTHER = "(another)"  # the last action, where the catalogue lacks it
FADED_DECIMALS = 6
_DECIMALS = 9  # hides the rounding that a difference of running totals leaves


class Ordered:
    """Moments that are sorted by customer and time."""

    def __init__(self, who: np.ndarray, time: np.ndarray) -> None:
        self.who, self.time = who, time
        self._distinct = np.unique(time)
        self._keys = self._key(who, time)

    def _key(self, who: np.ndarray, time: np.ndarray | int) -> np.ndarray:
        return who * (len(self._distinct) + 1) + np.searchsorted(self._distinct, time)

    def position(self, who: np.ndarray, time: np.ndarray | int) -> np.ndarray:
        """How many moments belong to earlier customers, or to this one strictly before `time`."""
        return np.searchsorted(self._keys, self._key(who, time))

    def latest_by(self, who: np.ndarray, time: np.ndarray) -> np.ndarray:
        """The customer's last moment at or before `time`, or -1."""
        found = self.position(who, time + 1) - 1
        return np.where(np.append(self.who, -1)[found] == who, found, -1)


def derive(
    config: Config, kinds: Kinds, events: pd.DataFrame, who: np.ndarray, time: np.ndarray
) -> dict[str, np.ndarray]:
    """Each history and calendar feature, for these customers at these moments."""
    past = Histories(config, kinds, events, who, time)
    features = {name: past.measure(each) for name, each in (config.features.history or {}).items()}
    for name in config.features.calendar:
        clock = local(time, config.data.time_zone).dt
        features[name] = clock.hour.to_numpy() if name == "hour" else _WEEKDAYS[clock.day_of_week]
    return features


class Histories:
    """Some customers' events before some moments. The searches are made once, for all features."""

    def __init__(
        self, config: Config, kinds: Kinds, events: pd.DataFrame, who: np.ndarray, time: np.ndarray
    ) -> None:
        self._config, self._kinds, self._events = config, kinds, events
        self._who, self._time = who, time
        self._all = Ordered(events.who.to_numpy(), events.time.to_numpy())
        self._start, self._end = np.searchsorted(self._all.who, who), self._all.position(who, time)
        self._windows: dict[str, np.ndarray] = {}

    def measure(self, feature: History) -> np.ndarray:
        """With no events in the window, a count or a sum is 0 and other measures are missing."""
        counted, values = self._events_of(feature)
        who, time = self._all.who[counted], self._all.time[counted]
        before = np.insert(counted.cumsum(), 0, 0)
        start, end = before[self._start], before[self._end]
        first = before[self._opening(feature.over)] if feature.over else start
        count, last = end - first, np.where(end > first, end - 1, -1)
        if feature.half_life or feature.days_since:
            age = np.where(count > 0, self._time - np.append(time, 0)[last], 0)
            if not feature.half_life:
                return np.where(count > 0, age / DAY, np.nan)
            life = microseconds(feature.half_life)
            sums = _fading_sums(who, time, values if feature.sum else np.ones(len(who)), life)
            return (np.append(sums, 0)[last] * np.exp2(age / -life)).round(FADED_DECIMALS) + 0.0
        if feature.days_since_first:
            return np.where(count > 0, (self._time - np.append(time, 0)[first]) / DAY, np.nan)
        if feature.count:
            return count
        if feature.last:
            # Among events at one instant the largest wins, whatever their kinds and other columns.
            ranks = pd.factorize(values, sort=True)[0]
            return np.append(values[np.lexsort((ranks, time, who))], np.nan)[last]
        # Totals run within each customer, so that nobody else's events touch even the rounding.
        running = np.insert(pd.Series(values).groupby(who).cumsum().to_numpy(), 0, 0)
        total = running[end] * (end > start) - running[first] * (first > start)
        total = total.round(_DECIMALS) + 0.0
        return total if feature.sum else total / np.where(count > 0, count, np.nan)

    def _opening(self, over: str) -> np.ndarray:
        if over not in self._windows:
            opens = Clock.of(self._config.data).shifted(self._time, -microseconds(over))
            self._windows[over] = self._all.position(self._who, opens)
        return self._windows[over]

    @cached_property
    def _answered(self) -> np.ndarray:
        """For each event, the row of the latest send before it; -1 if that is too old."""
        data, who, time = self._config.data, self._all.who, self._all.time
        sent = np.isin(self._events.kind, self._kinds.codes(data.sends))
        latest = Ordered(who[sent], time[sent]).latest_by(who, time)
        within = answer_window(self._config)
        is_recent = (latest >= 0) & (time - np.append(time[sent], 0)[latest] < within)
        return np.where(is_recent, np.append(np.flatnonzero(sent), 0)[latest], -1)

    @cached_property
    def _is_unnamed(self) -> np.ndarray:
        return ~np.isin(self._events.kind, self._kinds.codes(named_kinds(self._config)))

    def _events_of(self, feature: History) -> tuple[np.ndarray, np.ndarray]:
        """Which events the feature counts, and their values."""
        config, events, actions = self._config, self._events, list(self._config.actions)
        counted, action = np.ones(len(events), bool), events.action.to_numpy()
        if feature.kinds:
            counted &= np.isin(events.kind, self._kinds.codes(feature.kinds))
        if OTHER_KINDS in feature.kinds:
            counted |= self._is_unnamed
        if feature.action:
            counted &= selected(config, events, feature.action)
        if feature.after:
            counted &= np.append(selected(config, events, feature.after), False)[self._answered]
        for wanted, value in filter_columns(feature).items():
            counted &= (events[wanted.stored] == text_form(value)).to_numpy(bool, na_value=False)
        if is_last_action(config, feature):
            counted &= action != NO_ACTION
            names = np.array([*actions, ANOTHER], object)
            return counted, names[np.where(action == OTHER_ACTION, -1, action)[counted]]
        if column := history_column(config, feature):
            counted &= events[column.stored].notna().to_numpy()
            kind = float if column.is_number else object
            return counted, events[column.stored][counted].to_numpy(kind)
        return counted, np.zeros(0)


def answer_window(config: Config) -> int:
    """How long after a send an event still counts as `after` it."""
    every = config.data.schedule.every if config.data.schedule else None
    return microseconds(config.data.attribution_window or every or "7d")


def _fading_sums(
    who: np.ndarray, time: np.ndarray, values: np.ndarray, half_life: int
) -> np.ndarray:
    """Just after each event. Each pass doubles how many earlier events a sum holds."""
    sums, rows, lag = values.astype(float), np.arange(len(values)), 1
    position = position_within(who)
    while len(rows := rows[position[rows] >= lag]):
        sums[rows] += sums[rows - lag] * np.exp2((time[rows - lag] - time[rows]) / half_life)
        lag *= 2
    return sums
