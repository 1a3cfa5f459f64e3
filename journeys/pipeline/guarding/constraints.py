"""A config's guardrails as constraints, measured on the log that a model learns from."""

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from journeys.config import Config
from journeys.evaluation import policies
from journeys.evaluation.logs import as_drawn
from journeys.evaluation.metric_sample import decisions_a_journey, for_metric
from journeys.evaluation.policies import TargetPolicy
from journeys.evaluation.quick_valuation import QuickValuation
from journeys.evaluation.sample import LEAST_EVIDENCE, Sample
from journeys.learners.replay_buffer import ReplayBuffer
from journeys.maths.intervals import Interval, Z, standard_error
from journeys.model.estimate import Estimator
from journeys.model.guard import Guard
from journeys.pipeline.guarding.multipliers import Excess, Search

_MOST_ROWS = 2_000_000
_SLIGHT = 0.05  # of the log's profit for each unit of a metric: a price that hardly matters


class Bound(NamedTuple):
    metric: str
    sign: int  # 1 for a ceiling, and -1 for a floor
    ratio: float


class Constraints:
    """C bounds. A metric that is 0 throughout has none, since nothing is known of it."""

    def __init__(
        self,
        buffer: ReplayBuffer,
        config: Config,
        usual_rates: Mapping[str, float],
        guide: Estimator | None = None,
    ) -> None:
        """A bound refers to its metric's entry in `usual_rates`, or else to the log's policy."""
        columns = dict(zip(config.data.metrics, buffer.decisions.metrics.T, strict=True))
        self.bounds = [
            Bound(name, sign, ratio)
            for name, each in config.guardrails.items()
            for sign, ratio in ((1, each.max_ratio), (-1, each.min_ratio))
            if ratio is not None and columns[name].any()
        ]
        names = list(config.guardrails)
        # From the bounds' multipliers to each guardrail's price. [C, G]
        self.signs = np.reshape(
            [each.sign * (name == each.metric) for each in self.bounds for name in names],
            (-1, len(names)),
        )
        sizes = np.array([np.abs(columns[each.metric]).mean() for each in self.bounds])
        self.unit = _SLIGHT * (np.abs(buffer.profit).mean() or 1) / sizes
        whole = Sample.of(buffer.decisions, config, buffer.inputs.encoder, None, buffer.behaviour)
        self.sample, self._guide = as_drawn(whole.some_customers(_MOST_ROWS), []), guide
        self.customer = self.sample.customer[self.sample.paths.first]  # of each journey
        self.length, self._given_rates = decisions_a_journey(self.sample), dict(usual_rates)
        self.logged: dict[str, Interval] = {}  # each metric's total under the log's policy
        self.usual_rates = dict(usual_rates)
        for name in names:
            paths = for_metric(self.sample, name).paths
            totals = paths.totals(paths.worth * paths.profit)
            self.logged[name] = Interval.around(
                totals.mean(), standard_error(totals, self.customer)
            )
            if np.count_nonzero(paths.profit) >= LEAST_EVIDENCE:
                self.usual_rates.setdefault(name, float(totals.mean()) / self.length)

    @cached_property
    def _valuations(self) -> dict[str, QuickValuation]:
        names = dict.fromkeys(each.metric for each in self.bounds)
        return {name: QuickValuation(for_metric(self.sample, name), self._guide) for name in names}

    def given_total(self, name: str) -> float | None:
        """What a metric's bounds refer to, where that is not this log's own total."""
        return self._given_rates[name] * self.length if name in self._given_rates else None

    def excess(self, estimator: Estimator) -> Excess:
        terms, rare = self.terms(policies.of_model(estimator, self.sample))
        errors = np.hypot([standard_error(each, self.customer) for each in terms], rare)
        return Excess(terms.mean(1), errors + 1e-9 * self.length * _SLIGHT / self.unit)

    def terms(self, policy: TargetPolicy) -> tuple[np.ndarray, np.ndarray]:
        """Each journey's part in each excess, and how far one more rare event would move that."""
        valued = {name: each.of(policy) for name, each in self._valuations.items()}
        terms = [
            sign * (valued[name][0] - ratio * self._usual(name))
            for name, sign, ratio in self.bounds
        ]
        return np.array(terms), np.array([valued[each.metric][1] for each in self.bounds])

    def idle_guard(self) -> Guard:
        prices = dict.fromkeys(self.sample.config.guardrails, 0.0)
        return Guard(prices, self.usual_rates, given_rates=self._given_rates)

    def guard(self, found: Search, guarded: Estimator, unguarded: Estimator) -> Guard:
        """What a model keeps of a search."""
        prices = (found.multipliers @ self.signs).tolist()
        given_up = Interval(0.0, 0.0, 0.0)
        if any(prices):
            profit, both = QuickValuation(self.sample, self._guide), (unguarded, guarded)
            more = np.subtract(
                *(profit.of(policies.of_model(each, self.sample))[0] for each in both)
            )
            given_up = Interval.around(more.mean(), standard_error(more, self.customer))
        return Guard(
            dict(zip(self.sample.config.guardrails, prices, strict=True)),
            self.usual_rates,
            given_up._asdict(),
            [each.metric for each, unsure in zip(self.bounds, found.unsure, strict=True) if unsure],
            self._nearest(found.nearest) if found.nearest else {},
            self._given_rates,
        )

    def _usual(self, name: str) -> np.ndarray:
        given = self.given_total(name)
        return self._valuations[name].of_log if given is None else np.asarray(given)

    def _nearest(self, excess: Excess) -> dict[str, float]:
        """For the bounds that surely fail, the ratio that was reached."""
        return {
            name: ratio + sign * float(over / (self._usual(name).mean() or 1))
            for (name, sign, ratio), over, error in zip(self.bounds, *excess, strict=True)
            if over > Z * error
        }
