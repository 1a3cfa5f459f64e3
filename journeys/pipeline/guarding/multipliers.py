"""The least Lagrange multipliers at which every constraint holds, with a margin for noise.

The dual function is convex, and a policy's excess is its slope. So each try rules out one side of a
plane, and the next is in the middle of what is left. With one constraint that is bisection.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from journeys.maths.intervals import Z

MARGIN = 1.28  # standard errors by which a bound must hold: one-sided 90%
_NEAR = 0.15  # standard errors: less slack than this is not worth another try
_INDIFFERENT = 0.5  # standard errors: where the margin is out of reach, the rest is not paid for
_HIGHEST = 10.0  # log(1 + a multiplier in its unit)
_SPREADS = (1.5, 0.25)  # on that scale, of a first guess: with no start, and around one
_FINEST = 0.003  # step
_CLOUD = 2_000  # points
_TRIES = 10  # at most, and as many more for each constraint


class Excess(NamedTuple):
    """By how much a policy passes each bound. It is below 0 where the bound holds. [C] twice"""

    estimate: np.ndarray
    error: np.ndarray

    @property
    def score(self) -> np.ndarray:
        return np.asarray(self.estimate / self.error)

    def shortfall(self, optimism: np.ndarray | float) -> np.ndarray:
        """In standard errors. It is at most 0 where a bound holds with its margin."""
        return np.asarray((self.estimate + optimism) / self.error + MARGIN)


class _Point(NamedTuple):
    multipliers: np.ndarray
    excess: Excess


class Search(NamedTuple):
    multipliers: np.ndarray
    unsure: np.ndarray  # [C] it holds by less than the margin, or not at all
    nearest: Excess | None  # where every policy that was tried surely fails: the least bad one


def search(
    measure: Callable[[np.ndarray], Excess],
    start: np.ndarray,
    unit: np.ndarray,
    optimism: np.ndarray | float = 0.0,
    errors_vary: bool = False,
) -> Search:
    """`unit` is a multiplier that hardly matters. `optimism` is how far `measure` falls short.

    `errors_vary` from one policy to another where they come from weights on the log.
    """
    tried: list[_Point] = []
    scale: np.ndarray | None = None  # one standard error for all tries, in place of each one's own

    def short(excess: Excess) -> tuple[np.ndarray, np.ndarray]:
        error = excess.error if scale is None else scale
        return excess.shortfall(optimism) * (excess.error / error), error

    def worst(each: _Point) -> float:
        return float(short(each.excess)[0].max())

    def narrow(start: np.ndarray, allowance: float) -> None:
        def attempt(multipliers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            tried.append(_Point(multipliers, excess := measure(multipliers)))
            shortfall, error = short(excess)
            return shortfall - allowance, error

        _cut_down(attempt, start, unit)

    narrow(start, 0)
    if len(unit) > 1 and worst(closest := min(tried, key=worst)) > 0:
        # The best policy may be a mixture of some that each break another bound. So aim further in.
        narrow(closest.multipliers, -worst(closest))
    allowance = 0.0
    if min(map(worst, tried)) > 0:
        if errors_vary:  # or a policy would seem nearer to a bound for being less well measured
            scale = np.median([each.excess.error for each in tried], 0)
        allowance = min(map(worst, tried)) + _INDIFFERENT
        narrow(next(each for each in tried if worst(each) <= allowance).multipliers, allowance)

    def duality_gap(each: _Point) -> float:
        """At most so much profit is lost to a policy that uses up every bound."""
        shortfall, error = short(each.excess)
        return float(each.multipliers @ ((allowance - shortfall) * error))

    best = min((each for each in tried if worst(each) <= allowance), key=duality_gap)
    nearest = min((each.excess for each in tried), key=lambda each: each.score.max())
    is_unsure = best.excess.shortfall(optimism) > 0
    return Search(best.multipliers, is_unsure, nearest if nearest.score.max() > Z else None)


def _cut_down(
    attempt: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]],
    start: np.ndarray,
    unit: np.ndarray,
) -> None:
    """`attempt` gives shortfalls and their errors. A cloud of points stands for what is left."""

    def multipliers(levels: np.ndarray) -> np.ndarray:
        return np.asarray(unit * np.expm1(levels.clip(0, _HIGHEST)))

    rng, level = np.random.default_rng(0), np.log1p(start / unit)
    spread = _SPREADS[bool(start.any())] * rng.standard_cauchy((_CLOUD, len(unit)))
    cloud, slopes, heights = (level + spread).clip(-_HIGHEST, 2 * _HIGHEST), [], []
    for _ in range(_TRIES * (1 + len(unit))):
        short, error = attempt(at := multipliers(level))
        if ((short <= 0) & ((at == 0) | (short > -_NEAR))).all():
            return
        slopes.append(short * error)
        heights.append(at @ slopes[-1])
        one, other, third = cloud[rng.integers(len(cloud), size=(3, _CLOUD))]
        cloud = np.vstack([cloud, one + (other - third) / 2])
        cloud = rng.permutation(cloud[(multipliers(cloud) @ np.transpose(slopes) > heights).all(1)])
        if not len(cloud := cloud[:_CLOUD]):
            return
        level, before = np.median(cloud, 0).clip(0, _HIGHEST), level
        if np.abs(level - before).max() < _FINEST:
            return
