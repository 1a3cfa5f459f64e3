"""Boosted trees' forward pass, in NumPy, so that serving needs no LightGBM."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

_CELLS = 100_000  # rows times trees, at once


class Forest(NamedTuple):
    """A row goes left where low < its feature <= high. Both ways from a leaf lead back to it."""

    roots: np.ndarray  # [trees]
    feature: np.ndarray  # [nodes]
    low: np.ndarray
    high: np.ndarray
    children: np.ndarray  # [nodes, 2]: right, then left
    value: np.ndarray
    depth: np.ndarray  # [trees]

    def predict(self, columns: np.ndarray) -> np.ndarray:
        """The sum of the leaves. [rows, features], all finite -> [rows]"""
        total = np.zeros(len(columns))
        step = max(_CELLS // max(len(self.roots), 1), 1)
        for start in range(0, len(columns) if len(self.roots) else 0, step):
            some = columns[start : start + step]
            cells, first = some.ravel(), np.arange(len(some))[:, None] * some.shape[1]
            node = np.tile(self.roots, (len(some), 1))
            for _ in range(self.depth.max()):
                x = cells.take(first + self.feature.take(node))
                left = (self.low.take(node) < x) & (x <= self.high.take(node))
                node = self.children.take(2 * node + left)
            total[start : start + step] = self.value.take(node).sum(1)
        return total

    @classmethod
    def mean_of(cls, forests: Sequence["Forest"]) -> Self:
        starts = np.cumsum([0, *(len(forest.value) for forest in forests)])
        moved = [
            forest._replace(
                roots=forest.roots + start,
                children=forest.children + start,
                value=forest.value / len(forests),
            )
            for forest, start in zip(forests, starts, strict=False)
        ]
        return cls(*map(np.concatenate, zip(*moved, strict=True)))
