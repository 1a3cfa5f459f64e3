"""The ledger's decisions whose outcome window has closed, each with what it earned."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from journeys.config import DAY, Config, Data, microseconds
from journeys.decisions.running import running_in_rows, with_columns
from journeys.errors import InputError
from journeys.events.history import Ordered
from journeys.io.column_spec import ColumnSpec
from journeys.io.raw_table import RawTable
from journeys.monitoring.gaps import gaps, overdue_from, silent_days
from journeys.serving.ledger import Ledger

_KEPT = ["decision_id", "customer", "time", "action", "cost", "propensity", "pathway", "setting_id"]
_KEPT += ["delivered"]
_METRIC = "metric "  # and then its name, among the rows' columns


@dataclass(frozen=True)
class Matured:
    """`rows` is sorted by customer and time, and `features` is on its index."""

    rows: pd.DataFrame  # the ledger's columns, and `who`, `allowed`, `reward`, `ended`, `answered`
    # and `before_gap`, where the customer's next decision was left out. With parts, see `_of_parts`
    features: pd.DataFrame
    window: int
    waiting: int  # decisions whose window is still open, or whose outcomes are overdue
    stray: int  # outcomes that fall in no decision's window
    overdue: int = 0
    unrecorded: Sequence[int] = ()  # the starts of earlier periods that lack their outcomes
    ended_earlier: Sequence[int] = ()  # who ended before their first decision, as after pruning

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def period_length(self) -> int:
        return min(max(self.window, DAY), 7 * DAY)

    @cached_property
    def elapsed(self) -> np.ndarray:
        """Whole periods since the first decision. A plan that runs a little early is on time."""
        time = self.rows.time.to_numpy()
        return ((time - time.min()) / self.period_length + 0.25).astype(int)

    @cached_property
    def period(self) -> np.ndarray:
        """Numbered from 0, over those that hold a decision."""
        return np.unique(self.elapsed, return_inverse=True)[1]

    @cached_property
    def starts(self) -> np.ndarray:
        """Each period's first moment."""
        return self.rows.time.groupby(self.period).min().to_numpy()

    @cached_property
    def profit(self) -> np.ndarray:
        return (self.rows.reward - self.rows.cost).to_numpy()

    @property
    def has_outcomes(self) -> bool:
        """Some reward, or else zeros that were mostly recorded as such."""
        return bool(self.rows.reward.any() or self.rows.answered.mean() > 0.5)

    @property
    def answered(self) -> tuple[np.ndarray, np.ndarray]:
        """By period: its decisions, and those of them with an outcome."""
        return np.bincount(self.period), np.bincount(self.period, self.rows.answered)

    def only_recorded(self) -> Self:
        """Without the periods whose outcomes seem to be missing. Their decisions go on waiting."""
        if not len(self):
            return self
        first_overdue = overdue_from(*self.answered)
        missing = gaps(*(each[:first_overdue] for each in self.answered))
        late = self.period >= first_overdue
        out = late | np.isin(self.period, missing)
        silent = self._silent() & ~out
        if not (out := out | silent).any():
            return self
        silent_starts = self.rows.time[silent].groupby(self.period[silent]).min()
        return replace(
            self._without(out),
            waiting=self.waiting + int(out.sum()),
            overdue=int(late.sum()),
            unrecorded=sorted([*self.starts[missing].tolist(), *silent_starts.tolist()]),
        )

    def _silent(self) -> np.ndarray:
        time = self.rows.time.to_numpy()
        days, day = np.unique(((time - time.min()) / DAY + 0.25).astype(int), return_inverse=True)
        counts = np.bincount(day), np.bincount(day, self.rows.answered)
        return silent_days(days, *counts, self.period_length / DAY)[day]

    @cached_property
    def in_journeys(self) -> Self:
        """Less the rows that customers keep after they have ended, when nothing can be chosen."""
        rows = self.rows
        has_ended = rows.ended.groupby(rows.who).cumsum() > rows.ended
        has_ended |= rows.who.isin(self.ended_earlier)
        idle = (has_ended & (rows.allowed.map(len) == 1)).to_numpy(bool)
        return self._without(idle) if idle.any() else self

    def _without(self, out: np.ndarray) -> Self:
        rows = self.rows.assign(before_gap=self.rows.before_gap | np.append(out[1:], False))
        rows, features = (each[~out].reset_index(drop=True) for each in (rows, self.features))
        return replace(self, rows=rows, features=features)

    @cached_property
    def parts(self) -> pd.DataFrame:
        """A column of values for each part that any decision had."""
        if "parts" not in self.rows:
            return pd.DataFrame(index=self.rows.index)
        return pd.DataFrame(
            [each if isinstance(each, dict) else {} for each in self.rows.parts], self.rows.index
        )

    def raw(self, config: Config) -> RawTable:
        """A feature that a decision did not record is missing."""
        spec = ColumnSpec(config.state_columns, numbers=config.features.all_numbers)
        raw = RawTable.of(self.features.reindex(columns=list(spec.required)), spec, "the ledger")
        return with_columns(raw, self._days_left(config)) if config.features.running else raw

    def _days_left(self, config: Config) -> dict[str, np.ndarray]:
        """From the ledger's own sends. One that was not delivered never ran."""
        rows = self.rows
        action = pd.Index(config.actions).get_indexer(rows.action)
        action[(action < 0) | ~rows.delivered.fillna(True).to_numpy(bool)] = config.default_index
        named = [each if isinstance(each, dict) else {} for each in rows.get("parts", rows.action)]
        parts = {part: np.array([each.get(part) for each in named]) for part in config.part_columns}
        return running_in_rows(config, rows.who.to_numpy(), rows.time.to_numpy(), action, parts)[0]


