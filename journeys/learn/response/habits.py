"""What the rule that wrote the log usually did, and whether it knew more than the features say."""

from collections.abc import Callable

import numpy as np
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from journeys.learn.propensity import for_trees
from journeys.learn.response.past import Past
from journeys.maths.samples import some_rows

_SAMPLE = 30_000
_LEAF = 40
_SURPRISE = 1.5  # a propensity this many times off what the features suggest is unexplained
_MOST_WEIGHT = 20.0


def fit_usual(past: Past, features: list[int]) -> Callable[[np.ndarray], np.ndarray]:
    """A function from states to each action's chance in the log. [n, F or more] -> [n, A]"""
    rows = some_rows(len(past.action), _SAMPLE)
    tree = DecisionTreeClassifier(min_samples_leaf=_LEAF, max_leaf_nodes=64, random_state=0)
    tree.fit(for_trees(past.values[rows][:, features]), past.action[rows], past.weight[rows])

    def usual(states: np.ndarray) -> np.ndarray:
        chances = np.zeros((len(states), len(past.costs)), np.float32)
        chances[:, tree.classes_] = tree.predict_proba(for_trees(states[:, features]))
        return chances

    return usual


def trial_weights(past: Past) -> np.ndarray:
    """1/p, scaled so that each action keeps its total weight. [N]"""
    if past.propensity is None:
        return np.ones(len(past.action))
    inverse = 1 / past.propensity
    mean = np.bincount(past.action, inverse)[past.action] / np.bincount(past.action)[past.action]
    return np.asarray((inverse / mean).clip(max=_MOST_WEIGHT).round(6))


def balancing_weights(past: Past) -> np.ndarray:
    """(1/p) / E[1/p | features, date, action]: undoes what the rule knew beyond those. [N]

    Weights cost precision, so they are all 1 where the features explain nearly every propensity.
    """
    ones = np.ones(len(past.action))
    if past.propensity is None:
        return ones
    inverse, expected = 1 / past.propensity, ones.copy()
    for action in np.unique(past.action):
        rows = np.flatnonzero(past.action == action)
        values = for_trees(past.values[rows])
        if past.date is not None:
            date = past.date[rows]
            values[:, -1] = np.bincount(date, inverse[rows])[date] / np.bincount(date)[date]
        some = some_rows(len(rows), _SAMPLE // 4)
        tree = DecisionTreeRegressor(min_samples_leaf=10, max_leaf_nodes=32, random_state=0)
        expected[rows] = tree.fit(values[some], inverse[rows[some]]).predict(values)
    weight = inverse / expected
    if np.mean(np.abs(np.log(weight)) > np.log(_SURPRISE)) < 0.15:
        return ones
    weight = weight.clip(max=_MOST_WEIGHT)
    return np.asarray(weight / weight.mean())
