"""Weights under which each action's parts look drawn independently of everything."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from journeys.decisions.table import Decisions
from journeys.learners.behaviour import BehaviourPolicy
from journeys.maths.intervals import effective_size


class ReferenceMix(NamedTuple):
    shares: np.ndarray  # [K] in proportion to which each part's open options then look drawn
    weights: np.ndarray  # [rows]; they average 1


def part_propensities(
    decisions: Decisions, propensity: np.ndarray, behaviour: Callable[[], BehaviourPolicy]
) -> np.ndarray:
    """The probability of each row's options given its action, whose own is `propensity`."""
    if not (parts := decisions.parts):
        return np.broadcast_to(1.0, len(decisions))
    found = np.where((parts.options < 0).all(1), 1, parts.joint / propensity)
    if (unlogged := np.isnan(found)).any():
        found[unlogged] = np.asarray(behaviour().of_parts)[unlogged]
    return found


def reference_mix(decisions: Decisions, part_propensity: np.ndarray) -> ReferenceMix:
    """The mix of options to weight rows to: the log's own or an even one, whichever is nearer.

    A log that mostly exploits has uneven shares, but it is the even draws that compare options.
    """
    parts = decisions.parts
    assert parts
    counts = np.bincount(parts.options[parts.options >= 0], minlength=parts.catalogue.width)
    is_open = _open_in_turn(decisions)
    mixes = (
        ReferenceMix(each, parts.shares(each, is_open).prod(1) / part_propensity)
        for each in (counts + 1e-9, (counts > 0) + 1e-9)
    )
    return max(mixes, key=lambda each: effective_size(each.weights))


def with_even_parts(decisions: Decisions) -> np.ndarray:
    """Each action's propensity as its combination's implies it, had parts been drawn evenly."""
    if not (parts := decisions.parts):
        return decisions.propensity
    even = parts.shares(np.ones(parts.catalogue.width), _open_in_turn(decisions)).prod(1)
    implied = 1 / (even / parts.joint).clip(min=1e-9)
    return np.where(np.isnan(parts.joint), decisions.propensity, implied)


def _open_in_turn(decisions: Decisions) -> np.ndarray:
    """The options that were open, given the logged ones of the parts before theirs. [rows, K]"""
    assert decisions.parts
    catalogue = decisions.parts.catalogue
    allowed = decisions.allowed(catalogue.width)
    found = np.zeros(allowed.shape, bool)
    for number, rows, is_open in catalogue.in_turn(decisions.action, decisions.options, allowed):
        found[rows, catalogue.parts[number].columns] = is_open
    return found
