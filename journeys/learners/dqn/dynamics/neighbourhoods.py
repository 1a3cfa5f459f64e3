"""How often the log tried each action, and where so seldom that its effect cannot be told.

For each action, a tree splits customers wherever they got it at clearly different rates. A
neighbourhood is a leaf, or a part of one if that is large.
"""

import warnings
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from journeys.decisions.encoder import blocks
from journeys.learners.behaviour import significant_tree
from journeys.learners.dqn.dynamics.training_rows import TrainingRows
from journeys.learners.penalties import is_thin
from journeys.learners.propensity import for_trees
from journeys.maths.samples import some_rows
from journeys.progress import Progress, stepper

_SAMPLED_ROWS = 40_000  # shared among the actions, with at least `_FEW_ROWS` for each
_FEW_ROWS = 500
_NEARBY_SHARE, _NEARBY_ROWS = 0.1, 2_000  # a neighbourhood holds at most the larger of these
_STRAYS = 5  # rows of a date that may have got something else, such as a test list


class _Splitter(NamedTuple):
    score: np.ndarray  # weights on the features, for rules that rank customers
    tree: DecisionTreeClassifier

    def leaves(self, columns: np.ndarray) -> np.ndarray:
        return self.tree.apply(np.column_stack([columns, columns @ self.score]))

    @property
    def features(self) -> np.ndarray:
        *used, uses_score = self.tree.feature_importances_ > 0.01
        return np.flatnonzero(np.array(used) | (uses_score & (self.score != 0)))


class _Places(NamedTuple):
    """An action's tree, and what holds in each of its leaves."""

    splitter: _Splitter
    rate: np.ndarray
    thin: np.ndarray


@dataclass(frozen=True)
class Neighbourhoods:
    rate: np.ndarray  # [A] in the whole log
    everywhere: np.ndarray  # [A] thin for every customer
    places: dict[int, _Places]  # by action, if its rate varies
    likes: dict[int, np.ndarray]  # for an action that was never tried, the tried ones like it

    @property
    def features(self) -> list[int]:
        """Those that mark the thin places out."""
        marking = [each.splitter for each in self.places.values() if each.thin.any()]
        return sorted({int(feature) for splitter in marking for feature in splitter.features})

    def at(self, values: np.ndarray, allowed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The behaviour policy, and where support is thin. [n, F], [n, A] -> [n, A] twice"""
        rate, thin = (np.tile(each, (len(values), 1)) for each in (self.rate, self.everywhere))
        columns = for_trees(values)
        for action, places in self.places.items():
            leaf = places.splitter.leaves(columns)
            rate[:, action], thin[:, action] = places.rate[leaf], places.thin[leaf]
        for action, others in self.likes.items():
            thin[:, action] |= thin[:, others].all(1)
        rate = (rate + 1e-9) * allowed
        # Where the log compared nothing, its own common choices are still there to keep.
        thin &= ~(thin.all(1, keepdims=True) & (rate >= rate.max(1, keepdims=True) / 2))
        return (rate / rate.sum(1, keepdims=True)).astype(np.float32), thin


def fit_neighbourhoods(training: TrainingRows, progress: Progress) -> Neighbourhoods:
    actions, informative = len(training.costs), _on_mixed_dates(training) & training.is_current
    counts = np.bincount(training.action[informative], minlength=actions)
    shared = _with_like_actions(counts, training.attributes)
    everywhere, places = is_thin(shared, max(informative.sum(), 1), actions), {}
    rates = np.bincount(training.action, training.weight, actions) / training.weight.sum()
    most = max(_FEW_ROWS, training.limit(_SAMPLED_ROWS) // actions)
    tried = np.flatnonzero(~everywhere & (counts > 0)).tolist()
    advance = stepper(progress, "Finding who got each action", len(tried) + 1)
    for action in tried:
        taken = training.action == action
        rows = np.flatnonzero(informative & (training.allowed[:, action] | taken))
        splitter = _fit_splitter(training.values, rows[taken[rows]], rows[~taken[rows]], most)
        rows = rows[some_rows(total := len(rows), 50 * most)]
        nodes = splitter.tree.tree_.node_count
        leaf = np.zeros(len(rows), int)
        for block in blocks(len(rows), training.values.shape[1] + 1) if nodes > 1 else ():
            leaf[block] = splitter.leaves(for_trees(training.values[rows[block]]))
        size, tries = (np.bincount(leaf, each, nodes) for each in (None, taken[rows]))
        nearby = np.minimum(size * total / len(rows), max(_NEARBY_SHARE * total, _NEARBY_ROWS))
        rate = tries / np.maximum(size, 1) if nodes > 1 else np.full(1, counts[action] / total)
        thin = is_thin(rate * nearby * shared[action] / counts[action], nearby, actions)
        if nodes > 1:
            places[action] = _Places(splitter, rate, thin)
        else:
            rates[action], everywhere[action] = rate[0], thin[0]
        advance()
    has = training.attributes != 0
    is_tried = (counts > 0) & (np.arange(actions) != training.default)
    likes = {
        action: np.flatnonzero((has[:, has[action]].any(1) | ~has[action].any()) & is_tried)
        for action in np.flatnonzero(counts == 0).tolist()
    }
    advance()
    return Neighbourhoods(rates, everywhere, places, likes)


def _on_mixed_dates(training: TrainingRows) -> np.ndarray:
    """A date on which everyone got the same action says nothing about it."""
    if training.date is None:
        return np.ones(len(training.action), bool)
    actions = len(training.costs)
    counts = np.bincount(
        training.date * actions + training.action, minlength=(training.date.max() + 1) * actions
    )
    counts = counts.reshape(-1, actions)
    return np.asarray(counts.sum(1) - counts.max(1) > _STRAYS)[training.date]


def _with_like_actions(counts: np.ndarray, attributes: np.ndarray) -> np.ndarray:
    """The tries that speak for each action: those of its least tried attribute, if it has any."""
    has = attributes != 0
    least = np.where(has, counts @ has, np.inf).min(1, initial=np.inf)
    return np.where(has.any(1), least, counts)


def _fit_splitter(
    values: np.ndarray, tries: np.ndarray, others: np.ndarray, most: int
) -> _Splitter:
    """On as many tries as other rows, if there are, so that a rare action shows its places too."""
    tries, others = (rows[some_rows(len(rows), most)] for rows in (tries, others))
    columns, taken = (
        for_trees(values[np.append(tries, others)]),
        np.arange(len(tries) + len(others)) < len(tries),
    )
    score, spread = np.zeros(columns.shape[1], np.float32), columns.std(0) + 1e-9
    if len(others):
        with warnings.catch_warnings(action="ignore"):  # a rough score will do
            model = LogisticRegression(max_iter=30).fit((columns - columns.mean(0)) / spread, taken)
        size = np.abs(model.coef_[0])
        score[:] = np.where(size > 0.1 * size.max(), model.coef_[0], 0) / spread
    return _Splitter(score, significant_tree(np.column_stack([columns, columns @ score]), taken))
