"""Every estimator's terms for some policies, each from fits that never saw the customer."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from journeys.evaluation import importance, marginal
from journeys.evaluation.policies import LOG, TargetPolicy, the_logs
from journeys.evaluation.sample import Sample
from journeys.evaluation.state_basis import StateBasis
from journeys.evaluation.support import Support, support_of
from journeys.learners.threads import in_threads
from journeys.maths.intervals import effective_size, telling_size
from journeys.maths.samples import folds_of
from journeys.model.estimate import Estimator
from journeys.progress import Progress, silent, stepper

PER_DECISION, SELF_NORMALISED, FITTED_Q = "per_decision", "self_normalised", "fitted_q"
DOUBLY_ROBUST, MARGINAL = "doubly_robust", "marginal_doubly_robust"
_FOLDS = 5  # of customers, for cross-fitting
_BLOCK = 4_096  # rows
_READ_AT_ONCE = 2_000_000  # journeys times policies
_LEFT_OUT = 1e12  # a ridge that takes a column out

Fits = dict[int, marginal.FittedValues]  # by the fold that each never saw
Result = TypeVar("Result")


@dataclass(frozen=True)
class Valuation:
    policy: TargetPolicy
    support: Support
    terms: dict[str, np.ndarray]  # by estimator: one for each journey, and their mean is its value
    # Two estimates of the error by state that comes of what the state forgets. [2, journeys]
    forgotten: np.ndarray
    by_contacts: np.ndarray  # what the value by state gains if patterns of contacts are state too
    widening: float  # of the standard error by state
    effective_decisions: float
    largest_weights: list[float]  # as multiples of the mean weight
    one_more_reward: float  # how far a rare reward on a heavy row would move the value
    own: dict[str, np.ndarray] | None = None  # the doubly robust terms of the policy's `own`
    between_parts: np.ndarray | None = None  # what effects that do not add up would add


def value_policies(
    policies: Sequence[TargetPolicy],
    sample: Sample,
    guide: Estimator | None,
    progress: Progress = silent,
    are_supported: bool = False,
) -> Iterator[Valuation]:
    """In order, and a few at a time, since each holds several numbers for every journey.

    A caller that knows that they `are_supported` spares that check.
    """
    folds, log = _Folds(sample, StateBasis(sample, guide, patterns=True)), the_logs(sample)
    others = [policy for policy in policies if policy.name != LOG]
    size = max(_READ_AT_ONCE // int(sample.paths.first.sum()), 1)
    groups = [others[start : start + size] for start in range(0, len(others) or 1, size)]
    steps = len(folds.blocks) * (1 + len(groups)) + 2 * len(others)
    step = stepper(progress, "Judging the model", steps)
    fits = _fits([log, *others], folds, step)

    def valuations() -> Iterator[Valuation]:
        for number, group in enumerate(groups):
            group = group if number else [log, *group]
            readings = [_Reading(each, sample, fits.pop(0)) for each in group]
            _read(readings, folds, step)
            if not number:
                surprise, later = _surprises(sample, readings[0].values())
                if not sample.decisions.parts:  # only they need it, and a large log needs the room
                    surprise = np.empty(0)
                yield readings.pop(0).valuation(surprise, later)
            each_once = (readings.pop(0) for _ in range(len(readings)))
            finish = partial(
                _Reading.valuation,
                surprise=surprise,
                later_surprise=later,
                is_supported=are_supported,
            )
            for valuation in in_threads(finish, each_once, 60 * len(sample)):
                step()
                yield valuation
                del valuation

    valued = valuations()
    logs = [next(valued)] * (len(policies) - len(others))
    for policy in policies:
        yield logs.pop() if policy.name == LOG else next(valued)


class Block(NamedTuple):
    """Whole journeys of one fold."""

    fold: int
    rows: np.ndarray
    columns: np.ndarray


class _Folds:
    def __init__(self, sample: Sample, basis: StateBasis) -> None:
        self.sample, self.basis, self._fold = sample, basis, folds_of(sample.customer, _FOLDS)
        self.blocks: list[tuple[int, int, int]] = []  # the fold, and the rows that it lies within
        for fold in range(_FOLDS):
            rows = np.flatnonzero(self._fold == fold)
            starts = np.flatnonzero(sample.paths.first[rows])
            cuts = rows[starts[np.unique(starts // _BLOCK, return_index=True)[1]]]
            self.blocks += [(fold, *ends) for ends in pairwise([*cuts, len(sample)])]

    def each(self, function: Callable[[Block], Result], result_bytes: int = 0) -> Iterator[Result]:
        def on_block(place: tuple[int, int, int]) -> Result:
            fold, start, stop = place
            rows = start + np.flatnonzero(self._fold[start:stop] == fold)
            return function(Block(fold, rows, self.basis[rows]))

        return in_threads(on_block, self.blocks, 40 * _BLOCK * len(self.basis.ridge) + result_bytes)


def policy_rows(policy: TargetPolicy, paths: importance.Paths, block: Block) -> marginal.PolicyRows:
    taken = np.flatnonzero(policy.probability[block.rows])
    rows, columns = block.rows[taken], block.columns
    onward = columns.take(taken + 1, axis=0, mode="clip")
    onward *= (paths.followed[rows] * paths.discount[rows])[:, None]
    ratio = policy.probability[rows] / policy.propensity[rows]
    columns = columns if len(taken) == len(columns) else columns[taken]
    return marginal.PolicyRows(columns, onward, paths.profit[rows], ratio, paths.known(rows))


def _with_own(policy: TargetPolicy) -> list[TargetPolicy]:
    return [policy, policy.own] if policy.own else [policy]


class _Fits(NamedTuple):
    """A policy's fits: the default one, without the distant past, and with patterns of contacts."""

    variants: list[Fits]
    own: Fits | None = None  # the default fit, of the policy's `own`


