"""A simulated population of customers, and its Gymnasium face."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import gymnasium
import numpy as np
from gymnasium import spaces

from journeys.config import Action, Features
from journeys.decisions.parts import Catalogue

Customers = dict[str, np.ndarray]
"""One array a column, one entry a customer. Columns that are not features stay hidden."""


class Response(NamedTuple):
    """What `World.respond` gives: the `customers` afterwards, each `reward`, and who `ended`."""

    customers: Customers
    reward: np.ndarray  # before the action's cost
    ended: np.ndarray


class World(gymnasium.Env, ABC):
    """Subclasses describe many customers at once; `reset` and `step` follow a single one."""

    numbers: ClassVar[Mapping[str, tuple[float, float]]] = {}  # feature -> lowest and highest
    categories: ClassVar[Mapping[str, tuple[str, ...]]] = {}  # feature -> its values
    actions: ClassVar[Mapping[str, Action]]  # the first is the default action
    metrics: ClassVar[tuple[str, ...]] = ()  # hidden columns that say what else a step led to
    discount: ClassVar[float] = 0.9
    steps: ClassVar[int] = 12  # a journey is cut off after this many decisions

    def __init__(self) -> None:
        boxes: dict[str, spaces.Space] = {
            name: spaces.Box(low, high, shape=(1,), dtype=np.float64)
            for name, (low, high) in self.numbers.items()
        }
        choices = {name: spaces.Discrete(len(values)) for name, values in self.categories.items()}
        self.observation_space = spaces.Dict(boxes | choices)
        self.catalogue = Catalogue(self.actions)
        sizes = [len(self.actions), *(len(part.values) for part in self.catalogue.parts)]
        self.action_space = spaces.MultiDiscrete(sizes) if sizes[1:] else spaces.Discrete(sizes[0])
        self.features = Features(numbers=tuple(self.numbers), categories=tuple(self.categories))
        self.costs = np.array([action.cost for action in self.actions.values()])

    @abstractmethod
    def start(self, count: int, rng: np.random.Generator) -> Customers:
        """New customers. A category is held as the position of its value."""

    @abstractmethod
    def respond(
        self, customers: Customers, action: np.ndarray, rng: np.random.Generator
    ) -> Response:
        """What follows when each customer gets the action at that position in `actions`.

        Each part is a column of `customers`: the position of its value, or -1 for another action.
        """

    def usual(self, customers: Customers) -> np.ndarray:
        """The chances with which the business picks each action today. [customers, actions]

        Parts are drawn evenly, unless a further column gives each of their values a weight.
        """
        count = len(next(iter(customers.values())))
        return np.full((count, len(self.actions)), 1 / len(self.actions))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        super().reset(seed=seed)
        self._customer, self._step = self.start(1, self.np_random), 0
        return self._observation(), {}

    def step(self, action: Any) -> tuple[dict[str, Any], float, bool, bool, dict[str, Any]]:
        taken, values = np.split(np.atleast_1d(action), [1])
        starts = np.array([[part.columns.start for part in self.catalogue.parts]], int)
        options = self.catalogue.only(taken, starts + values)
        self._customer, reward, ended = self.respond(
            self._customer | self.catalogue.positions_of(options), taken, self.np_random
        )
        self._step += 1
        cut_off = self._step >= self.steps and not ended[0]
        profit = float(reward[0] - self.catalogue.cost_of(taken, options)[0])
        return self._observation(), profit, bool(ended[0]), cut_off, {}

    def _observation(self) -> dict[str, Any]:
        numbers = {name: self._customer[name].astype(np.float64) for name in self.numbers}
        return numbers | {name: np.int64(self._customer[name][0]) for name in self.categories}


def logistic(score: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-score))


def mostly(choice: np.ndarray, actions: int, epsilon: float) -> np.ndarray:
    """The chances of a rule that picks `choice`, but explores at random with chance `epsilon`."""
    return (1 - epsilon) * np.eye(actions)[choice] + epsilon / actions
