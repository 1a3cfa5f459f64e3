"""Groups, exploration, the model and budgets in; each customer's chances out."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from journeys.data.encoder import blocks
from journeys.decide.budgets import Budgets
from journeys.decide.groups import MODEL, RANDOM, USUAL
from journeys.decide.preference import Preference
from journeys.maths.prices import Response, find_prices


@dataclass(frozen=True)
class Wishes:
    """What each customer would get with no budget."""

    group: np.ndarray
    allowed: np.ndarray  # [customers, actions]
    usual: np.ndarray  # the usual group's action
    preference: Preference
    epsilon: float
    default: int

    def explored(self) -> np.ndarray:
        share = (self.group == RANDOM) + self.epsilon * (self.group == MODEL)
        return self.allowed * (share / self.allowed.sum(1))[:, None]

    def as_usual(self) -> np.ndarray:
        chances, rows = np.zeros(self.allowed.shape), np.flatnonzero(self.group == USUAL)
        chances[rows, self.usual[rows]] = self.allowed[rows, self.usual[rows]]
        return chances


class Shared(NamedTuple):
    chances: np.ndarray
    prices: np.ndarray  # [budgets]; the least that a unit of each had to gain


def free_chances(wishes: Wishes, budgets: Budgets) -> np.ndarray:
    """Where no budget can run out."""
    modelled = (wishes.group == MODEL) * (1 - wishes.epsilon)
    chances = wishes.explored() + wishes.as_usual()
    chances += modelled[:, None] * wishes.preference.at(budgets.floor)[0]
    return _rest_to_default(chances, wishes)


def budgeted_chances(wishes: Wishes, budgets: Budgets, left: np.ndarray) -> Shared:
    """Exploration is paid first. The model and the usual group share the rest by their sizes, and
    each may have what the other leaves. In expectation, no budget is overspent.
    """
    uses, limits = budgets.uses, left.astype(float)
    explored, usual = _scaled_to_fit(wishes.explored(), uses, limits), wishes.as_usual()
    limits = np.maximum(limits - explored.sum(0) @ uses, 0)
    rows, usual_count = np.flatnonzero(wishes.group == MODEL), (wishes.group == USUAL).sum()
    usual_part = limits * usual_count / max(usual_count + len(rows), 1)
    kept = _scaled_to_fit(usual, uses, usual_part)
    limits = np.maximum(limits - kept.sum(0) @ uses, 0)
    modelled, prices = _priced(wishes.preference[rows], 1 - explored[rows].sum(1), budgets, limits)
    limits = np.maximum(limits - modelled.sum(0) @ uses, 0)
    chances = explored + kept + _scaled_to_fit(usual - kept, uses, limits)
    chances[rows] += modelled
    return Shared(_rest_to_default(chances, wishes), prices)


def _scaled_to_fit(chances: np.ndarray, uses: np.ndarray, limits: np.ndarray) -> np.ndarray:
    demand = chances.sum(0) @ uses
    fits = np.divide(limits, demand, out=np.ones(len(limits)), where=demand > limits)
    return chances * np.where(uses > 0, fits, 1).min(1)


def _priced(
    preference: Preference, weight: np.ndarray, budgets: Budgets, limits: np.ndarray
) -> Shared:
    """The model's best use of the limits. `weight` is how much of each customer's chance it has."""
    uses = budgets.uses
    spent = (uses[:, limits <= 1e-9 * uses.max(0)] > 0).any(1)
    floor, closed = np.where(spent, np.inf, budgets.floor), np.where(uses.any(1), np.inf, 0)
    parts = [(rows, preference[rows], weight[rows]) for rows in blocks(len(weight))]
    unaided = [part.at(closed)[1] for _, part, _ in parts]

    def respond(prices: np.ndarray) -> Response:
        surplus, taken = 0.0, np.zeros(len(uses))
        for (_, part, share), baseline in zip(parts, unaided, strict=True):
            chances, worth = part.at(floor + uses @ prices)
            surplus += share @ (worth - baseline)
            taken += share @ chances
        return Response(surplus + taken @ uses @ prices, taken @ uses)

    mixture = find_prices(respond, limits)
    charges = [closed, *(floor + mixture.prices @ uses.T)]
    amounts = np.append(max(1 - mixture.weights.sum(), 0), mixture.weights)
    chances = np.zeros(preference.scores.shape)
    for charge, amount in zip(charges, amounts / amounts.sum(), strict=True):
        for rows, part, share in parts if amount else ():
            chances[rows] += amount * share[:, None] * part.at(charge)[0]
    return Shared(chances, mixture.marginal + [rule.min_gain for rule in budgets.rules])


def _rest_to_default(chances: np.ndarray, wishes: Wishes) -> np.ndarray:
    rest = 1 - chances.sum(1)
    chances[:, wishes.default] += np.where(rest > 1e-12, rest, 0)
    return chances.round(12)  # 0.85, and not 0.8499999999999999
