"""A free effect for each date, so that a regression compares like dates with like.

The effects are profiled out of Newton's method (the Frisch-Waugh-Lovell theorem), so they cost one
pass however many dates there are. They average 0, and forecasts leave them out.
"""

import numpy as np

# A weak prior. A date on which all did the same would have no finite effect, nor give it back once
# a term explains that.
_PRECISION = 0.02
_KEPT = 1e-5  # of what the dates absorb, since float32 sums must not take off more than there is


class Dates:
    def __init__(self, date: np.ndarray) -> None:
        distinct, self._date = np.unique(date, return_inverse=True)
        self._count = len(distinct)
        self.offsets = np.zeros(len(date), np.float32)  # each row's effect, as fitted so far
        self.precision = (_PRECISION / np.bincount(self._date)).astype(np.float32)[self._date]

    @property
    def pull(self) -> np.ndarray:
        """The prior's slope. Like its precision, it is shared among a date's rows."""
        return -self.precision * self.offsets

    def penalty(self, change: np.ndarray | float = 0.0) -> float:
        return float(self.precision @ (self.offsets + change) ** 2 / 2)

    def sums(self, values: np.ndarray, rows: slice = slice(None)) -> np.ndarray:
        """It is quick where rows come in runs of one date. [K, rows] -> [dates, K]"""
        date, sums = self._date[rows], np.zeros((self._count, len(values)))
        starts = np.flatnonzero(np.diff(date, prepend=-1))
        np.add.at(sums, date[starts], np.add.reduceat(values, starts, axis=1).T)
        return sums

    def step(self, slope: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """Newton's step for each row's effect, given each row's slope. [rows, ...] -> the same"""
        step = self._deviations(self.sums(slope.reshape(len(slope), -1).T), weight)
        return step.astype(np.float32)[self._date].reshape(slope.shape)

    def absorbed(
        self, cross: np.ndarray, residual: np.ndarray, weight: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The part of the terms' slope and curvature that dates explain as well.

        `cross` is each term times the weight, summed by date. [dates, terms]
        """
        means = self._deviations(cross, weight)
        lost = cross.T @ means
        return self.sums((residual + self.pull)[None])[:, 0] @ means, lost - np.diag(
            _KEPT * lost.diagonal()
        )

    def _deviations(self, sums: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """Each date's weighted mean, less that of all dates. [dates, K] -> [dates, K]"""
        curvature = self.sums(weight[None]) + _PRECISION
        return np.asarray(sums / curvature - sums.sum(0) / curvature.sum())
