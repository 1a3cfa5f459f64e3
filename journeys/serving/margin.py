"""What one more unit of a short budget would have gained, by customers that were held out."""

import numpy as np

from journeys.maths.intervals import Interval
from journeys.model.calibration import forecast_gains
from journeys.model.estimate import Estimate
from journeys.serving.decision_maker import Candidates, Programme

_NEAREST = 0.01  # of customers


def marginal_gain(
    programme: Programme, some: Candidates, prices: np.ndarray, budget: int
) -> Interval | None:
    """For those among `some` customers whose choice the budget's price comes nearest to tipping."""
    budgets, calibration = programme.budgets, programme.model.calibration
    if not calibration or prices[budget] <= budgets.rules[budget].min_gain:
        return None
    variants, estimate = programme.variants, Estimate(some.q, some.penalty)
    if variants.count > variants.catalogue.actions:
        return None  # gains were measured for whole actions, and not between their variants
    allowed = some.eligible & some.consented
    if variants.has_parts:
        estimate = variants.valued(estimate, variants.best(some.q - some.penalty, allowed))
        allowed = variants.sizes(allowed) > 0
    gains = forecast_gains(estimate, variants.default)
    charged = np.where(allowed & np.isfinite(gains), gains - budgets.uses @ prices, -np.inf)
    best, uses = charged.argmax(1), budgets.uses[:, budget]
    rivals = np.where(uses != uses[best, None], charged, -np.inf)
    if not len(rows := np.flatnonzero(np.isfinite(rivals.max(1)))):
        return None
    gap = charged[rows].max(1) - rivals[rows].max(1)
    rows = rows[np.argsort(gap, kind="stable")[: int(_NEAREST * len(rows)) + 1]]
    pairs = np.array([best[rows], rivals[rows].argmax(1)])
    extra = uses[pairs] - uses[pairs[::-1]]
    weight = np.sign(extra) / np.abs(extra[0]).sum()
    return calibration.gain(pairs.ravel(), gains[rows, pairs].ravel(), weight.ravel())
