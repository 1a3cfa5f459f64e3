"""Groups, exploration, the model and budgets in; each customer's probabilities out."""

import math
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from journeys.decisions.encoder import blocks
from journeys.io.spill import Parts
from journeys.serving.assignment import MODEL, PATHWAYS, RANDOM, USUAL
from journeys.serving.budgets import Budgets
from journeys.serving.preference import Preference
from journeys.serving.prices import Demand, find_prices


def explored(group: np.ndarray, epsilon: float, weights: np.ndarray) -> np.ndarray:
    """Exploration's probabilities, in proportion to the weights. [customers, actions]"""
    share = (group == RANDOM) + epsilon * (group == MODEL)
    return weights * (share / weights.sum(1))[:, None]


@dataclass(frozen=True)
class UnconstrainedPolicy:
    """What each customer would get with no budget."""

    group: np.ndarray
    allowed: np.ndarray  # [customers, actions]
    usual: np.ndarray  # the usual group's action
    preference: Preference
    uniform: np.ndarray
    epsilon: float
    default: int
    within: np.ndarray | None = None  # where actions have parts: a variant's share of its action

    def explored(self) -> np.ndarray:
        weights = self.allowed if self.within is None else self.within
        return explored(self.group, self.epsilon, weights)

    def as_usual(self) -> np.ndarray:
        probabilities, rows = np.zeros(self.allowed.shape), np.flatnonzero(self.group == USUAL)
        probabilities[rows, self.usual[rows]] = self.allowed[rows, self.usual[rows]]
        return probabilities

    def welcome(self, budgets: Budgets) -> np.ndarray:
        """Each action's highest possible probability: 1, where it gains over the default."""
        scores = self.preference.scores
        gains = (scores - budgets.floor > scores[:, [self.default]]) & (self.group == MODEL)[
            :, None
        ]
        return np.maximum(self.explored() + self.as_usual(), gains)


@dataclass(frozen=True)
class Sharing:
    """How short budgets are shared out. One customer's probabilities need no more of others."""

    explored: np.ndarray  # [actions]; the part of exploration that is paid
    usual: np.ndarray  # likewise
    charges: np.ndarray  # [mixed, actions]
    amounts: np.ndarray  # [mixed]; the weight of each set of charges
    prices: np.ndarray  # [budgets]; the least that a unit of each had to gain

    def probabilities(self, unconstrained: UnconstrainedPolicy) -> np.ndarray:
        probabilities = (
            unconstrained.explored() * self.explored + unconstrained.as_usual() * self.usual
        )
        for rows, preference, weight in _bidders(self.explored, unconstrained):
            for charge, amount in zip(self.charges, self.amounts, strict=True):
                probabilities[rows] += amount * weight[:, None] * preference.at(charge)[0]
        return _rest_to_default(probabilities, unconstrained)


class _Bidders(NamedTuple):
    """Some customers of the model's group."""

    rows: np.ndarray
    preference: Preference
    weight: np.ndarray  # how much of each one's probability the model has


def unconstrained_probabilities(unconstrained: UnconstrainedPolicy, budgets: Budgets) -> np.ndarray:
    """Where no budget can run out."""
    modelled = (unconstrained.group == MODEL) * (1 - unconstrained.epsilon)
    probabilities = unconstrained.explored() + unconstrained.as_usual()
    probabilities += modelled[:, None] * unconstrained.preference.at(budgets.floor)[0]
    return _rest_to_default(probabilities, unconstrained)


def share_out(
    unconstrained: Parts[UnconstrainedPolicy], budgets: Budgets, left: np.ndarray
) -> Sharing:
    """Exploration is paid first. The model and the usual group share the rest by their sizes, and
    each may have what the other leaves. In expectation, no budget is overspent.
    """
    uses, limits = budgets.uses, left.astype(float)
    explored, usual, sizes = map(np.array, zip(*unconstrained.each(_demand), strict=True))
    explored, usual, sizes = explored.sum(0), usual.sum(0), sizes.sum(0)
    paid = _fitting(explored, uses, limits)
    limits = np.maximum(limits - explored * paid @ uses, 0)
    kept = _fitting(usual, uses, limits * sizes[USUAL] / max(sizes[USUAL] + sizes[MODEL], 1))
    limits = np.maximum(limits - usual * kept @ uses, 0)

    spent = (uses[:, limits <= 1e-9 * uses.max(0)] > 0).any(1)
    floor, closed = np.where(spent, np.inf, budgets.floor), np.where(uses.any(1), np.inf, 0)
    bidders = unconstrained.mapped(partial(_bidders, paid))

    def choose(charges: np.ndarray) -> tuple[float, np.ndarray]:
        worth, taken = zip(*bidders.each(partial(_choices, charges)), strict=True)
        return math.fsum(worth), np.sum(taken, 0)

    def respond(prices: np.ndarray) -> Demand:
        worth, taken = choose(floor + uses @ prices)
        return Demand(worth - unaided + taken @ uses @ prices, taken @ uses)

    unaided = choose(closed)[0]
    mixture = find_prices(respond, limits)
    charges = np.vstack([closed, floor + mixture.prices @ uses.T])
    amounts = np.append(max(1 - mixture.weights.sum(), 0), mixture.weights)
    charges, amounts = charges[amounts > 0], amounts[amounts > 0] / amounts.sum()
    kept += (1 - kept) * _fitting(usual * (1 - kept), uses, np.maximum(limits - mixture.use, 0))
    prices = mixture.marginal + [rule.min_gain for rule in budgets.rules]
    return Sharing(paid, kept, charges, amounts, prices)


def _demand(unconstrained: UnconstrainedPolicy) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    sizes = np.bincount(unconstrained.group, minlength=len(PATHWAYS))
    return unconstrained.explored().sum(0), unconstrained.as_usual().sum(0), sizes


def _fitting(sends: np.ndarray, uses: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """The part of each action's sends that the limits can pay."""
    demand = sends @ uses
    fits = np.divide(limits, demand, out=np.ones(len(limits)), where=demand > limits)
    return np.where(uses > 0, fits, 1).min(1)


def _bidders(paid: np.ndarray, unconstrained: UnconstrainedPolicy) -> list[_Bidders]:
    modelled, weight = (
        np.flatnonzero(unconstrained.group == MODEL),
        1 - unconstrained.explored() @ paid,
    )
    runs = (modelled[block] for block in blocks(len(modelled)))
    return [_Bidders(rows, unconstrained.preference[rows], weight[rows]) for rows in runs]


def _choices(charges: np.ndarray, bidders: list[_Bidders]) -> tuple[float, np.ndarray]:
    """What their choices are worth in all, and how often each action is taken."""
    total, taken = 0.0, np.zeros(len(charges))
    for _, preference, weight in bidders:
        probabilities, worth = preference.at(charges)
        total, taken = total + weight @ worth, taken + weight @ probabilities
    return total, taken


def _rest_to_default(probabilities: np.ndarray, unconstrained: UnconstrainedPolicy) -> np.ndarray:
    rest = 1 - probabilities.sum(1)
    probabilities[:, unconstrained.default] += np.where(rest > 1e-12, rest, 0)
    return probabilities.round(12)  # 0.85, and not 0.8499999999999999
