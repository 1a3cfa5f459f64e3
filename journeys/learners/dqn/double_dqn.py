"""The plain learner: Double DQN (van Hasselt et al., 2016) on the logged transitions."""

import copy
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from journeys.config import Config
from journeys.learners.dqn.dueling import Dueling
from journeys.learners.dqn.observation_store import ObservationStore, room_on
from journeys.learners.dqn.rounds import Hyperparameters, RoundTrained
from journeys.learners.dqn.trainer import pick_accelerator
from journeys.learners.replay_buffer import ReplayBuffer
from journeys.model.network import Network
from journeys.model.q_table import Table

_TABLE_LEADS = 0.1  # for this share of training the table values next states, for a warm start


def double_q_target(
    reward: Tensor, discount: Tensor, next_online: Tensor, next_target: Tensor, next_allowed: Tensor
) -> Tensor:
    """The online network picks the next action and the target network values it.

    [B], [B], [B, A], [B, A], [B, A] -> [B]. A next state that allows nothing is worth 0.
    """
    picked = next_online.masked_fill(~next_allowed, -torch.inf).argmax(1, keepdim=True)
    return reward + discount * (next_target * next_allowed).gather(1, picked).squeeze(1)


class DoubleDqn(RoundTrained):
    allowed: Tensor
    action: Tensor
    profit: Tensor
    weight: Tensor
    discount: Tensor
    next_state: Tensor
    table_target: Tensor

    def __init__(
        self, buffer: ReplayBuffer, table: Table, config: Config, seed: int, folder: Path
    ) -> None:
        settings = config.dqn
        steps = int(np.clip(len(buffer) / 25, 1500, 6000))
        hyperparameters = Hyperparameters(
            steps, batch_size=256, learning_rate=0.003, weight_decay=0.05
        )
        super().__init__(hyperparameters.unless(settings), len(buffer), seed)
        supported = buffer.action_counts > 0
        allowed = buffer.allowed & supported
        table_q = np.where(allowed, table.q[table.states.of(buffer.inputs)], np.nan)
        table_value = np.nan_to_num(np.fmax.reduce(table_q, axis=1))
        table_target = buffer.profit + buffer.discount * table_value[buffer.next_state]

        self._shelf = ObservationStore(
            buffer.inputs, room_on(pick_accelerator(config), settings.buffer_gb), folder
        )
        level = float(table_target.mean())
        scale = float(table_target.std()) or abs(level) * 1e-3 or 1.0
        self.online = Dueling(self._shelf.width, settings.hidden, supported, level, scale)
        self.target = copy.deepcopy(self.online).requires_grad_(False)
        self._buffer, self._bounds = buffer, buffer.value_bounds(config.costs)
        self.hold(
            allowed=allowed,
            action=buffer.action,
            profit=buffer.profit,
            weight=buffer.decisions.weight / buffer.decisions.weight.mean(),
            discount=buffer.discount,
            next_state=buffer.next_state,
            table_target=table_target,
        )

    def begin_round(self) -> None:
        self.target.load_state_dict(self.online.state_dict())

    def losses(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Squared error: Q is a mean, and a Huber loss would lose the rare large purchases."""
        with torch.no_grad():
            target = self._targets(rows)
        q = self.online(self._shelf.take(rows)).gather(1, self.action[rows, None]).squeeze(1)
        return (self.weight[rows] * ((q - target) / self.online.scale).square()).mean(), q - target

    def _targets(self, rows: Tensor) -> Tensor:
        if self.progress < _TABLE_LEADS:
            return self.table_target[rows]
        after = self.next_state[rows]
        inputs = self._shelf.take(after)
        return double_q_target(
            self.profit[rows],
            self.discount[rows],
            self.online(inputs),
            self.target(inputs).clamp(*self._bounds),
            self.allowed[after],
        )

    def export(self) -> Network:
        return self.online.export()

    def finished(self) -> Network:
        return recentred(self.export(), self._buffer, self._bounds)


def recentred(network: Network, buffer: ReplayBuffer, bounds: tuple[float, float]) -> Network:
    """Shifts each action's Q so that, once clipped, its TD errors average 0 over the buffer.

    Gradient steps leave a small offset, which bootstrapping multiplies by 1 / (1 - discount).
    The shifts solve a linear system, again after each change in the best next actions.
    """
    q = np.nan_to_num(network.estimate(buffer.inputs).q)
    actions, rows = q.shape[1], np.arange(len(buffer))
    weight = buffer.decisions.weight
    counts = np.maximum(np.bincount(buffer.action, weight, actions), 1e-9)
    next_q = np.where(buffer.allowed & network.supported, q, -np.inf)[buffer.next_state]
    discount = np.where(np.isfinite(next_q).any(1), buffer.discount, 0)
    shift = np.zeros(actions)
    for _ in range(20):
        picked = (next_q + shift).argmax(1)
        shown = (q + shift).clip(*bounds)
        errors = (
            buffer.profit + discount * shown[buffer.next_state, picked] - shown[rows, buffer.action]
        )
        carry = np.bincount(buffer.action * actions + picked, weight * discount, actions**2)
        system = np.diag(counts) - carry.reshape(actions, actions)
        shift += (
            step := np.linalg.solve(system, np.bincount(buffer.action, weight * errors, actions))
        )
        if (np.abs(step) <= 1e-3 * np.abs(shift)).all():
            break
    last = network.biases[-1] + np.append(shift, np.zeros(actions))
    return replace(network, biases=(*network.biases[:-1], last))
