"""The groups side by side: whether their gap has levelled off, and their sizes are as asked."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import bdtr, bdtrc

from journeys.config.policy import Policy
from journeys.monitoring.sums import LedgerSums
from journeys.serving.assignment import HOLDOUT, MODEL, PATHWAYS

_SURPRISE = 1e-4  # a size this unlikely is no accident, even over a year of weekly looks
LEVEL_PERIODS = 3
_LEVEL_SHARE = 0.1  # of the effect: a smaller change is no change


class GroupSize(NamedTuple):
    pathway: str
    customers: int
    share: float
    asked: float
    is_off: bool


def effect_has_levelled(sums: LedgerSums) -> bool:
    """Whether the lift a decision over the holdout was alike in the last few periods and before."""
    if len(sums.periods) < 2 * LEVEL_PERIODS:
        return False
    span, pathway = sums.periods_back // LEVEL_PERIODS, sums.cells.pathway.to_numpy()
    effects, influence = np.zeros(2), np.zeros(len(sums.customers))
    for back in (0, 1):
        for group, sign in ((MODEL, 1), (HOLDOUT, -1)):
            if not len(cells := sums.cells[(span == back) & (pathway == group)]):
                return False
            mean = cells.profit.sum() / (decisions := cells.decisions.sum())
            effects[back] += sign * mean
            surplus = np.bincount(cells.who, cells.profit - mean * cells.decisions, len(influence))
            influence += (-1) ** back * sign * surplus / decisions
    leeway = 2 * np.linalg.norm(influence) + _LEVEL_SHARE * abs(effects[0])
    return bool(abs(effects[0] - effects[1]) <= leeway)


def asked_shares(policy: Policy) -> tuple[float, float, float, float]:
    """In the order of PATHWAYS."""
    rest = max(1 - policy.holdout - policy.random - policy.usual, 0)
    usual = policy.usual + rest * (1 - policy.pilot)
    return policy.holdout, policy.random, usual, rest * policy.pilot


def group_sizes(sums: LedgerSums) -> Iterator[GroupSize]:
    """Of the last period's customers, with those who have ended, so that churn is no fault."""
    counted = (sums.customers.latest == sums.periods[-1]) | sums.customers.ended
    counts = np.bincount(sums.groups[counted, sums.latest_split], minlength=len(PATHWAYS))
    asked, total = asked_shares(sums.splits.policies[sums.latest_split]), int(counts.sum())
    for name, count, share in zip(PATHWAYS, counts.tolist(), asked, strict=True):
        if count or share:
            at_least = bdtrc(count - 1, total, min(share, 1))
            probability = min(bdtr(count, total, min(share, 1)), at_least)
            yield GroupSize(name, count, count / total, share, bool(probability < _SURPRISE))
