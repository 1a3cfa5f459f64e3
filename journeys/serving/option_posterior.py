"""What posterior sampling believes of each option, from any learner's estimate."""

import numpy as np

from journeys.decisions.parts import Catalogue
from journeys.model.estimate import Estimate


def option_spreads(penalty: np.ndarray, catalogue: Catalogue) -> np.ndarray:
    """How unsure each option's value is, beside the others of its part. [n, K] -> [n, K]

    An option's penalty is that of a whole combination, and what the action and its other parts put
    into that is the same for every option of the part. The table adds the option's own error to the
    action's, so there it is the difference. The DQN's errors add in squares, and the action's holds
    some option's already. There the part has as much of the surest option's variance as it has of
    the action's free parameters. Each reading is too low for the other learner, and an estimate
    may be pooled from both, so the larger counts.
    """
    penalty, spreads = np.nan_to_num(penalty), np.zeros(penalty.shape)
    free = np.bincount(catalogue.part_owner, [len(part.values) - 1 for part in catalogue.parts]) + 1
    for action, _, values, columns in catalogue.parts:
        own = penalty[:, columns]
        shared = (1 - (len(values) - 1) / free[action]) * own.min(1, keepdims=True) ** 2
        spreads[:, columns] = np.maximum(own - penalty[:, [action]], np.sqrt(own**2 - shared))
    return spreads


def with_untried_options(estimate: Estimate, catalogue: Catalogue) -> Estimate:
    """An option with no value earns what its part's others do on average, less its own cost.

    That may be off by as much as they lie apart, so it is always in reach of the best.
    """
    if not np.isnan(estimate.q[:, catalogue.actions :]).any():
        return estimate
    q, penalty = estimate.q.copy(), estimate.penalty.copy()
    for action, *_, columns in catalogue.parts:
        is_known, costs = ~np.isnan(q[:, columns]), catalogue.costs[columns]
        known = is_known.sum(1, keepdims=True)
        earned = np.nansum(q[:, columns] + costs, 1, keepdims=True) / known.clip(min=1)
        guess = np.where(known > 0, earned, q[:, [action]] + costs.mean()) - costs
        q[:, columns] = np.where(is_known, q[:, columns], guess)
        widest = np.where(is_known, penalty[:, columns], penalty[:, [action]]).max(1, keepdims=True)
        doubt = widest + np.nan_to_num(np.ptp(q[:, columns], axis=1, keepdims=True))
        penalty[:, columns] = np.where(is_known, penalty[:, columns], doubt)
    return Estimate(q, penalty)
