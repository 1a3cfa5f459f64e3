"""What every learner yields for a batch of states, and the choice that follows."""

from typing import NamedTuple, Protocol

import numpy as np

from journeys.data.encoder import Inputs


class Estimate(NamedTuple):
    q: np.ndarray  # [states, actions]; NaN where nothing supports a value
    doubt: np.ndarray  # [states, actions]; taken off q when choosing, and never shown as q


class Estimator(Protocol):
    def estimate(self, inputs: Inputs) -> Estimate: ...

    def tensors(self) -> dict[str, np.ndarray]: ...


class Choice(NamedTuple):
    q: np.ndarray  # also NaN where the action is not allowed
    action: np.ndarray
    cautious: np.ndarray


def choose(estimate: Estimate, allowed: np.ndarray, default: int) -> Choice:
    """The allowed action with the best value after doubt; the default where none has a value."""
    q = np.where(allowed, estimate.q, np.nan)
    valued = np.where(np.isnan(q), -np.inf, q)
    assured, rows = valued - estimate.doubt, np.arange(len(q))
    action = np.where(assured[:, default] == assured.max(1), default, assured.argmax(1))
    return Choice(q, action, ~(q[rows, action] >= valued.max(1)))
