"""A guarded metric in the DQN's dynamics model: what each action adds to it, now and later."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from journeys.decisions.encoder import blocks
from journeys.learners.dqn.dynamics.next_states import StateBatch
from journeys.learners.dqn.dynamics.responses import Forecast, Responses
from journeys.learners.dqn.dynamics.targets import ExpectedTargets
from journeys.learners.dqn.regression.candidates import CandidateActions
from journeys.learners.dqn.regression.glm import Regression
from journeys.pipeline.guarding.model_totals import Embedded, Served, Visits

_BACKUPS = 4  # exact ones, after least-squares TD
_RIDGE = 1e-6
_NEGLIGIBLE = 1e-3  # of a metric's mean: a smaller correction is left out


@dataclass(frozen=True)
class _Blend(Responses):
    """Its reward is a weighted sum of the true one and each metric."""

    weights: tuple[float, ...] = ()

    def forecast(
        self, columns: np.ndarray, candidates: CandidateActions, draws: bool = False
    ) -> Forecast:
        reward, carry = super().forecast(columns, candidates, draws)
        reward = self.weights[0] * reward
        for weight, payments in zip(self.weights[1:], self.metrics, strict=True):
            if weight:
                alone = replace(self, payments=payments, windfall=0.0)
                reward += weight * Responses.forecast(alone, columns, candidates, draws).reward
        return Forecast(reward, carry)


def of_metric(model: ExpectedTargets, number: int) -> ExpectedTargets:
    """The model with one guardrail's metric in the profit's place."""
    weights = np.eye(1 + len(model.responses.metrics))[1 + number]
    responses = _Blend(**vars(model.responses), weights=tuple(weights.tolist()))
    parts = [
        responses.forecast(model.columns[:, some], model.candidates.at(some)).reward[..., 0]
        for some in blocks(*model.profit.shape)
    ]
    return replace(model, responses=responses, profit=np.vstack(parts))


def priced(
    model: ExpectedTargets, metrics: list[ExpectedTargets], prices: list[float]
) -> ExpectedTargets:
    """The model with a price on each metric, taken off the profit and off its draws."""
    charge = sum(price * each.profit for price, each in zip(prices, metrics, strict=True))
    responses = _Blend(**vars(model.responses), weights=(1.0, *(-price for price in prices)))
    return replace(model, profit=model.profit - charge, responses=responses)


class FittedQ(NamedTuple):
    head: np.ndarray  # [H, A] the last layer that gives it
    added: np.ndarray  # [S, A] by one visit, with the correction of its next states
    value: np.ndarray  # [M] of the next states
    correction: Regression | None

    def draws(self, model: ExpectedTargets) -> np.ndarray:
        """`added`, and then under each draw, with all that the draw changes later on."""
        runs = model.draws(self.added, self.value, self.correction)
        return np.vstack([each.astype(np.float32) for _, each in runs])


def fitted_q(
    model: ExpectedTargets, visits: Visits, served: Served, embed: Callable[[StateBatch], Embedded]
) -> FittedQ:
    """A policy's discounted Q, by fitted Q evaluation on the network's last hidden layer."""
    last, added, correction = visits.last, model.profit, None
    if not len(model.carry):
        return FittedQ(last.least_squares(added, _RIDGE), added, np.zeros(0), None)
    own, later = served(visits.states).toarray(), served(visits.next_states)
    carry, onward = model.under(own), visits.next_states.hidden

    def value_of(head: np.ndarray, states: StateBatch) -> np.ndarray:
        seen = embed(states)
        return np.asarray(np.einsum("nh,nh->n", seen.hidden, served(seen) @ head.T))

    value = onward @ last.lstd(carry, onward, (added * own).sum(1))
    for backup in range(_BACKUPS):
        head = last.least_squares(q := added + model.future(value), _RIDGE)
        if backup == 1:
            negligible = _NEGLIGIBLE * float(np.abs(added).mean())
            correction = model.correction(partial(value_of, head), negligible)
            added = added + model.future(0 * value, correction)
        value = np.einsum("nh,nh->n", onward, later @ head.T)
        error = ((added + model.future(value) - q) * own).sum(1)
        value += onward @ last.lstd(carry, onward, error)
    return FittedQ(
        last.least_squares(added + model.future(value), _RIDGE), added, value, correction
    )
