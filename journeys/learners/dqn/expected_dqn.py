"""Phase 2: a dueling Q-network, trained on expected targets for all actions at once.

The targets come from the network as it stood at the last renewal, so they are its target network.
"""

import itertools
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from journeys.config.schema import DqnSettings
from journeys.decisions.encoder import blocks
from journeys.decisions.parts import Catalogue
from journeys.learners.dqn.dynamics.next_states import StateBatch
from journeys.learners.dqn.dynamics.targets import ExpectedTargets
from journeys.learners.dqn.lstd import LastLayer
from journeys.learners.dqn.rounds import Hyperparameters, RoundTrained
from journeys.learners.penalties import tie_break
from journeys.model.network import Network
from journeys.progress import Progress, stepper

_RENEWALS = 12  # times that the targets are recomputed in one training
_REDRAWS = (0, 2, 7)  # the renewals that also draw the uncertainty afresh, as the last one does
_FEW_STATES = 16  # the last layer alone fits so many exactly
_PENALTY_WEIGHT = 0.1  # of the penalty's error in the loss
_MATERIAL = 0.1  # of the spread between actions: a correction so large needs its inputs


class ExpectedDqn(RoundTrained):
    """Its outputs are a level, each action's advantage over that, and each action's penalty."""

    states: Tensor
    read: Tensor  # [I] 1 for the inputs that matter; the rest would only add noise
    targets: Tensor  # [S, 1 + 2A], in the reward's units
    centre: Tensor
    unit: Tensor  # advantages are tiny beside the level, so each group has its own scale
    emphasis: Tensor  # of each output in the loss
    uncertainty: Tensor  # [S, A]

    def __init__(
        self, model: ExpectedTargets, bounds: tuple[float, float], settings: DqnSettings, seed: int
    ) -> None:
        inputs, (count, self._actions) = model.states.inputs, model.profit.shape
        read = np.append(model.read, False)[: inputs.shape[1]]
        few = len(np.unique(inputs[:2000] * read, axis=0)) <= _FEW_STATES
        steps = 400 if few else int(np.clip(model.decisions / 4, 800, 3200 * model.effort))
        batch = int(np.clip(64_000 / self._actions, 64, 512))  # each state teaches every action
        hyperparameters = Hyperparameters(steps, batch, learning_rate=0.02, weight_decay=0.07)
        super().__init__(hyperparameters.unless(settings), count, seed)
        self._model, self._bounds, outputs = model, bounds, 1 + 2 * self._actions
        self.trunk = nn.Sequential()
        for before, after in itertools.pairwise([len(read), *settings.hidden]):
            self.trunk.extend([nn.Linear(before, after), nn.SiLU()])
        self.head = nn.Linear(settings.hidden[-1], outputs)
        sizes = np.array([1, self._actions, self._actions])
        self.hold(states=inputs, emphasis=np.repeat([1, 1, _PENALTY_WEIGHT] / sizes, sizes))
        self.register_buffer("read", torch.from_numpy(read).float())
        self.register_buffer("targets", torch.zeros(count, outputs))
        for name in ("centre", "unit"):
            self.register_buffer(name, torch.zeros(outputs))
        self.register_buffer("uncertainty", torch.zeros(count, self._actions))

    def begin_round(self) -> None:
        number = int(self.rounds_done)
        renewal, last = (each * _RENEWALS // self.rounds for each in (number, number - 1))
        if renewal > last and (not number or len(self._model.carry)):
            self._renew_targets(redraws=any(last < each <= renewal for each in _REDRAWS))

    def losses(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Squared error: Q is a mean, and a Huber loss would lose the rare large purchases."""
        wanted = (self.targets.index_select(0, rows) - self.centre) / self.unit
        miss = self.head(self.hidden_at(rows)) - wanted
        error = miss.detach()[:, : 1 + self._actions] * self.unit[: 1 + self._actions]
        return (miss * miss).sum(0) @ self.emphasis / len(rows), error[:, :1] + error[:, 1:]

    def hidden_at(self, rows: Tensor) -> Tensor:
        return self.trunk(self.states.index_select(0, rows) * self.read)

    def export(self) -> Network:
        linear = [layer for layer in self.trunk if isinstance(layer, nn.Linear)]
        first, *weights = (layer.weight.T.double().numpy(force=True) for layer in linear)
        biases = [layer.bias.double().numpy(force=True) for layer in linear]
        columns = self._model.responses.columns
        wide = np.zeros((max(len(columns.encoder.owners), 1), first.shape[1]))
        wide[columns.inputs] = (first * self.read.numpy(force=True)[:, None])[: len(columns.inputs)]
        head = self._best_head(LastLayer(self._hidden(self._model.states))).astype(float)
        return Network((wide, *weights, head[:-1]), (*biases, head[-1]), self._model.valued)

    def finished(self) -> Network:
        if len(self._model.carry):
            self.progress = 1.0
            self._renew_targets(redraws=True)
        return self.export()

    @torch.no_grad()
    def _hidden(self, states: StateBatch) -> np.ndarray:
        """The last hidden layer, with a column of ones."""
        hidden = torch.ones(len(states.inputs), self.head.in_features + 1, device=self.device)
        for rows in blocks(len(hidden), 64):
            inputs = torch.from_numpy(states.inputs[rows]).to(self.device)
            hidden[rows, :-1] = self.trunk(inputs * self.read)
        return hidden.cpu().numpy()

    def _best_head(self, last: LastLayer) -> np.ndarray:
        """The exact last layer, giving Q and then the penalty. [hidden, 2A]

        It serves, and makes targets. Gradient steps keep a head of their own, because the large
        weights of an exact fit would throw them about.
        """
        level, advantage, penalty = np.hsplit(self.targets.cpu().numpy(), [1, 1 + self._actions])
        wanted = np.hstack([level + advantage, penalty])
        return last.least_squares(wanted, 1e-6).astype(np.float32)

    def _renew_targets(self, redraws: bool) -> None:
        model = self._model
        if len(model.carry):
            q, penalty = self._backed_up(redraws)
        else:
            q, penalty = model.profit, model.penalty(model.profit, np.zeros(0), None)
            penalty += model.where_thin(q)
        level = q[:, model.valued].mean(1, keepdims=True)
        targets = np.hstack([level, q - level, penalty])
        centre = targets.mean(0, dtype=float)
        groups = np.split(targets.var(0, dtype=float), [1, 1 + self._actions])
        floor = 1e-6 * np.abs(centre).max() + 1e-12
        unit = [np.full(len(group), np.sqrt(group.mean()) + floor) for group in groups]
        self.targets.copy_(torch.from_numpy(targets))
        self.centre.copy_(torch.from_numpy(centre))
        self.unit.copy_(torch.from_numpy(np.concatenate(unit)))

    def _backed_up(self, redraws: bool) -> tuple[np.ndarray, np.ndarray]:
        """Q and the penalty, if the network as it stands makes later decisions. [S, A] twice"""
        model, allowed = self._model, self._model.states.allowed
        hidden, next_hidden = self._hidden(model.states), self._hidden(model.next_states)
        head = self._best_head(last := LastLayer(hidden))

        def value_of(states: StateBatch, hidden: np.ndarray | None = None) -> np.ndarray:
            hidden = self._hidden(states) if hidden is None else hidden
            return _served_value(hidden, head, states.allowed, model.catalogue).clip(*self._bounds)

        value = value_of(model.next_states, next_hidden)
        q = model.profit + model.future(value)
        material = _MATERIAL * float(np.sqrt(q[:, model.valued].var(1).mean()))
        if fitted := model.correction(value_of, material / 10):
            q = model.profit + model.future(value, fitted)
        if redraws:
            self.uncertainty.copy_(torch.from_numpy(model.penalty(q, value, fitted)))
        penalty = self.uncertainty.cpu().numpy() + model.where_thin(q)
        served = model.catalogue.as_weights(*served_choice(q - penalty, allowed, model.catalogue))
        error = (q * served).sum(1) - value_of(model.states, hidden)

        # One backup moves a value by one decision, and a discount of 0.99 would need hundreds.
        # Least-squares TD adds them all, but magnifies the network's own error, and so it fades.
        trust = float(np.interp(self.progress, (0.5, 1), (1, 0)))
        if trust:
            more = next_hidden @ last.lstd(model.under(served), next_hidden, error, trust)
            q = q + model.future((value + more).clip(*self._bounds) - value)
        behaviour_profit = (model.profit * model.behaviour).sum(1)
        behaviour_values = next_hidden @ last.lstd(
            model.under_behaviour, next_hidden, behaviour_profit
        )
        behaviour_q = model.profit + model.future(behaviour_values)
        safest = partial(tie_break, error=float(error.std()))
        penalty += model.catalogue.within_choices(safest, behaviour_q, allowed)

        if fitted and self.progress < 0.5:  # a later input would come too late to be learned
            is_used = (fitted.evidence > 0.5) & (fitted.effect > material)
            needed = np.flatnonzero(model.responses.columns.inputs_behind(is_used))
            read = self.read.cpu().numpy().copy()
            read[needed] = 1
            self.read.copy_(torch.from_numpy(read))
        return q, penalty


def one_step_network(
    model: ExpectedTargets, settings: DqnSettings, seed: int, progress: Progress
) -> Network:
    """The profit until the next decision: what explanations split a value by."""
    module = ExpectedDqn(model.one_step(), (0, 0), DqnSettings(hidden=settings.hidden), seed)
    module.rounds = module.rounds // 4  # with fixed targets, the exact last layer does the rest
    return module.trained_unwatched(
        stepper(progress, "Learning the immediate profit", module.rounds)
    )


def served_choice(
    assured: np.ndarray, allowed: np.ndarray, catalogue: Catalogue
) -> tuple[np.ndarray, np.ndarray]:
    """The action and the options that are best after the penalty. [n, K] twice -> [n], [n, P]"""
    options = catalogue.best(assured, allowed)
    totals = catalogue.total(assured, options)
    is_open = allowed[:, : catalogue.actions] & ~np.isnan(totals)
    return np.where(is_open, totals, -np.inf).argmax(1), options


def _served_value(
    hidden: np.ndarray, head: np.ndarray, allowed: np.ndarray, catalogue: Catalogue
) -> np.ndarray:
    """The Q of the action that would be served in each state."""
    value = np.empty(len(hidden), np.float32)
    for rows in blocks(len(hidden), head.shape[1]):
        q, penalty = np.hsplit(hidden[rows] @ head, 2)
        action, options = served_choice(q - penalty.clip(min=0), allowed[rows], catalogue)
        value[rows] = catalogue.total(q, options)[np.arange(len(q)), action]
    return value
