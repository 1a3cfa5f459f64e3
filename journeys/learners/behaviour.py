"""The behaviour policy: how likely the log was to take each action, given the date and the past.

Marketing rules look like scores, like small trees and like calendars. So a candidate is a logistic
regression or each action's share, raked to the counts in a tree's leaves and on each date. A richer
candidate is taken only if it clearly predicts held-out customers' actions better.
"""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from journeys.decisions.encoder import Encoder, blocks
from journeys.decisions.table import Decisions
from journeys.learners.threads import in_threads
from journeys.maths.lags import fading_sum, position_within
from journeys.maths.samples import folds_of, some_rows
from journeys.progress import Progress, silent, stepper

_FITTED_ROWS, _FITTED_CELLS = 30_000, 3_000_000  # the second is rows times actions
_REFITTED_CELLS = 20_000_000  # rows times columns and classes
_LEAST_ROWS = 200  # needed to fit the behaviour policy to the features
_CLASSES = 12  # the commonest actions; the rest are one class until they are raked
_PRIOR_COUNTS = (30.0, 2.0, 0.05)  # from much shrinkage of a leaf's or a date's counts to none
_FADE = 0.6  # what a count of earlier actions keeps at each decision


@dataclass(frozen=True)
class BehaviourPolicy:
    propensity: np.ndarray  # [rows] the estimate for the action that was taken
    held_out_propensity: np.ndarray  # by a fit that never saw the customer; NaN on most rows
    possible: np.ndarray  # [rows, actions] the action had support
    follows_dates: bool  # the date tells the action, beyond the features
    of_parts: np.ndarray | None = None  # [rows] the estimate for the options, given the action
    possible_options: np.ndarray | None = None  # [rows, K] false for an option with no support

    def take(self, kept: np.ndarray) -> Self:
        if kept.all():
            return self
        arrays = {name: each for name, each in vars(self).items() if isinstance(each, np.ndarray)}
        return replace(self, **{name: each[kept] for name, each in arrays.items()})


def least_propensity(actions: int) -> float:
    """Below this an estimate means "never": one row would outweigh 200, or ten uniform draws."""
    return min(0.005, 0.1 / actions)


def fit_behaviour(
    decisions: Decisions, encoder: Encoder, actions: int, progress: Progress = silent
) -> BehaviourPolicy:
    """Parts are fitted in turn, each as a choice that may follow from those before it."""
    policy = _fit_choice(decisions, encoder, actions, progress)
    if not (parts := decisions.parts):
        return policy
    catalogue, propensity = parts.catalogue, np.ones(len(decisions))
    possible = np.ones((len(decisions), catalogue.width), bool)
    allowed = decisions.allowed(catalogue.width) | catalogue.marked(decisions.action, parts.options)
    for number, rows, is_open in catalogue.in_turn(decisions.action, parts.options, allowed):
        part, unknown = catalogue.parts[number], np.full(len(rows), np.nan)
        if not len(rows):
            continue
        theirs = replace(
            decisions.take(decisions.action == part.action),
            action=parts.options[rows, number].astype(int) - part.columns.start,
            limits=[is_open],
            propensity=unknown,
        )
        earlier = parts.options[rows, :number][:, catalogue.part_owner[:number] == part.action]
        fitted = _fit_choice(theirs, encoder, len(part.values), progress, earlier)
        propensity[rows] *= fitted.propensity
        # Rows of other actions say nothing of an option, unless it had no support anywhere.
        possible[:, part.columns] = (fitted.possible & is_open).any(0)
        possible[rows, part.columns] = fitted.possible | ~is_open
    return replace(policy, of_parts=propensity, possible_options=possible)


