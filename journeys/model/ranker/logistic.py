"""Bayesian logistic regression on two one-hots: logit(click) = bucket + item.

Counts of shows and clicks for each item and bucket are all that the likelihood needs, so the order
and the batching of updates cannot matter. The posterior is Laplace's, with its full covariance.
Items are independent given the buckets, which keeps the work linear in their number.
"""

from typing import NamedTuple

import numpy as np

_MOST_STEPS = 200  # of Newton's method
_SETTLED = 1e-9  # a step smaller than this has converged


class Prior(NamedTuple):
    precision: np.ndarray  # [buckets, buckets]
    shift: np.ndarray  # [buckets]: the precision times the mean; 0 until an item retires
    item_spread: float


class ItemPosterior(NamedTuple):
    buckets: np.ndarray  # [buckets]: the mode
    items: np.ndarray  # [items]: the mode
    root: np.ndarray  # [buckets, buckets]: root @ root.T is the buckets' covariance
    lean: np.ndarray  # [items, buckets]: an item's mean falls by this as a bucket rises by 1
    spread: np.ndarray  # [items]: given the buckets

    @property
    def item_variances(self) -> np.ndarray:
        return self.spread**2 + ((self.lean @ self.root) ** 2).sum(1)


def sigmoid(logit: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -logit))


def bucket_prior(centres: np.ndarray, item_spread: float) -> Prior:
    """Zero-mean: a common level, a trend along the buckets' own log-odds, and a little freedom.

    So a bucket with few clicks borrows from the line through the others.
    """
    trend = centres - centres.mean()
    covariance = 5.0**2 + np.outer(trend, trend) + 0.1**2 * np.eye(len(centres))
    return Prior(np.linalg.inv(covariance), np.zeros(len(centres)), item_spread)


def posterior(
    shows: np.ndarray, clicks: np.ndarray, prior: Prior, buckets: np.ndarray, items: np.ndarray
) -> ItemPosterior:
    """By Newton's method from the given coefficients. `shows` and `clicks` are [items, buckets]."""
    height = _log_density(shows, clicks, prior, buckets, items)
    for _ in range(_MOST_STEPS):
        local = _expand(shows, clicks, prior.item_spread, buckets, items)
        precision = prior.precision + local.precision
        step = np.linalg.solve(precision, prior.shift - prior.precision @ buckets + local.slope)
        item_step = local.item_step - local.lean @ step
        if (length := np.abs(np.append(step, item_step)).max()) < _SETTLED:
            break
        share = min(1, 2 / length)
        while True:  # far from the mode, a whole step may overshoot
            moved = buckets + share * step, items + share * item_step
            reached = _log_density(shows, clicks, prior, *moved)
            if reached >= height or share * length < 1e-3:
                break
            share /= 2
        (buckets, items), height = moved, reached
    root = np.linalg.inv(np.linalg.cholesky(precision)).T
    return ItemPosterior(buckets, items, root, local.lean, local.spread)


def absorbed(
    shows: np.ndarray, clicks: np.ndarray, prior: Prior, buckets: np.ndarray, items: np.ndarray
) -> Prior:
    """The prior with what these items say of the buckets, so that their counts can be dropped."""
    local = _expand(shows, clicks, prior.item_spread, buckets, items)
    shift = prior.shift + local.precision @ buckets + local.slope
    return Prior(prior.precision + local.precision, shift, prior.item_spread)


class _Local(NamedTuple):
    """The likelihood to second order, with the items integrated out."""

    precision: np.ndarray
    slope: np.ndarray
    item_step: np.ndarray  # were the buckets to stay
    lean: np.ndarray
    spread: np.ndarray


def _expand(
    shows: np.ndarray, clicks: np.ndarray, spread: float, buckets: np.ndarray, items: np.ndarray
) -> _Local:
    rate = sigmoid(items[:, None] + buckets)
    excess, curve = clicks - shows * rate, shows * rate * (1 - rate)
    own = curve.sum(1) + spread**-2
    lean, item_step = curve / own[:, None], (excess.sum(1) - items / spread**2) / own
    precision = np.diag(curve.sum(0)) - curve.T @ lean
    return _Local(precision, excess.sum(0) - item_step @ curve, item_step, lean, own**-0.5)


def _log_density(
    shows: np.ndarray, clicks: np.ndarray, prior: Prior, buckets: np.ndarray, items: np.ndarray
) -> float:
    logit = items[:, None] + buckets
    likelihood = (clicks * logit - shows * np.logaddexp(0, logit)).sum()
    penalty = buckets @ prior.precision @ buckets + items @ items / prior.item_spread**2
    return float(likelihood + prior.shift @ buckets - penalty / 2)
