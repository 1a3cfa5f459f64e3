"""What every learner yields for a batch of states, and the choice that follows."""

from typing import NamedTuple, Protocol

import numpy as np

from journeys.decisions.encoder import Inputs
from journeys.decisions.parts import Catalogue


class Estimate(NamedTuple):
    """Where actions have parts, a learner's has a column for each option too."""

    q: np.ndarray  # [states, actions]; NaN where nothing supports a value
    penalty: np.ndarray  # [states, actions]; taken off q when choosing, and never shown as q


class Estimator(Protocol):
    def estimate(self, inputs: Inputs) -> Estimate: ...

    def tensors(self) -> dict[str, np.ndarray]: ...


class Choice(NamedTuple):
    q: np.ndarray  # also NaN where the action is not allowed
    action: np.ndarray
    cautious: np.ndarray

    def showing(self, q: np.ndarray) -> "Choice":
        """The same actions, beside other values than those that they were chosen by."""
        q = np.where(np.isnan(self.q), np.nan, q)
        is_best = q[np.arange(len(q)), self.action] >= np.fmax.reduce(q, 1)
        return Choice(q, self.action, ~is_best)


def choose(estimate: Estimate, allowed: np.ndarray, default: int) -> Choice:
    """The allowed action with the best penalised value; the default where none has a value."""
    # With actions first, each pass runs along the rows, which is several times quicker.
    q = estimate.q.T if allowed.all() else np.where(allowed.T, estimate.q.T, np.nan)
    assured = np.ascontiguousarray(q - estimate.penalty.T)
    best = np.fmax.reduce(assured)
    is_best = assured == best
    first = len(q) - (is_best * np.arange(len(q), 0, -1, dtype=np.int16)[:, None]).max(0)
    action = np.where(is_best[default] | (first == len(q)), default, first).astype(int)
    return Choice(q.T, action, ~(q[action, np.arange(len(best))] >= np.fmax.reduce(q)))


def with_best_parts(
    estimate: Estimate,
    allowed: np.ndarray,
    catalogue: Catalogue,
    variants: np.ndarray | None = None,
) -> tuple[Estimate, np.ndarray]:
    """Each action's estimate with its best allowed options, and those. [n, K] -> [n, A], [n, P]"""
    if not catalogue.parts:
        return estimate, np.empty((len(allowed), 0), np.int16)
    options = catalogue.best(estimate.q - estimate.penalty, allowed, variants)
    q, penalty = (catalogue.total(each, options) for each in estimate)
    return Estimate(q, np.fmax(penalty, 0)), options


def choose_with_parts(
    estimate: Estimate, allowed: np.ndarray, catalogue: Catalogue
) -> tuple[Choice, np.ndarray]:
    """`choose` among combinations. Also the chosen action's options. [n, K] -> [n, P]"""
    estimate, options = with_best_parts(estimate, allowed, catalogue)
    choice = choose(estimate, allowed[:, : catalogue.actions], catalogue.default)
    return choice, catalogue.only(choice.action, options) if catalogue.parts else options
