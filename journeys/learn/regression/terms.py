"""Terms of a regression, and the sums over rows that fitting them needs.

A term is a weight for each action times a part, and a part is a product of a few shapes. With the
rows sorted by action, every sum is taken once per action and part, however many terms share them.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from journeys.learn.regression.dates import Dates
from journeys.learn.regression.shapes import Columns, Input, Shapes

Part = tuple[tuple[Input, int], ...]  # inputs with the index of a shape of each; () is 1
_BLOCK = 16_384  # rows at a time: fits the processor's cache, and keeps float32 sums accurate


class Term(NamedTuple):
    actions: tuple[float, ...]
    part: Part


@dataclass(frozen=True)
class Rows:
    """Inputs, sorted by action."""

    columns: Columns
    bins: Mapping[Input, np.ndarray]
    shapes: Mapping[Input, Shapes]
    starts: np.ndarray  # [A + 1] where each action's rows start
    dates: Dates | None = None

    @classmethod
    def of(
        cls,
        columns: Columns,
        shapes: Mapping[Input, Shapes],
        counts: np.ndarray,
        dates: Dates | None = None,
    ) -> "Rows":
        bins = {name: shape.bins(columns[name]) for name, shape in shapes.items()}
        return cls(columns, bins, shapes, np.append(0, counts.cumsum()), dates)

    def blocks(self) -> Iterator[tuple[int, slice]]:
        """Runs of rows that share an action."""
        for action, (first, last) in enumerate(zip(self.starts, self.starts[1:], strict=False)):
            for start in range(first, last, _BLOCK):
                yield action, slice(start, min(start + _BLOCK, last))

    def heights(self, parts: Sequence[Part], block: slice) -> np.ndarray:
        """[parts, rows]"""
        factors = {
            (name, shape): self.shapes[name].height(
                shape, self.columns[name][block], self.bins[name][block]
            )
            for name, shape in {factor for part in parts for factor in part}
        }
        heights = np.ones((len(parts), block.stop - block.start), np.float32)
        for height, part in zip(heights, parts, strict=True):
            for factor in part:
                height *= factors[factor]
        return heights


class Design:
    """Some terms, evaluated on some rows."""

    def __init__(self, rows: Rows, terms: Sequence[Term]) -> None:
        self.parts = list(dict.fromkeys(term.part for term in terms))
        self._part_of = np.array([self.parts.index(term.part) for term in terms])
        self._actions = np.array([term.actions for term in terms]).T  # [A, terms]
        self._rows = rows
        self._kept: list[tuple[int, slice, np.ndarray]] = []

    def _blocks(self) -> Iterator[tuple[int, slice, np.ndarray]]:
        if self._kept:
            yield from self._kept
            return
        for action, block in self._rows.blocks():
            yield action, block, self._rows.heights(self.parts, block)

    def kept(self) -> "Design":
        """Trades memory for time, for a design that will be used again and again."""
        self._kept = list(self._blocks())
        return self

    def by_action(self, coefficients: np.ndarray) -> np.ndarray:
        """[terms, ...] -> [A, parts, ...]"""
        member = np.eye(len(self.parts))[:, self._part_of]
        return np.asarray((self._actions[:, None] * member) @ coefficients)

    def predict(self, coefficients: np.ndarray) -> np.ndarray:
        """[terms, ...] -> [rows, ...]"""
        table = self.by_action(coefficients).astype(np.float32)
        return np.concatenate([heights.T @ table[action] for action, _, heights in self._blocks()])

    def sums(self, residual: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The likelihood's slope [terms] and curvature [terms, terms], with dates' effects free."""
        dates, by_date = self._rows.dates, np.zeros((1, 1))
        size = (len(self._actions), len(self.parts))
        slopes, curves = np.zeros(size), np.zeros((*size, size[1]))
        residual, root = residual.astype(np.float32), np.sqrt(weight, dtype=np.float32)
        for action, block, heights in self._blocks():
            weighted = heights * root[block]
            slopes[action] += heights @ residual[block]
            curves[action] += weighted @ weighted.T
            if dates:
                sums = dates.sums(weighted * root[block], block)
                by_date = by_date + sums[:, self._part_of] * self._actions[action]
        curvature = np.zeros((len(self._part_of),) * 2)
        for loading, curve in zip(self._actions, curves, strict=True):
            live = np.flatnonzero(loading)
            among = curve[np.ix_(self._part_of[live], self._part_of[live])]
            curvature[np.ix_(live, live)] += among * np.outer(loading[live], loading[live])
        slope = (slopes[:, self._part_of] * self._actions).sum(0)
        if not dates:
            return slope, curvature
        lost_slope, lost_curvature = dates.absorbed(by_date, residual, weight)
        return slope - lost_slope, curvature - lost_curvature
