"""Shrinks a table's cells toward what each action does in all states together.

    q[state, action] = level[state] + effect[action] + own[state, action];  own ~ N(0, between)

A young programme has a few purchases in each cell, and would otherwise act on their noise.
"""

import numpy as np

_BETWEEN = np.geomspace(1e-4, 4, 12)  # times the variance of the values within states
_VAGUE = 100  # likewise: the prior variance of an action's effect
_PRIOR_VISITS = 50  # how many visits' worth of all states' noise a state starts with


def noise_by_state(state: np.ndarray, errors: np.ndarray, visits: np.ndarray) -> np.ndarray | None:
    """The variance of one TD error. None until some cell has had two. [n] twice, [S, A] -> [S]"""
    freedom = (visits - 1).clip(min=0).sum(1)
    if not freedom.any():
        return None
    squares = np.bincount(state, errors**2, len(visits))
    return (squares + _PRIOR_VISITS * squares.sum() / freedom.sum()) / (freedom + _PRIOR_VISITS)


def pooled_values(
    q: np.ndarray, variance: np.ndarray, of_effects: float = np.inf
) -> tuple[np.ndarray, np.ndarray]:
    """Posterior means and variances, averaged over `between`. [S, A] twice -> [S, A] twice

    `q` is NaN in a cell that was never visited. That gets a value if its state and action have one.
    `of_effects` is the prior variance of an action's effect, which is otherwise vague.
    """
    seen = ~np.isnan(q)
    cells = np.ix_(seen.any(1), seen.any(0))
    some, noise = q[cells], np.where(seen, variance, np.inf)[cells]
    if not (seen.any() and (spread := np.nanvar(some, 1).mean())):
        return q, variance
    prior = min(of_effects, _VAGUE * spread)
    fits = [_given(np.nan_to_num(some), noise, each * spread, prior) for each in _BETWEEN]
    evidence, means, variances = map(np.array, zip(*fits, strict=True))
    belief = np.exp(evidence - evidence.max())
    q, variance = q.copy(), variance.copy()
    q[cells] = np.average(means, 0, belief)
    variance[cells] = np.average(variances + (means - q[cells]) ** 2, 0, belief)
    return q, variance


def _given(
    q: np.ndarray, noise: np.ndarray, between: float, vague: float
) -> tuple[float, np.ndarray, np.ndarray]:
    """The log of the marginal likelihood, and each cell's posterior mean and variance."""
    weight = 1 / (between + noise)
    share = weight / weight.sum(1, keepdims=True)
    within = q - (share * q).sum(1, keepdims=True)
    precision = np.diag(weight.sum(0) + 1 / vague) - weight.T @ share
    covariance, pull = np.linalg.inv(precision), (weight * within).sum(0)
    effect = covariance @ pull
    left, kept = within - effect + (share @ effect)[:, None], between * weight
    evidence = np.log(weight[weight > 0]).sum() - np.log(weight.sum(1)).sum()
    evidence -= np.linalg.slogdet(precision)[1] + (weight * within**2).sum() - pull @ effect
    # What all actions share says nothing of which is best.
    mix = weight.sum(0) / weight.sum()
    of_effect = np.diag(covariance) - 2 * covariance @ mix + mix @ covariance @ mix
    return evidence / 2, q - (1 - kept) * left, (1 - kept) * between + (1 - kept) ** 2 * of_effect