def _fits(policies: Sequence[TargetPolicy], folds: _Folds, step: Callable[[], None]) -> list[_Fits]:
    """The first policy is the log's."""
    paths, basis, width = folds.sample.paths, folds.basis, len(folds.basis.ridge)
    everyone = [each for policy in policies for each in _with_own(policy)]
    starts, sums = np.zeros((_FOLDS, width)), [dict[int, marginal.Sums]() for _ in everyone]

    def summed(block: Block) -> tuple[int, np.ndarray, list[marginal.Sums]]:
        more = [marginal.Sums.of(policy_rows(policy, paths, block)) for policy in everyone]
        return block.fold, block.columns[paths.first[block.rows]].sum(0), more

    for fold, start, more in folds.each(summed, 24 * width**2 * len(everyone)):
        starts[fold] += start
        for by_fold, some in zip(sums, more, strict=True):
            by_fold[fold] = by_fold[fold].plus(some) if fold in by_fold else some
        step()

    usual = basis.ridge + _LEFT_OUT * basis.is_pattern
    for number, policy in enumerate(everyone):
        if policy.pairs is not None:
            sums[number] = marginal.steadied(sums[number], sums[0], usual)
    ridges = usual, usual + _LEFT_OUT * basis.is_distant, basis.ridge
    nothing = np.zeros((folds.sample.horizon, width))

    def fitted(by_fold: dict[int, marginal.Sums], logs: list[Fits], count: int = 3) -> list[Fits]:
        total, share = marginal.Sums.total(by_fold.values()), np.zeros(width)
        if logs:
            baseline = np.mean([fit.values for fit in logs[0].values()], 0)
            share = marginal.best_shrinkage([*by_fold.values()], usual, baseline, basis.of_customer)
        found: list[Fits] = [{} for _ in range(count)]
        for fold, own in by_fold.items():
            rest, start = total.plus(own, -1), starts.sum(0) - starts[fold]
            for variant, fits in enumerate(found):
                guess = logs[variant][fold].values if logs else nothing
                fits[fold] = marginal.fit(rest, start, ridges[variant], guess, share)
        return found

    def of_policy(parts: list[dict[int, marginal.Sums]]) -> _Fits:
        return _Fits(fitted(parts[0], logs), fitted(parts[1], logs, 1)[0] if parts[1:] else None)

    fits = [_Fits(logs := fitted(sums.pop(0), []))]
    by_policy = ([sums.pop(0) for _ in _with_own(policy)] for policy in policies[1:])
    for each in in_threads(of_policy, by_policy, 200 * width**2):
        fits.append(each)
        step()
    return fits


