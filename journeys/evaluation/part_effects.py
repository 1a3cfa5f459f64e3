"""What each value of a part adds over that part's first, with the other parts held alike."""

from collections.abc import Iterator

import numpy as np

from journeys.evaluation.excursions import Arm
from journeys.evaluation.sample import Sample

_LEEWAY = 0.1  # how far an arm's weights may fall short, beyond their noise
_SURE = 4  # standard errors


def option_arms(sample: Sample, members: np.ndarray) -> Iterator[tuple[int, Arm, Arm, np.ndarray]]:
    """For each option after a part's first: its column, both arms, and whom they speak for.

    Both arms are weighted to one mix of the other parts, among those that go with both options. An
    arm is empty if the log tied its option to other parts, so that they cannot be told apart.
    """
    if not (parts := sample.decisions.parts):
        return
    catalogue, options, allowed = parts.catalogue, parts.options, sample.open_columns
    possible = allowed & np.asarray(sample.behaviour.possible_options)
    inverse = 1 / (sample.propensity * sample.part_propensity)
    for number, part in enumerate(catalogue.parts):
        first, variants = part.columns.start, catalogue.variants
        others = [p for p in np.flatnonzero(catalogue.part_owner == part.action) if p != number]
        supported = members & sample.possible[:, part.action] & possible[:, first]
        for option in range(first + 1, part.columns.stop):
            among = supported & possible[:, option]
            rows = np.flatnonzero(among & np.isin(options[:, number], (first, option)))
            mix = parts[rows].shares(sample.reference, allowed[rows])[:, others].prod(1)
            swapped = options[rows]
            swapped[:, number] = first + option - swapped[:, number]
            mix *= catalogue.variant_of(sample.decisions.action[rows], swapped) >= 0
            # With nothing forbidden, an arm's weights add up to the rows that it speaks for.
            expected = among.sum() * (variants[:, part.action].sum() == 1)
            weight, is_ours = mix * inverse[rows], options[rows, number] == option
            ours, theirs = (
                _arm(rows[mine], weight[mine], max(expected, weight[~mine].sum()))
                for mine in (is_ours, ~is_ours)
            )
            yield option, ours, theirs, among


def _arm(rows: np.ndarray, weight: np.ndarray, expected: float) -> Arm:
    is_whole = weight.sum() + _SURE * np.linalg.norm(weight) >= (1 - _LEEWAY) * expected
    kept = (weight > 0) & is_whole
    return Arm(rows[kept], weight[kept])
