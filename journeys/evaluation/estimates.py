"""An estimator's values at a sample's rows, made as they are asked for or once for all."""

import numpy as np

from journeys.decisions.encoder import Inputs, blocks
from journeys.decisions.parts import Catalogue
from journeys.learners.threads import in_threads
from journeys.model.estimate import Estimate, Estimator, choose, with_best_parts

BLOCK_BYTES = 10_000_000  # that estimating a block of rows takes
_KEPT_CELLS = 4_000_000  # rows times actions: 64 MB


class Estimates:
    """Of each action, with its best allowed parts."""

    def __init__(
        self,
        estimator: Estimator,
        inputs: Inputs,
        catalogue: Catalogue,
        allowed: np.ndarray,
        keeps: bool = False,
    ) -> None:
        """`allowed` is [rows, K]. If it `keeps` all rows' estimates, it does so where they fit."""
        self._estimator, self._inputs = estimator, inputs
        self.catalogue, self.allowed = catalogue, allowed
        self._whole: tuple[np.ndarray, np.ndarray] | None = None
        if keeps and len(inputs) * catalogue.actions <= _KEPT_CELLS:
            whole = np.empty((2, len(inputs), catalogue.actions))
            options = np.empty((len(inputs), len(catalogue.parts)), np.int16)
            parts = list(blocks(*allowed.shape))
            for rows, some in zip(parts, in_threads(self._at, parts, BLOCK_BYTES), strict=True):
                whole[:, rows], options[rows] = some
            whole.flags.writeable = False
            self._whole = whole, options

    def __getitem__(self, rows: slice | np.ndarray) -> Estimate:
        return self._at(rows)[0]

    def choices(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's action and options."""
        catalogue = self.catalogue

        def chosen(rows: slice) -> tuple[np.ndarray, np.ndarray]:
            estimate, options = self._at(rows)
            action = choose(
                estimate, self.allowed[rows, : catalogue.actions], catalogue.default
            ).action
            return action, catalogue.only(action, options)

        found = in_threads(chosen, blocks(*self.allowed.shape), BLOCK_BYTES)
        actions, options = zip(*found, strict=True)
        return np.concatenate(actions), np.vstack(options)

    def _at(self, rows: slice | np.ndarray) -> tuple[Estimate, np.ndarray]:
        if self._whole is None:
            estimate = self._estimator.estimate(self._inputs[rows])
            return with_best_parts(estimate, self.allowed[rows], self.catalogue)
        return Estimate(*(each[rows] for each in self._whole[0])), self._whole[1][rows]
