"""Adaptive shrinkage (Stephens, 2017): the data say whether effects are few and large, or many.

Terms come in blocks, such as one feature times the levels of one attribute. A block's effects are
all 0, all of about one size, or mostly 0 with a few exceptions. How often each of these profiles
holds is learned for each group of like blocks. So a clear effect is hardly shrunk, noise is
dropped, and many weak effects get a ridge.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from journeys.learners.dqn.regression.terms import Hessian

# Of a coefficient, which is in logits, in logs or in the outcome's standard deviations.
VARIANCES = np.append(0, np.geomspace(0.004, 8, 12) ** 2)
_PROFILES = np.vstack([np.eye(13), np.append(0.8, np.full(12, 0.2 / 12))])  # over those
_NEGLIGIBLE = 0.03  # prior variance over squared standard error: shrunk to nearly 0
_MOST_ACTIVE = 700  # the fit takes their cube
_EM_STEPS = 60


def prior_counts(nulls: float) -> np.ndarray:
    """What a group is believed to hold before any data, as so many blocks of each profile."""
    return np.array([nulls, *(0.05 / (1 + 4 * VARIANCES[1:])), 0.2])


# Intercepts are never null, so that no two actions are ever surely alike.
INTERCEPT_COUNTS = np.array([0, 0, 0, *[0.3] * 4, *prior_counts(0)[7:]])


class Posterior(NamedTuple):
    """Of P coefficients, of which only K active ones are fitted, and the rest are 0."""

    active: np.ndarray  # [K]
    mean: np.ndarray  # [P]
    root: np.ndarray  # [K, K]: the covariance is root.T @ root
    hessian: np.ndarray  # [P, K]
    unshrunk: np.ndarray  # [P] each one's estimate without its own prior
    precision: np.ndarray  # [P] of that estimate


def posterior(
    hessian: Hessian, pull: np.ndarray, variance: np.ndarray, active: np.ndarray
) -> Posterior:
    """For the log-likelihood pull . b - b . H b / 2, and normal priors with these variances."""
    columns, diagonal, prior = hessian.columns(active), hessian.diagonal(), 1 / variance[active]
    root = linalg.cholesky(columns[active] + np.diag(prior), lower=True)
    if len(root):  # LAPACK refuses an empty matrix
        root = linalg.lapack.dtrtri(root, lower=True)[0]
    spread, mean, precision = (root**2).sum(0), np.zeros(len(pull)), diagonal.copy()
    mean[active] = root.T @ (root @ pull[active])
    others = np.delete(np.arange(len(pull)), active)
    precision[others] -= ((columns[others] @ root.T) ** 2).sum(1)
    precision[active] = 1 / spread - prior
    precision = np.maximum(precision, 1e-7 * np.abs(diagonal) + 1e-9)
    unshrunk = (pull - columns @ mean[active]) / precision
    unshrunk[active] = mean[active] / (spread * precision[active])
    return Posterior(active, mean, root, columns, unshrunk, precision)


def kept_shares(
    estimate: np.ndarray,
    precision: np.ndarray,
    block: np.ndarray,
    group: np.ndarray,
    counts: np.ndarray,
) -> np.ndarray:
    """Each posterior mean, as a share of its estimate. [P] four times, [groups, profiles] -> [P]"""
    ratio = precision[:, None] * VARIANCES
    by_size = _exp(-(np.log1p(ratio) + (estimate**2 * precision)[:, None] / (1 + ratio)) / 2)
    by_profile = by_size @ _PROFILES.T
    _, first, block = np.unique(block, return_index=True, return_inverse=True)
    likelihood = _exp(np.stack([np.bincount(block, each) for each in np.log(by_profile).T], 1))
    belief = np.empty_like(likelihood)
    for each in np.unique(group):
        mine, weights = likelihood[group[first] == each], (counts[each] > 0) * 1.0
        for _ in range(_EM_STEPS):
            weights = counts[each] + weights * (1 / (mine @ weights) @ mine)
        belief[group[first] == each] = mine * weights / (mine @ weights)[:, None]
    shares = (by_size * ratio / (1 + ratio)) @ _PROFILES.T / by_profile
    return np.asarray((belief[block] * shares).sum(1)).clip(1e-9, 1 - 1e-9)


def worth_fitting(variance: np.ndarray, precision: np.ndarray, always: slice) -> np.ndarray:
    decided = variance * precision
    decided[always] = np.inf
    best = np.argsort(-decided, kind="stable")[:_MOST_ACTIVE]
    return np.sort(best[decided[best] > _NEGLIGIBLE])


def _exp(log: np.ndarray) -> np.ndarray:
    """Up to a factor in each row, and never 0."""
    return np.asarray(np.exp(log - log.max(1, keepdims=True)) + 1e-200)
