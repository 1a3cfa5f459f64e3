"""Whether the customers, or their response to an action, have changed."""

from collections.abc import Container, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from journeys.decisions.encoder import CategoryCode, Encoder
from journeys.maths.samples import folds_of, some_rows
from journeys.model.ranker.click_trees import as_columns
from journeys.monitoring.matured import Matured

LOOK_BACK = 26  # periods
MOST_COMPARED = 200_000  # decisions
_LEAST_ROWS = 40  # of an action, on each side of a change
_SURE = 4.5  # standard errors; many actions and moments are tried, every week
_CONFIRMED = 3.5  # standard errors that a change must exceed
_MOMENTS_TRIED = 3
_LARGE = 0.2  # of the action's mean outcome
_SHIFTED = 0.2  # population stability index


class FeatureDrift(NamedTuple):
    feature: str
    stability_index: float


class ResponseDrift(NamedTuple):
    moment: int  # the first decision after the change
    action: str
    outcome: str  # "reward" or "ended"
    change: (
        float  # a decision, for similar customers: all who got it, or the half that shows it most
    )


def feature_drift(
    matured: Matured, encoder: Encoder, values: np.ndarray, expected: Container[str] = ()
) -> Iterator[FeatureDrift]:
    """The last period against those remembered before it, less what sampling alone would show."""
    recent = matured.period == matured.period.max()
    for code, column in zip(encoder.codes, values.T, strict=True) if not recent.all() else ():
        if code.name in expected:
            continue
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
    customers or other parts, or customers who move on, are no change in response.
    """
    rows, period = matured.rows, matured.period
    recent = (period > period.max() - LOOK_BACK) & (rows.time.to_numpy() >= (since or -np.inf))
    some = np.flatnonzero(recent)[some_rows(recent.sum(), MOST_COMPARED)]
    if len(some) < 2 * _LEAST_ROWS or np.ptp(period[some]) == 0:
        return []
    from journeys.learners.boosting import (  # only once there is something to compare
        BoostingTask,
        boost,
    )

    action, names = pd.factorize(rows.action.to_numpy()[some], sort=True)
    inputs, who = as_columns(values[some], action), rows.who.to_numpy()[some]
    sent = (pd.factorize(column)[0] for _, column in matured.parts.iloc[some].items())
    inputs = np.column_stack([inputs, *sent])
    categories = [0, *range(1 + len(encoder.numbers), inputs.shape[1])]

    def predicted(target: np.ndarray, rows: np.ndarray) -> np.ndarray:
        fitted = rows[some_rows(len(rows), 50_000)]
        level, ones = target[fitted].mean(), np.ones(len(fitted))
        problem = BoostingTask("l2", inputs[fitted], categories, target[fitted], ones, level * ones)
        [forest] = boost(problem, [folds_of(who[fitted], 5) == 0])
        return level + forest.predict(inputs[rows])

    period, suspects = period[some], dict[int, dict[tuple[str, str], _Suspect]]()
    for name in ("reward", "ended"):
        outcome = rows[name].to_numpy(float)[some]
        if not outcome.std():
            continue
        cap = np.quantile(np.abs(outcome[outcome != 0]), 0.99)  # a few giant orders are no trend
        outcome = outcome.clip(-cap, cap)
        expected = predicted(outcome, np.arange(len(some)))
        for position, label in enumerate(names):
            own = np.flatnonzero(action == position)
            # Also among its likelier and its less likely takers, since tastes that swap cancel out.
            likelier = expected[own] > np.median(expected[own])
            for part in filter(len, (own, own[likelier], own[~likelier])):
                surprise, scale = (outcome - expected)[part], np.abs(outcome[part]).mean()
                for first, sureness in _shifts(period[part], surprise, outcome[part]):
                    found = suspects.setdefault(first, {})
                    if (label, name) not in found or sureness > found[label, name].sureness:
                        found[label, name] = _Suspect(sureness, part, surprise, scale)

    clearest = sorted(suspects, key=lambda k: -sum(s.sureness**2 for s in suspects[k].values()))
    for first in clearest[:_MOMENTS_TRIED]:
        after = 1.0 * (period >= first)
        drifts = [
            ResponseDrift(int(matured.starts[first]), label, name, change)
            for (label, name), each in suspects[first].items()
            if (change := _confirmed(each, after[each.rows], predicted(after, each.rows)))
        ]
        if drifts:
            return drifts
    return []


class _Suspect(NamedTuple):
    sureness: float
    rows: np.ndarray
    surprise: np.ndarray
    scale: float


def _confirmed(suspect: _Suspect, after: np.ndarray, likely_after: np.ndarray) -> float:
    """The change among customers of kinds that got the action both before and after; else 0.

    What the trees miss of the outcome would pass for a change when the policy picks others. It
    does not once the time is predicted too.
    """
    contrast = after - likely_after
    if (overlap := contrast @ after) < 1:
        return 0.0
    change = contrast @ suspect.surprise / overlap
    error = np.linalg.norm(contrast * (suspect.surprise - suspect.surprise.mean())) / overlap
    return float(change) if abs(change) > max(_CONFIRMED * error, _LARGE * suspect.scale) else 0.0


def _shifts(
    period: np.ndarray, surprise: np.ndarray, outcome: np.ndarray
) -> Iterator[tuple[int, float]]:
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
            yield int(first), abs(change) / np.sqrt(sum(spreads))
