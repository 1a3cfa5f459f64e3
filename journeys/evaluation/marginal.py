"""A policy's value by double reinforcement learning (Kallus and Uehara, 2020), in a linear basis.

A product of ratios asks how likely a whole path was. This asks only how often the policy meets
each state, so its weights stay small on long journeys. Fitted Q evaluation gives values, the same
regressions run forwards give the weights, and the estimate is off only by the product of their
errors. It takes the basis to hold all that matters of a customer's past.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

# Even the most leaves a column of unit spread nine tenths of its effect. It takes mainly from the
# contrasts between like columns, which the log hardly varies and a new policy may.
_SHRINKAGES = (0.0, 0.002, 0.008, 0.03, 0.1)
_NEGLIGIBLE = 1e-8  # of the largest singular value


class PolicyRows(NamedTuple):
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
    def of(cls, moves: PolicyRows) -> Self:
        if (negative := moves.ratio < 0).any():
            positive = cls.of(PolicyRows._make(each[~negative] for each in moves))
            rest = PolicyRows._make(each[negative] for each in moves)
            sums = positive.plus(cls.of(rest._replace(ratio=-rest.ratio)), -1)
            return cls(*sums[:-1], np.array([moves.ratio.sum(), moves.ratio @ moves.ratio]))
        basis, partly = moves.basis, moves.known < 1
        weighted = basis * np.sqrt(moves.ratio)[:, None]
        gram, lost = (
            weighted.T @ weighted,
            weighted[partly] * np.sqrt(1 - moves.known[partly, None]),
        )
        flow = np.multiply(basis, (moves.ratio * moves.known)[:, None], weighted).T @ moves.onward
        ratios = np.array([moves.ratio.sum(), moves.ratio @ moves.ratio])
        return cls(gram, (moves.ratio * moves.profit) @ basis, gram - lost.T @ lost, flow, ratios)

    @classmethod
    def total(cls, parts: Iterable["Sums"]) -> Self:
        return cls._make(map(sum, zip(*parts, strict=True)))

    def plus(self, other: "Sums", sign: int = 1) -> "Sums":
        return Sums(*(mine + sign * its for mine, its in zip(self, other, strict=True)))


@dataclass(frozen=True)
class FittedValues:
    values: np.ndarray  # [horizon, K] of a state at each step, by fitted Q evaluation
    # [K, 2 + 2R] from a state: the policy's discounted visits over the log's, the profit, and then
    # R weights and the R next values that they go with, as expected
    of_state: np.ndarray
    of_next: np.ndarray  # [K, R] those values, from the next state
    widening: float  # of the standard error, for the bias that shrinkage may bring

    def corrections(self, moves: PolicyRows) -> tuple[np.ndarray, np.ndarray]:
        """Each row's weighted error, which is added to its journey's value, and its weight."""
        read = moves.basis @ self.of_state
        weights, expected = np.hsplit(read[:, 2:], 2)
        later = np.einsum("rk,rk->r", weights, moves.onward @ self.of_next - expected)
        weight, now = moves.ratio * read[:, 0], moves.profit - read[:, 1]
        return weight * now + moves.ratio * moves.known * later, weight


def fit(
    sums: Sums,
    starts: np.ndarray,
    ridge: np.ndarray,
    baseline: np.ndarray,
    shrinkage: np.ndarray | float = 0.0,
) -> FittedValues:
    """`starts` is the basis summed over first rows. `ridge` is in rows of a typical weight.

    `baseline` is a guess at each step's values, such as the behaviour policy's, which all rows
    tell. [horizon, K] The policy's advantage over it is told by few rows, so that regression is
    shrunk, by `shrinkage` times the rows' total weight. [K]
    """
    gram, known_gram = _with_ridge(sums, ridge)
    inverse, known_inverse = np.linalg.inv(gram), np.linalg.inv(known_gram)
    profit, transition = inverse @ sums.earned, known_inverse @ sums.flow
    kept = np.linalg.solve(gram + np.eye(len(gram)) * shrinkage * sums.ratios[0], gram)
    later = np.vstack([baseline[1:], np.zeros(len(gram))])
    *advantages, last = (profit + later @ transition.T - baseline) @ kept.T
    gains, met = [last], [starts]
    for advantage in reversed(advantages):
        gains.append(_bounded(advantage + transition @ gains[-1]))
        met.append(_bounded(met[-1] @ transition))
    by_step, visits = np.array(gains[::-1]), np.array(met)
    # Each step's weight goes with the next step's value. Steps are alike, so a few pairs do.
    step_weights, next_values = _thinned(
        known_inverse @ np.vstack([visits @ kept, visits[:-1]]).T, np.vstack([later, by_step[1:]]).T
    )
    weights = inverse @ (visits.sum(0) @ kept)
    # Read as a prior, shrinkage leaves a posterior that is this much wider than the sampling error.
    widening = np.sqrt(max(weights @ visits.sum(0) / max(weights @ gram @ weights, 1e-300), 1))
    of_state = np.column_stack([weights, profit, step_weights, transition @ next_values])
    return FittedValues(baseline + by_step, of_state, next_values, float(widening))


def steadied(sums: dict[int, Sums], logs: dict[int, Sums], ridge: np.ndarray) -> dict[int, Sums]:
    """A policy's sums by fold, as departures from the log's, whose Gram matrices they then take.

    Ratios average 1 in any state, so the two agree in expectation. But with negative ratios, a
    policy's own Gram matrix can be singular by chance.
    """
    total = Sums.total(logs.values())
    gram, known_gram = _with_ridge(total, ridge)
    profit, transition = (
        np.linalg.solve(gram, total.earned),
        np.linalg.solve(known_gram, total.flow),
    )
    return {
        fold: Sums(
            log.gram,
            sums[fold].earned + (log.gram - sums[fold].gram) @ profit,
            log.known_gram,
            sums[fold].flow + (log.known_gram - sums[fold].known_gram) @ transition,
            np.array([log.ratios[0], sums[fold].ratios[1]]),
        )
        for fold, log in logs.items()
    }


def _thinned(left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The fewest columns that give the same `left @ right.T`, to within rounding."""
    (left, left_part), (right, right_part) = np.linalg.qr(left), np.linalg.qr(right)
    outer, sizes, inner = np.linalg.svd(left_part @ right_part.T)
    kept = sizes > _NEGLIGIBLE * sizes[0]
    return left @ (outer[:, kept] * sizes[kept]), right @ inner[kept].T


