"""A programme's values, pooled with those of the model that it began with."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from journeys.decisions.encoder import Encoder, Inputs, blocks
from journeys.decisions.narrowing import Narrowing
from journeys.decisions.parts import Catalogue
from journeys.model.estimate import Estimate, Estimator


@dataclass(frozen=True)
class Pooled:
    """A weighted mean of two estimates, for a catalogue of K columns.

    The two may differ in level, as after a busy season, and each action has its own weight. So
    only their differences between actions are weighted by action, and the level as a whole.
    """

    own: Estimator
    prior: Estimator
    narrowing: Narrowing  # from the own inputs to the prior's
    columns: np.ndarray  # [K] among the prior's; -1 for one that is newer
    saved: np.ndarray  # [K] how much less each costs than it did
    share: np.ndarray  # [K] the prior's weight
    anchor: np.ndarray  # [K] how well each action shows the gap between the levels
    owner: np.ndarray  # [K] each column's action

    @classmethod
    def of(
        cls,
        estimators: tuple[Estimator, Estimator],
        encoders: tuple[Encoder, Encoder],
        catalogues: tuple[Catalogue, Catalogue],
        counts: np.ndarray,
    ) -> Self:
        """Each pair is the own and then the prior. So are the decisions by action, [2, A]."""
        (now, then), (own, prior) = catalogues, counts + 1e-9 * counts.sum(1, keepdims=True)
        columns, share = now.moved_from(then), prior / (own + prior)
        saved = np.where(columns < 0, 0, then.costs[columns] - now.costs)
        saved[now.actions :] += saved[now.owner[now.actions :]]
        anchor = np.pad(own * share, (0, now.width - now.actions))
        narrowing = Narrowing(*encoders)
        return cls(*estimators, narrowing, columns, saved, share[now.owner], anchor, now.owner)

    def estimate(self, inputs: Inputs) -> Estimate:
        found = np.empty((2, len(inputs), len(self.columns)))
        for rows in blocks(len(inputs)):
            some = inputs[rows]
            found[:, rows] = self._of(
                self.own.estimate(some), self.prior.estimate(self.narrowing.of(some))
            )
        return Estimate(*found)

    def tensors(self) -> dict[str, np.ndarray]:
        return self.own.tensors()

    def _of(self, own: Estimate, prior: Estimate) -> Estimate:
        before = prior.q[:, self.columns] + np.where(self.columns < 0, np.nan, self.saved)
        in_both = ~np.isnan(gap := own.q - before)
        gap, anchor = np.nan_to_num(gap), in_both * self.anchor
        anchor /= np.maximum(anchor.sum(1, keepdims=True), 1e-300)
        level = (anchor * gap).sum(1, keepdims=True)
        # Where only one has a value, the other differs as it does for the action, or else in level.
        gap = np.where(in_both, gap, np.where(in_both, gap, level)[:, self.owner])
        q = np.where(np.isnan(own.q), before + gap, own.q) - self.share * (gap - level)
        share = np.where(in_both, self.share, np.isnan(own.q))
        ours, theirs = np.nan_to_num(own.penalty), np.nan_to_num(prior.penalty[:, self.columns])
        penalty = np.hypot((1 - share) * ours, share * theirs)
        return Estimate(q - level * (anchor @ self.share)[:, None], penalty)
