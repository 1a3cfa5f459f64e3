"""A widened encoder's inputs, as the encoder that it came from would have given them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from journeys.decisions.encoder import Encoder


@dataclass(frozen=True)
class Narrowing:
    """`wide` has wider ranges than `narrow`, and further inputs after each feature's own.

    A model must see nothing that its own encoder would not give it: a number stays within the range
    that it learned from, and a newer level is the average customer.
    """

    wide: Encoder
    narrow: Encoder

    @cached_property
    def positions(self) -> np.ndarray:
        """Of the narrow encoder's inputs, among the wide one's."""
        if not self.wide.codes:
            return np.zeros(1, int)
        owners, widths = self.wide.owners, np.array([code.width for code in self.narrow.codes])
        within = np.arange(len(owners)) - np.searchsorted(owners, owners)
        return np.flatnonzero(within < widths[owners])

    def of(self, inputs: np.ndarray) -> np.ndarray:
        """[rows, the wide one's inputs] -> [rows, the narrow one's]"""
        narrowed = inputs[:, self.positions].clip(*self._ranges)
        for known, newer in self._levels:
            narrowed[inputs[:, newer].any(1), known] = 0
        return narrowed

    @cached_property
    def _ranges(self) -> np.ndarray:
        """[2, the narrow one's inputs]"""
        narrow = self.narrow
        ranges = np.tile(np.array([[-np.inf], [np.inf]], np.float32), len(self.positions))
        ends = np.zeros((2, len(narrow.codes)))
        ends[:, : len(narrow.numbers)] = [
            [code.low for code in narrow.numbers],
            [code.high for code in narrow.numbers],
        ]
        numbers = np.searchsorted(narrow.owners, range(len(narrow.numbers)))
        ranges[:, numbers] = narrow.by_input(ends, numbers).T
        return ranges

    @cached_property
    def _levels(self) -> list[tuple[slice, slice]]:
        """For each category that has grown: its narrow inputs, and the wide ones that it gained."""
        found = []
        for feature in range(len(self.narrow.numbers), len(self.narrow.codes)):
            (start, end), (first, last) = (
                np.searchsorted(each.owners, [feature, feature + 1])
                for each in (self.narrow, self.wide)
            )
            if (first_new := first + end - start) < last:
                found.append((slice(start, end), slice(first_new, last)))
        return found