def metric_in(rows: pd.DataFrame, data: Data, name: str) -> np.ndarray:
    """What each of `Matured.rows` added to a metric."""
    added = rows.get(_METRIC + name, pd.Series(0.0, rows.index))
    role = data.role_of_metric(name)  # then an outcome need not say it twice
    return (added.where(added != 0, rows[role].astype(float)) if role else added).to_numpy(float)


def outcome_window(config: Config, cure: str) -> int:
    data = config.data
    window = (
        data.outcome_window or data.attribution_window or (data.schedule and data.schedule.every)
    )
    if not window:
        raise InputError(f"Nothing says how long a decision's outcomes take to come in. {cure}")
    return microseconds(window)


def read_matured(ledger: Ledger, at: int, window: int, rankings: bool = False) -> Matured:
    """Outcomes count if they happened by `at`, whenever they were recorded.

    With `rankings`, it reads those instead, each as its first item with the rewards of all.
    """
    parts, features = [], []
    for frame in ledger.decisions(until=pd.Timestamp(at + 1, unit="us")):
        frame = frame[frame.position == int(rankings)]
        cost = frame.cost.where(frame.delivered.fillna(True), 0.0)
        parts.append(frame[_KEPT].assign(allowed=frame.allowed, cost=cost, **_of_parts(frame)))
        features.append(pd.DataFrame(frame.features.tolist(), frame.index))
    rows = pd.concat(parts, ignore_index=True)
    who, customers = pd.factorize(rows.customer, sort=True)
    rows = rows.assign(who=who, time=as_moments(rows.time), reward=0.0, ended=False)
    rows = rows.sort_values(["who", "time"], kind="stable")

    timeline, ids = Ordered(rows.who.to_numpy(), rows.time.to_numpy()), pd.Index(rows.decision_id)
    reward, stray, metrics = np.zeros(len(rows)), 0, dict[str, np.ndarray]()
    ended, answered = np.zeros(len(rows), bool), np.zeros(len(rows), bool)
    ended_earlier: list[str] = []
    for outcomes in ledger.outcomes():
        outcomes = outcomes[outcomes.time.isna() | (as_moments(outcomes.time) <= at)]
        time = as_moments(outcomes.time.fillna(outcomes.received))
        named = outcomes.decision_id.notna().to_numpy()
        latest = timeline.latest_by(customers.get_indexer(outcomes.customer), time)
        row = np.where(named, ids.get_indexer(outcomes.decision_id), latest)
        counted = (row >= 0) & (named | (time < np.append(timeline.time, 0)[row] + window))
        reward += np.bincount(row[counted], outcomes.reward[counted], len(rows))
        # Deliveries and opens come by another way than sales, and must not hide a lost export.
        is_report = outcomes.delivered.notna() | outcomes.metrics.astype(bool)
        is_report &= (outcomes.reward == 0) & ~outcomes.ended
        answered[row[counted & ~is_report.to_numpy(bool)]] = True
        ended[row[(row >= 0) & outcomes.ended.to_numpy()]] = True
        ended_earlier += outcomes.customer[outcomes.ended & (row < 0) & (latest < 0)].tolist()
        # Like an ending, it counts whenever it came.
        measured = (row >= 0) & outcomes.metrics.astype(bool).to_numpy()
        for name, added in pd.DataFrame(outcomes.metrics[measured].tolist()).fillna(0).items():
            key = f"{_METRIC}{name}"
            metrics[key] = metrics.get(key, 0) + np.bincount(row[measured], added, len(rows))
        stray += int((~counted & ~named & (outcomes.reward != 0)).sum())

    rows = rows.assign(reward=reward.round(9), ended=ended, answered=answered, before_gap=False)
    rows = rows.assign(**metrics)[timeline.time + window <= at]
    known = pd.concat(features, ignore_index=True).loc[rows.index].reset_index(drop=True)
    closed = Matured(rows.reset_index(drop=True), known, window, len(reward) - len(rows), stray)
    return replace(closed, ended_earlier=customers.get_indexer(ended_earlier)).only_recorded()


def _of_parts(frame: pd.DataFrame) -> dict[str, object]:
    """`propensity` becomes the action's own, and `joint` that of the action with its parts."""
    if frame.allowed_values.isna().all():
        return {}
    own = [chances[action] for chances, action in zip(frame.chances, frame.action, strict=True)]
    values = {name: frame[name] for name in ("parts", "allowed_values")}
    return values | {"propensity": own, "joint": frame.propensity}


def as_moments(times: pd.Series) -> np.ndarray:
    return times.dt.tz_localize(None).to_numpy("datetime64[us]").astype(np.int64)
