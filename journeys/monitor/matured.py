"""The ledger's decisions whose outcome window has closed, each with what it earned."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from journeys.config import DAY, Config, microseconds
from journeys.data.events.history import Ordered
from journeys.data.sheet import Sheet, Wanted
from journeys.decide.ledger import Ledger
from journeys.errors import InputError

SURELY_SOME = 20  # outcomes; where so many were expected, none is no accident
_KEPT = ["decision_id", "customer", "time", "action", "cost", "propensity", "pathway", "setting_id"]


@dataclass(frozen=True)
class Matured:
    """`rows` is sorted by customer and time, and `features` is on its index."""

    rows: pd.DataFrame  # the ledger's columns, and `who`, `allowed`, `reward` and `ended`
    features: pd.DataFrame
    window: int
    waiting: int  # decisions whose window is still open, or whose outcomes are overdue
    stray: int  # outcomes that fall in no decision's window
    overdue: int
    has_outcomes: bool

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

    def sheet(self, config: Config) -> Sheet:
        """A feature that a decision did not record is missing."""
        wanted = Wanted(config.state_columns, numbers=config.features.all_numbers)
        return Sheet.of(self.features.reindex(columns=list(wanted.required)), wanted, "the ledger")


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
        parts.append(frame[_KEPT].assign(allowed=frame.allowed))
        features.append(pd.DataFrame(frame.features.tolist(), frame.index))
    rows = pd.concat(parts, ignore_index=True)
    who, customers = pd.factorize(rows.customer, sort=True)
    rows = rows.assign(who=who, time=as_moments(rows.time), reward=0.0, ended=False)
    rows = rows.sort_values(["who", "time"], kind="stable")

    timeline, ids = Ordered(rows.who.to_numpy(), rows.time.to_numpy()), pd.Index(rows.decision_id)
    reward, (ended, answered), stray = np.zeros(len(rows)), np.zeros((2, len(rows)), bool), 0
    for outcomes in ledger.outcomes():
        outcomes = outcomes[outcomes.time.isna() | (as_moments(outcomes.time) <= at)]
        time = as_moments(outcomes.time.fillna(outcomes.received))
        named = outcomes.decision_id.notna().to_numpy()
        latest = timeline.latest_by(customers.get_indexer(outcomes.customer), time)
        row = np.where(named, ids.get_indexer(outcomes.decision_id), latest)
        counted = (row >= 0) & (named | (time < np.append(timeline.time, 0)[row] + window))
        reward += np.bincount(row[counted], outcomes.reward[counted], len(rows))
        answered[row[counted]] = True
        ended[row[(row >= 0) & outcomes.ended.to_numpy()]] = True
        stray += int((~counted & ~named & (outcomes.reward != 0)).sum())

    closed = timeline.time + window <= at
    overdue = closed & _awaits_outcomes(timeline.time, answered & closed, closed, window)
    rows = rows.assign(reward=reward.round(9), ended=ended)[closed & ~overdue]
    known = pd.concat(features, ignore_index=True).loc[rows.index].reset_index(drop=True)
    has_outcomes = bool(answered[closed].any())
    counts = len(reward) - len(rows), stray, int(overdue.sum())
    return Matured(rows.reset_index(drop=True), known, window, *counts, has_outcomes)


def _awaits_outcomes(
    time: np.ndarray, answered: np.ndarray, closed: np.ndarray, window: int
) -> np.ndarray:
    """A missed export would pass for a collapse in response, and wipe out what was learned."""
    if not answered.any():
        return np.zeros(len(time), bool)
    last = time[answered].max()
    rate = answered[(time > last - window) & (time <= last)].mean()
    return (time > last) & (rate * (closed & (time > last)).sum() >= SURELY_SOME)


def as_moments(times: pd.Series) -> np.ndarray:
    return times.dt.tz_localize(None).to_numpy("datetime64[us]").astype(np.int64)
