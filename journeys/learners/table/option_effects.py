"""What each option of a part adds in each of the table's states, from the table's TD errors."""

import numpy as np

from journeys.learners.penalties import is_thin, penalty_where_thin
from journeys.learners.propensity import part_weights
from journeys.learners.replay_buffer import ReplayBuffer
from journeys.model.q_table import OptionEffects


def fit_option_effects(
    buffer: ReplayBuffer, state: np.ndarray, states: int, errors: np.ndarray
) -> OptionEffects | None:
    """An option's mean error over all states, plus what is left in each state. Both are shrunk."""
    if not (parts := buffer.decisions.parts):
        return None
    catalogue, first = parts.catalogue, parts.catalogue.actions
    weights = buffer.decisions.weight * part_weights(buffer.decisions, buffer.part_propensity)
    gain, penalty = np.full((2, states, catalogue.width), np.nan)
    for part, option in zip(catalogue.parts, parts.options.T, strict=True):
        if not len(rows := np.flatnonzero((option >= 0) & (weights > 0))):
            continue
        count, weight = len(part.values), weights[rows]
        value, costs = option[rows] - part.columns.start, catalogue.costs[part.columns]
        costs = costs - np.average(costs[value], weights=weight)  # known, and so never shrunk
        # The action's value is that of the log's own mix of options. What the weighted mix adds to
        # it would show in every part, and must count once.
        mean = np.average(errors[rows], weights=weight)
        shift = mean + _shrunk_means(state[rows], errors[rows] - mean, weight, states)[0]
        earned = errors[rows] - shift[state[rows]] + costs[value]
        overall, variance = _shrunk_means(value, earned, weight, count)
        cell = state[rows] * count + value
        own, more = _shrunk_means(cell, earned - overall[value], weight, states * count)
        tries = np.bincount(value, minlength=count)
        mine = np.where(tries > 0, overall - costs + own.reshape(states, count), np.nan)
        mine += shift[:, None] / np.count_nonzero(catalogue.part_owner == part.action)
        thin, tried = (np.tile(each, (states, 1)) for each in (tries, tries > 0))
        thin = is_thin(thin, len(rows), count) & tried
        stderr = np.sqrt(variance + more.reshape(states, count))
        stderr += penalty_where_thin(np.nan_to_num(mine), thin, tried)
        gain[:, part.columns], penalty[:, part.columns] = mine, stderr
    return OptionEffects(
        catalogue.owner[first:], gain[:, first:], np.nan_to_num(penalty[:, first:])
    )


def _shrunk_means(
    group: np.ndarray, y: np.ndarray, weight: np.ndarray, groups: int
) -> tuple[np.ndarray, np.ndarray]:
    """Posterior means and variances, for a normal prior at 0 (DerSimonian and Laird, 1986)."""
    total, squares = (np.bincount(group, each, groups) for each in (weight, weight**2))
    mean = np.bincount(group, weight * y, groups) / np.maximum(total, 1e-300)
    precision = total**2 / np.maximum(squares, 1e-300) / (np.average(y**2, weights=weight) + 1e-300)
    prior = max((precision @ mean**2 - np.count_nonzero(total)) / precision.sum(), 0)
    variance = prior / (1 + prior * precision)
    return variance * precision * mean, variance
