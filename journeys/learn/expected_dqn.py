"""Phase 2: a dueling Q-network, trained on expected targets for all actions at once.

The targets come from the network as it stood at the last renewal, so they are its target network.
"""

import itertools

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from journeys.config.schema import DqnSettings
from journeys.data.encoder import blocks
from journeys.learn.expected_replay import ExpectedReplay
from journeys.learn.rounds import Pace, RoundTrained
from journeys.maths.caution import doubt_from_draws, penalty_where_thin
from journeys.model.network import Network

_RENEWALS = 16
_FEW_STATES = 16  # the last layer alone fits so many exactly
_DOUBT_WEIGHT = 0.1
_TRUST = (1.0, 0.0)  # in least-squares TD, early and late in training


class ExpectedDqn(RoundTrained):
    """Its outputs are a level, each action's advantage over that, and each action's doubt."""

    states: Tensor
    weight: Tensor
    targets: Tensor  # [S, 1 + 2A], in the reward's units
    centre: Tensor
    unit: Tensor  # advantages are tiny beside the level, so each group has its own scale

    def __init__(self, replay: ExpectedReplay, settings: DqnSettings, seed: int) -> None:
        count, self._actions = replay.usual.shape
        few = len(np.unique(replay.states, axis=0)) <= _FEW_STATES
        steps = 400 if few else int(np.clip(replay.decisions / 4, 800, 3200))
        pace = Pace(steps, batch_size=512, learning_rate=0.02, weight_decay=0.07)
        super().__init__(pace.unless(settings), count, seed)
        self._replay, outputs = replay, 1 + 2 * self._actions
        sizes = itertools.pairwise([replay.states.shape[1], *settings.hidden])
        self.trunk = nn.Sequential()
        for before, after in sizes:
            self.trunk.extend([nn.Linear(before, after), nn.SiLU()])
        self.head = nn.Linear(settings.hidden[-1], outputs)
        self.hold(states=replay.states, weight=replay.weight)
        self.register_buffer("targets", torch.zeros(count, outputs))
        self.register_buffer("centre", torch.zeros(outputs))
        self.register_buffer("unit", torch.zeros(outputs))

    def begin_round(self) -> None:
        number = int(self.rounds_done)
        if number * _RENEWALS // self.rounds > (number - 1) * _RENEWALS // self.rounds:
            self._renew_targets(self.progress)

    def losses(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        wanted = (self.targets[rows] - self.centre) / self.unit
        miss = self.head(self.trunk(self.states[rows])) - wanted
        level, advantage, doubt = miss.square().split([1, self._actions, self._actions], 1)
        each = level[:, 0] + advantage.mean(1) + _DOUBT_WEIGHT * doubt.mean(1)
        error = miss.detach()[:, : 1 + self._actions] * self.unit[: 1 + self._actions]
        return (self.weight[rows] * each).mean(), error[:, :1] + error[:, 1:]

    def export(self) -> Network:
        linear = [layer for layer in self.trunk if isinstance(layer, nn.Linear)]
        first, *weights = (layer.weight.T.double().numpy(force=True) for layer in linear)
        biases = [layer.bias.double().numpy(force=True) for layer in linear]
        wide = np.zeros((self._replay.width, first.shape[1]))
        wide[self._replay.inputs] = first[: len(self._replay.inputs)]
        head = self._best_head(self._hidden(self._replay.states)).astype(float)
        return Network((wide, *weights, head[:-1]), (*biases, head[-1]), self._replay.valued)

    def finished(self) -> Network:
        self._renew_targets(1.0)
        return self.export()

    @torch.no_grad()
    def _hidden(self, states: np.ndarray) -> np.ndarray:
        """The last hidden layer, with a column of ones."""
        hidden = torch.ones(len(states), self.head.in_features + 1, device=self.device)
        for rows in blocks(len(states)):
            hidden[rows, :-1] = self.trunk(torch.from_numpy(states[rows]).to(self.device))
        return hidden.cpu().numpy()

    def _projection(self, hidden: np.ndarray, ridge: float) -> np.ndarray:
        """From values at the states to the last layer that fits them best. [hidden, S]"""
        weighted = hidden.T.astype(float) * self._replay.weight / len(hidden)
        penalty = np.diag(np.append(np.full(hidden.shape[1] - 1, ridge), 0))
        return np.linalg.inv(weighted @ hidden + penalty) @ weighted

    def _best_head(self, hidden: np.ndarray) -> np.ndarray:
        """The exact last layer, giving Q and then doubt. [hidden, 2A]

        It serves, and makes targets. Gradient steps keep a head of their own, because the large
        weights of an exact fit would throw them about.
        """
        level, advantage, doubt = np.hsplit(self.targets.cpu().numpy(), [1, 1 + self._actions])
        wanted = np.hstack([level + advantage, doubt])
        return (self._projection(hidden, 1e-6) @ wanted).astype(np.float32)

    def _renew_targets(self, progress: float) -> None:
        replay = self._replay
        backed = replay.profit + self._future(progress) if len(replay.source) else replay.profit
        level = backed[:, replay.valued, 0].mean(1, keepdims=True)
        doubt = doubt_from_draws(backed, replay.usual, replay.allowed, replay.weight)
        doubt += penalty_where_thin(backed[..., 0], replay.thin, replay.allowed)
        targets = np.hstack([level, backed[..., 0] - level, doubt])

        centre = np.average(targets, 0, replay.weight)
        variance = np.average((targets - centre) ** 2, 0, replay.weight)
        floor = 1e-6 * np.abs(centre).max() + 1e-12
        groups = np.split(variance, [1, 1 + self._actions])
        unit = [np.full(len(group), np.sqrt(group.mean()) + floor) for group in groups]
        self.targets.copy_(torch.from_numpy(targets))
        self.centre.copy_(torch.from_numpy(centre))
        self.unit.copy_(torch.from_numpy(np.concatenate(unit)))

    def _future(self, progress: float) -> np.ndarray:
        """The discounted value of what follows each action, if served as now. [S, A, 1 + draws]

        One backup moves a value by one decision, and a discount of 0.99 would need hundreds. So
        the next states' values are first corrected by least-squares TD (Bradtke and Barto, 1996)
        on the last hidden layer, which adds all the backups that this layer can represent. That
        also magnifies the network's own error, so the correction fades as training goes on.
        """
        replay = self._replay
        hidden, next_hidden = self._hidden(replay.states), self._hidden(replay.next_states)
        head, count = self._best_head(hidden), len(hidden)
        value = np.empty(len(next_hidden), np.float32)
        for rows in blocks(len(value)):
            value[rows] = _served(next_hidden[rows] @ head, replay.next_allowed[rows])[1]
        served, present = _served(hidden @ head, replay.allowed)

        state, action = np.divmod(replay.source, self._actions)
        taken = action == served[state]
        carry = sparse.csr_array(
            (replay.carry[taken, 0], (state[taken], replay.target[taken])), (count, len(value))
        )
        error = replay.profit[np.arange(count), served, 0] + carry @ value - present
        project = self._projection(hidden, 1e-2)
        ahead = project @ (carry @ next_hidden)
        # Off the sampled states the projected backup may expand; held to the true one, it cannot.
        most = np.clip(carry.sum(1).max(), 1e-6, 1 - 1e-5)
        ahead *= most / max(np.abs(np.linalg.eigvals(ahead)).max(), most)
        trust = np.interp(progress, (0.4, 0.9), _TRUST)
        correction = trust * np.linalg.solve(np.eye(len(ahead)) - trust * ahead, project @ error)
        value = (value + next_hidden @ correction.astype(np.float32)).clip(*replay.bounds)

        reach = sparse.csc_array(
            (value[replay.target], replay.source, np.arange(len(replay.source) + 1)),
            (count * self._actions, len(replay.source)),
        )
        return np.asarray(reach @ replay.carry).reshape(replay.profit.shape)


def one_step_network(replay: ExpectedReplay, settings: DqnSettings, seed: int) -> Network:
    """The profit until the next decision: what explanations split a value by."""
    module = ExpectedDqn(replay.one_step(), DqnSettings(hidden=settings.hidden), seed)
    module.rounds = module.rounds // 4  # with fixed targets, the exact last layer does the rest
    return module.trained_unwatched()


def _served(outputs: np.ndarray, allowed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The action that would be served in each state, and its Q."""
    q, doubt = np.hsplit(outputs, 2)
    served = np.where(allowed, q - doubt.clip(min=0), -np.inf).argmax(1)
    return served, q[np.arange(len(q)), served]
