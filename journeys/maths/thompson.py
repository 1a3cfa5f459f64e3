"""Thompson sampling's probabilities, by integration, so that logged propensities are true."""

import math
from statistics import NormalDist

import numpy as np

from journeys.maths.exploration import greedy

_Z = np.linspace(-9, 9, 7_201)
_CDF = np.array([NormalDist().cdf(z) for z in _Z])
_KNOTS = np.array([-6, -4.5, -3.5, *np.linspace(-2.8, 2.8, 15), 3.5, 4.5, 6])
_BETA_KNOTS = 2.5 * np.sinh(np.linspace(-2.4, 2.4, 81))  # log-odds have long tails
_MOST_KNOTS = 2_000  # in the integration grid
_LOGIT = 1.7  # times a normal score, it is about the log-odds
_CELLS = 500_000  # in memory at once


def thompson(
    mean: np.ndarray, spread: np.ndarray, allowed: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The probability that each action's normal draw is the highest, and that maximum's mean.

    The grid joins knots from every action, so a sure action beside a vague one is resolved as well.
    [customers, actions] thrice -> [customers, actions], [customers]
    """
    probabilities, highest = np.empty(mean.shape), np.empty(len(mean))
    step = math.ceil(_CELLS / (mean.shape[1] ** 2 * len(_KNOTS)))
    for start in range(0, len(mean), step):
        rows = slice(start, start + step)
        probabilities[rows], highest[rows] = _integrate(mean[rows], spread[rows], allowed[rows])
    return probabilities, highest


def gumbel_thompson(mean: np.ndarray, spread: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Nearly `thompson`, in one pass over the actions. A mean of -inf closes an action.

    The highest of n like normal draws is close to a Gumbel one of scale spread / sqrt(2 ln n), and
    the highest of Gumbel draws follows a softmax. Each action is set against the leader on their
    own two spreads, and counts toward n by its odds of beating the leader alone.
    [customers, actions] twice -> [customers, actions], [customers]
    """
    rows, leader = np.arange(len(mean)), mean.argmax(1)
    best, both = mean[rows, leader], np.hypot(spread, spread[rows, leader, None])
    behind = (mean - best[:, None]) / np.maximum(both, 1e-100)
    count = 1 + np.exp(_LOGIT * behind).sum(1)
    sharpness = 2 * np.sqrt(np.log(count))
    odds = np.exp(behind * sharpness[:, None])
    probabilities = odds / odds.sum(1, keepdims=True)
    return probabilities, best + (probabilities * both).sum(1) / sharpness * np.log(odds.sum(1))


def beta_thompson(yes: np.ndarray, no: np.ndarray, lead: np.ndarray | float = 0) -> np.ndarray:
    """The probability that each arm's draw from Beta(yes, no) is the highest.

    `lead` is added to a draw's log-odds. [arms] thrice -> [arms]
    """
    yes, no = yes[:, None], no[:, None]
    knots = np.log(yes / no) + np.sqrt(1 / yes + 1 / no) * _BETA_KNOTS
    height = yes * knots - (yes + no) * np.logaddexp(0, knots)
    density = np.exp(height - height.max(1, keepdims=True))
    mass = np.cumsum((density[:, 1:] + density[:, :-1]) * np.diff(knots), 1)
    knots += np.reshape(lead, (-1, 1))
    grid = np.sort(knots, None)
    grid = grid[:: -math.ceil(len(grid) / _MOST_KNOTS)][::-1]
    below = [
        np.interp(grid, own, np.append(0, share))
        for own, share in zip(knots, mass / mass[:, -1:], strict=True)
    ]
    probabilities = _highest(np.maximum(below, 1e-30)[None])[0][0]
    return probabilities / probabilities.sum()


def _highest(below: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's probability of holding the highest draw is shared by how fast each CDF rises.

    [customers, actions, knots] -> [customers, actions], [customers, cells]
    """
    in_cell = np.diff(below.prod(1))
    rise = np.diff(below) / (below[..., 1:] + below[..., :-1])
    return (rise * (in_cell / np.maximum(rise.sum(1), 1e-300))[:, None]).sum(2), in_cell


def _integrate(
    mean: np.ndarray, spread: np.ndarray, allowed: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    best = np.where(allowed, mean, -np.inf).max(1, keepdims=True)
    mean, spread = np.where(allowed, mean - best, 0), np.where(allowed, spread, 0)
    widest = spread.max(1, keepdims=True)
    spread = np.maximum(spread, 1e-9 * widest + 1e-100)[..., None]
    grid = np.sort((mean[..., None] + spread * _KNOTS).reshape(len(mean), -1))
    below = np.interp((grid[:, None] - mean[..., None]) / spread, _Z, _CDF)
    below = np.where(allowed[..., None], np.maximum(below, 1e-30), 1)
    probabilities, in_cell = _highest(below)
    probabilities = np.where(
        widest > 0, probabilities / probabilities.sum(1, keepdims=True), greedy(mean, allowed)
    )
    return probabilities, best[:, 0] + (in_cell * (grid[:, 1:] + grid[:, :-1]) / 2).sum(1)
