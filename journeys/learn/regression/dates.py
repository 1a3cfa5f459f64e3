"""A free effect for each date, so that a regression compares like dates with like.

The effects are profiled out of Newton's method (the Frisch-Waugh-Lovell theorem), so they cost one
pass however many dates there are. They average 0, and forecasts leave them out.
"""

import numpy as np
from scipy import sparse

_DAMPING = 0.1  # of curvature: a date on which nothing happened has no finite effect
_KEPT = 3e-5  # of what the dates absorb, since float32 sums must not take off more than there is


class Dates:
    def __init__(self, date: np.ndarray) -> None:
        distinct, self._date = np.unique(date, return_inverse=True)
        self._count = len(distinct)
        self.offsets = np.zeros(len(date), np.float32)  # each row's effect, as fitted so far

    def sums(
        self, values: np.ndarray, weight: np.ndarray | None = None, rows: slice = slice(None)
    ) -> np.ndarray:
        """[rows, ...] -> [dates, ...]"""
        date = self._date[rows]
        weight = np.ones(len(date), np.float32) if weight is None else weight.astype(np.float32)
        member = sparse.csc_array(
            (weight, date, np.arange(len(date) + 1)), (self._count, len(date))
        )
        return np.asarray(member @ values)

    def step(self, slope: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """Newton's step for each row's effect, given each row's slope. [rows, ...] -> the same"""
        by_date, curvature = self.sums(slope), self._curvature(weight)
        step = (by_date.T / curvature).T - by_date.sum(0) / curvature.sum()
        return np.asarray(step.astype(np.float32)[self._date])

    def absorbed(
        self, cross: np.ndarray, residual: np.ndarray, weight: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The part of the terms' slope and curvature that dates explain as well.

        `cross` is each term times the weight, summed by date. [dates, terms]
        """
        curvature = self._curvature(weight)
        means = cross / curvature[:, None] - cross.sum(0) / curvature.sum()
        return np.bincount(self._date, residual) @ means, (1 - _KEPT) * cross.T @ means

    def _curvature(self, weight: np.ndarray) -> np.ndarray:
        return np.bincount(self._date, weight) + _DAMPING