def best_shrinkage(
    folds: list[Sums], ridge: np.ndarray, baseline: np.ndarray, shrunk: np.ndarray
) -> np.ndarray:
    """By cross-validation of the first step's advantage. `shrunk` marks the columns. [K] -> [K]"""
    total, later = Sums.total(folds), baseline[1:2].sum(0)
    gram, known_gram = _with_ridge(total, ridge)
    ahead = np.linalg.solve(known_gram, total.flow @ later)  # stands in where rows were cut off
    pulls = [
        own.earned + own.flow @ later + (own.gram - own.known_gram) @ ahead - own.gram @ baseline[0]
        for own in folds
    ]

    def loss(share: float) -> float:
        penalty, found = np.diag(share * shrunk * total.ratios[0]), 0.0
        for own, pull in zip(folds, pulls, strict=True):
            fitted = np.linalg.solve(gram - own.gram + penalty, sum(pulls) - pull)
            found += fitted @ own.gram @ fitted - 2 * fitted @ pull
        return found

    return min(_SHRINKAGES, key=loss) * shrunk


def _with_ridge(sums: Sums, ridge: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    typical = sums.ratios[1] / sums.ratios[0] if sums.ratios[0] > 1e-9 else 1.0
    penalty = np.diag(typical * (ridge + 1e-6))
    return sums.gram + penalty, sums.known_gram + penalty


def _bounded(vector: np.ndarray) -> np.ndarray:
    """On too little data the recursion may diverge, and its interval must then be wide, not NaN."""
    return vector.clip(-1e30, 1e30)
