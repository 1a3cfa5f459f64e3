"""Basis functions: each column as it is, its hinges and steps, and products of those."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

Product = tuple[int, ...]  # of ramps; () is the constant 1
_KNOTS = (0.03, 0.15, 0.35, 0.5, 0.65, 0.85, 0.97)  # quantiles
_GAP, _MOST_GAPS = 0.15, 3  # in standard deviations
_FEW_VALUES = 10  # each of so few is a knot


@dataclass(frozen=True)
class Basis:
    """M ramps. Each clips one of D columns between two knots, and is then standardised.

    The first D are the columns themselves, and the rest are hinges and steps.
    """

    source: np.ndarray  # [M] the column
    low: np.ndarray
    high: np.ndarray
    centre: np.ndarray
    scale: np.ndarray
    overlap: np.ndarray  # [M] the correlation with its column; 0 for the first D
    is_jump: np.ndarray  # [M] a step across a wide gap in its column

    @classmethod
    def fit(cls, sample: np.ndarray, may_bend: np.ndarray) -> Self:
        """[D, rows], [D]"""
        ramps = [(column, -np.inf, np.inf) for column in range(len(sample))]
        for column in np.flatnonzero(may_bend).tolist():
            ramps += [(column, *knots) for knots in _knots(sample[column])]
        table = np.array(ramps, np.float32).reshape(-1, 3)
        source, low, high = table[:, 0].astype(int), table[:, 1], table[:, 2]
        heights = sample[source].clip(low[:, None], high[:, None])
        centre, spread = heights.mean(1), heights.std(1) + 1e-12
        standard = (heights - centre[:, None]) / spread[:, None]
        overlap = (standard * standard[source]).mean(1) * (np.arange(len(source)) >= len(sample))
        # A rare level or a far hinge is scaled by its range, so that priors speak of its effect.
        span = np.ptp(heights, axis=1)
        scale = np.where(span > 1e-6, np.maximum(spread, span / 8), 1)
        is_end = (heights == low[:, None]) | (heights == high[:, None])
        is_jump = is_end.all(1) & (span > _GAP * spread[source])
        return cls(source, low, high, centre, scale, overlap, is_jump)

    def hinges(self, column: int) -> list[Product]:
        """A few that together can follow any smooth curve in the column."""
        rising = (self.source == column) & np.isfinite(self.low) & np.isinf(self.high)
        jumps = np.flatnonzero((self.source == column) & self.is_jump)
        return [(ramp,) for ramp in np.append(np.flatnonzero(rising)[::2], jumps).tolist()]

    def ramps(self, columns: np.ndarray, which: np.ndarray | slice = slice(None)) -> np.ndarray:
        """[D, rows] -> [which, rows]"""
        heights = columns[self.source[which]]
        heights.clip(self.low[which, None], self.high[which, None], out=heights)
        heights -= self.centre[which, None]
        heights /= self.scale[which, None]
        return heights

    def products(self, columns: np.ndarray, products: Sequence[Product]) -> np.ndarray:
        """[D, rows] -> [products, rows]"""
        result = self.ramps(columns, np.array([each[0] if each else 0 for each in products], int))
        result[[index for index, each in enumerate(products) if not each]] = 1
        for depth in range(1, max(map(len, products), default=0)):
            longer = [index for index, each in enumerate(products) if len(each) > depth]
            result[longer] *= self.ramps(columns, np.array([products[i][depth] for i in longer]))
        return result


def _knots(column: np.ndarray) -> list[tuple[float, float]]:
    values = np.unique(column)
    if len(values) < 3:
        return []
    gaps = []
    if len(values) > _FEW_VALUES:  # the second value is a knot, since 0 often means "never"
        gaps = _gaps(column)
        values = np.unique([*values[:2], *np.quantile(column, _KNOTS, method="lower"), values[-1]])
    hinges = [(knot, np.inf) for knot in values[1:-2]] + [(-np.inf, knot) for knot in values[2:-1]]
    return [
        each
        for each in dict.fromkeys([*gaps, *pairwise(values), *hinges])
        if np.ptp(column.clip(*each)) > 1e-4
    ]


def _gaps(column: np.ndarray) -> list[tuple[float, float]]:
    """Wide ones set kinds of customers apart, as a brief count does those just written to."""
    ordered = np.sort(column)
    inner = ordered[int(_KNOTS[0] * len(column)) : int(_KNOTS[-1] * len(column))]
    widest = np.argsort(-np.diff(inner), kind="stable")[:_MOST_GAPS]
    return [
        (inner[i], inner[i + 1]) for i in widest if inner[i + 1] - inner[i] > _GAP * inner.std()
    ]