def _surprises(sample: Sample, value: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's TD error under the log, and the sum of those that follow it.

    If the state holds all that an action changes, the action cannot foretell the second.
    """
    paths = sample.paths
    error = paths.profit + paths.followed * paths.discount * np.roll(value, -1) - value
    error *= paths.followed | paths.ended | (paths.step == sample.horizon - 1)
    return error, paths.to_go(error, paths.discount) - error


class _Reading:
    """One policy's fits, read at rows that they never saw."""

    def __init__(self, policy: TargetPolicy, sample: Sample, fits: _Fits) -> None:
        self._policy, self._sample, self._fits = policy, sample, fits.variants
        self._terms = np.zeros((len(self._fits), sample.paths.first.sum()))  # by state
        # By a block's first row, since threads may bring blocks in any order.
        self._values: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        self._weights: dict[int, np.ndarray] = {}
        self._own = None
        if policy.own and fits.own:
            self._own = _Reading(policy.own, sample, _Fits([fits.own]))

    def add(self, block: Block) -> None:
        (fold, rows, columns), paths = block, self._sample.paths
        taken, first = self._policy.probability[rows] != 0, paths.first[rows]
        journey, strayed = np.cumsum(first) - 1, np.cumsum(~taken) - ~taken
        # Values are read only as far as a journey has followed the policy.
        read = strayed == strayed[first][journey]
        by_step = self._fits[0][fold].values[paths.step[rows[read]]]
        values = np.einsum("rk,rk->r", columns[read], by_step)
        self._values[rows[0]] = rows[read].astype(np.int32), values
        moves, starts = policy_rows(self._policy, paths, block), columns[first]
        for terms, fits in zip(self._terms, self._fits, strict=True):
            corrections, weights = fits[fold].corrections(moves)
            corrected = np.bincount(journey[taken], corrections, len(starts))
            terms[paths.journey[rows[first]]] = starts @ fits[fold].values[0] + corrected
            self._weights.setdefault(rows[0], weights)
        if self._own:
            self._own.add(block)

    def values(self) -> np.ndarray:
        value = np.zeros(len(self._sample))
        for rows, some in self._values.values():
            value[rows] = some
        return value

    def _doubly_robust(self) -> dict[str, np.ndarray]:
        by_path = importance.doubly_robust(self._sample.paths, self._policy.ratio, self.values())
        return {DOUBLY_ROBUST: by_path, MARGINAL: self._terms[0].copy()}

    def _weight_figures(self) -> tuple[float, list[float], float]:
        sample, ratio = self._sample, self._policy.ratio
        by_state = [self._weights[row] for row in sorted(self._weights)]
        weights = (
            np.abs(np.concatenate(by_state)) if sample.horizon > 1 else np.abs(ratio[ratio != 0])
        )
        cancelled = (ratio.sum() / (np.abs(ratio).sum() or 1)) ** 2  # by negative ratios
        mean_weight = weights.sum() / len(sample) or 1.0
        return (
            effective_size(weights) * float(cancelled),
            (np.sort(weights)[:-6:-1] / mean_weight).tolist(),
            telling_size(weights) * sample.reward_size / self._terms.shape[1],
        )

    def valuation(
        self, surprise: np.ndarray, later_surprise: np.ndarray, is_supported: bool = False
    ) -> Valuation:
        policy, paths, (full, short, by_contacts) = self._policy, self._sample.paths, self._terms
        terms = {
            PER_DECISION: importance.per_decision(paths, policy.ratio),
            SELF_NORMALISED: importance.self_normalised(paths, policy.ratio),
            FITTED_Q: self.values()[paths.first],
            **self._doubly_robust(),
        }
        foretold = paths.totals(paths.worth * (policy.ratio - 1) * later_surprise)
        return Valuation(
            policy,
            Support(0.0, []) if is_supported else support_of(policy, self._sample),
            terms,
            np.array([full - short, foretold]),
            by_contacts - full,
            float(np.mean([fit.widening for fit in self._fits[0].values()])),
            *self._weight_figures(),
            own=self._own._doubly_robust() if self._own else None,
            between_parts=None
            if policy.pairs is None
            else paths.totals(paths.worth * policy.pairs / policy.propensity * surprise),
        )


def _read(readings: Sequence[_Reading], folds: _Folds, step: Callable[[], None]) -> None:
    def read(block: Block) -> None:
        for reading in readings:
            reading.add(block)

    for _ in folds.each(read):
        step()
