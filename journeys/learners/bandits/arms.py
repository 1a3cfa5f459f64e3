"""What is believed of a bandit's arms, from a few running sums."""

from typing import NamedTuple

import numpy as np

_PRIOR_SALES = 4  # how many non-zero rewards' worth of the pooled variance an arm starts with
_HEAD_START = 0.65  # scales the bonus of an arm that has been passed over
_OPTIMISM = 0.75  # scales the bonus that goes with a learned prior
# The strengths that a learned prior may have, as logarithms of rewards that are not 0.
_STRENGTHS = np.linspace(-2, 6, 17)
_STRENGTHS_PRIOR = -(((_STRENGTHS - 0.5) / 1.25) ** 2) / 2


class Tallies(NamedTuple):
    """Sums over each arm's outcomes, which may be weighted. Each is [arms]."""

    size: np.ndarray
    total: np.ndarray
    squares: np.ndarray
    hits: np.ndarray  # rewards that were not 0


def tally(arm: np.ndarray, reward: np.ndarray, weight: np.ndarray, arms: int) -> Tallies:
    parts = (1, reward, reward**2, reward != 0)
    return Tallies(*(np.bincount(arm, weight * part, arms) for part in parts))


def beta_posterior(tallies: Tallies) -> tuple[np.ndarray, np.ndarray]:
    """Yeses and noes. The prior is the vaguest that has the pooled rate, and no pole."""
    yes, no = tallies.total, np.maximum(tallies.size - tallies.total, 0)
    odds = (yes.sum() + 1) / (no.sum() + 1)
    return yes + max(1, odds), no + max(1, 1 / odds)


def rarity(tallies: Tallies) -> float:
    """How many outcomes there are to each reward that is not 0."""
    return (tallies.size.sum() + 1) / (tallies.hits.sum() + 1)


def _pooled(tallies: Tallies) -> tuple[float, float]:
    """The mean and the variance of all rewards."""
    everyone = max(tallies.size.sum(), 1e-300)
    centre = tallies.total.sum() / everyone
    return centre, max(tallies.squares.sum() / everyone - centre**2, 0)


def arm_variances(tallies: Tallies) -> np.ndarray:
    """Money is mostly zeros, so an arm's own variance counts only once it has had some sales."""
    size, total, squares, _ = tallies
    own = np.maximum(squares - total**2 / np.maximum(size, 1e-300), 0)
    prior = _PRIOR_SALES * rarity(tallies)
    return (own + prior * _pooled(tallies)[1]) / (np.maximum(size - 1, 0) + prior)


def normal_posterior(tallies: Tallies) -> tuple[np.ndarray, np.ndarray]:
    """Each arm's mean and its standard error. An arm with no outcome gets the pooled ones."""
    size = np.maximum(tallies.size, 1)
    # An arm whose outcomes have faded to less than one returns to the pool.
    mean = (tallies.total + (size - tallies.size) * _pooled(tallies)[0]) / size
    return mean, np.sqrt(arm_variances(tallies) / size)


def learned_prior(tallies: Tallies) -> tuple[float, float]:
    """What arms earn in general, and how many outcomes that is worth: many, if they are alike.

    The arms' means are normal around a centre. Their variance is the rewards' divided by the
    strength, and is averaged over its posterior.
    """
    tried = tallies.size > 0
    size, mean = tallies.size[tried], tallies.total[tried] / tallies.size[tried]
    strengths = rarity(tallies) * np.exp(_STRENGTHS)
    weight = 1 / (1 / size + 1 / strengths[:, None])  # [strengths, arms]
    centres = weight @ mean / weight.sum(1)
    misfit = (weight * (mean - centres[:, None]) ** 2).sum(1) / (_pooled(tallies)[1] or np.inf)
    support = _STRENGTHS_PRIOR + (np.log(weight).sum(1) - np.log(weight.sum(1)) - misfit) / 2
    belief = np.exp(support - support.max())
    belief /= belief.sum()
    return belief @ centres, 1 / (belief @ (1 / strengths))


def optimism(size: np.ndarray) -> np.ndarray:
    """Standard errors to add to each arm's draw, by how far it is behind an equal share.

    With many arms and few outcomes this is small, so a good arm is kept before all are well known.
    """
    return _OPTIMISM * np.sqrt(np.log1p(size.mean() / np.maximum(size, 1)))


def head_starts(size: np.ndarray, sharpness: float) -> np.ndarray:
    """Standard errors to add to each arm's draw, where draws are narrower than the posterior.

    Narrow draws alone would give up for good on an arm that began unluckily. This grows for as
    long as an arm is passed over, and is 0 at the textbook's sharpness of 1.
    """
    passed_over = np.log(max(size.sum(), 1) / np.maximum(size, 1))
    return _HEAD_START * (1 - sharpness**-0.5) * np.sqrt(passed_over)


def effective_weights(
    arm: np.ndarray, importance: np.ndarray, fading: np.ndarray, arms: int
) -> np.ndarray:
    """Weights that add up, for each arm, to as many equal rows as would be as precise (Kish)."""
    weight = importance * fading
    spread = np.maximum(np.bincount(arm, weight * importance, arms), 1e-300)
    return weight * (np.bincount(arm, weight, arms) / spread)[arm]


def group_offsets(
    arm: np.ndarray, group: np.ndarray, reward: np.ndarray, weight: np.ndarray
) -> np.ndarray:
    """For each row, its group's part in the least-squares fit of reward = arm + group.

    The parts average 0, so without them the arms are compared as if on the same customers.
    """
    arms, groups = arm.max() + 1, group.max() + 1
    cells = np.bincount(group * arms + arm, weight, groups * arms).reshape(groups, arms)
    sizes = np.maximum(cells.sum(1), 1e-300)
    means = np.bincount(group, weight * reward, groups) / sizes
    shares = cells / sizes[:, None]
    within = np.diag(cells.sum(0)) - cells.T @ shares
    gains = np.bincount(arm, weight * (reward - means[group]), arms)
    offsets = means - shares @ np.linalg.lstsq(within, gains, rcond=1e-10)[0]
    return (offsets - np.average(offsets, weights=sizes))[group]
