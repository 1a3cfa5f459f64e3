"""The actions that a forecast is asked about, each with its options."""

from typing import NamedTuple, Self

import numpy as np

from journeys.decisions.parts import Catalogue


class CandidateActions(NamedTuple):
    """K for each of n states."""

    action: np.ndarray  # [K]
    options: np.ndarray  # [n, K, P]

    @classmethod
    def around(cls, reference: np.ndarray, catalogue: Catalogue) -> Self:
        """One for each of the catalogue's columns: its action, with that option changed. [n, P]

        Effects multiply, as odds do, so they add up only near some combination. That is best taken
        to be one that the customer might really get.
        """
        is_its = catalogue.owner[:, None] == catalogue.part_owner
        options = np.where(is_its, reference[:, None], -1).astype(np.int16)
        for number, (*_, columns) in enumerate(catalogue.parts):
            options[:, columns, number] = np.arange(columns.start, columns.stop)
        return cls(catalogue.owner, options)

    @classmethod
    def taken(cls, action: int, options: np.ndarray) -> Self:
        """The one that each state got. [n, P]"""
        return cls(np.array([action]), options[:, None])

    def at(self, states: slice) -> Self:
        return self._replace(options=self.options[states])
