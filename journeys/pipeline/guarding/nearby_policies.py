"""The policies that a network gives at other prices, and how they fare in its dynamics model.

Q falls by a metric's own Q for each unit that its price rises. With that fitted on the last hidden
layer, each of them is just another last layer, a `head`: [H, 2A], for Q and then the penalty.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
from scipy import sparse

from journeys.decisions.encoder import blocks
from journeys.learners.dqn.dynamics.next_states import StateBatch
from journeys.learners.dqn.dynamics.targets import ExpectedTargets
from journeys.learners.dqn.expected_dqn import served_choice
from journeys.maths.intervals import Z
from journeys.pipeline.guarding.constraints import Constraints
from journeys.pipeline.guarding.metric_values import fitted_q
from journeys.pipeline.guarding.model_totals import Embedded, Visits
from journeys.pipeline.guarding.multipliers import MARGIN, Excess

_PLANNING_ERROR = 0.005  # of a total: what the draws leave out, such as the trees and the matching
_COMMON = 0.03  # of a policy's visits: a state that has so many is worth a try of its own
_EXCEPTIONS, _TRIED_ACTIONS = 3, 3
_OVERRIDE = 1.3  # times an action's shortfall, since a last layer fits one state only roughly


class NearbyPolicies:
    def __init__(
        self,
        head: np.ndarray,
        prices: np.ndarray,
        models: Sequence[ExpectedTargets],
        constraints: Constraints,
        visits: Visits,
        embed: Callable[[StateBatch], Embedded],
        later: Embedded,
    ) -> None:
        """`head` was trained at these prices. `models` are of the profit, and then each metric.

        `later` is a sample of the log's states after each journey's first.
        """
        self._head, self._prices, self._constraints = head, prices, constraints
        self._visits, self._embed, (self._profit, *metrics) = visits, embed, models
        values = [fitted_q(each, visits, partial(self._served, head), embed) for each in metrics]
        self._slopes = np.array([each.head for each in values])
        self._added = [each.draws(metric) for each, metric in zip(values, metrics, strict=True)]
        logs, self._arrivals = visits.of_behaviour()
        self._later, self._mix = later, logs.sum(0) / logs.sum()
        self._immediate = np.array([visits.last.least_squares(m.profit, 1e-6) for m in metrics])
        self._usual = [np.tensordot(logs, each, 2) for each in self._added]

    def head_at(self, multipliers: np.ndarray) -> np.ndarray:
        added = np.tensordot(self._prices - multipliers @ self._constraints.signs, self._slopes, 1)
        return np.asarray(self._head + np.hstack([added, 0 * added]))

    def excess_at(self, multipliers: np.ndarray) -> Excess:
        return self._excess(head := self.head_at(multipliers), self._visited(head))

    def in_profit(self, head: np.ndarray) -> np.ndarray:
        """With the same penalty, each action's profit if that head makes the later decisions."""
        profit = fitted_q(self._profit, self._visits, partial(self._served, head), self._embed).head
        return np.hstack([profit, np.hsplit(head, 2)[1]])

    def with_slack_used(self, multipliers: np.ndarray) -> np.ndarray:
        """Where customers are of few kinds, the least price that keeps a bound may keep it by far.

        The price is then waived in a few common states, if that earns more within the bounds.
        """
        head, in_profit = self.head_at(multipliers), None
        for _ in range(
            _EXCEPTIONS if multipliers.any() and not self._profit.catalogue.parts else 0
        ):
            visited = self._visited(head)
            if (self._excess(head, visited).shortfall(0)[multipliers > 0] > -MARGIN).all():
                break
            in_profit, states = self.in_profit(head), self._visits.states
            q = states.hidden @ np.hsplit(in_profit, 2)[0]
            advantage = q - (q * self._served(head, states).toarray()).sum(1, keepdims=True)
            best, most = None, 0.0
            for tried in self._exceptions(head, in_profit, visited.sum(1)):
                visited = self._visited(tried)
                gain = float((visited * advantage).sum())
                if gain > most and (self._excess(tried, visited).shortfall(0) <= 0).all():
                    best, most = tried, gain
            if best is None:
                break
            head = best
        return head

    def _exceptions(
        self, head: np.ndarray, in_profit: np.ndarray, visited: np.ndarray
    ) -> Iterator[np.ndarray]:
        """Heads that take, in one common state, an action that only the price rules out."""
        states = self._visits.states
        key = states.hidden @ np.random.default_rng(0).normal(size=len(head))
        _, first, kind = np.unique(key.round(4), return_index=True, return_inverse=True)
        for common in np.flatnonzero(np.bincount(kind, visited) > _COMMON * visited.sum()):
            one = Embedded(*(each[first[[common]]] for each in states))
            priced, free = _scores(head, one)[0], _scores(in_profit, one)[0]
            bump = self._visits.last.least_squares(1.0 * (kind == common), 1e-6)
            for action in np.argsort(-free, kind="stable")[:_TRIED_ACTIONS]:
                if free[action] > free[priced.argmax()]:
                    tried = head.copy()
                    tried[:, action] += _OVERRIDE * (priced.max() - priced[action]) * bump
                    yield tried

    def _served(self, head: np.ndarray, states: Embedded) -> sparse.csr_array:
        catalogue, found = self._profit.catalogue, []
        for rows in blocks(*states.allowed.shape):
            some = Embedded(*(each[rows] for each in states))
            choice = served_choice(_scores(head, some), some.allowed, catalogue)
            found.append(sparse.csr_array(catalogue.as_weights(*choice), dtype=float))
        return sparse.vstack(found, "csr")

    def _visited(self, head: np.ndarray) -> np.ndarray:
        return self._visits.of_policy(partial(self._served, head)).astype(np.float32)

    def _missed(self, head: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What each metric gains where the log's real states take the place of the model's.

        Near a tie, a policy may change its action in states that only the model reaches. This is
        for the policy, and for the log's mix of actions. [G] twice
        """
        if not (count := len(self._later.hidden)):
            return np.zeros(len(self._immediate)), np.zeros(len(self._immediate))
        real = np.full(count, self._arrivals.sum() / count)
        ours, mixed = np.zeros((2, *self._immediate.shape[1:]))
        for states, weight in ((self._later, real), (self._visits.next_states, -self._arrivals)):
            ours += ((self._served(head, states) * weight[:, None]).T @ states.hidden).T
            mixed += np.outer(weight @ states.hidden, self._mix)
        return np.tensordot(self._immediate, ours, 2), np.tensordot(self._immediate, mixed, 2)

    def _excess(self, head: np.ndarray, visited: np.ndarray) -> Excess:
        constraints, found, (ours, mixed) = self._constraints, [], self._missed(head)
        for name, sign, ratio in constraints.bounds:
            number = list(constraints.sample.config.guardrails).index(name)
            usual, (logged, _, high) = self._usual[number], constraints.logged[name]
            errors = [_PLANNING_ERROR * ratio * abs(usual[0]), 1e-4 * (high - logged) + 1e-30]
            if (given := constraints.given_total(name)) is not None and logged:
                ratio *= given / logged
                errors.append(ratio * (high - logged) / Z)
            over = sign * (np.tensordot(visited, self._added[number], 2) - ratio * usual)
            errors.append(math.sqrt(np.mean((over[1:] - over[0]) ** 2)))
            missed = max(sign * (ours[number] - ratio * mixed[number]) - Z * errors[0], 0)
            found.append((over[0] + missed, math.hypot(*errors)))
        return Excess(*np.transpose(found))


def _scores(head: np.ndarray, states: Embedded) -> np.ndarray:
    q, penalty = np.hsplit(states.hidden @ head, 2)
    return np.where(states.allowed, q - penalty.clip(min=0), -np.inf)
