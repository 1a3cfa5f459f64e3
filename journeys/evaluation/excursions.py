"""What one decision changes, with all later decisions left as the log made them.

This is the excursion effect of micro-randomised trials (Boruvka et al., 2018). It compares the
profit that followed each row, weighted by inverse propensity, and needs no model of the state. A
regression on the date and the customer's past only takes noise out: a poor fit costs precision.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import stdtrit

from journeys.decisions.encoder import blocks
from journeys.evaluation.sample import Sample
from journeys.evaluation.state_basis import StateBasis
from journeys.learners.threads import in_threads
from journeys.maths.intervals import Interval, effective_size, telling_size
from journeys.maths.samples import numbered, some_rows

_FITTED_ROWS = 60_000  # the size of the sample that is fitted
_FITTED_ACTIONS = 50  # only the commonest are fitted
_LEAST_FOLLOWED = 0.2  # of a date's rows; below that, the few cannot stand in for the others
_LEAST_WHOLE = 0.8  # the share of a date's outcomes that must be known
_LEAST_DECISIONS = 10  # effective ones, on each side


class Arm(NamedTuple):
    rows: np.ndarray
    weight: np.ndarray


class Contrast(NamedTuple):
    coefficients: np.ndarray  # [K]
    covariance: np.ndarray  # [K, K], scaled so that 1.96 standard errors make a 95% margin
    decisions: int  # on the first arm

    @property
    def interval(self) -> Interval:
        """Of the first coefficient."""
        return Interval.around(self.coefficients[0], math.sqrt(self.covariance[0, 0]))


@dataclass(frozen=True)
class Outcomes:
    sample: Sample
    horizon: int
    whole: np.ndarray  # the rows of dates that the log follows for so many decisions
    surprise: np.ndarray  # the profit summed over them, less what the date and the past foretold
    inflation: float  # of the variance, for what the dates' effects took from the surprises
    discounted: bool
    quiet: int  # at so many decisions after a row's own, all get the default; then as in the log

    def arm(self, action: int, among: np.ndarray) -> Arm:
        rows = np.flatnonzero(among & self.whole & (self.sample.decisions.action == action))
        return Arm(rows, 1 / self.sample.propensity[rows])

    def contrast(self, ours: Arm, theirs: Arm, along: np.ndarray | None = None) -> Contrast | None:
        """The difference in means; or, `along` a column, in the intercepts and slopes of lines."""
        evidence = min(effective_size(arm.weight) for arm in (ours, theirs))
        if evidence < _LEAST_DECISIONS:
            return None
        sample, width = self.sample, 1 if along is None else 2
        fitted, spread, rare = np.zeros(width), np.zeros((sample.customers, width)), 0.0
        for sign, (rows, weight) in ((1, ours), (-1, theirs)):
            design = np.column_stack(
                [np.ones(len(rows)), *([] if along is None else [along[rows]])]
            )
            leverage = design * weight[:, None]
            leverage = leverage @ np.linalg.pinv(design.T @ leverage, 1e-9)
            line = self.surprise[rows] @ leverage
            error = self.surprise[rows] - design @ line
            np.add.at(spread, sample.customer[rows], sign * leverage * error[:, None])
            fitted += sign * line
            # Rows that happened to earn nothing look precise, so one more reward is allowed for.
            rare += (telling_size(weight) * sample.reward_size / weight.sum()) ** 2
        covariance = self.inflation * spread.T @ spread + rare * np.eye(width)
        freedom = max(min(evidence, int(np.count_nonzero(spread[:, 0]))) - width, 1)
        scale = (stdtrit(freedom, 0.975) / stdtrit(1e9, 0.975)) ** 2 * (freedom + width) / freedom
        return Contrast(fitted, scale * covariance, len(ours.rows))


def default_horizon(sample: Sample) -> int:
    """As far as the discount looks, while about half of the log's rows can be followed so far."""
    return min(sample.sight, (int(sample.paths.step.max()) + 1) // 2 + 1)


def outcomes_of(
    sample: Sample, basis: StateBasis, horizon: int, discounted: bool = False, quiet: int = 0
) -> Outcomes:
    date = numbered(sample.decisions.date)
    total, whole = _summed(sample, date, horizon, discounted, quiet)
    surprise = np.zeros(len(sample))
    if len(rows := np.flatnonzero(whole)):
        surprise[rows] = _unexplained(sample, basis, rows, date[rows], total[rows])
    inflation = len(rows) / max(len(rows) - int(np.count_nonzero(np.bincount(date, whole))), 1)
    return Outcomes(sample, horizon, whole, surprise, inflation, discounted, quiet)


def _summed(
    sample: Sample, date: np.ndarray, horizon: int, discounted: bool, quiet: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's profit over `horizon` decisions, and whether its date can be followed so far.

    Rows that are followed stand in for those of their date that are cut off. Rows are dropped by
    date and never one by one, which would keep those whose journeys happened to end.
    """
    paths = sample.paths
    seen = np.bincount(date, paths.followed) / np.maximum(np.bincount(date, ~paths.ended), 1)
    onward = paths.followed * np.where(seen >= _LEAST_FOLLOWED, 1 / seen.clip(min=1e-9), 0)[date]
    carried = onward * paths.discount if discounted else onward
    total, known = paths.profit, np.ones(len(date))
    for later in range(horizon - 1, 0, -1):
        total = _under_the_default(sample, date, total) if later <= quiet else total
        total = paths.profit + carried * np.roll(total, -1)
        known = paths.ended + onward * np.roll(known, -1)
    return total, (np.bincount(date, known) >= _LEAST_WHOLE * np.bincount(date))[date]


def _under_the_default(sample: Sample, date: np.ndarray, total: np.ndarray) -> np.ndarray:
    """Rows that got the default stand in for the others. Their date's mean takes noise out."""
    weight = (sample.decisions.action == sample.config.default_index) / sample.propensity
    others = (weight - 1).clip(min=0)
    mean = (np.bincount(date, others * total) / np.bincount(date, others).clip(min=1e-9))[date]
    return np.asarray(mean + weight * (total - mean))


def _unexplained(
    sample: Sample, basis: StateBasis, rows: np.ndarray, date: np.ndarray, total: np.ndarray
) -> np.ndarray:
    """By least squares with an effect for each date and each action. The actions' stay in."""
    action = sample.decisions.action[rows]
    common = np.argsort(-np.bincount(action), kind="stable")[:_FITTED_ACTIONS]
    date = numbered(date)
    some = some_rows(len(rows), _FITTED_ROWS)
    table = np.column_stack([total[some], action[some, None] == common, basis[rows[some]]])
    member = sparse.csc_array((np.ones(len(some)), date[some], np.arange(len(some) + 1)))
    table -= ((member @ table) / np.maximum(np.bincount(date[some]), 1)[:, None])[date[some]]
    gram = table.T @ table
    fitted = np.linalg.solve(gram[1:, 1:] + np.eye(len(gram) - 1), gram[1:, 0])
    of_actions = np.bincount(common, fitted[: len(common)], action.max() + 1)[action]
    slopes = fitted[len(common) :]
    foretold = in_threads(
        lambda b: basis[rows[b]] @ slopes, blocks(len(rows)), 200_000 * len(slopes)
    )
    rest = total - np.concatenate(list(foretold))
    return np.asarray(rest - (np.bincount(date, rest - of_actions) / np.bincount(date))[date])
