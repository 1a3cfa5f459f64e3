"""Worlds with few enough states to solve by dynamic programming."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from journeys.maths.exploration import draw
from journeys.worlds.world import Customers, Response, World


class Possibility(NamedTuple):
    chance: np.ndarray
    reward: np.ndarray | float
    changes: Customers | None  # None ends the journey
    metrics: Mapping[str, float] = {}  # what it adds to each of the world's


class SolvableWorld(World):
    """Every number is a whole one, and `outcomes` lists all that can follow an action."""

    @abstractmethod
    def outcomes(self, customers: Customers, action: np.ndarray) -> Sequence[Possibility]: ...

    def respond(
        self, customers: Customers, action: np.ndarray, rng: np.random.Generator
    ) -> Response:
        outcomes = self.outcomes(customers, action)
        picked = draw(np.column_stack([outcome.chance for outcome in outcomes]), rng)
        after = customers | {name: np.zeros(len(action)) for name in self.metrics}
        reward, ended = np.zeros(len(action)), np.zeros(len(action), bool)
        for index, outcome in enumerate(outcomes):
            happened = picked == index
            reward = np.where(happened, outcome.reward, reward)
            ended |= happened & (outcome.changes is None)
            for name, value in (outcome.changes or {}).items():
                after[name] = np.where(happened, value, after[name])
            for name, added in outcome.metrics.items():
                after[name] += happened * added
        return Response(after, reward, ended)


class Solution:
    """Every state of a world, and the exact value of any policy in it."""

    def __init__(self, world: SolvableWorld) -> None:
        self._ranges = {name: (int(low), int(high)) for name, (low, high) in world.numbers.items()}
        self._ranges |= {name: (0, len(values) - 1) for name, values in world.categories.items()}
        self._shape = [high - low + 1 for low, high in self._ranges.values()]
        grid = np.indices(self._shape).reshape(len(self._shape), -1)
        self.states = {
            name: offsets + low
            for (name, (low, _)), offsets in zip(self._ranges.items(), grid, strict=True)
        }
        count = grid.shape[1]
        self.profit = np.tile(-world.costs, (count, 1))
        self.carry = []
        for action in range(len(world.actions)):
            carry = sparse.csr_array((count, count))
            for chance, reward, changes, _ in world.outcomes(self.states, np.full(count, action)):
                self.profit[:, action] += chance * reward
                if changes is not None:
                    moves = np.arange(count), self.index(self.states | changes)
                    carry += sparse.csr_array((world.discount * chance, moves), carry.shape)
            self.carry.append(carry)

    def index(self, customers: Customers) -> np.ndarray:
        """Each customer's position in `states`."""
        offsets = [customers[name].astype(int) - low for name, (low, _) in self._ranges.items()]
        return np.asarray(np.ravel_multi_index(offsets, self._shape))

    def q(self, policy: np.ndarray | None = None, horizon: int = 100_000) -> np.ndarray:
        """Q of a policy given as chances, or of the best one, over `horizon`. [states, actions]"""
        value = np.zeros(len(self.profit))
        for _ in range(horizon):
            q = self.profit + np.column_stack([carry @ value for carry in self.carry])
            value, before = q.max(1) if policy is None else (q * policy).sum(1), value
            if np.abs(value - before).max() < 1e-9:
                break
        return q
