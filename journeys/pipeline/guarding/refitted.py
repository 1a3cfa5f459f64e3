"""Guards the table and the bandits, which are quick enough to fit afresh at each price."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from journeys.evaluation import policies
from journeys.learners.bandits.one_step import fit_bandit, fit_one_step
from journeys.learners.protocol import Fitted
from journeys.learners.replay_buffer import ReplayBuffer
from journeys.learners.table.q_learning import replay
from journeys.model.estimate import Estimate, choose
from journeys.model.one_step_models import Boosted
from journeys.model.q_table import Table
from journeys.model.trained import Model
from journeys.pipeline.guarding.constraints import Constraints
from journeys.pipeline.guarding.multipliers import MARGIN, Excess, search
from journeys.pipeline.guarding.pooled_cells import pooled

_LEFT_OUT = 1e-6  # a weight that takes a row out of a fit
_SPLITS = 4  # of the customers into halves
# Standard errors: one-sided 99.5%. Weights on the log have errors with long tails, and a search
# stops at the first of its many tries that they favour.
_LOG_MARGIN = 2.58


class Refit:
    """A model's table and any bandit, fitted to profit less a price on each guarded metric."""

    def __init__(self, model: Model, buffer: ReplayBuffer) -> None:
        self._model, self._state = model, model.table.states.of(buffer.inputs)
        self._buffer, config, decisions = (
            buffer.without_date_effects(self._state),
            model.config,
            buffer.decisions,
        )
        metrics = (
            replace(buffer, decisions=replace(decisions, reward=each), profit=each)
            for each in decisions.metrics[:, config.guarded_metrics].T
        )
        self._metrics = np.array(
            [each.without_date_effects(self._state).profit for each in metrics]
        )
        self._in_cells = self._pooled(self._buffer)
        kind = {"model": "trees" if isinstance(model.bandit, Boosted) else "linear"}
        self._config = config.model_copy(
            update={"contextual": config.contextual.model_copy(update=kind)}
        )

    def at(self, prices: np.ndarray, rows: np.ndarray | None = None) -> Model:
        """From only these rows, if any are given."""
        model, buffer, in_cells = self._model, self._buffer, self._in_cells
        if rows is not None:
            weight = buffer.decisions.weight * np.where(rows, 1, _LEFT_OUT)
            buffer = replace(buffer, decisions=replace(buffer.decisions, weight=weight))
            in_cells = self._pooled(buffer)
        table = self._table(replace(buffer, profit=buffer.profit - prices @ in_cells))
        buffer = replace(buffer, profit=buffer.profit - prices @ self._metrics)
        bandit = model.bandit and fit_one_step(buffer, self._config)
        return replace(model, table=table, bandit=bandit)

    def in_profit(self, table: Table) -> Table:
        """Each action's profit, if a priced table makes the later decisions."""
        estimate, buffer = Estimate(table.q[self._state], table.penalty[self._state]), self._buffer
        action = choose(estimate, buffer.allowed, self._config.default_index).action
        return self._table(replace(buffer, allowed=action[:, None] == range(table.q.shape[1])))

    def _pooled(self, buffer: ReplayBuffer) -> np.ndarray:
        centres = self._model.table.states.centres
        return np.array([pooled(each, buffer, self._state, centres) for each in self._metrics])

    def _table(self, buffer: ReplayBuffer) -> Table:
        return replay(buffer, self._model.table.states, self._config, state=self._state)


def guarded_table(model: Model, buffer: ReplayBuffer, usual_rates: Mapping[str, float]) -> Model:
    """The model as it is, where its config has no guardrails."""
    return _guarded(model, buffer, usual_rates) if model.config.guardrails else model


def fit_guarded_bandit(model: Model, buffer: ReplayBuffer, *_: object) -> Fitted:
    rates = model.guard.given_rates if model.guard else {}
    return Fitted(_guarded(fit_bandit(model.in_profit, buffer).model, buffer, rates))


def _guarded(model: Model, buffer: ReplayBuffer, usual_rates: Mapping[str, float]) -> Model:
    constraints = Constraints(buffer, model.config, usual_rates, model.estimator)
    if not constraints.bounds:
        return replace(model, guard=constraints.idle_guard())
    refit, unit, signs = Refit(model, buffer), constraints.unit, constraints.signs

    def excess(multipliers: np.ndarray) -> Excess:
        return constraints.excess(refit.at(multipliers @ signs).estimator)

    rough = search(excess, 0 * unit, unit, errors_vary=True).multipliers
    if rough.any():  # a policy is measured best in a basis that holds its own values
        constraints = Constraints(
            buffer, model.config, usual_rates, refit.at(rough @ signs).estimator
        )
    optimism = _optimism(refit, rough @ signs, constraints, buffer)
    optimism += (_LOG_MARGIN - MARGIN) * excess(rough).error
    found = search(excess, rough, unit, optimism, errors_vary=True)
    priced = refit.at(found.multipliers @ signs)
    guard = constraints.guard(found, priced.estimator, model.estimator)
    if not found.multipliers.any():
        return replace(priced, guard=guard)
    in_profit = guard.in_profit | {"table": refit.in_profit(priced.table)}
    if model.bandit:
        in_profit["bandit"] = model.bandit
    return replace(priced, guard=replace(guard, in_profit=in_profit))


def _optimism(
    refit: Refit, prices: np.ndarray, constraints: Constraints, buffer: ReplayBuffer
) -> np.ndarray:
    """How much safer a policy looks on the customers that it was fitted to, than on others.

    It picks the actions whose metric happened to come out well. A fit to each half shows that.
    """
    sample, customer, found = constraints.sample, buffer.decisions.customer, []
    for split in range(_SPLITS):
        half = np.random.default_rng(split).permutation(customer.max() + 1) % 2 == 0
        first, second = (
            constraints.terms(policies.of_model(refit.at(prices, rows).estimator, sample))[0]
            for rows in (half[customer], ~half[customer])
        )
        is_firsts = half[sample.decisions.customer[sample.paths.first]]
        found.append(np.where(is_firsts, second - first, first - second).mean(1))
    return np.asarray(np.mean(found, 0).clip(min=0))
