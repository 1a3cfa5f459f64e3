"""How much items differ beyond their features, by empirical Bayes.

The spread is the mode of its marginal posterior, found from MacKay's condition: the items' squared
effects add up to the variance times the number of effects that the data determine.
"""

import numpy as np

from journeys.model.ranker import logistic
from journeys.model.ranker.logistic import ItemPosterior, Prior

# With no evidence. The spread's prior is Rayleigh's, which is 0 at 0, so exploring never stops.
USUAL_SPREAD = 0.75
_MOST_STEPS = 60
_SETTLED = 1e-9


def evidence(found: ItemPosterior, spread: float) -> np.ndarray:
    """Each item's squared effect, and the share of its prior variance that is gone. [2, items]"""
    return np.array([found.items**2, 1 - found.item_variances / spread**2])


def with_learned_spread(
    shows: np.ndarray,
    clicks: np.ndarray,
    prior: Prior,
    buckets: np.ndarray,
    items: np.ndarray,
    retired: np.ndarray,
) -> tuple[Prior, ItemPosterior]:
    """As `logistic.posterior`, searching from the prior's spread. `retired` is summed evidence."""
    low, high, before = -np.inf, np.inf, None
    for _ in range(_MOST_STEPS):
        spread, found = prior.item_spread, logistic.posterior(shows, clicks, prior, buckets, items)
        squares, determined = retired + evidence(found, spread).sum(1)
        excess = np.log((squares / spread**2 + 1) / (determined + (spread / USUAL_SPREAD) ** 2))
        if abs(excess) < _SETTLED:
            break
        # The secant method on the logarithm, kept between the nearest spreads on either side.
        at = np.log(spread)
        low, high = (at, high) if excess > 0 else (low, at)
        slope = (before[1] - excess) / (at - before[0]) if before and at != before[0] else 1.0
        goal = at + np.clip(excess / max(slope, 1e-9), -1, 1)
        if not low <= goal <= high:
            goal = (low + high) / 2
        prior, before = prior._replace(item_spread=float(np.exp(goal))), (at, excess)
        buckets, items = found.buckets, found.items
    return prior._replace(item_spread=spread), found
