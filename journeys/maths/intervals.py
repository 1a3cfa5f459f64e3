"""Intervals that treat the customer as the unit, and the size of a pilot."""

import math
from typing import Literal, NamedTuple

import numpy as np

Z = 1.959964  # 95%, two-sided
Z_POWER = 0.841621  # 80%


class Interval(NamedTuple):
    estimate: float
    low: float
    high: float

    @classmethod
    def around(cls, estimate: float, error: float) -> "Interval":
        return cls(float(estimate), float(estimate - Z * error), float(estimate + Z * error))

    def holding(self, *values: float) -> "Interval":
        return self._replace(low=min(self.low, *values), high=max(self.high, *values))

    def widened(self, times: float) -> "Interval":
        return self.holding(*(float(self.estimate + times * (at - self.estimate)) for at in self))


def word_for(lift: Interval | None) -> Literal["better", "worse", "inconclusive"]:
    if lift and lift.low > 0:
        return "better"
    return "worse" if lift and lift.high < 0 else "inconclusive"


def standard_error(terms: np.ndarray, customer: np.ndarray) -> float:
    """Of the mean of journeys' terms, where one customer's journeys may be alike."""
    count = np.count_nonzero(np.bincount(customer))
    spread = np.bincount(customer, terms - terms.mean())
    return math.sqrt(spread @ spread * count / max(count - 1, 1)) / len(terms)


def effective_size(weights: np.ndarray) -> float:
    """How many equal weights would be as precise (Kish)."""
    return float(weights.sum() ** 2 / (weights @ weights)) if weights.any() else 0.0


def telling_size(values: np.ndarray) -> float:
    """The size of the values that make up the sum of squares: of a purchase, among many zeros."""
    squares = values.astype(float) ** 2
    return math.sqrt(squares @ squares / squares.sum()) if squares.any() else 0.0


def total_bounds(reward: np.ndarray, costs: list[float], length: float) -> tuple[float, float]:
    """The least and the most profit of a journey of one decision up to `length` discounted ones."""
    low, high = float(reward.min()) - max(costs), float(reward.max()) - min(costs)
    length = min(length, 1e12)
    return min(low, low * length), max(high, high * length)


def e_value(ratio: float) -> float:
    """The least that a hidden cause must multiply both an action's propensity and the outcome by,
    to give a ratio of outcomes, at least 1, all by itself (VanderWeele and Ding, 2017).
    """
    return ratio + math.sqrt(ratio * (ratio - 1))


def pilot_size(spread: float, lift: float) -> int:
    """Customers in each of two arms, to show `lift` with 80% power."""
    return math.ceil(2 * ((Z + Z_POWER) * spread / lift) ** 2)
