"""What each value of a part adds over that part's first, with the other parts held alike."""

from collections.abc import Iterator

import numpy as np

from journeys.evaluation.excursions import Arm
from journeys.evaluation.sample import Sample

_LEEWAY = 0.01  # of both arms' weight, since propensities may be rounded or estimated
_SURE = 4  # standard errors


def option_arms(sample: Sample, members: np.ndarray) -> Iterator[tuple[int, Arm, Arm, np.ndarray]]:
    """For each option after a part's first: its column, both arms, and whom they speak for.

    Support is known only in the action's own rows, so the last gives each row a share of them.

    Both arms are weighted to one mix of the other parts, among those that go with both options. The
    arms are empty if the log tied its option to other parts, so that they cannot be told apart.
    """
    if not (parts := sample.decisions.parts):
        return
    catalogue, options, allowed = parts.catalogue, parts.options, sample.open_columns
    possible = np.asarray(sample.behaviour.possible_options)
    reachable = catalogue.open_columns(allowed)
    inverse = 1 / (sample.propensity * sample.part_propensity)
    for number, part in enumerate(catalogue.parts):
        first = part.columns.start
        others = [p for p in np.flatnonzero(catalogue.part_owner == part.action) if p != number]
        supported = members & sample.possible[:, part.action] & reachable[:, first]
        stands_for = (sample.decisions.action == part.action) / sample.propensity
        for option in range(first + 1, part.columns.stop):
            is_open = supported & reachable[:, option]
            among = is_open & possible[:, first] & possible[:, option]
            share = stands_for[among].sum() / (stands_for[is_open].sum() or 1)
            rows = np.flatnonzero(among & np.isin(options[:, number], (first, option)))
            mix = parts[rows].shares(sample.reference, allowed[rows])[:, others].prod(1)
            swapped = options[rows]
            swapped[:, number] = first + option - swapped[:, number]
            mix *= catalogue.variant_of(sample.decisions.action[rows], swapped) >= 0
            weight, is_ours = mix * inverse[rows], options[rows, number] == option
            counts = (weight > 0) & _are_alike(options[rows][:, others], weight, is_ours)
            ours, theirs = (
                Arm(rows[its], weight[its]) for its in (counts & is_ours, counts & ~is_ours)
            )
            yield option, ours, theirs, is_open * share


def _are_alike(others: np.ndarray, weight: np.ndarray, is_ours: np.ndarray) -> bool:
    """Whether two arms seem to give each option of the other parts the same weight."""
    signed, each = np.where(is_ours, weight, -weight), others.shape[1]
    gap, variance = (np.bincount(others.ravel(), w.repeat(each)) for w in (signed, weight**2))
    return bool((np.abs(gap) <= _SURE * np.sqrt(variance) + _LEEWAY * weight.sum()).all())
