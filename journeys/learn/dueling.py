"""The Q-network in torch, and its export for serving."""

import itertools
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from journeys.model.network import Network


class Dueling(nn.Module):
    """Q = value + advantage - mean advantage (Wang et al., 2016), in the reward's units."""

    supported: Tensor

    def __init__(
        self, inputs: int, hidden: Sequence[int], supported: np.ndarray, level: float, scale: float
    ) -> None:
        super().__init__()
        sizes = itertools.pairwise([inputs, *hidden])
        self.trunk = nn.ModuleList(nn.Linear(before, after) for before, after in sizes)
        self.value = nn.Linear(hidden[-1], 1)
        self.advantage = nn.Linear(hidden[-1], len(supported))
        for parameter in (*self.value.parameters(), *self.advantage.parameters()):
            nn.init.zeros_(parameter)
        self.level, self.scale = level, scale
        self.register_buffer("supported", torch.tensor(supported))

    def forward(self, inputs: Tensor) -> Tensor:
        for layer in self.trunk:
            inputs = nn.functional.silu(layer(inputs))
        return self.level + self.scale * self._joined(self.value(inputs), self.advantage(inputs))

    def _joined(self, value: Tensor, advantage: Tensor) -> Tensor:
        shares = self.supported / self.supported.sum()
        return value + advantage - (advantage * shares).sum(-1, keepdim=True)

    @torch.no_grad()
    def export(self) -> Network:
        """The heads are linear, so they fold into one last layer. It has no doubt."""
        weight = self.scale * self._joined(self.value.weight.T, self.advantage.weight.T)
        bias = self.level + self.scale * self._joined(self.value.bias, self.advantage.bias)
        linear = [layer for layer in self.trunk if isinstance(layer, nn.Linear)]
        weights = [*(layer.weight.T for layer in linear), torch.hstack([weight, 0 * weight])]
        biases = [*(layer.bias for layer in linear), torch.hstack([bias, 0 * bias])]
        return Network(
            tuple(tensor.cpu().double().numpy() for tensor in weights),
            tuple(tensor.cpu().double().numpy() for tensor in biases),
            self.supported.cpu().numpy(),
        )
