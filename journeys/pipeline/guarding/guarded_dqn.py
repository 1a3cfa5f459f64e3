"""Guards the DQN: it learns profit less a price on each metric, which moves as it learns."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from journeys.config.schema import DqnSettings
from journeys.learners.dqn.dynamics.next_states import StateBatch
from journeys.learners.dqn.dynamics.targets import ExpectedTargets
from journeys.learners.dqn.expected_dqn import ExpectedDqn
from journeys.learners.dqn.fit_dqn import fit_dqn
from journeys.learners.protocol import Fitted
from journeys.learners.replay_buffer import ReplayBuffer
from journeys.learners.workspace import Workspace
from journeys.maths.intervals import Z
from journeys.maths.samples import some_rows
from journeys.model.estimate import Estimator
from journeys.model.guard import Guard
from journeys.model.network import Network
from journeys.model.trained import Model
from journeys.pipeline.guarding.constraints import Constraints
from journeys.pipeline.guarding.metric_values import of_metric, priced
from journeys.pipeline.guarding.model_totals import Embedded, Visits
from journeys.pipeline.guarding.multipliers import MARGIN, Excess, search
from journeys.pipeline.guarding.nearby_policies import NearbyPolicies
from journeys.progress import Progress

_SEARCHES = (2 / 12, 3 / 12, 4 / 12, 6 / 12)  # of the training; later, values would not catch up
_LOGGED_STATES = 40_000  # of journeys' starts, which totals are carried on from, and of the rest
_METRIC_WEIGHT = 0.5  # of the metrics' error in the loss
_IMPROVEMENTS = 2  # steps of policy iteration, from the guarded policy to the unguarded one


class GuardedDqn(ExpectedDqn):
    """A second head learns profit and each metric apart, so that the hidden layer holds each."""

    multipliers: Tensor
    metric_targets: Tensor  # [S, (1 + G) * A]

    def __init__(
        self,
        model: ExpectedTargets,
        bounds: tuple[float, float],
        settings: DqnSettings,
        seed: int,
        table: Model,
        buffer: ReplayBuffer,
    ) -> None:
        super().__init__(model, bounds, settings, seed)
        self._unpriced, self._table, self._buffer = model, table, buffer
        self.guard, config = table.guard or Guard({}, {}), table.config
        self._constraints = Constraints(buffer, config, self.guard.given_rates)
        self._metrics = [of_metric(model, number) for number in range(len(config.guardrails))]
        self._prices = np.zeros(len(self._metrics))
        self.register_buffer("multipliers", torch.zeros(len(self._constraints.bounds)).double())
        centred = (each.profit - each.profit.mean(0) for each in (model, *self._metrics))
        self.hold(metric_targets=np.hstack([each / (each.std() + 1e-12) for each in centred]))
        self.metric_head = nn.Linear(self.head.in_features, self.metric_targets.shape[1])
        first = self._constraints.sample.paths.first
        self._first, self._later = self._logged(first), self._logged(~first)

    def _logged(self, among: np.ndarray) -> StateBatch:
        sample, model = self._constraints.sample, self._unpriced
        rows = np.flatnonzero(among)[some_rows(int(among.sum()), _LOGGED_STATES)]
        inputs = model.responses.columns.inputs_of(sample.decisions.values[rows])
        return StateBatch(inputs, sample.open_columns[rows] & model.valued)

    def begin_round(self) -> None:
        self._charge(self.multipliers.cpu().numpy())  # which a checkpoint may have set
        if int(self.rounds_done) not in (math.ceil(share * self.rounds) for share in _SEARCHES):
            return super().begin_round()
        unit, before = self._constraints.unit, self.multipliers.cpu().numpy()
        found = search(self._nearby(self.export()).excess_at, before, unit).multipliers
        if (found != before).any():
            # A search overshoots, since it leaves later decisions and the penalty as they are.
            halfway = unit * np.expm1((np.log1p(before / unit) + np.log1p(found / unit)) / 2)
            self.multipliers.copy_(torch.from_numpy(halfway))
            self._charge(halfway)
        self._renew_targets(redraws=True)

    def hidden_at(self, rows: Tensor) -> Tensor:
        self._batch_hidden = super().hidden_at(rows)
        return self._batch_hidden

    def losses(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        loss, error = super().losses(rows)
        miss = self.metric_head(self._batch_hidden) - self.metric_targets.index_select(0, rows)
        return loss + _METRIC_WEIGHT * (miss * miss).mean(), error

    def finished(self) -> Network:
        """The model sets the prices. They rise if the log itself surely contradicts it."""
        self._charge(start := self.multipliers.cpu().numpy())
        trained, unit = super().finished(), self._constraints.unit
        nearby = self._nearby(trained)
        found = search(nearby.excess_at, start, unit)
        head = nearby.with_slack_used(found.multipliers)

        def estimator(head: np.ndarray) -> Estimator:
            return replace(self._table, network=_with_head(trained, head)).estimator

        def in_both(multipliers: np.ndarray) -> Excess:
            planned = nearby.excess_at(multipliers)
            over, error = on_log.excess(estimator(nearby.head_at(multipliers)))
            lenient = Excess(over - (Z + MARGIN) * error, error)
            return Excess._make(np.where(lenient.score > planned.score, lenient, planned))

        config, rates = self._table.config, self.guard.given_rates
        on_log = Constraints(self._buffer, config, rates, estimator(head))
        logged = on_log.excess(estimator(head))
        if not found.nearest and (logged.score > Z).any():
            found = search(in_both, found.multipliers, unit)
            head = nearby.head_at(found.multipliers)
        elif found.nearest and (logged.score[found.nearest.score > Z] <= 1).all():
            found = found._replace(nearest=None)  # the log does not bear the model out
        in_profit, unguarded = {}, estimator(nearby.head_at(0 * unit))
        if found.multipliers.any():
            in_profit["network"] = _with_head(trained, nearby.in_profit(head))
            unguarded = replace(self._table, network=self._unguarded()).estimator
        guard = on_log.guard(found, estimator(head), unguarded)
        self.guard = replace(guard, in_profit=self.guard.in_profit | in_profit)
        return _with_head(trained, head)

    def _unguarded(self) -> Network:
        self._charge(0 * self._constraints.unit)
        self.progress = 0.5  # at which least-squares TD is trusted, and no input is added
        for step in range(_IMPROVEMENTS):
            self._renew_targets(redraws=not step)
        return self.export()

    def _charge(self, multipliers: np.ndarray) -> None:
        if np.array_equal(prices := multipliers @ self._constraints.signs, self._prices):
            return
        self._model, self._prices = priced(self._unpriced, self._metrics, prices.tolist()), prices
        config, decisions = self._table.config, self._buffer.decisions
        reward = decisions.reward - decisions.metrics[:, config.guarded_metrics] @ prices
        buffer = replace(self._buffer, decisions=replace(decisions, reward=reward))
        self._bounds = buffer.value_bounds(config.costs)

    def _embedded(self, states: StateBatch) -> Embedded:
        return Embedded(self._hidden(states).astype(float), states.allowed)

    def _nearby(self, network: Network) -> NearbyPolicies:
        sample, embed = self._constraints.sample, self._embedded
        discounts = sample.paths.discount[sample.paths.followed]
        discount = float(discounts.mean()) if len(discounts) else 0.0
        visits = Visits(self._model, embed, embed(self._first), sample.horizon, discount)
        head = np.vstack([network.weights[-1], network.biases[-1]])
        models, later = (self._unpriced, *self._metrics), embed(self._later)
        return NearbyPolicies(head, self._prices, models, self._constraints, visits, embed, later)


def _with_head(network: Network, head: np.ndarray) -> Network:
    weights, biases = (*network.weights[:-1], head[:-1]), (*network.biases[:-1], head[-1])
    return replace(network, weights=weights, biases=biases)


def fit_guarded_dqn(
    model: Model, buffer: ReplayBuffer, workspace: Workspace, progress: Progress
) -> Fitted:
    if not buffer.decisions.metrics[:, model.config.guarded_metrics].any():
        return fit_dqn(model, buffer, workspace, progress)
    made: list[GuardedDqn] = []

    def make(
        targets: ExpectedTargets, bounds: tuple[float, float], settings: DqnSettings, seed: int
    ) -> GuardedDqn:
        made.append(GuardedDqn(targets, bounds, settings, seed, model, buffer))
        return made[0]

    trained, resumed_at = fit_dqn(model, buffer, workspace, progress, make)
    return Fitted(replace(trained, guard=made[0].guard), resumed_at)
