"""A metric in the table's cells, with strength shared among states."""

import numpy as np
from sklearn.linear_model import RidgeCV

from journeys.learners.replay_buffer import ReplayBuffer
from journeys.learners.table.q_learning import cell_shares

_RIDGES = np.logspace(-2, 8, 11)
_LEAST_STATES = 4  # for a regression


def pooled(
    metric: np.ndarray, buffer: ReplayBuffer, state: np.ndarray, centres: np.ndarray
) -> np.ndarray:
    """Each row's metric, moved so that its cell's mean and error are the empirical Bayes ones.

    A cell has few unsubscribes, say, so a price on its own mean would mostly chase their noise.
    The prior is a ridge regression on the states' centres, for each action.
    """
    shape = len(centres), buffer.allowed.shape[1]
    cell, size = state[: len(buffer)] * shape[1] + buffer.action, shape[0] * shape[1]
    share = cell_shares(cell, buffer.propensity / buffer.decisions.weight)
    mean = np.bincount(cell, share * metric, size)
    spread, squares = (
        np.bincount(cell, each, size).reshape(shape)
        for each in (share * (metric - mean[cell]) ** 2, share**2)
    )
    means = mean.reshape(shape)
    posterior, trust = means.copy(), np.ones(shape)
    for action in range(shape[1]):
        if len(seen := np.flatnonzero(squares[:, action])) < _LEAST_STATES:
            continue
        rows, own = 1 / squares[seen, action], means[seen, action]
        if within := rows @ spread[seen, action] / max(rows.sum() - len(seen), 1):
            prior = RidgeCV(_RIDGES).fit(centres[seen], own, rows).predict(centres[seen])
            between = max(rows @ (own - prior) ** 2 - len(seen) * within, 0) / rows.sum()
            trust[seen, action] = between / (between + within / rows)
            posterior[seen, action] = prior + trust[seen, action] * (own - prior)
    # The differences within a cell are all that shows what an action's parts do.
    kept = 1 if buffer.decisions.parts else np.sqrt(trust.ravel()[cell])
    return np.asarray(posterior.ravel()[cell] + kept * (metric - mean[cell]))
