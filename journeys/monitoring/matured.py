"""The ledger's decisions whose outcome window has closed, each with what it earned."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from journeys.config import Config, Data, microseconds
from journeys.decisions.running import running_in_rows, with_columns
from journeys.errors import InputError
from journeys.io.column_spec import ColumnSpec
from journeys.io.raw_table import RawTable
from journeys.monitoring.gaps import Unrecorded
from journeys.monitoring.sums import METRIC, LedgerSums, parts_in

HALF_LIVES = 8  # after which a decision is forgotten


@dataclass(frozen=True)
class Matured:
    """The `sums` of all of them, and the `rows` of those that are remembered, up to a limit.

    `rows` is sorted by customer and time, and `features` is on its index.
    """

    rows: pd.DataFrame  # the ledger's columns, and `who`, `allowed`, `reward`, `ended`, `answered`,
    # `elapsed` periods, `idle` once nothing can be chosen after an ending, and `before_gap`, where
    # the customer's next decision was left out. With parts, `propensity` is the action's own, and
    # `joint` that of the action with its parts
    features: pd.DataFrame
    sums: LedgerSums
    window: int
    waiting: int  # decisions whose window is still open, or whose outcomes are overdue
    stray: int  # outcomes that fall in no decision's window
    unrecorded: Unrecorded
    is_pruned: bool

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def period(self) -> np.ndarray:
        """Numbered from 0, over those of the whole ledger that hold a decision."""
        return np.searchsorted(self.sums.periods, self.rows.elapsed)

    @property
    def starts(self) -> np.ndarray:
        return self.sums.starts

    @property
    def has_outcomes(self) -> bool:
        return self.sums.has_outcomes

    @cached_property
    def in_journeys(self) -> Self:
        """Less the rows that customers keep after they have ended, when nothing can be chosen."""
        if not (idle := self.rows.idle.to_numpy(bool)).any():
            return self
        rows, features = (
            each.reset_index(drop=True) for each in (without(self.rows, idle), self.features[~idle])
        )
        return replace(self, rows=rows, features=features)

    @cached_property
    def parts(self) -> pd.DataFrame:
        return parts_in(self.rows)

    def raw(self, config: Config) -> RawTable:
        raw = as_raw(self.features, config)
        return with_columns(raw, self._days_left(config)) if config.features.running else raw

    def _days_left(self, config: Config) -> dict[str, np.ndarray]:
        """From the ledger's own sends. One that was not delivered never ran."""
        rows = self.rows
        action = pd.Index(config.actions).get_indexer(rows.action)
        action[(action < 0) | ~rows.delivered.fillna(True).to_numpy(bool)] = config.default_index
        named = [each if isinstance(each, dict) else {} for each in rows.get("parts", rows.action)]
        parts = {part: np.array([each.get(part) for each in named]) for part in config.part_columns}
        return running_in_rows(config, rows.who.to_numpy(), rows.time.to_numpy(), action, parts)[0]


def without(rows: pd.DataFrame, out: np.ndarray) -> pd.DataFrame:
    return rows.assign(before_gap=rows.before_gap | np.append(out[1:], False)[: len(out)])[~out]


def as_raw(features: pd.DataFrame, config: Config) -> RawTable:
    """A feature that a decision did not record is missing."""
    spec = ColumnSpec(config.state_columns, numbers=config.features.all_numbers)
    return RawTable.of(features.reindex(columns=list(spec.required)), spec, "the ledger")


def metric_in(rows: pd.DataFrame, data: Data, name: str) -> np.ndarray:
    """What each of `Matured.rows` added to a metric."""
    added = rows.get(METRIC + name, pd.Series(0.0, rows.index))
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


def as_moments(times: pd.Series) -> np.ndarray:
    return times.dt.tz_localize(None).to_numpy("datetime64[us]").astype(np.int64)
