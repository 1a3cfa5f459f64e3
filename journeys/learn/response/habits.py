"""What the rule that wrote the log usually did, and whether it knew more than the features say."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from journeys.learn.propensity import for_trees
from journeys.learn.response.past import Past
from journeys.maths.samples import some_rows

_SAMPLE = 30_000
_LEAF = 40
_SURPRISE = 1.5  # a propensity this many times off what the features suggest is unexplained
_MOST_WEIGHT = 20.0
_EXPECTED_TRIES = 20  # with so many expected, none is no accident, even where a tree looked for it
_FEW_TRIES = 10


@dataclass(frozen=True)
class Untried:
    """Where the log never tried an action. There its effect cannot be told from whom it went to."""

    features: list[int]  # that mark those places out
    tree: DecisionTreeClassifier
    by_leaf: np.ndarray  # [nodes, A]

    def at(self, states: np.ndarray) -> np.ndarray:
        """[n, F or more] -> [n, A]"""
        return self.by_leaf[self.tree.apply(for_trees(states[:, self.features]))]


def fit_untried(past: Past) -> Untried:
    counts = np.bincount(past.action, minlength=len(past.costs))
    least_chance = np.zeros(len(counts))
    for action in np.flatnonzero(counts):
        least_chance[action] = np.quantile(past.chance[past.action == action], 0.01)

    def untried_by(features: list[int]) -> Untried:
        tree = _action_tree(past, features)
        leaf = tree.apply(for_trees(past.values[:, features]))
        tries, open_to = np.zeros((2, tree.tree_.node_count, len(counts)))
        np.add.at(tries, (leaf, past.action), 1)
        for action, allowed in enumerate(past.allowed.T):
            open_to[:, action] = np.bincount(leaf, allowed, len(open_to))
        return Untried(features, tree, (tries == 0) & (open_to * least_chance >= _EXPECTED_TRIES))

    found = untried_by(list(range(len(past.levels))))
    telling = found.tree.feature_importances_[:-1] > 0.01
    found = untried_by(np.flatnonzero(telling & found.by_leaf.any()).tolist())
    if not past.attributes.size:  # else like actions speak for a rare one
        found.by_leaf[:, counts < min(_FEW_TRIES, counts.max() / 20)] = True
    return found


def _action_tree(past: Past, features: list[int]) -> DecisionTreeClassifier:
    rows = some_rows(len(past.action), _SAMPLE)
    tree = DecisionTreeClassifier(min_samples_leaf=_LEAF, max_leaf_nodes=64, random_state=0)
    return tree.fit(for_trees(past.values[rows][:, features]), past.action[rows], past.weight[rows])


def fit_usual(past: Past, features: list[int]) -> Callable[[np.ndarray], np.ndarray]:
    """A function from states to each action's chance in the log. [n, F or more] -> [n, A]"""
    tree = _action_tree(past, features)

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
    """(1/p) / E[1/p | features, action]: undoes what the rule knew beyond the features. [N]

    Weights cost precision, so they are all 1 where the features explain nearly every propensity.
    """
    ones = np.ones(len(past.action))
    if past.propensity is None:
        return ones
    inverse, expected = 1 / past.propensity, ones.copy()
    for action in np.unique(past.action):
        rows = np.flatnonzero(past.action == action)
        values = for_trees(past.values[rows])
        some = some_rows(len(rows), _SAMPLE // 4)
        tree = DecisionTreeRegressor(min_samples_leaf=10, max_leaf_nodes=32, random_state=0)
        expected[rows] = tree.fit(values[some], inverse[rows[some]]).predict(values)
    weight = inverse / expected
    if np.mean(np.abs(np.log(weight)) > np.log(_SURPRISE)) < 0.15:
        return ones
    weight = weight.clip(max=_MOST_WEIGHT)
    return np.asarray(weight / weight.mean())
