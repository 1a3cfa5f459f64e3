"""A sample with one of `data.metrics` in the profit's place, so that every estimator serves it."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from journeys.evaluation.importance import Paths
from journeys.evaluation.sample import Sample
from journeys.maths.intervals import total_bounds

# What a sample works out that does not rest on its rewards.
_SHARED = (
    *("customer", "inputs", "open_columns", "behaviour", "propensity", "part_propensity"),
    *("estimated", "possible", "why_unproven", "_kept"),
)


@dataclass(frozen=True)
class MetricSample(Sample):
    """A metric is totalled as people count it: with no discount, and with no costs."""

    @cached_property
    def paths(self) -> Paths:
        decisions = self.decisions
        ones = np.broadcast_to(1.0, len(self))
        return Paths(decisions.first, decisions.ended, decisions.reward, ones)

    @cached_property
    def value_bounds(self) -> tuple[float, float]:
        return total_bounds(self.decisions.reward, [0.0], self.horizon)


def for_metric(sample: Sample, name: str) -> MetricSample:
    column = sample.decisions.metrics[:, list(sample.config.data.metrics).index(name)]
    return for_column(sample, column)


def for_column(sample: Sample, column: np.ndarray) -> MetricSample:
    given = {each.name: getattr(sample, each.name) for each in fields(sample) if each.init}
    given["decisions"] = replace(sample.decisions, reward=np.ascontiguousarray(column))
    measured = MetricSample(**given)
    vars(measured).update({key: each for key, each in vars(sample).items() if key in _SHARED})
    return measured


def decisions_a_journey(sample: Sample) -> float:
    """Under the log's policy, had no journey been cut off before the longest."""
    return float(sample.paths.stands_for.sum() / sample.paths.first.sum())
