"""A policy's value by importance sampling along journeys.

Each estimator gives a term for each journey, and their mean is the estimate. `ratio` is a row's
probability under the policy over its logged propensity.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

AFFORDABLE = 4.0  # times the variance, for weights that assume less than others do
_LARGEST_WEIGHT = 1e60  # its square must stay finite


@dataclass(frozen=True)
class Paths:
    """Rows in the order of their journeys. A last row that has not ended was cut off."""

    first: np.ndarray
    ended: np.ndarray
    profit: np.ndarray
    discount: np.ndarray  # from this row to the next

    @cached_property
    def journey(self) -> np.ndarray:
        return np.cumsum(self.first, dtype=np.int32) - 1

    @cached_property
    def step(self) -> np.ndarray:
        starts = np.flatnonzero(self.first).astype(np.int32)
        return np.arange(len(self.first), dtype=np.int32) - starts[self.journey]

    @cached_property
    def followed(self) -> np.ndarray:
        return np.append(~self.first[1:], False)

    @cached_property
    def seen(self) -> np.ndarray:
        """Of the journeys that went on after each step, the share that the log follows. [steps]"""
        going_on = np.bincount(self.step, ~self.ended)
        share = np.bincount(self.step, self.followed) / np.maximum(going_on, 1)
        return np.where(going_on > 0, share, 1)

    @property
    def stands_for(self) -> np.ndarray:
        """How many journeys a row counts as, to make up for those cut off (Kaplan-Meier)."""
        return np.cumprod(np.append(1, 1 / self.seen[:-1])).clip(max=_LARGEST_WEIGHT)[self.step]

    @cached_property
    def worth(self) -> np.ndarray:
        """What a row's profit adds to its journey's term, under the logging policy."""
        return self.stands_for * self.product_before(self.discount)

    def product_before(self, factors: np.ndarray) -> np.ndarray:
        """For each row, the product over the earlier rows of its journey."""
        product, rows = np.ones(len(factors)), np.flatnonzero(self.first)
        while len(rows := rows[self.followed[rows]] + 1):
            product[rows] = (product[rows - 1] * factors[rows - 1]).clip(
                -_LARGEST_WEIGHT, _LARGEST_WEIGHT
            )
        return product

    def to_go(self, by_row: np.ndarray, factors: np.ndarray) -> np.ndarray:
        """Each row's value, plus its factor times what is to go from the next row."""
        sums, rows = by_row.astype(float), np.flatnonzero(~self.followed)
        while len(rows := rows[~self.first[rows]] - 1):
            sums[rows] += factors[rows] * sums[rows + 1]
        return sums

    def known(self, rows: np.ndarray) -> np.ndarray:
        """A weight for what followed each. Cut-off rows get 0, so ended ones count for less."""
        return np.where(self.ended[rows], self.seen[self.step[rows]], self.followed[rows])

    def totals(self, by_row: np.ndarray) -> np.ndarray:
        return np.bincount(self.journey, by_row)


def cumulative_ratio(paths: Paths, ratio: np.ndarray) -> np.ndarray:
    return paths.product_before(ratio) * ratio


def per_decision(paths: Paths, ratio: np.ndarray) -> np.ndarray:
    """Each profit, weighted by the ratios up to it (Precup, Sutton and Singh, 2000)."""
    return paths.totals(paths.worth * cumulative_ratio(paths, ratio) * paths.profit)


def self_normalised(paths: Paths, ratio: np.ndarray) -> np.ndarray:
    """As `per_decision`, with each step's weights scaled to a mean of 1.

    A journey that has ended keeps its weight and earns 0. The terms spread as the estimate does,
    to first order. They are NaN if at some step no journey has any weight left.
    """
    weight = cumulative_ratio(paths, ratio)
    earned = paths.worth * weight * paths.profit
    weight *= paths.stands_for
    retired = np.bincount(paths.step, weight * paths.ended)
    total = np.bincount(paths.step, weight) + np.cumsum(retired) - retired
    if not total.all():
        return np.full(paths.first.sum(), np.nan)
    value = np.bincount(paths.step, earned) / total
    later = np.cumsum((value / total)[::-1])[::-1] - value / total
    earned /= total[paths.step]
    retiring = weight[paths.ended] * later[paths.step[paths.ended]]
    weight *= (value / total)[paths.step]  # in place, as a large log needs the room
    earned -= weight
    earned[paths.ended] -= retiring
    return value.sum() + paths.first.sum() * paths.totals(earned)


def doubly_robust(paths: Paths, ratio: np.ndarray, value: np.ndarray) -> np.ndarray:
    """A model's value of the start, plus its weighted errors (Jiang and Li, 2016).

    `value` is the policy's value of each row's state, over the decisions left. It may be wrong:
    that costs precision and adds no bias.
    """
    credited = paths.profit - value
    credited *= ratio
    credited += value
    credited *= paths.worth
    credited *= paths.product_before(ratio)
    return paths.totals(credited)
