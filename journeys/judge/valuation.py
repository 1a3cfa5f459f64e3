"""Every estimator's terms for some policies, each from fits that never saw the customer."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from journeys.judge.basis import Basis
from journeys.judge.policies import Policy
from journeys.judge.sample import Sample
from journeys.judge.support import Support, support_of
from journeys.maths import importance, marginal
from journeys.maths.intervals import effective_size, telling_size
from journeys.model.estimate import Estimator

PER_DECISION, SELF_NORMALISED, FITTED_Q = "per_decision", "self_normalised", "fitted_q"
DOUBLY_ROBUST, MARGINAL = "doubly_robust", "marginal_doubly_robust"
_FOLDS = 5
_BLOCK = 8_192


@dataclass(frozen=True)
class Valuation:
    policy: Policy
    support: Support
    terms: dict[str, np.ndarray]  # by estimator: one for each journey, and their mean is its value
    effective_decisions: float
    largest_weights: list[float]  # as multiples of the mean weight
    one_more_reward: float  # how far a rare reward on a heavy row would move the value


def value_policies(
    policies: Sequence[Policy], sample: Sample, guide: Estimator | None
) -> list[Valuation]:
    basis = Basis(sample, guide)
    fold = np.random.default_rng(0).permutation(sample.customers)[sample.customer] % _FOLDS
    fits = _fit_without_each_fold(policies, sample, basis, fold)
    paths = sample.paths
    # Kept only where a policy's ratio is above 0, or at a start: elsewhere nothing reads them.
    results: list[list[tuple[np.ndarray, ...]]] = [[] for _ in policies]
    for part, rows, columns in _blocks(sample, basis, fold):
        for policy, fitted, result in zip(policies, fits, results, strict=True):
            taken = policy.ratio[rows] > 0
            read = taken | np.roll(taken, 1) | paths.first[rows]
            values = np.einsum(
                "rk,rk->r", columns[read], fitted[part].values[paths.step[rows[read]]]
            )
            moves = _moves(policy, sample, rows, columns)
            result.append((rows[read], values, rows[taken], *fitted[part].corrections(moves)))
    return [
        _valuation(policy, sample, *map(np.concatenate, zip(*result, strict=True)))
        for policy, result in zip(policies, results, strict=True)
    ]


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


def _fit_without_each_fold(
    policies: Sequence[Policy], sample: Sample, basis: Basis, fold: np.ndarray
) -> list[dict[int, marginal.Fitted]]:
    starts = np.zeros((_FOLDS, len(basis.ridge)))
    sums: list[dict[int, marginal.Sums]] = [{} for _ in policies]
    for part, rows, columns in _blocks(sample, basis, fold):
        starts[part] += columns[sample.paths.first[rows]].sum(0)
        for policy, by_fold in zip(policies, sums, strict=True):
            more = marginal.Sums.of(_moves(policy, sample, rows, columns))
            by_fold[part] = by_fold[part].plus(more) if part in by_fold else more
    fits = []
    for by_fold in sums:
        total = marginal.Sums._make(map(sum, zip(*by_fold.values(), strict=True)))
        fits.append(
            {
                part: marginal.fit(
                    total.plus(own, -1), starts.sum(0) - starts[part], sample.horizon, basis.ridge
                )
                for part, own in by_fold.items()
            }
        )
        by_fold.clear()
    return fits


def _valuation(
    policy: Policy,
    sample: Sample,
    read: np.ndarray,
    values: np.ndarray,
    taken: np.ndarray,
    corrections: np.ndarray,
    weights: np.ndarray,
) -> Valuation:
    paths, ratio = sample.paths, policy.ratio
    value, at_start = np.zeros(len(sample)), paths.first
    value[read] = values
    corrected = value[at_start] + np.bincount(paths.journey[taken], corrections, at_start.sum())
    terms = {
        PER_DECISION: importance.per_decision(paths, ratio),
        SELF_NORMALISED: importance.self_normalised(paths, ratio),
        FITTED_Q: value[at_start],
        DOUBLY_ROBUST: importance.doubly_robust(paths, ratio, value),
        MARGINAL: corrected,
    }
    weights = np.abs(weights) if sample.horizon > 1 else ratio[taken]
    mean_weight = weights.sum() / len(sample) or 1.0
    return Valuation(
        policy,
        support_of(policy, sample),
        terms,
        effective_size(weights),
        largest_weights=(np.sort(weights)[:-6:-1] / mean_weight).tolist(),
        one_more_reward=telling_size(weights) * sample.reward_size / len(corrected),
    )
