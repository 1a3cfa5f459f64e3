"""Whether the customers, or their response to an action, have changed."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor

from journeys.data.encoder import CategoryCode, Encoder
from journeys.maths.samples import some_rows
from journeys.monitor.matured import Matured

_LOOK_BACK = 26  # periods
_LEAST_ROWS = 40  # of an action, on each side of a change
_SURE = 4.5  # standard errors; many actions and moments are tried, every week
_LARGE = 0.2  # of the action's mean outcome
_SHIFTED = 0.2  # population stability index


class FeatureDrift(NamedTuple):
    feature: str
    stability_index: float


class ResponseDrift(NamedTuple):
    moment: int  # the first decision after the change
    action: str
    outcome: str  # "reward" or "ended"
    change: float  # a decision, for like customers: all who got it, or the half that shows it most


def feature_drift(matured: Matured, encoder: Encoder, values: np.ndarray) -> Iterator[FeatureDrift]:
    """The last period against all before it, less what sampling alone would show."""
    recent = matured.period == matured.period.max()
    for code, column in zip(encoder.codes, values.T, strict=True) if not recent.all() else ():
        if isinstance(code, CategoryCode) or np.isnan(column).all():
            bins = np.nan_to_num(column).clip(-1, 20).astype(int) + 1
        else:
            edges = np.unique(np.nanquantile(column, np.arange(1, 10) / 10))
            above = np.searchsorted(edges, column, "left") + np.searchsorted(edges, column, "right")
            bins = np.where(np.isnan(column), 0, above + 1)
        used, bins = np.unique(bins, return_inverse=True)
        now, before = (
            np.bincount(bins[rows], minlength=len(used)) + 0.5 for rows in (recent, ~recent)
        )
        noise = len(used) * (1 / now.sum() + 1 / before.sum())
        now, before = now / now.sum(), before / before.sum()
        if (index := float((now - before) @ np.log(now / before))) > _SHIFTED + 3 * noise:
            yield FeatureDrift(code.name, index)


def response_drift(
    matured: Matured, encoder: Encoder, values: np.ndarray, since: int | None
) -> list[ResponseDrift]:
    """The clearest change since the last known one, with each action that it touched.

    Outcomes are compared after allowing for the features, so that a policy which picks other
    customers, or customers who move on, are no change in response.
    """
    rows, period = matured.rows, matured.period
    recent = (period > period.max() - _LOOK_BACK) & (rows.time.to_numpy() >= (since or -np.inf))
    some = np.flatnonzero(recent)[some_rows(recent.sum(), 200_000)]
    if len(some) < 2 * _LEAST_ROWS or np.ptp(period[some]) == 0:
        return []
    action, names = pd.factorize(rows.action.to_numpy()[some], sort=True)
    inputs = np.column_stack([np.nan_to_num(values[some], nan=-1e300), np.minimum(action, 250)])
    few_levels = [isinstance(code, CategoryCode) and code.width < 250 for code in encoder.codes]
    found: dict[int, list[tuple[float, ResponseDrift]]] = {}
    for name in ("reward", "ended"):
        outcome = rows[name].to_numpy(float)[some]
        if not outcome.std():
            continue
        if outcome.any():  # a few giant orders are no trend
            cap = np.quantile(np.abs(outcome[outcome != 0]), 0.99)
            outcome = outcome.clip(-cap, cap)
        trees = HistGradientBoostingRegressor(
            max_iter=40,
            learning_rate=0.2,
            max_leaf_nodes=16,
            min_samples_leaf=20,
            categorical_features=[*few_levels, True],
            early_stopping=False,
        )
        fitted = some_rows(len(some), 50_000)
        expected = trees.fit(inputs[fitted], outcome[fitted]).predict(inputs)
        for position, label in enumerate(names):
            own = action == position
            shifts = _shifts_of_action(period[some][own], expected[own], outcome[own])
            for first, (sureness, change) in shifts.items():
                drift = ResponseDrift(int(matured.starts[first]), label, name, change)
                found.setdefault(first, []).append((sureness, drift))
    clearest = max(found.values(), key=lambda each: sum(z**2 for z, _ in each), default=[])
    return [drift for _, drift in clearest]


def _shifts_of_action(
    period: np.ndarray, expected: np.ndarray, outcome: np.ndarray
) -> dict[int, tuple[float, float]]:
    """Also among its likelier and its less likely takers, since tastes that swap cancel out."""
    likelier, shifts = expected > np.median(expected), dict[int, tuple[float, float]]()
    for rows in filter(np.any, (np.ones(len(period), bool), likelier, ~likelier)):
        for first, *shift in _shifts(period[rows], (outcome - expected)[rows], outcome[rows]):
            shifts[first] = max(shifts.get(first, (0.0, 0.0)), (shift[0], shift[1]))
    return shifts


def _shifts(
    period: np.ndarray, surprise: np.ndarray, outcome: np.ndarray
) -> Iterator[tuple[int, float, float]]:
    """Each period from which the mean surprise is surely and much different from before."""
    if (scale := np.abs(outcome).mean()) == 0:
        return
    rarity = np.mean(outcome != 0)
    for first in np.unique(period)[1:]:
        after, before = surprise[period >= first], surprise[period < first]
        if min(len(after), len(before)) < max(_LEAST_ROWS, 5 / rarity):
            continue
        spreads = [max(part.var(), surprise.var()) / len(part) for part in (after, before)]
        change = float(after.mean() - before.mean())
        if abs(change) > max(_SURE * np.sqrt(sum(spreads)), _LARGE * scale):
            yield int(first), abs(change) / np.sqrt(sum(spreads)), change
