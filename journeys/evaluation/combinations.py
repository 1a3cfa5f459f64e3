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
from journeys.decisions.parts import Catalogue
from journeys.evaluation.sample import Sample

_AFFORDABLE = 4  # times the variance, for exact weights, which assume nothing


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
    additive, pairs, pools = np.zeros(len(action)), np.zeros(len(action)), _pools(catalogue)
    for block in blocks(len(rows), catalogue.width):
        some = rows[block]
        within = catalogue.variants[variant[some]] & sample.open_columns[some]
        shares = parts[some].shares(sample.reference, within)
        is_same = parts.options[some] == options[some]
        excess = is_same / np.where(shares > 0, shares, 1) - 1
        to_reference = shares.prod(1) / sample.part_propensity[some]
        exact = is_same.all(1) / sample.part_propensity[some]
        is_pooled = pools[action[some]]
        additive[some] = np.where(is_pooled, to_reference * (1 + excess.sum(1)), exact)
        pairs[some] = is_pooled * to_reference * (excess.sum(1) ** 2 - (excess**2).sum(1)) / 2
    return CombinationWeights(additive, pairs if pairs.any() else None)


def _pools(catalogue: Catalogue) -> np.ndarray:
    """The actions with too many combinations for exact weights. [A]"""
    sizes = [
        [len(part.values) for part in catalogue.parts if part.action == action]
        for action in range(catalogue.actions)
    ]
    return np.array([math.prod(k) > _AFFORDABLE * (1 + sum(k) - len(k)) for k in sizes])
