"""The groups side by side: the measured lift, and whether their sizes are what was asked."""

import functools
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import bdtr, bdtrc

from journeys.config.policy import Policy
from journeys.maths.intervals import Interval
from journeys.monitoring.confidence_sequence import Difference
from journeys.monitoring.matured import Matured
from journeys.serving.assignment import MODEL, PATHWAYS, groups_of

_SURPRISE = 1e-4  # a size this unlikely is no accident, even over a year of weekly looks
_LEVEL_PERIODS = 3
_LEVEL_SHARE = 0.1  # of the effect: a smaller change is no change


class GroupSize(NamedTuple):
    pathway: str
    customers: int
    share: float
    asked: float
    is_off: bool


def lifts(
    matured: Matured,
    policies: Mapping[str, Policy],
    lately: bool = False,
    metric: np.ndarray | None = None,
) -> dict[str, Interval | None]:
    """The model's profit a customer over each other group's: in all, or in the last few periods.

    Customers who have left stay in their group at no profit, or keeping them would count for
    nothing. So a customer's group comes from the hash, for each way in which groups were split.
    A `metric`, with an entry for each row, takes the profit's place.
    """
    rows, earned = matured.rows, matured.profit if metric is None else metric
    who, customers = pd.factorize(rows.customer)
    splits: dict[tuple[object, ...], list[str]] = {}
    counted = matured.period > (matured.period.max() - 2 * _LEVEL_PERIODS if lately else -1)
    for setting in rows.setting_id[counted].unique():
        policy = policies[setting]
        split = (policy.holdout, policy.random, policy.usual, policy.pilot, policy.salt)
        splits.setdefault(split, []).append(setting)
    spans: dict[str, list[Difference]] = {"holdout": [], "usual": []}
    for settings in splits.values():
        pathway = PATHWAYS[groups_of(customers.tolist(), policies[settings[0]])]
        theirs = rows.setting_id.isin(settings).to_numpy() & counted
        profit = np.bincount(who[theirs], earned[theirs], len(customers))
        for name, found in spans.items():
            if (treated := pathway == PATHWAYS[MODEL]).sum() > 1 and (pathway == name).sum() > 1:
                found.append(Difference.of(profit, treated, pathway == name))
    look = int(matured.elapsed.max()) + 1
    return {
        name: functools.reduce(Difference.plus, found).interval(look) if found else None
        for name, found in spans.items()
    }


def effect_has_levelled(matured: Matured) -> bool:
    """Whether the lift a decision over the holdout was alike in the last few periods and before."""
    last, pathway = matured.period.max(), matured.rows.pathway.to_numpy()
    if last + 1 < 2 * _LEVEL_PERIODS:
        return False
    span, who = (last - matured.period) // _LEVEL_PERIODS, matured.rows.who.to_numpy()
    effects, influence = np.zeros(2), np.zeros(who.max() + 1)
    for back in (0, 1):
        for name, sign in (("model", 1), ("holdout", -1)):
            if not (some := (span == back) & (pathway == name)).any():
                return False
            profit = matured.profit[some]
            effects[back] += sign * profit.mean()
            np.add.at(
                influence, who[some], (-1) ** back * sign * (profit - profit.mean()) / len(profit)
            )
    leeway = 2 * np.linalg.norm(influence) + _LEVEL_SHARE * abs(effects[0])
    return bool(abs(effects[0] - effects[1]) <= leeway)


def group_sizes(matured: Matured, policies: Mapping[str, Policy]) -> Iterator[GroupSize]:
    """Of the last period's customers, with those who have ended, so that churn is no fault."""
    rows = matured.rows
    policy = policies[rows.setting_id.iloc[rows.time.argmax()]]
    final = rows.assign(current=matured.period == matured.period.max()).groupby("who").tail(1)
    counted = final.customer[final.current | final.ended].tolist()
    counts = np.bincount(groups_of(counted, policy), minlength=len(PATHWAYS))
    rest = max(1 - policy.holdout - policy.random - policy.usual, 0)
    asked = (
        policy.holdout,
        policy.random,
        policy.usual + rest * (1 - policy.pilot),
        rest * policy.pilot,
    )
    for name, count, share in zip(PATHWAYS, counts.tolist(), asked, strict=True):
        if count or share:
            at_least = bdtrc(count - 1, len(counted), min(share, 1))
            probability = min(bdtr(count, len(counted), min(share, 1)), at_least)
            yield GroupSize(name, count, count / len(counted), share, bool(probability < _SURPRISE))
