"""Weights for a policy that chooses parts, where the log seldom holds its very combination.

If the parts' effects add up for each customer, a row that shares one option with the policy's
choice tells of that option. The weight is then the pseudo-inverse estimator's (Swaminathan et al.,
2017), whose variance grows with the sum of the options and not their product. It may be negative.
Rows are first weighted to independent parts, so that it holds however the log drew them.
"""

import math
from typing import NamedTuple

import numpy as np

from journeys.decisions.encoder import blocks
from journeys.decisions.logged_parts import LoggedParts
from journeys.evaluation.sample import Sample
from journeys.maths.intervals import effective_size

_AFFORDABLE = 4  # times the variance, for exact weights, which assume nothing
_WHOLE = 0.9  # the least that weights may average
_SURE = 4  # standard errors


class CombinationWeights(NamedTuple):
    """Both are multiples of the action's own weight. [rows]"""

    additive: np.ndarray
    # What pairs of options would add. If effects add up, any outcome averages 0 under these.
    pairs: np.ndarray | None


def combination_weights(
    action: np.ndarray, options: np.ndarray, parts: LoggedParts, sample: Sample
) -> CombinationWeights:
    """A row counts only within the variant that the policy chose, where parts combine freely."""
    catalogue, logged = parts.catalogue, sample.decisions.action
    variant = catalogue.variant_of(action, options)
    rows = np.flatnonzero((variant == catalogue.variant_of(logged, parts.options)) & (variant >= 0))
    exact, pooled, pairs = np.zeros((3, len(action)))
    for block in blocks(len(rows), catalogue.width):
        some = rows[block]
        within = catalogue.variants[variant[some]] & sample.open_columns[some]
        shares = parts[some].shares(sample.reference, within)
        is_same = parts.options[some] == options[some]
        excess = is_same / np.where(shares > 0, shares, 1) - 1
        to_reference = shares.prod(1) / sample.part_propensity[some]
        exact[some] = is_same.all(1) / sample.part_propensity[some]
        pooled[some] = to_reference * (1 + excess.sum(1))
        pairs[some] = to_reference * (excess.sum(1) ** 2 - (excess**2).sum(1)) / 2
    for each in range(catalogue.actions):
        mine = (action == each) & (logged == each)
        sizes = [len(part.values) for part in catalogue.parts if part.action == each]
        # After a single split, later rows' weights do not average 1, which pooling relies on.
        if sample.split_once or _needs_no_pooling(exact[mine], pooled[mine], sizes):
            pooled[mine], pairs[mine] = exact[mine], 0
    return CombinationWeights(pooled, pairs if pairs.any() else None)


def _needs_no_pooling(exact: np.ndarray, pooled: np.ndarray, sizes: list[int]) -> bool:
    """The combinations are few, or the log kept to a few, the policy's among them.

    Weights average 1 where the log has all that they need. No outcome has a say in this.
    """
    if math.prod(sizes) <= _AFFORDABLE * (1 + sum(sizes) - len(sizes)):
        return True
    whole = _WHOLE * len(exact)
    falls_short = pooled.sum() + _SURE * np.linalg.norm(pooled) < whole
    is_affordable = _AFFORDABLE * effective_size(exact) >= effective_size(pooled)
    return bool(exact.sum() >= whole and (is_affordable or falls_short))
