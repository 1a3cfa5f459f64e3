"""The trained DQN's forward pass, in NumPy."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from journeys.data.encoder import Inputs, by_input
from journeys.model.estimate import Estimate

_ENCODED, _AT_ONCE = 16_384, 512  # rows; the second keeps a layer in the processor's cache
_TILE = 32
_CONSTANT = 32.0  # its tanh is exactly 1


@dataclass(frozen=True)
class Network:
    """Linear layers with SiLU between them. The last gives each action's q, then its doubt."""

    weights: tuple[np.ndarray, ...]  # each [from, to]
    biases: tuple[np.ndarray, ...]
    supported: np.ndarray  # [actions]; false where nothing supports a value

    @cached_property
    def read_inputs(self) -> np.ndarray:
        """The encoder's inputs that it does not ignore."""
        return np.flatnonzero(self.weights[0].any(1))

    @cached_property
    def folded(self) -> list[np.ndarray]:
        """Each layer as one float32 matrix [to, from], over the read inputs and then a 1.

        A unit that is always on carries the biases. Hidden layers are halved, since SiLU(x) is
        h + h tanh(h) at h = x / 2, which takes fewer passes and cannot overflow.
        """
        layers: list[np.ndarray] = []
        one = 1.0
        for weight, bias in zip(
            (self.weights[0][self.read_inputs], *self.weights[1:]), self.biases, strict=True
        ):
            layer = np.column_stack([weight.T, bias / one])
            if len(layers) < len(self.biases) - 1:
                layer = np.vstack([layer / 2, np.append(np.zeros(len(weight)), _CONSTANT / one)])
            layers.append(np.ascontiguousarray(layer, np.float32))
            one = 2 * _CONSTANT
        return layers

    @cached_property
    def rounding(self) -> float:
        """A generous bound on what float32 loses where the last layer's terms cancel."""
        return 1e-6 * float(np.abs(self.weights[-1]).sum(0).max())

    def forward(self, inputs: np.ndarray) -> np.ndarray:
        """[read inputs and a 1, ...] -> [q and doubt, ...]"""
        *hidden, last = self.folded
        for layer in hidden:
            half = layer.dot(inputs)
            inputs = np.tanh(half)
            inputs *= half
            inputs += half
        return last.dot(inputs)

    def estimate(self, inputs: Inputs) -> Estimate:
        """Rows go in whole tiles, so that the same sums give a row's score in any batch."""
        count, actions = len(inputs), len(self.supported)
        outputs = np.empty((2 * actions, count + _TILE))
        for first in range(0, count, _ENCODED):
            rows = min(_ENCODED, count - first)
            block = np.ones((len(self.read_inputs) + 1, rows + -rows % _TILE), np.float32)
            block[:-1, :rows] = by_input(inputs, slice(first, first + rows), self.read_inputs)
            for start in range(0, rows, _AT_ONCE):
                some = self.forward(np.ascontiguousarray(block[:, start : start + _AT_ONCE]))
                outputs[:, first + start : first + start + some.shape[1]] = some
        q, doubt = outputs[:actions, :count], outputs[actions:, :count]
        q[~self.supported] = np.nan
        return Estimate(q.T, np.maximum(doubt, 0, out=doubt).T)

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
