"""The Q-table as a model: a state is the nearest of a few centres."""

from dataclasses import asdict, dataclass
from typing import NamedTuple, Self

import numpy as np

from journeys.decisions.encoder import Inputs, blocks
from journeys.model.estimate import Estimate, Estimator

THIN_CELL = 30  # visits
TIED = 1e-11  # squared distances this close are equal


@dataclass(frozen=True)
class States:
    inputs: np.ndarray  # the encoder's inputs that tell states apart
    centres: np.ndarray  # [states, len(inputs)]

    def __len__(self) -> int:
        return len(self.centres)

    def of(self, inputs: Inputs) -> np.ndarray:
        """[rows, the encoder's inputs] -> [rows]"""
        lengths, pull = (self.centres**2).sum(1), -2 * self.centres.T
        state = np.empty(len(inputs), np.int64)
        for rows in blocks(len(inputs), len(self)):
            distance = inputs[rows].take(self.inputs, 1).astype(float) @ pull
            distance += lengths
            # Rounding differs with the batch's size, and must not break a tie.
            state[rows] = (distance <= distance.min(1, keepdims=True) + TIED).argmax(1)
        return state


class OptionEffects(NamedTuple):
    """What each of O options adds to its action, beside the options that the log gave it."""

    owner: np.ndarray  # [O] its action
    gain: np.ndarray  # [states, O]; NaN where never tried
    penalty: np.ndarray

    def after(self, actions: Estimate, state: np.ndarray) -> Estimate:
        """[n, A] -> [n, A + O]"""
        pairs = zip(actions, (self.gain, self.penalty), strict=True)
        return Estimate(
            *(np.hstack([own, own[:, self.owner] + more[state]]) for own, more in pairs)
        )


@dataclass(frozen=True)
class Table:
    states: States
    q: np.ndarray  # [states, actions]; NaN where never visited
    penalty: np.ndarray
    visits: np.ndarray
    options: OptionEffects | None = None  # where actions have parts

    def estimate(self, inputs: Inputs) -> Estimate:
        state = self.states.of(inputs)
        estimate = Estimate(self.q[state], self.penalty[state])
        return self.options.after(estimate, state) if self.options else estimate

    def for_actions(self, positions: np.ndarray, owner: np.ndarray | None = None) -> Self:
        """With these of its columns, in this order; -1 is one that it has no value for.

        Where the last are options, `owner` gives their actions. One that is given an action's
        column adds nothing.
        """
        actions, options = np.split(
            positions, [len(positions) - (0 if owner is None else len(owner))]
        )
        q, penalty = _columns(self.q, actions, np.nan), _columns(self.penalty, actions, 0)
        effects = None
        if owner is not None and len(owner):
            _, gain, stderr = self.options or (None, self.q[:, :0], self.q[:, :0])
            gain, stderr = (np.pad(each, ((0, 0), (self.q.shape[1], 0))) for each in (gain, stderr))
            effects = OptionEffects(
                owner, _columns(gain, options, np.nan), _columns(stderr, options, 0)
            )
        return type(self)(self.states, q, penalty, _columns(self.visits, actions, 0), effects)

    def tensors(self) -> dict[str, np.ndarray]:
        own = {"q": self.q, "doubt": self.penalty, "visits": self.visits}
        options = self.options._asdict() if self.options else {}
        return asdict(self.states) | own | {f"option_{key}": each for key, each in options.items()}

    @classmethod
    def from_tensors(cls, tensors: dict[str, np.ndarray]) -> Self:
        states, options = States(tensors["inputs"], tensors["centres"]), None
        if "option_gain" in tensors:
            options = OptionEffects._make(tensors[f"option_{key}"] for key in OptionEffects._fields)
        return cls(states, tensors["q"], tensors["doubt"], tensors["visits"], options)


class WithTableOptions(NamedTuple):
    """A learner that values whole actions, with the table's effects of their options."""

    learner: Estimator
    states: States
    options: OptionEffects

    def estimate(self, inputs: Inputs) -> Estimate:
        return self.options.after(self.learner.estimate(inputs), self.states.of(inputs))

    def tensors(self) -> dict[str, np.ndarray]:
        return self.learner.tensors()


def _columns(table: np.ndarray, positions: np.ndarray, missing: float) -> np.ndarray:
    return np.pad(table, ((0, 0), (0, 1)), constant_values=missing)[:, positions]
