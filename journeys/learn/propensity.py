"""Estimates of the logging policy's chances, where they were not logged."""

import warnings
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from journeys.data.decisions import Decisions
from journeys.data.encoder import LazyInputs, blocks

FLOOR = 0.005  # no row outweighs 200 others
_FOLDS = 3
_FITTED_ROWS = 30_000
_LEAST_ROWS = 200


def with_estimates(decisions: Decisions, inputs: LazyInputs, actions: int) -> np.ndarray:
    """The logged propensities, and estimates in place of the unlogged."""
    unlogged = np.isnan(decisions.propensity)
    if not unlogged.any():
        return decisions.propensity
    chances = estimate_policy(decisions, inputs, actions)
    taken = chances[np.arange(len(decisions)), decisions.action]
    return np.where(unlogged, np.maximum(taken, FLOOR), decisions.propensity)


def estimate_policy(decisions: Decisions, inputs: LazyInputs, actions: int) -> np.ndarray:
    """Each row's chance of each action, from a model that never saw its customer. [rows, actions]

    Marketing rules look like small trees or like scores, so those are the candidates. Unless one
    clearly predicts the actions better, the log was random and each action's share is its chance.
    """
    allowed, rows = decisions.allowed(actions), np.arange(len(decisions))
    allowed[rows, decisions.action] = True
    shares = np.bincount(decisions.action, minlength=actions) / len(rows)
    best = _within(np.tile(shares, (len(rows), 1)), allowed)
    rng = np.random.default_rng(0)
    fold = rng.permutation(decisions.customer.max() + 1)[decisions.customer] % _FOLDS
    if len(rows) < _LEAST_ROWS or (shares > 0).sum() < 2 or len(np.unique(fold)) < _FOLDS:
        return best
    fitted = [rng.permutation(rows[fold != part])[:_FITTED_ROWS] for part in range(_FOLDS)]
    trees = [
        DecisionTreeClassifier(max_leaf_nodes=leaves, min_samples_leaf=30, random_state=0)
        for leaves in (4, 24)
    ]
    for candidate in (*trees, LogisticRegression(C=0.5, max_iter=50)):
        chances = np.empty_like(best)
        for part, others in enumerate(fitted):
            theirs = np.flatnonzero(fold == part)
            asked = LazyInputs(inputs.encoder, inputs.values[theirs])
            chances[theirs] = _predict(
                candidate, inputs[others], decisions.action[others], asked, actions
            )
        chances = _within(0.99 * chances + 0.01 * shares, allowed)
        gains = np.log(chances[rows, decisions.action] / best[rows, decisions.action])
        if gains.mean() > 2 * gains.std() / np.sqrt(len(rows)):
            best = chances
    return best


def for_trees(values: np.ndarray) -> np.ndarray:
    """Finite float32, with at least one column."""
    squashed = np.nan_to_num(np.arcsinh(values), nan=-1e3)
    return np.pad(squashed, ((0, 0), (0, 1))).astype(np.float32)


def _predict(
    model: Any, inputs: np.ndarray, action: np.ndarray, asked: LazyInputs, actions: int
) -> np.ndarray:
    chances = np.zeros((len(asked), actions))
    if len(seen := np.unique(action)) == 1:
        chances[:, seen] = 1
        return chances
    with warnings.catch_warnings(action="ignore"):  # an early stop is judged on held-out rows too
        model.fit(inputs, action)
    for rows in blocks(len(asked)):
        chances[rows, seen] = model.predict_proba(asked[rows])
    return chances


def _within(chances: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    chances = chances * allowed
    return chances / chances.sum(1, keepdims=True)