def _fit_choice(
    decisions: Decisions,
    encoder: Encoder,
    actions: int,
    progress: Progress,
    earlier: np.ndarray | None = None,
) -> BehaviourPolicy:
    is_held = folds_of(decisions.customer, 3) == 0
    most = min(_FITTED_ROWS, _FITTED_CELLS // actions)
    seen, held = (np.flatnonzero(mask) for mask in (~is_held, is_held))
    seen, held = seen[some_rows(len(seen), most)], held[some_rows(len(held), most)]
    log, best = _Log(decisions, encoder, actions, ~is_held, earlier), _Candidate()
    rows, least = np.append(seen, held), least_propensity(actions)
    held_out = np.full(len(decisions), np.nan, np.float32)
    is_telling = len(decisions) >= _LEAST_ROWS and len(np.unique(log.classes[seen])) > 1
    rounds = is_telling * (1 + log.has_dates + log.has_pasts)
    step = stepper(progress, "Estimating the log's policy", 3 * rounds + 1)

    def challenge(best: _Candidate, plain: _Candidate) -> _Candidate:
        for structure in _structures(log, seen, plain):
            start, groups = log.before_raking(structure, rows)
            for prior in _PRIOR_COUNTS if structure.dated or structure.tree else _PRIOR_COUNTS[-1:]:
                raked = rake(start.copy(), decisions.action[seen], groups, prior)[len(seen) :]
                found = raked[np.arange(len(held)), decisions.action[held]].clip(min=least / 10)
                if np.isnan(held_out[held[0]]) or _is_clear(np.log(found / held_out[held])):
                    best, held_out[held] = replace(structure, prior=prior), found
            step()
        return best

    if is_telling:
        best = challenge(best, _Candidate())
        if log.has_dates:
            best = challenge(best, _Candidate(dated=True))
        if log.has_pasts:  # last, since earlier actions would hide a calendar that repeats
            best = challenge(best, _Candidate(best.dated, remembers=True))
    if best.scores and not best.tree and len(seen) == most and np.isnan(decisions.propensity).any():
        # A sample tells which kind of rule it was, but its slopes' error would bias a larger log.
        more = _REFITTED_CELLS // (best.scores.n_features_in_ + len(best.scores.classes_))
        best = _scored(log, some_rows(len(decisions), max(more, most)), replace(best, scores=None))
    # The last raking is to all rows, as in post-stratification.
    log.count_all_rows()
    start, groups = log.before_raking(best, rows := np.arange(len(decisions)))
    probabilities = rake(start, decisions.action, groups, best.prior)
    propensity = probabilities[rows, decisions.action].clip(least, 1)
    step()
    return BehaviourPolicy(
        propensity, held_out, probabilities >= _floors(decisions, actions), best.dated
    )


def _floors(decisions: Decisions, actions: int) -> np.ndarray:
    """The least estimate that counts as support. Logged propensities may lower it."""
    lowest = np.ones(actions)
    np.fmin.at(lowest, decisions.action, decisions.propensity)
    return (lowest / 2).clip(least_propensity(actions) / 20, least_propensity(actions))


def rake(
    probabilities: np.ndarray, action: np.ndarray, groups: list[np.ndarray], prior: float
) -> np.ndarray:
    """Scales each action's probability in each group until it fits the group's count of it.

    This is iterative proportional fitting, with `prior` added to the seen and the expected counts.
    `action` is known for the first rows only, and the others follow along. It works in place.
    """
    known, actions = len(action), probabilities.shape[1]
    members = [
        sparse.csc_array(
            (np.ones(known, np.float32), group[:known], np.arange(known + 1)),
            (group.max() + 1, known),
        )
        for group in groups
    ]
    factors = [np.ones((member.shape[0], actions)) for member in members]
    for _ in range(5):
        for group, member, factor in zip(groups, members, factors, strict=True):
            counts = np.bincount(group[:known] * actions + action, minlength=factor.size)
            expected = member @ probabilities[:known] / factor
            change = (counts.reshape(factor.shape) + prior) / (expected + prior) / factor
            factor *= change
            change = change.astype(np.float32)
            for rows in blocks(len(group), actions):
                some = probabilities[rows]
                some *= change[group[rows]]
                some /= some @ np.ones((actions, 1), np.float32)
    return probabilities


def significant_tree(columns: np.ndarray, target: np.ndarray) -> DecisionTreeClassifier:
    """It splits only where a G-test, allowing for the many splits tried, finds a difference."""
    freedom = max(len(np.unique(target)) - 1, 1)
    needed = freedom + 3 * np.sqrt(2 * freedom) + 2 * np.log(20 * columns.shape[1])
    return DecisionTreeClassifier(
        criterion="entropy",
        min_samples_leaf=20,
        max_leaf_nodes=128,
        min_impurity_decrease=needed / (2 * np.log(2) * len(target)),
        random_state=0,
    ).fit(columns, target)


def _is_clear(gains: np.ndarray) -> bool:
    return bool(gains.mean() > 2 * gains.std() / np.sqrt(len(gains)) + 1e-6)


@dataclass(frozen=True)
class _Candidate:
    dated: bool = False
    remembers: bool = False  # the customer's earlier actions
    scores: LogisticRegression | None = None
    tree: DecisionTreeClassifier | None = None  # it reads the scores too
    prior: float = _PRIOR_COUNTS[-1]


class _Log:
    """What the rule may have known at each row."""

    def __init__(
        self,
        decisions: Decisions,
        encoder: Encoder,
        actions: int,
        counted: np.ndarray,
        earlier: np.ndarray | None,
    ) -> None:
        self._decisions, self._inputs = decisions, decisions.inputs(encoder)
        action, date = decisions.action, decisions.date
        self._options = [] if earlier is None else [_commonest(each) for each in earlier.T]
        self._allowed = decisions.allowed(actions)
        self._allowed[np.arange(len(action)), action] = True
        self._counts = np.bincount(action, minlength=actions)
        self._class_of = np.argsort(np.argsort(-self._counts, kind="stable")).clip(max=_CLASSES)
        # Until the last fit, the shares must not have seen the held-out rows' actions.
        known = np.bincount(action[counted], minlength=actions) + (self._counts > 0) / 2 + 1e-3
        self._shares = known / known.sum()
        self.classes, self.has_dates = self._class_of[action], bool(np.ptp(date))
        taken = self.classes[:, None] == np.arange(self.classes.max() + 1)
        position = position_within(decisions.customer)
        self._has_past, self._earlier = position > 0, fading_sum(taken, position, _FADE)
        self.has_pasts = bool(position.any())
        counts = np.zeros((date.max() + 1, taken.shape[1]))
        np.add.at(counts, (date[counted], self.classes[counted]), 1)
        self._by_date = np.log((counts + 0.5) / (counts + 0.5).sum(1, keepdims=True))

    def count_all_rows(self) -> None:
        self._shares = (self._counts + 1e-3) / self._counts.sum()

    def columns(self, rows: np.ndarray, candidate: _Candidate) -> np.ndarray:
        """With the candidate's scores last, if it has any."""
        parts = [self._inputs[rows], *(each[rows] for each in self._options)]
        if candidate.remembers:
            last = self.classes[rows - 1, None] == np.arange(self._earlier.shape[1])
            parts += [last & self._has_past[rows, None], self._earlier[rows]]
        parts += [self._by_date[self._decisions.date[rows]]] * candidate.dated
        columns = np.hstack(parts, dtype=np.float32)
        if candidate.scores:
            return np.hstack([columns, candidate.scores.predict_proba(columns)], dtype=np.float32)
        return columns

    def before_raking(
        self, candidate: _Candidate, rows: np.ndarray
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        """The rows' probabilities, and the groupings to rake them to."""
        probabilities = np.empty((len(rows), len(self._shares)), np.float32)
        leaf, totals = np.zeros(len(rows), int), np.bincount(self._class_of, self._shares)

        def fill(block: slice) -> None:
            some = rows[block]
            odds = np.ones((len(some), len(totals)))
            if candidate.tree:
                leaf[block] = candidate.tree.apply(self.columns(some, candidate))
            elif candidate.scores:
                known = candidate.scores.classes_
                odds[:, known] = self.columns(some, candidate)[:, -len(known) :] / totals[known]
            odds += 1e-9
            for part in blocks(len(some), len(self._shares)):
                scaled = odds[part].take(self._class_of, 1)
                scaled *= self._shares * self._allowed[some[part]]
                probabilities[block][part] = scaled / scaled.sum(1, keepdims=True)

        list(in_threads(fill, blocks(len(rows)), 200_000 * (len(self._inputs.encoder.owners) + 50)))
        return probabilities, [leaf, *[self._decisions.date[rows]] * candidate.dated]


def _commonest(option: np.ndarray) -> np.ndarray:
    """A column for each of an earlier part's commonest options."""
    return np.asarray(
        option[:, None]
        == np.argsort(-np.bincount(option), kind="stable")[: min(_CLASSES, len(np.unique(option)))]
    )


def _structures(log: _Log, seen: np.ndarray, plain: _Candidate) -> Iterator[_Candidate]:
    """From plain to rich."""
    yield plain
    yield (scored := _scored(log, seen, plain))
    yield replace(scored, tree=significant_tree(log.columns(seen, scored), log.classes[seen]))


def _scored(log: _Log, rows: np.ndarray, plain: _Candidate) -> _Candidate:
    with warnings.catch_warnings(action="ignore"):  # an early stop is judged like any fit
        scores = LogisticRegression(max_iter=40).fit(log.columns(rows, plain), log.classes[rows])
    return replace(plain, scores=scores)
