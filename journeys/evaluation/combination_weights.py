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
from journeys.evaluation.importance import AFFORDABLE
from journeys.evaluation.sample import Sample
from journeys.maths.intervals import effective_size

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
    counts = (variant == catalogue.variant_of(logged, parts.options)) & (variant >= 0)
    weights = (counts & (parts.options == options).all(1)) / sample.part_propensity
    pairs = np.zeros(len(action))
    for each in np.unique(catalogue.part_owner):
        sizes = [len(part.values) for part in catalogue.parts if part.action == each]
        are_few = math.prod(sizes) <= AFFORDABLE * (1 + sum(sizes) - len(sizes))
        # After a single split, later rows' weights do not average 1, which pooling relies on.
        if are_few or sample.split_once:
            continue
        mine = (action == each) & (logged == each)
        rows = np.flatnonzero(mine & counts)
        pooled, of_pairs = _pooled(rows, variant, options, parts, sample)
        if not _exact_will_do(weights[rows], pooled, int(mine.sum())):
            weights[rows], pairs[rows] = pooled, of_pairs
    return CombinationWeights(weights, pairs if pairs.any() else None)


def _pooled(
    rows: np.ndarray, variant: np.ndarray, options: np.ndarray, parts: LoggedParts, sample: Sample
) -> np.ndarray:
    """Those rows' additive weights, and those of their pairs. [2, rows]"""
    catalogue, found = parts.catalogue, np.empty((2, len(rows)))
    for block in blocks(len(rows), catalogue.width):
        some = rows[block]
        within = catalogue.variants[variant[some]] & sample.open_columns[some]
        shares = parts[some].shares(sample.reference, within)
        excess = (parts.options[some] == options[some]) / np.where(shares > 0, shares, 1) - 1
        to_reference = shares.prod(1) / sample.part_propensity[some]
        found[0, block] = to_reference * (1 + excess.sum(1))
        found[1, block] = to_reference * (excess.sum(1) ** 2 - (excess**2).sum(1)) / 2
    return found


def _exact_will_do(exact: np.ndarray, pooled: np.ndarray, rows: int) -> bool:
    """The log kept to a few combinations, the policy's among them.

    Over the action's `rows`, weights average 1 where the log has all that they need. No outcome has
    a say in this.
    """
    whole = _WHOLE * rows
    falls_short = pooled.sum() + _SURE * np.linalg.norm(pooled) < whole
    is_affordable = AFFORDABLE * effective_size(exact) >= effective_size(pooled)
    return bool(exact.sum() >= whole and (is_affordable or falls_short))
