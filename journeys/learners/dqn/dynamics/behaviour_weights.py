"""Weights for a log whose rule knew more than the features say."""

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from journeys.decisions.encoder import blocks
from journeys.learners.dqn.dynamics.training_rows import TrainingRows
from journeys.learners.propensity import for_trees
from journeys.maths.samples import some_rows

_SAMPLE, _FEW_ROWS = 30_000, 1_000  # shared among the actions; and the least for each
_SURPRISE = 1.5  # a propensity this many times off what the features suggest is unexplained
_MOST_WEIGHT = 20.0


def balancing_weights(training: TrainingRows) -> np.ndarray:
    """(1/p) / E[1/p | features, date, action]: undoes what the rule knew beyond those. [N]

    Weights cost precision, so they are all 1 where the features explain nearly every propensity.
    """
    ones = np.ones(len(training.action))
    if training.propensity is None:
        return ones
    inverse, expected = 1 / training.propensity, ones.copy()
    for action in np.unique(training.action):
        rows = np.flatnonzero(training.action == action)
        date = np.zeros(len(rows), int) if training.date is None else training.date[rows]
        of_date = np.bincount(date, inverse[rows])[date] / np.bincount(date)[date]
        some = some_rows(len(rows), max(_SAMPLE // len(training.costs), _FEW_ROWS))
        tree = DecisionTreeRegressor(min_samples_leaf=10, max_leaf_nodes=32, random_state=0)
        tree.fit(_dated(training.values[rows[some]], of_date[some]), inverse[rows[some]])
        for block in blocks(len(rows)):
            expected[rows[block]] = tree.predict(
                _dated(training.values[rows[block]], of_date[block])
            )
    weight = inverse / expected
    if np.mean(np.abs(np.log(weight)) > np.log(_SURPRISE)) < 0.15:
        return ones
    weight = weight.clip(max=_MOST_WEIGHT)
    return np.asarray(weight / weight.mean())


def _dated(values: np.ndarray, of_date: np.ndarray) -> np.ndarray:
    return for_trees(np.column_stack([values, of_date]))
