"""The policies that can be judged, as what each would have done in a sample's rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from journeys.evaluation.combination_weights import combination_weights
from journeys.evaluation.estimates import Estimates
from journeys.evaluation.sample import Sample
from journeys.model.estimate import Estimator

LOG, RANDOM = "the log's policy", "random"


class TargetPolicy(NamedTuple):
    name: str
    probability: np.ndarray  # of the logged action; with parts, times their weight, of either sign
    propensity: np.ndarray  # the sample's, which all its policies share
    action: np.ndarray | None  # None where it draws at random
    # Where fold models chose for a model: its own choices, and how much the variance may grow.
    own: "TargetPolicy | None" = None
    instability: float = 0.0
    options: np.ndarray | None = None  # None where it leaves the parts as the log drew them
    pairs: np.ndarray | None = None  # as `combination_weights` gives them

    @property
    def ratio(self) -> np.ndarray:
        return self.probability / self.propensity

    def is_like(self, other: "TargetPolicy") -> bool:
        same_actions = np.array_equal(np.asarray(self.action), np.asarray(other.action))
        return same_actions and np.array_equal(self.probability, other.probability)

    def take(self, kept: np.ndarray) -> "TargetPolicy":
        return self._replace(
            probability=self.probability[kept],
            propensity=self.propensity[kept],
            action=None if self.action is None else self.action[kept],
            own=self.own and self.own.take(kept),
            options=None if self.options is None else self.options[kept],
            pairs=None if self.pairs is None else self.pairs[kept],
        )


def the_logs(sample: Sample) -> TargetPolicy:
    return TargetPolicy(LOG, sample.propensity, sample.propensity, sample.decisions.action)


def taking(
    name: str, action: np.ndarray, sample: Sample, options: np.ndarray | None = None
) -> TargetPolicy:
    same = action == sample.decisions.action
    policy = TargetPolicy(name, same, sample.propensity, action.astype(np.int16))
    if options is None or not (parts := sample.decisions.parts):
        return policy
    weights, pairs = combination_weights(action, options, parts, sample)
    return policy._replace(probability=weights, options=options, pairs=pairs)


def by_estimates(estimates: Estimates, sample: Sample, name: str) -> TargetPolicy:
    action, options = estimates.choices()
    return taking(name, action, sample, options)


def of_model(estimator: Estimator, sample: Sample, name: str = "the model") -> TargetPolicy:
    return by_estimates(sample.estimates(estimator), sample, name)


def cross_fitted(
    own: TargetPolicy, fold_models: Sequence[Estimator], half: np.ndarray, sample: Sample
) -> TargetPolicy:
    first, second = (of_model(each, sample) for each in fold_models)
    return by_half(own, first, second, half, sample)


def by_half(
    own: TargetPolicy, first: TargetPolicy, second: TargetPolicy, half: np.ndarray, sample: Sample
) -> TargetPolicy:
    """In each row, the choice of the fold model for its `half`, which was fitted to the other half.

    Where that is -1, the model itself never saw the row, and chooses.

    Noise in one half steers the choices that the other is judged by, and vice versa, so the halves'
    errors go together. That can add the variance of the choices on which the fold models differ,
    times 2 / pi: the most of a yes-or-no choice's variance that can be linear in normal noise.
    """
    sources, options = (own, first, second), None
    action = np.choose(half + 1, [np.asarray(each.action) for each in sources])
    if own.options is not None:
        options = np.choose(half[:, None] + 1, [np.asarray(each.options) for each in sources])
    policy = taking(own.name, action, sample, options)
    unsettled = np.mean((first.ratio - second.ratio) ** 2) / 2
    share = min(unsettled / max(np.mean((policy.ratio - 1) ** 2), 1e-12), 1)
    return policy._replace(own=own, instability=float(2 / np.pi * share * np.mean(half >= 0)))


def always(position: int, sample: Sample) -> TargetPolicy:
    """Where the action is not allowed, the default."""
    action = np.where(sample.allowed[:, position], position, sample.config.default_index)
    return taking(f"always {list(sample.config.actions)[position]!r}", action, sample)


def at_random(sample: Sample) -> TargetPolicy:
    probability = sample.allowed[
        np.arange(len(sample)), sample.decisions.action
    ] / sample.allowed.sum(1)
    return TargetPolicy("a random action", probability, sample.propensity, None)
