"""A difference between two groups, with an interval that holds however many periods it is seen in.

Each look may miss with some probability, and these add up to 5%. A look that misses together with
the one before is already paid for (Hunter's bound), so looks that are alike cost less. None of this
assumes how one customer's periods depend on each other.
"""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr, ndtri, stdtrit

from journeys.maths.intervals import Interval, telling_size

LINKED_LOOKS = 8  # those further back would hardly narrow the interval
_PATIENCE = 8  # looks; half of the error is spent on so many, and half on all that follow
_MOST_CORRELATION = 0.999
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(64)
_TAIL = 2.5  # standard errors past the boundary, beyond which next to no probability lies


def error_for(look: int) -> float:
    """The probability of a first miss that is allowed at each look, from 1."""
    return 0.05 * _PATIENCE / ((look + _PATIENCE - 1) * (look + _PATIENCE))


def critical_value(look: int) -> float:
    """In standard errors, for a look that is unlike the one before."""
    return float(-ndtri(error_for(look) / 2))


def critical_values(first_look: int, correlations: Iterable[float]) -> Iterator[float]:
    """For that look, and for each that follows, given its correlation with the one before."""
    yield (z := critical_value(first_look))
    for look, correlation in enumerate(correlations, first_look + 1):
        given = (z, min(abs(correlation), _MOST_CORRELATION), error_for(look))
        yield (z := brentq(_overspent, 1, critical_value(look) + 0.1, given, xtol=1e-4))


def _overspent(z: float, z_before: float, correlation: float, allowed: float) -> float:
    """The probability that a look misses and the one before did not, less what is allowed."""
    now, spread = z + (_NODES + 1) * _TAIL / 2, math.sqrt(1 - correlation**2)
    low, high = ((end - correlation * now) / spread for end in (-z_before, z_before))
    density = np.exp(-(now**2) / 2) / math.sqrt(2 * math.pi)
    return float(_TAIL * _WEIGHTS @ (density * (ndtr(high) - ndtr(low)))) - allowed


class Uncertainty(NamedTuple):
    """Of an estimate. A small group that happened to buy nothing looks precise, and is not.

    So, as Wilson's interval does for a rate, it allows for purchases that the group might have had.
    """

    variance: float
    one_more: float  # how far one more telling customer would move the estimate
    skew: float  # its third cumulant over its variance, were both groups alike
    smaller: float  # the smaller group's size

    def around(self, estimate: float, z: float) -> Interval:
        t = -stdtrit(max(self.smaller - 1, 1), ndtr(-z))
        margin = math.sqrt(t**2 * self.variance + (z**2 * self.one_more / 2) ** 2)
        margin += 1e-9 * abs(estimate)
        centre = estimate + z**2 * self.skew / 3  # the Cornish-Fisher term
        return Interval(estimate, centre - margin, centre + margin).holding(estimate)


def skew_size(values: np.ndarray) -> float:
    """The third moment over the second: a purchase's size, among many zeros."""
    return float(squares @ values / squares.sum()) if (squares := values**2).any() else 0.0


class Difference(NamedTuple):
    """Those of successive spans add up, even where customers change groups between them."""

    estimate: float
    residual: np.ndarray  # of each customer, from their group's mean
    influence: np.ndarray  # of each customer on the estimate
    one_more: float
    skew: float
    treated: int  # the groups' sizes, in the span with the smallest
    control: int

    @classmethod
    def of(cls, profit: np.ndarray, treated: np.ndarray, control: np.ndarray) -> Self:
        residual, influence = np.zeros((2, len(profit)))
        sizes = int(treated.sum()), int(control.sum())
        for group, size in ((treated, sizes[0]), (control, -sizes[1])):
            residual[group] = profit[group] - profit[group].mean()
            influence[group] = residual[group] / size
        estimate = float(profit[treated].mean() - profit[control].mean())
        both = profit[treated | control]
        one_more = telling_size(both - np.median(both)) / min(sizes)
        skew = skew_size(residual) * (1 / sizes[0] - 1 / sizes[1])
        return cls(estimate, residual, influence, one_more, skew, *sizes)

    def plus(self, other: Self) -> "Difference":
        return Difference(
            self.estimate + other.estimate,
            self.residual + other.residual,
            self.influence + other.influence,
            max(self.one_more, other.one_more),
            max(self.skew, other.skew, key=abs),
            *min((self.treated, self.control), (other.treated, other.control), key=min),
        )

    @property
    def uncertainty(self) -> Uncertainty:
        smaller = min(self.treated, self.control)
        variance = float(self.influence @ self.influence) * smaller / max(smaller - 1, 1)
        return Uncertainty(variance, self.one_more, self.skew, smaller)

    def correlation(self, other: Self) -> float:
        """A small group that bought nothing in between makes two looks seem alike; all do not."""
        return min(_cosine(self.influence, other.influence), _cosine(self.residual, other.residual))

    def interval(self, z: float) -> Interval:
        return self.uncertainty.around(self.estimate, z)


def _cosine(one: np.ndarray, other: np.ndarray) -> float:
    lengths = float(np.linalg.norm(one) * np.linalg.norm(other))
    return abs(float(one @ other)) / lengths if lengths else 0.0
