"""How surely a challenger beats a rival, and the share of the customers that this earns it."""

from statistics import NormalDist

import numpy as np

from journeys.evaluation.policies import TargetPolicy
from journeys.evaluation.sample import Sample
from journeys.maths.intervals import standard_error

_LEAST_SHARE = 0.05  # of customers: a model that has earned fewer serves none


def lead_over(theirs: TargetPolicy, ours: TargetPolicy, q: np.ndarray, sample: Sample) -> float:
    """In standard errors: the mean gain from making one decision our way, and not theirs.

    Summed over a journey, those gains are the difference between the two policies' values (Kakade
    and Langford, 2002). Each is doubly robust: our own `q` [rows, actions], corrected by the real
    profit and next state. Only that next state's value is taken on trust, which leaves a small
    part of a whole journey's noise.
    """
    paths, rows = sample.paths, np.arange(len(sample))
    value = np.nan_to_num(q[rows, np.asarray(ours.action)])
    q = np.where(np.isnan(q), value[:, None], q)
    known = paths.known(rows) if paths.followed.any() else np.ones(len(rows))
    error = paths.profit + paths.followed * paths.discount * np.roll(value, -1)
    error -= q[rows, sample.decisions.action]
    error -= np.average(error, weights=known)
    gain = value - q[rows, np.asarray(theirs.action)] + (ours.ratio - theirs.ratio) * error
    mean = float(np.average(gain, weights=known))
    spread = standard_error((gain - mean) * known / known.mean(), sample.customer)
    return mean / (spread + 1e-9 * float(np.abs(value).mean()) + 1e-300)


def earned_share(lead: float) -> float:
    """The probability that the challenger is the better one, rounded to 0 or 1 near those."""
    share = NormalDist().cdf(lead)
    return share if _LEAST_SHARE <= share <= 1 - _LEAST_SHARE else float(round(share))
