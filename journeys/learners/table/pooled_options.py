"""A programme's effects of options, pooled across states as its actions' values are.

A programme draws each option by what it has learned of it. So its rows are uneven by design, and
weighting them to one mix would throw most of them away. And an effect that has not shown yet must
stay uncertain, or it would never be explored again.
"""

import numpy as np
import pandas as pd

from journeys.learners.propensity import choice_groups
from journeys.learners.replay_buffer import ReplayBuffer
from journeys.learners.table.option_effects import MOST_GROUPS, backfitted
from journeys.learners.table.pooling import noise_by_state, pooled_values
from journeys.model.q_table import OptionEffects

_RAKINGS, _SWEEPS = 6, 2


def pooled_option_effects(
    buffer: ReplayBuffer, state: np.ndarray, states: int, errors: np.ndarray
) -> OptionEffects | None:
    """Posterior means and standard deviations, beside each state's own mix of options."""
    decisions = buffer.decisions
    if not (parts := decisions.parts):
        return None
    catalogue, first = parts.catalogue, parts.catalogue.actions
    gain, variance = np.full((2, states, catalogue.width), np.nan)
    group = choice_groups(decisions.allowed(catalogue.width)[:, first:], MOST_GROUPS)
    for action in np.unique(catalogue.part_owner):
        if not len(rows := np.flatnonzero(buffer.action == action)):
            continue
        its = np.flatnonzero(catalogue.part_owner == action)
        at, date, options = state[rows], decisions.date[rows], parts.options[rows][:, its].T
        weight = raked(1 / buffer.part_propensity[rows], at * (date.max() + 1) + date, options)
        weight *= decisions.weight[rows]
        left = errors[rows] + catalogue.costs[options].sum(0)  # costs are known, and never shrunk
        left -= np.average(left, weights=weight)
        # An option gets no credit for those that it goes with, or for who may have it.
        of_group, *added = backfitted([group[rows], *options], left, weight)
        left -= of_group + sum(added)
        for turn in list(range(len(its))) * _SWEEPS:
            columns = catalogue.parts[its[turn]].columns
            value, costs = options[turn] - columns.start, catalogue.costs[columns]
            left += added[turn]
            earned, variance[:, columns], mix = _posterior(
                at, value, left, weight, (states, len(costs))
            )
            gain[:, columns] = earned - costs + (mix @ costs)[:, None]
            added[turn] = earned[at, value]
            left -= added[turn]
    penalty = np.sqrt(np.nan_to_num(variance[:, first:]))
    return OptionEffects(catalogue.owner[first:], gain[:, first:], penalty)


def raked(weight: np.ndarray, occasion: np.ndarray, options: np.ndarray) -> np.ndarray:
    """Scaled so that each option's weights average 1 on each occasion. [n] twice, [P, n] -> [n]

    What is left of them undoes only what told customers of one occasion apart.
    """
    cells = [pd.factorize(occasion * (int(each.max()) + 1) + each)[0] for each in options]
    for cell in cells * _RAKINGS:
        weight = weight * (np.bincount(cell) / np.bincount(cell, weight))[cell]
    return weight


def _posterior(
    state: np.ndarray, value: np.ndarray, y: np.ndarray, weight: np.ndarray, shape: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """What each value of a part adds to its state's mix, the variance of that, and the mix.

    A state that never had the action takes after the others. [n] each -> [states, values] thrice
    """
    cell = state * shape[1] + value
    visits, total, squares, sums = (
        np.bincount(cell, each, shape[0] * shape[1]).reshape(shape)
        for each in (None, weight, weight**2, weight * y)
    )
    divisor = np.where(visits > 0, total, np.nan)
    mean = sums / divisor
    noise = noise_by_state(state, y - mean[state, value], visits)
    variance = squares / divisor**2 * (y.var() if noise is None else noise[:, None])
    mean, variance = pooled_values(mean, variance, _between_values(value, y, weight))
    mix = np.where(total.any(1, keepdims=True), total, total.sum(0))
    mix /= mix.sum(1, keepdims=True)
    adds = np.ma.masked_invalid(mean - np.nansum(mix * mean, 1, keepdims=True))
    widest = np.fmax.reduce(variance, 0)
    return (
        np.where(adds.mask, adds.mean(0).filled(np.nan), adds.data),
        np.where(adds.mask, widest, variance),
        mix,
    )


def _between_values(value: np.ndarray, y: np.ndarray, weight: np.ndarray) -> float:
    """The variance of the values' effects, by moments, and at least its own standard error."""
    value = pd.factorize(value)[0]
    total, noise = np.bincount(value, weight), y.var()
    if not (freedom := len(total) - 1) or not noise:
        return np.inf
    mean, size = np.bincount(value, weight * y) / total, total**2 / np.bincount(value, weight**2)
    excess = size @ (mean - np.average(mean, weights=size)) ** 2 - freedom * noise
    least = np.sqrt(2 * freedom) * noise
    return float(max(excess, least) / (size.sum() - size @ size / size.sum()))
