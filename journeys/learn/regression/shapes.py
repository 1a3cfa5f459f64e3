"""The simple shapes that one input may take in a regression: lines, steps, bends and levels.

Each has a price, in units of chi-squared: about twice the log of how many like it were tried.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from journeys.maths.samples import some_rows

LINE, RANKED = 0, 1  # a number's first shapes; the line is computed exactly and not by bin
_QUANTILES = ndtr(np.linspace(-2.5, 2.5, 31))  # finer in the tails, where the big spenders are
_FEW_VALUES = 64
_FEW_LEVELS = 12
_BENDS = 7
_MOST_CELLS = 20_000_000  # rows, times the levels that get an effect of their own


class Input(NamedTuple):
    """The name of a column that a regression may read."""

    role: str
    feature: int = -1


Columns = Mapping[Input, np.ndarray]


@dataclass(frozen=True)
class Shapes:
    """One input, cut into bins (the last holds missing values), and S shapes over those bins."""

    edges: np.ndarray
    heights: np.ndarray  # [S, bins]
    prices: np.ndarray  # [S]
    details: list[int]  # shapes that together can follow whatever the chosen ones missed
    line: tuple[float, float, float, float] | None  # a number's lowest, highest, mean and spread

    def bins(self, column: np.ndarray) -> np.ndarray:
        found = np.searchsorted(self.edges, column).astype(np.int16)
        found[np.isnan(column)] = len(self.edges) + 1
        return found

    def height(self, shape: int, column: np.ndarray, bins: np.ndarray) -> np.ndarray:
        if shape != LINE or self.line is None:
            return self.heights[shape].take(bins)
        lowest, highest, mean, spread = self.line
        scaled = ((column.clip(lowest, highest) - mean) / spread).astype(np.float32)
        scaled[np.isnan(scaled)] = 0
        return scaled


def shapes_of(column: np.ndarray, levels: int) -> Shapes | None:
    """The shapes worth trying for a column, or None if it never varies."""
    missing = np.isnan(column)
    known = column[~missing]
    if not len(known) or (known.min() == known.max() and not missing.any()):
        return None
    return _category_shapes(known, levels) if levels else _number_shapes(known, missing.any())


def _category_shapes(codes: np.ndarray, levels: int) -> Shapes:
    counts = np.bincount(codes.astype(int) + 1)
    seen = np.flatnonzero(counts)
    room = max(_FEW_VALUES, _MOST_CELLS // len(codes))
    commonest = np.argsort(-counts[seen], kind="stable")[:room].tolist()
    single = np.eye(levels + 2)[seen]
    families = [single, 1 - single] if 2 < len(seen) <= _FEW_LEVELS else [single]
    if 3 < len(seen) <= _FEW_LEVELS // 2:
        families.append(np.array([a + b for a, b in combinations(single, 2)]))
    prices = [np.full(len(family), 2 * np.log(len(family) / 2)) for family in families]
    heights = np.vstack(families).astype(np.float32)
    return Shapes(np.arange(levels) - 0.5, heights, np.concatenate(prices), commonest, None)


def _number_shapes(known: np.ndarray, has_missing: bool) -> Shapes:
    line = (known.min(), known.max(), known.mean(), known.std() or 1.0)
    sample = np.append(known[some_rows(len(known), 20_000)], line[:2])
    marks = np.unique(sample)
    if len(marks) > _FEW_VALUES:
        tops = np.unique(np.quantile(sample, _QUANTILES, method="lower"))
        below = np.searchsorted(marks, tops[tops < marks[-1]])
    else:
        below = np.arange(len(marks) - 1)
    edges = np.minimum(
        (marks[below] + marks[below + 1]) / 2, np.nextafter(marks[below + 1], -np.inf)
    )
    bins = np.searchsorted(edges, sample)
    share = np.bincount(bins) / len(sample)
    straight = (np.bincount(bins, sample) / np.bincount(bins) - line[2]) / line[3]
    # Normal scores are the logarithm of a log-normal amount, and tame any other long tail.
    ranked = ndtri(share.cumsum() - share / 2)
    above = np.triu(np.ones((len(edges), len(share))), 1)
    choices = 2 * np.log(max(min(len(edges), 12), 1))
    families = [(above, choices), (1 - above, choices)]
    details: list[int] = []
    if len(share) > 2:
        knots = np.unique(np.searchsorted(share.cumsum(), np.arange(_BENDS + 1) / (_BENDS + 1)))
        bent = ranked if len(marks) > _FEW_VALUES else straight
        offset = bent - bent[knots, None]
        bends = np.vstack([offset.clip(min=0), (-offset).clip(min=0), [bent[-1] - bent]])
        details = list(2 + 2 * len(edges) + np.arange(len(knots)))
        lines = [(straight[None], 0.0), (ranked[None], 0.5)]
        families = [*lines, *families, (bends, 2 * np.log(len(knots)))]
    if 2 < len(share) <= _FEW_LEVELS:
        families.append((np.eye(len(share))[1:-1], choices + 1))
    heights = np.pad(np.vstack([family for family, _ in families]), ((0, 0), (0, 1)))
    prices = np.concatenate([np.full(len(family), price) for family, price in families])
    if has_missing:
        absent = np.eye(heights.shape[1])[-1]
        heights, prices = np.vstack([heights, absent, 1 - absent]), np.append(prices, [1.0, 1.0])
    return Shapes(
        edges, heights.astype(np.float32), prices, details, line if len(share) > 2 else None
    )
