"""Policies that are built from a model's values, such as a budgeted one, on held-out customers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from journeys.decisions.encoder import Inputs
from journeys.decisions.parts import Catalogue
from journeys.evaluation.policies import TargetPolicy, by_half
from journeys.evaluation.sample import Sample
from journeys.model.estimate import Estimate, Estimator, choose_with_parts

PROHIBITIVE = 1e18  # a price that no gain pays

Values = Callable[[slice | np.ndarray], Estimate]
"""Of the actions and the options, at some of a sample's rows."""


class FoldValues(NamedTuple):
    """A model's, and its fold models' if it learned from some of the sample's rows."""

    own: Values
    folds: Sequence[Values]
    half: np.ndarray  # the fold model that never saw each row; -1 where the model never did

    @classmethod
    def of(cls, estimators: Sequence[Estimator], inputs: Inputs, half: np.ndarray) -> Self:
        """The first is the model's own."""

        def values(estimator: Estimator) -> Values:
            return lambda rows: estimator.estimate(inputs[rows])

        return cls(values(estimators[0]), list(map(values, estimators[1:])), half)

    def policies(
        self, build: Callable[[Values], list[TargetPolicy]], sample: Sample
    ) -> list[TargetPolicy]:
        """Each is built from every model alike, and a row gets that of one that never saw it."""
        if not self.folds:
            return build(self.own)
        built = zip(*map(build, (self.own, *self.folds)), strict=True)
        return [by_half(own, first, second, self.half, sample) for own, first, second in built]


@dataclass(frozen=True)
class Tariff:
    """What each action and option takes from some budgets. Those of a combination add up."""

    catalogue: Catalogue
    uses: np.ndarray  # [K, budgets]

    def used(self, action: np.ndarray, options: np.ndarray | None) -> np.ndarray:
        """[n], [n, P] -> [n, budgets]"""
        if options is None:
            return np.asarray(self.uses[action])
        return np.asarray(self.uses[action] + np.pad(self.uses, ((0, 1), (0, 0)))[options].sum(1))

    def choose(
        self, estimate: Estimate, allowed: np.ndarray, prices: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The action and the options at those prices: [budgets], or one set for each row."""
        catalogue, whole = self.catalogue, self.uses.copy()
        whole[catalogue.actions :] += self.uses[catalogue.owner[catalogue.actions :]]
        charged = estimate._replace(q=estimate.q - prices @ whole.T)
        choice, options = choose_with_parts(charged, allowed, catalogue)
        return choice.action, options

    def worth(self, estimate: Estimate, action: np.ndarray, options: np.ndarray) -> np.ndarray:
        """Of those choices, after caution and before any price. [n]"""
        values = self.catalogue.total(estimate.q - estimate.penalty, options)
        return np.asarray(values[np.arange(len(action)), action])
