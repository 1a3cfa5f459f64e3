"""Every estimator's terms for some policies, each from fits that never saw the customer."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from journeys.judge.basis import Basis
from journeys.judge.policies import LOG, Policy, the_logs
from journeys.judge.sample import Sample
from journeys.judge.support import Support, support_of
from journeys.maths import importance, marginal
from journeys.maths.intervals import effective_size, telling_size
from journeys.maths.samples import folds_of
from journeys.model.estimate import Estimator

PER_DECISION, SELF_NORMALISED, FITTED_Q = "per_decision", "self_normalised", "fitted_q"
DOUBLY_ROBUST, MARGINAL = "doubly_robust", "marginal_doubly_robust"
_FOLDS = 5
_BLOCK = 8_192
_LEFT_OUT = 1e12  # a ridge that takes a column out

Fits = dict[int, marginal.Fitted]  # by the fold that each never saw


@dataclass(frozen=True)
class Valuation:
    policy: Policy
    support: Support
    terms: dict[str, np.ndarray]  # by estimator: one for each journey, and their mean is its value
    # Two estimates of the error by state that comes of what the state forgets. [2, journeys]
    forgotten: np.ndarray
    by_contacts: np.ndarray  # what the value by state gains if patterns of contacts are state too
    widening: float  # of the standard error by state
    effective_decisions: float
    largest_weights: list[float]  # as multiples of the mean weight
    one_more_reward: float  # how far a rare reward on a heavy row would move the value
    own: "Valuation | None" = None  # of the policy's `own`


def value_policies(
    policies: Sequence[Policy], sample: Sample, guide: Estimator | None
) -> list[Valuation]:
    basis, fold = Basis(sample, guide, patterns=True), folds_of(sample.customer, _FOLDS)
    asked = [each for policy in policies for each in (policy, policy.own) if each]
    everyone = [the_logs(sample), *(policy for policy in asked if policy.name != LOG)]
    readings = [
        _Reading(policy, sample, fits)
        for policy, fits in zip(everyone, _fits(everyone, sample, basis, fold), strict=True)
    ]
    for part, rows, columns in _blocks(sample, basis, fold):
        for reading in readings:
            reading.add(part, rows, columns)
    surprise, others = _later_surprises(sample, readings[0].values()), iter(readings[1:])
    valued = (
        (readings[0] if each.name == LOG else next(others)).valuation(surprise) for each in asked
    )
    return [replace(next(valued), own=policy.own and next(valued)) for policy in policies]


def _blocks(
    sample: Sample, basis: Basis, fold: np.ndarray
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Whole journeys of one fold at a time: the fold, the rows, and their basis."""
    for part in range(_FOLDS):
        rows = np.flatnonzero(fold == part)
        starts = np.flatnonzero(sample.paths.first[rows])
        cuts = starts[np.unique(starts // _BLOCK, return_index=True)[1]]
        for start, stop in pairwise([*cuts, len(rows)]):
            yield part, rows[start:stop], basis[rows[start:stop]]


def _moves(policy: Policy, sample: Sample, rows: np.ndarray, columns: np.ndarray) -> marginal.Moves:
    paths, taken = sample.paths, np.flatnonzero(policy.ratio[rows] > 0)
    rows = rows[taken]
    onward = columns.take(taken + 1, axis=0, mode="clip")
    onward *= (paths.followed[rows] * paths.discount[rows])[:, None]
    # Beside cut-off rows, which are dropped, the ended ones must count for less.
    known = np.where(paths.ended[rows], paths.seen[rows], paths.followed[rows])
    return marginal.Moves(columns[taken], onward, paths.profit[rows], policy.ratio[rows], known)


def _fits(
    policies: Sequence[Policy], sample: Sample, basis: Basis, fold: np.ndarray
) -> list[list[Fits]]:
    """Each policy's fits: the usual, without the distant past, and with patterns of contacts.

    The first policy is the log's.
    """
    starts = np.zeros((_FOLDS, len(basis.ridge)))
    sums: list[dict[int, marginal.Sums]] = [{} for _ in policies]
    for part, rows, columns in _blocks(sample, basis, fold):
        starts[part] += columns[sample.paths.first[rows]].sum(0)
        for policy, by_fold in zip(policies, sums, strict=True):
            more = marginal.Sums.of(_moves(policy, sample, rows, columns))
            by_fold[part] = by_fold[part].plus(more) if part in by_fold else more

    def fitted(
        by_fold: dict[int, marginal.Sums], ridge: np.ndarray, logs: Fits, shrinkage: np.ndarray
    ) -> Fits:
        total, nothing = (
            marginal.Sums.total(by_fold.values()),
            np.zeros((sample.horizon, len(ridge))),
        )
        return {
            part: marginal.fit(
                total.plus(own, -1),
                starts.sum(0) - starts[part],
                ridge,
                logs[part].values if logs else nothing,
                shrinkage,
            )
            for part, own in by_fold.items()
        }

    usual = basis.ridge + _LEFT_OUT * basis.is_pattern
    ridges = usual, usual + _LEFT_OUT * basis.is_distant, basis.ridge
    fits = [[fitted(sums[0], ridge, {}, 0 * ridge) for ridge in ridges]]
    baseline = np.mean([fit.values for fit in fits[0][0].values()], 0)
    for own in sums[1:]:
        share = marginal.best_shrinkage([*own.values()], usual, baseline, basis.of_customer)
        fits.append([fitted(own, *each, share) for each in zip(ridges, fits[0], strict=True)])
        own.clear()
    return fits


def _later_surprises(sample: Sample, value: np.ndarray) -> np.ndarray:
    """What followed each row's next state, less the value that the state promised under the log.

    If the state holds all that an action changes, the action cannot foretell this.
    """
    paths = sample.paths
    error = paths.profit + paths.followed * paths.discount * np.roll(value, -1) - value
    error *= paths.followed | paths.ended | (paths.step == sample.horizon - 1)
    return paths.to_go(error, paths.discount) - error


class _Reading:
    """One policy's fits, read at rows that they never saw."""

    def __init__(self, policy: Policy, sample: Sample, fits: Sequence[Fits]) -> None:
        self._policy, self._sample, self._fits = policy, sample, fits
        self._terms = np.zeros((len(fits), sample.paths.first.sum()))  # by state
        self._values: list[tuple[np.ndarray, np.ndarray]] = []
        self._weights: list[np.ndarray] = []

    def add(self, part: int, rows: np.ndarray, columns: np.ndarray) -> None:
        paths, full = self._sample.paths, self._fits[0][part]
        taken, first = self._policy.ratio[rows] > 0, paths.first[rows]
        # Values are kept only where the ratio is above 0, or at a start: nothing reads the others.
        read = taken | np.roll(taken, 1) | first
        values = np.einsum("rk,rk->r", columns[read], full.values[paths.step[rows[read]]])
        self._values.append((rows[read], values))
        moves, journey = _moves(self._policy, self._sample, rows, columns), np.cumsum(first) - 1
        for terms, fits in zip(self._terms, self._fits, strict=True):
            corrections, weights = fits[part].corrections(moves)
            corrected = np.bincount(journey[taken], corrections, first.sum())
            terms[paths.journey[rows[first]]] = columns[first] @ fits[part].values[0] + corrected
            self._weights += [weights] * (fits[part] is full)

    def values(self) -> np.ndarray:
        value = np.zeros(len(self._sample))
        for rows, some in self._values:
            value[rows] = some
        return value

    def valuation(self, later_surprise: np.ndarray) -> Valuation:
        sample, value, (full, short, by_contacts) = self._sample, self.values(), self._terms
        paths, ratio = sample.paths, self._policy.ratio
        terms = {
            PER_DECISION: importance.per_decision(paths, ratio),
            SELF_NORMALISED: importance.self_normalised(paths, ratio),
            FITTED_Q: value[paths.first],
            DOUBLY_ROBUST: importance.doubly_robust(paths, ratio, value),
            MARGINAL: full,
        }
        weights = np.abs(np.concatenate(self._weights)) if sample.horizon > 1 else ratio[ratio > 0]
        mean_weight = weights.sum() / len(sample) or 1.0
        return Valuation(
            self._policy,
            support_of(self._policy, sample),
            terms,
            np.array([full - short, paths.totals(paths.worth * (ratio - 1) * later_surprise)]),
            by_contacts - full,
            float(np.mean([fit.widening for fit in self._fits[0].values()])),
            effective_size(weights),
            largest_weights=(np.sort(weights)[:-6:-1] / mean_weight).tolist(),
            one_more_reward=telling_size(weights) * sample.reward_size / len(full),
        )
