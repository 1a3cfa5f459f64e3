"""A policy's value by double reinforcement learning (Kallus and Uehara, 2020), in a linear basis.

A product of ratios asks how likely a whole path was. This asks only how often the policy meets
each state, so its weights stay small on long journeys. Fitted Q evaluation gives values, the same
regressions run forwards give the weights, and the estimate is off only by the product of their
errors. It takes the basis to hold all that matters of a customer's past.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np


class Moves(NamedTuple):
    """Rows that a policy might have produced. The basis's first column is 1."""

    basis: np.ndarray  # [rows, K]
    onward: np.ndarray  # [rows, K] the next row's basis times the discount; 0 at an end
    profit: np.ndarray
    ratio: np.ndarray
    known: np.ndarray  # a weight for what followed: 0 where that was cut off


class Sums(NamedTuple):
    """All that fitting needs. Sums of parts add up, so folds cost one pass."""

    gram: np.ndarray
    earned: np.ndarray
    known_gram: np.ndarray
    flow: np.ndarray
    ratios: np.ndarray  # their sum, and that of their squares

    @classmethod
    def of(cls, moves: Moves) -> Self:
        basis, root = moves.basis, np.sqrt(moves.ratio)[:, None]
        weighted, partly = basis * root, moves.known < 1
        gram, lost = (
            weighted.T @ weighted,
            weighted[partly] * np.sqrt(1 - moves.known[partly, None]),
        )
        flow = (weighted * (root * moves.known[:, None])).T @ moves.onward
        ratios = np.array([moves.ratio.sum(), moves.ratio @ moves.ratio])
        return cls(gram, (moves.ratio * moves.profit) @ basis, gram - lost.T @ lost, flow, ratios)

    def plus(self, other: "Sums", sign: int = 1) -> "Sums":
        return Sums(*(mine + sign * its for mine, its in zip(self, other, strict=True)))


@dataclass(frozen=True)
class Fitted:
    values: np.ndarray  # [horizon, K] of a state at each step, by fitted Q evaluation
    profit: np.ndarray  # [K]
    transition: np.ndarray  # [K, K]
    visits: np.ndarray  # [K] the policy's discounted visits to a state over the log's
    visits_by_value: np.ndarray  # [K, K] over steps: the weight, times the next step's value

    def corrections(self, moves: Moves) -> tuple[np.ndarray, np.ndarray]:
        """Each row's weighted error, which is added to its journey's value, and its weight."""
        basis = moves.basis
        weight = moves.ratio * (basis @ self.visits)
        surprise = moves.onward - basis @ self.transition
        later = np.einsum("rk,rk->r", basis @ self.visits_by_value, surprise)
        now = moves.profit - basis @ self.profit
        return weight * now + moves.ratio * moves.known * later, weight


def fit(sums: Sums, starts: np.ndarray, horizon: int, ridge: np.ndarray) -> Fitted:
    """`starts` is the basis summed over first rows. `ridge` is in rows of a typical weight."""
    typical = sums.ratios[1] / sums.ratios[0] if sums.ratios[0] > 1e-9 else 1.0
    penalty = np.diag(typical * (ridge + 1e-6))
    inverse, known_inverse = (np.linalg.inv(g + penalty) for g in (sums.gram, sums.known_gram))
    profit, transition = inverse @ sums.earned, known_inverse @ sums.flow
    values, met = [profit], [starts]
    for _ in range(horizon - 1):
        values.append(_bounded(profit + transition @ values[-1]))
        met.append(_bounded(met[-1] @ transition))
    by_step, visits = np.array(values[::-1]), np.array(met)
    pairs = known_inverse @ visits[:-1].T @ by_step[1:]
    return Fitted(by_step, profit, transition, inverse @ visits.sum(0), pairs)


def _bounded(vector: np.ndarray) -> np.ndarray:
    """On too little data the recursion may diverge, and its interval must then be wide, not NaN."""
    return vector.clip(-1e30, 1e30)
