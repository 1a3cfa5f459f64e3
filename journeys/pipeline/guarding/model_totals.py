"""What a policy's metrics add up to in the DQN's dynamics model.

The model pools what the log shows, so its totals are several times as precise as weighted ones.
Customers are carried forward from the log's first rows: at each step their next states are matched,
in the network's last hidden layer, by weights on the states that the model knows.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from journeys.learners.dqn.dynamics.targets import ExpectedTargets
from journeys.learners.dqn.lstd import LastLayer

_RIDGE = 1e-6
_MOST_STEPS = 40  # after these, only the number of customers is taken to change


class Embedded(NamedTuple):
    """States as the network sees them."""

    hidden: np.ndarray  # [n, H]
    allowed: np.ndarray  # [n, A]


Served = Callable[[Embedded], sparse.csr_array]
"""A policy's choice in each state, as weights on the actions and their options. [n, A]"""


class Visits:
    """How often a customer meets each of the model's S states and A actions, in `horizon` steps.

    The discount is left out. Since they only match the true visits, some are negative.
    """

    def __init__(
        self,
        model: ExpectedTargets,
        embed: Callable[..., Embedded],
        first: Embedded,
        horizon: int,
        discount: float,
    ) -> None:
        self._model, self._first, self._horizon = model, first, horizon
        self.states = embed(model.states)
        self.next_states = embed(model.next_states) if len(model.carry) else first
        self.last = LastLayer(self.states.hidden)
        self._matching = np.linalg.inv(self.last.gram(_RIDGE))
        self._onward = model.carry / (discount or 1)

    def of_policy(self, served: Served) -> np.ndarray:
        return self._carried(served(self._first), served(self.next_states), 1.0)[0]

    def of_behaviour(self) -> tuple[np.ndarray, np.ndarray]:
        """Also its visits to the next states. [S, A], [M]

        The model knows that policy only in its own states, so it acts after the matching.
        """
        both = (np.ones((len(each.hidden), 1)) for each in (self._first, self.next_states))
        first, later = map(sparse.csr_array, both)
        return self._carried(first, later, self._model.behaviour)

    def _carried(
        self, first: sparse.csr_array, later: sparse.csr_array, then: np.ndarray | float
    ) -> tuple[np.ndarray, np.ndarray]:
        def matched(states: Embedded, shares: sparse.csr_array) -> np.ndarray:
            weights = self._matching @ (shares.T @ states.hidden).T
            return np.asarray(self.states.hidden @ weights * then)

        now, target = matched(self._first, first / first.shape[0]), self._model.target.ravel()
        total, steps, stay = now.copy(), min(self._horizon, _MOST_STEPS), 0.0
        arrivals = np.zeros(later.shape[0])
        for _ in range(steps - 1):
            shares = np.bincount(target, (self._onward * now).ravel(), later.shape[0])
            stay = float(np.clip(shares.sum() / max(now.sum(), 1e-30), 0, 1))
            now = matched(self.next_states, later * shares[:, None])
            total, arrivals = total + now, arrivals + shares
        return total + now * (stay ** np.arange(1, self._horizon - steps + 1)).sum(), arrivals
