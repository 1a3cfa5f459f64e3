"""The trained DQN's forward pass, in NumPy."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from journeys.data.encoder import Inputs, blocks
from journeys.model.estimate import Estimate


@dataclass(frozen=True)
class Network:
    """Linear layers with SiLU between them. The last gives each action's q, then its doubt.

    They are held in float64, so that a row's score does not depend on the batch around it.
    """

    weights: tuple[np.ndarray, ...]  # each [from, to]
    biases: tuple[np.ndarray, ...]
    supported: np.ndarray  # [actions]; false where nothing supports a value

    def estimate(self, inputs: Inputs) -> Estimate:
        outputs = np.empty((len(inputs), len(self.biases[-1])))
        for rows in blocks(len(inputs)):
            hidden = inputs[rows]
            for weight, bias in zip(self.weights[:-1], self.biases[:-1], strict=True):
                half = (hidden @ weight + bias) / 2
                hidden = half + half * np.tanh(half)  # x * sigmoid(x), with nothing to overflow
            outputs[rows] = hidden @ self.weights[-1] + self.biases[-1]
        q, doubt = np.hsplit(outputs, 2)
        return Estimate(np.where(self.supported, q, np.nan), np.maximum(doubt, 0))

    def for_actions(self, positions: np.ndarray) -> Self:
        """With these of its actions, in this order; -1 is one that it has no value for."""
        outputs = np.append(positions, positions + len(self.supported))
        return type(self)(
            (*self.weights[:-1], self.weights[-1][:, outputs]),
            (*self.biases[:-1], self.biases[-1][outputs]),
            self.supported[positions] & (positions >= 0),
        )

    def tensors(self) -> dict[str, np.ndarray]:
        weights = {f"weight.{depth}": weight for depth, weight in enumerate(self.weights)}
        biases = {f"bias.{depth}": bias for depth, bias in enumerate(self.biases)}
        return weights | biases | {"supported": self.supported}

    @classmethod
    def from_tensors(cls, tensors: dict[str, np.ndarray]) -> Self:
        depths = range(sum(name.startswith("weight.") for name in tensors))
        return cls(
            tuple(tensors[f"weight.{depth}"] for depth in depths),
            tuple(tensors[f"bias.{depth}"] for depth in depths),
            tensors["supported"],
        )
