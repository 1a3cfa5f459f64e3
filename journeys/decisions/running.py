"""Actions with a duration: how long each still runs at a decision, and what it closes meanwhile.

Every period keeps its row. One inside a run has the days left in its state, and the blocked actions
masked. So learners credit the run's rewards to the decision that began it, and a row with nothing
else open is no evidence about sending nothing.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from journeys.config import DAY, Config, microseconds
from journeys.config.actions import Selection
from journeys.errors import InputError, quoted
from journeys.io.raw_table import RawTable
from journeys.maths.lags import position_within

_MOST_BLOCKED, _FEW = 0.02, 5  # of the sends, and in all: no more may have been taken when closed
_ONE_STEP = ("bandit", "contextual")


class Runs(NamedTuple):
    """One entry for each send of an action with a duration, sorted by customer and time."""

    who: np.ndarray
    sent: np.ndarray
    start: np.ndarray  # the time of its decision
    end: np.ndarray
    action: np.ndarray
    campaign: np.ndarray  # differs where sends of one action are known to be of different runs


def durations(config: Config) -> np.ndarray:
    """In microseconds; 0 for an action with none. [actions]"""
    return np.array(
        [microseconds(a.duration) if a.duration else 0 for a in config.actions.values()]
    )


def find_reminders(config: Config, runs: Runs, unit: int = 1) -> np.ndarray:
    """An action that blocks itself, and is logged again while it runs, is still the one run."""
    blocked = config.blocked
    blocks_itself = np.array([name in blocked.get(name, ()) for name in config.actions])
    keys = np.column_stack([runs.who, runs.action, runs.campaign])
    order = np.flatnonzero(blocks_itself[runs.action])
    order = order[np.lexsort(keys[order].T)]
    is_reminder = np.zeros(len(runs.who), bool)
    if not len(order):
        return is_reminder
    position = position_within(np.diff(keys[order], axis=0, prepend=-1).any(1).cumsum())
    start, until = runs.start[order], runs.end[order]
    for rows in np.split(np.argsort(position, kind="stable"), np.bincount(position).cumsum())[1:]:
        within = rows[_in_units(until[rows - 1] - start[rows], unit) > 0]
        is_reminder[order[within]], until[within] = True, until[within - 1]
    return is_reminder


def days_left(
    config: Config,
    runs: Runs,
    among: Callable[[Selection], np.ndarray],
    who: np.ndarray,
    time: np.ndarray,
    unit: int = 1,
) -> dict[str, np.ndarray]:
    """Each of `Config.running`, from the sends strictly before each moment, in whole `unit`s.

    `among` says which of the runs a feature follows.
    """
    asked = pd.DataFrame({"who": who, "time": time}, dtype=np.int64).sort_values("time")
    sends = pd.DataFrame({"who": runs.who, "time": runs.sent}, dtype=np.int64).reset_index()
    sends = sends.sort_values("time", kind="stable")
    found = pd.merge_asof(asked, sends, on="time", by="who", allow_exact_matches=False)
    latest = np.empty(len(who), int)
    latest[asked.index] = found["index"].fillna(-1)
    features, over = {}, time.min(initial=0)
    for name, running in config.running.items():
        ends = pd.Series(np.where(among(running.of), runs.end, over)).groupby(runs.who).cummax()
        left = _in_units(np.append(ends, over)[latest] - time, unit)
        features[name] = (left.clip(min=0) * (unit / DAY)).round(6)
    return features


def running_in_rows(
    config: Config,
    who: np.ndarray,
    time: np.ndarray,
    action: np.ndarray,
    parts: Mapping[str, np.ndarray],
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """For decisions in any order: the days left, and the rows that only continue a run."""
    order = np.lexsort((time, who))
    gaps = np.diff(time[order])[np.diff(who[order]) == 0]
    # Rows bear the times at which jobs happened to run, so a run ends at the nearest decision.
    unit = int(np.clip(np.median(gaps) if len(gaps) else DAY, 1, DAY))
    length = durations(config)
    rows = order[length[action[order]] > 0]
    end = time[rows] + length[action[rows]]
    runs = Runs(who[rows], time[rows], time[rows], end, action[rows], 0 * rows)
    is_reminder = np.zeros(len(who), bool)
    is_reminder[rows] = find_reminders(config, runs, unit)

    def among(selection: Selection) -> np.ndarray:
        if isinstance(selection, dict):
            fits = [pd.Index(parts[part][rows]).isin(each) for part, each in selection.items()]
        else:
            fits = [np.isin(list(config.actions), selection)[runs.action]]
        return np.asarray(np.logical_and.reduce([*fits, ~is_reminder[rows]]))

    return days_left(config, runs, among, who, time, unit), is_reminder


def with_columns(raw: RawTable, features: Mapping[str, np.ndarray]) -> RawTable:
    """A column that the table has already may know of runs that began before its rows."""
    given = {name: raw.numbers(name) for name in features if name in raw.columns}
    longest = {name: np.fmax(each, given.get(name, 0)) for name, each in features.items()}
    return replace(raw, columns={**raw.columns, **{k: pd.Series(v) for k, v in longest.items()}})


def refuse_misfit(raw: RawTable, config: Config, action: np.ndarray, is_open: np.ndarray) -> None:
    """`is_open` is what the running actions leave open in each row."""
    names = list(config.actions)
    against = ~is_open[np.arange(raw.rows), action]
    sends = int((action != config.default_index).sum())
    if against.sum() > max(_FEW, _MOST_BLOCKED * sends):
        row = int(against.argmax())
        raise InputError(
            f"{raw.place(row)}: {quoted(names[action[row]])} was sent while an action that blocks "
            f"it was running, as were {against.sum():,} of {sends:,} sends in all. So the log did "
            "not keep to `duration`. Shorten that; or, if offers may overlap, list beside it only "
            "the actions that it closes, as in `blocks: []`."
        )
    if config.discount == 0 or config.learner in _ONE_STEP:
        for name in config.features.running:
            if name in raw.columns and (inside := raw.numbers(name) > 0).any():
                raise InputError(
                    f"{raw.place(int(inside.argmax()))}: this decision falls within an action's "
                    "`duration`, and a model that looks one decision ahead would not credit the "
                    "action with it. Use a `discount` above 0, and `learner: dqn` or `table`."
                )


def while_running(
    propensity: np.ndarray, config: Config, action: np.ndarray, is_open: np.ndarray
) -> np.ndarray:
    """With nothing else open the default was certain. Fixed propensities need all to be open."""
    if isinstance(config.data.propensity, dict):
        propensity = np.where(is_open.all(1), propensity, np.nan)
    is_forced = (is_open.sum(1) == 1) & (action == config.default_index)
    return np.where(is_forced & bool(config.data.propensity), 1, propensity)


def _in_units(length: np.ndarray, unit: int) -> np.ndarray:
    return (length + unit // 2) // unit
