"""A policy as it would act under the config's caps, cool-downs and budgets.

A cap depends on the policy's own past sends. On a path that has followed the policy those are the
logged ones, so the capped policy is a function of the logged history, and weighting paths values
it without bias. To weight states instead, that history must be part of the state.

A budget depends on all other customers. Each day's is shared out by prices, as in `plan`, among the
customers that the policy would meet that day, who are the logged ones reweighted.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from journeys.config import DAY, Config, microseconds
from journeys.decisions.encoder import blocks
from journeys.decisions.parts import Catalogue
from journeys.decisions.table import Decisions
from journeys.evaluation import policies
from journeys.evaluation.fold_policies import PROHIBITIVE, Tariff, Values
from journeys.evaluation.importance import Paths
from journeys.evaluation.policies import TargetPolicy
from journeys.evaluation.rule_columns import columns_of, uses_by_column
from journeys.evaluation.sample import Sample
from journeys.evaluation.state_basis import StateBasis
from journeys.events.history import Ordered
from journeys.io.moments import window
from journeys.io.times import Times, days_of
from journeys.maths.exploration import pick
from journeys.maths.samples import some_rows
from journeys.model.estimate import Estimate, Estimator
from journeys.serving.prices import Demand, Mixture, find_prices

_LOOKS = 4  # decisions ahead, at which the state says how full a cap still is
_MOST_STATE = 48  # columns
_MOST_PHASES = 7
_REWEIGHTINGS = 2
_LEVELS = (0, 0.3, 0.55, 0.75, 0.9)  # quantiles of the gains
_PRICED_ROWS = 20_000  # of a day
_RIDGE = 5.0  # rows


class _Cap(NamedTuple):
    counts: np.ndarray  # [K]
    closes: np.ndarray
    at_most: int
    per: int


def _caps(config: Config, catalogue: Catalogue) -> Iterator[_Cap]:
    """A cool-down is a cap of one."""
    for cap in config.policy.caps:
        columns = columns_of(cap, catalogue)
        yield _Cap(columns, columns, cap.at_most, microseconds(cap.per))
    for rule in config.policy.cooldowns:
        after, closes = (columns_of(each, catalogue) for each in (rule.trigger, rule))
        yield _Cap(after, closes, 1, microseconds(rule.wait))


class RulesInLog:
    def __init__(self, sample: Sample, log: Decisions, time: np.ndarray, rows: np.ndarray) -> None:
        """`log` also has the rows that do not count, `time` is theirs, and `rows` the sample's."""
        self._sample, config = sample, sample.config
        self._zone, self._budgets = config.data.time_zone, config.policy.budgets
        self._tariff = Tariff(sample.catalogue, uses_by_column(config.policy, sample.catalogue))
        self._floors = np.array([rule.min_gain for rule in self._budgets])
        self._allowed, self._state = sample.open_columns.copy(), list[np.ndarray]()
        self._apply_caps(log, time, rows)
        day = np.unique(days_of(Times(time, True), config.data), return_inverse=True)[1]
        order = np.argsort(day[rows], kind="stable")
        self._days = np.split(order, np.flatnonzero(np.diff(day[rows][order])) + 1)
        self._starts = np.array([time[rows[each]].min() for each in self._days])
        # Customers that do not count would have taken their share of a budget.
        self._stand_for = np.bincount(day)[day[rows]] / np.bincount(day[rows])[day[rows]]

    def policy(self, values: Values, name: str) -> TargetPolicy:
        sample = self._sample
        if not self._budgets:
            action, options, *_ = self._unlimited(values)
            return policies.taking(name, action, sample, options)
        policy = self._within_budgets(values, name, np.ones(len(sample)))
        if sample.horizon > 1:
            state = np.column_stack([*self._ranks(values), *self._state])
            basis = StateBasis(sample.with_state(state), None)
            for _ in range(_REWEIGHTINGS):
                policy = self._within_budgets(values, name, _weights(policy, basis, sample.paths))
        return policy

    def with_state(self, ruled: list[TargetPolicy], guide: Estimator | None) -> Sample:
        """The sample, with how full each cap is and what the policies then send as features."""
        sample, phase = self._sample, self._phases()
        ranks, worth = np.ones((len(sample), 1)), np.zeros(len(sample))
        if guide:
            ranks, worth = self._ranks(lambda rows: guide.estimate(sample.inputs[rows]))
        sends = (np.asarray(each.action) != sample.catalogue.default for each in ruled)
        who = np.column_stack([ranks, worth])
        columns = [ranks * each[:, None] for each in sends]
        columns += [who * (phase == each)[:, None] for each in range(1, phase.max() + 1)]
        return sample.with_state(np.column_stack([*columns, *self._state]))

    def _phases(self) -> np.ndarray:
        """A budget that spans several days goes to the first, so a policy repeats in cycles."""
        longest = max((microseconds(rule.per) for rule in self._budgets), default=0)
        cycle = np.count_nonzero(self._starts < self._starts[0] + longest - DAY // 2) or 1
        phase = np.empty(len(self._sample), int)
        for number, rows in enumerate(self._days):
            phase[rows] = number % cycle * min(cycle, _MOST_PHASES) // cycle
        return phase

    def _unlimited(self, values: Values) -> list[np.ndarray]:
        """While no budget is short: the action, the options, their value, and the default's."""
        found, default = [], self._sample.catalogue.default
        for rows in blocks(*self._allowed.shape):
            estimate = values(rows)
            chosen = self._tariff.choose(estimate, self._allowed[rows], self._floors)
            usual = estimate.q[:, default] - estimate.penalty[:, default]
            found.append((*chosen, self._tariff.worth(estimate, *chosen), usual))
        return [np.concatenate(each) for each in zip(*found, strict=True)]

    def _ranks(self, values: Values) -> tuple[np.ndarray, np.ndarray]:
        """Whether a row's gain from its best open action passes a few levels; and its value."""
        worth, usual = self._unlimited(values)[2:]
        gain = np.nan_to_num(worth - usual)
        levels = np.quantile(gain[gain > 0] if gain.max() > 0 else gain, _LEVELS, method="lower")
        return gain[:, None] >= np.unique(levels), np.nan_to_num(worth)

    def _apply_caps(self, log: Decisions, time: np.ndarray, rows: np.ndarray) -> None:
        who, catalogue = log.customer.astype(np.int64), self._sample.catalogue
        ordered, gaps = Ordered(who, time), np.diff(time)[who[1:] == who[:-1]]
        gap = max(int(np.median(gaps)), 1) if len(gaps) else 1
        moments, which = np.unique(time[rows], return_inverse=True)
        for cap in _caps(self._sample.config, catalogue):
            counts = cap.counts[log.action] | np.append(cap.counts, False)[log.options].any(1)
            before = np.insert(counts.cumsum(), 0, 0)
            lengths = [window(cap.per, at, self._zone) for at in moments.tolist()]
            opens = (moments - lengths)[which] + 1
            lasts = max(-(-cap.per // gap) - 1, 1)  # the later decisions at which a send counts
            for ahead in np.unique(np.linspace(0, lasts - 1, _LOOKS).round().astype(int)):
                first = ordered.position(who[rows], opens + ahead * gap)
                count = before[rows] - before[np.minimum(first, rows)]
                self._state += [count >= cap.at_most, count >= cap.at_most - 1, count]
                if not ahead:
                    self._allowed &= ~np.outer(count >= cap.at_most, cap.closes)
        del self._state[_MOST_STATE:]

    def _within_budgets(self, values: Values, name: str, weight: np.ndarray) -> TargetPolicy:
        """Day by day, each with what the earlier days of its windows have left."""
        sample, tariff = self._sample, self._tariff
        limits = np.array([rule.sends or rule.spend or 0 for rule in self._budgets], float)
        periods = [microseconds(rule.per) for rule in self._budgets]
        action, options = np.empty(len(sample), int), np.empty_like(sample.decisions.options)
        used = np.zeros((len(self._days), len(limits)))
        uniform = np.random.default_rng(0).random(len(sample))
        for number, (rows, at) in enumerate(zip(self._days, self._starts.tolist(), strict=True)):
            opens = np.array([at - window(per, at, self._zone) for per in periods])
            left = limits - used.sum(0, where=self._starts[:, None] > opens)
            some = rows[some_rows(len(rows), _PRICED_ROWS)]
            customers = weight[some] * self._stand_for[some] * len(rows) / len(some)
            mixture = self._prices(values(some), self._allowed[some], customers, left.clip(min=0))
            used[number] = mixture.use
            prices = np.vstack([self._floors + mixture.prices, np.full(len(limits), PROHIBITIVE)])
            shares = np.append(mixture.weights, max(1 - mixture.weights.sum(), 0))
            for part in (rows[each] for each in blocks(len(rows), tariff.catalogue.width)):
                drawn = prices[pick(np.tile(shares, (len(part), 1)), uniform[part])]
                action[part], options[part] = tariff.choose(
                    values(part), self._allowed[part], drawn
                )
        return policies.taking(name, action, sample, options)

    def _prices(
        self, estimate: Estimate, allowed: np.ndarray, customers: np.ndarray, left: np.ndarray
    ) -> Mixture:
        """Each row stands for so many `customers`."""
        tariff = self._tariff
        nothing = tariff.choose(estimate, allowed, np.full(len(left), PROHIBITIVE))
        without = tariff.worth(estimate, *nothing)

        def respond(prices: np.ndarray) -> Demand:
            chosen = tariff.choose(estimate, allowed, self._floors + prices)
            gain = customers @ np.nan_to_num(tariff.worth(estimate, *chosen) - without)
            use = customers @ tariff.used(*chosen)
            return Demand(float(gain - use @ self._floors), use)

        return find_prices(respond, left)


def _weights(policy: TargetPolicy, basis: StateBasis, paths: Paths) -> np.ndarray:
    """How much more often the policy meets each row's state than the log did.

    At each step, a regression of the earlier row's weight times its ratio on the state.
    """
    ratio = policy.ratio
    weight, rows = np.ones(len(ratio)), np.flatnonzero(paths.first)
    while len(later := rows[paths.followed[rows]] + 1):
        scale = weight[rows].sum() / max(weight[rows] @ ratio[rows], 1e-300)
        carried, rows = weight[later - 1] * ratio[later - 1] * scale, later
        gram, moment = np.diag(_RIDGE * (basis.ridge > 0) + 1e-9), 0
        for block in blocks(len(rows)):
            columns = basis[rows[block]]
            gram, moment = gram + columns.T @ columns, moment + carried[block] @ columns
        slopes = np.linalg.solve(gram, moment)
        fitted = np.concatenate([basis[rows[b]] @ slopes for b in blocks(len(rows))]).clip(min=0)
        weight[rows] = fitted * carried.sum() / max(fitted.sum(), 1e-300)
    return weight
