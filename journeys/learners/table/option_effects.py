"""What each option of a part adds in each of the table's states, from a log's TD errors."""

import numpy as np

from journeys.learners.part_weights import reference_mix
from journeys.learners.penalties import is_thin, penalty_where_thin
from journeys.learners.propensity import choice_groups
from journeys.learners.replay_buffer import ReplayBuffer
from journeys.model.q_table import OptionEffects

MOST_GROUPS, _MOST_SWEEPS = 5_000, 50
_SETTLED = 1e-3  # of the errors' standard deviation


def fit_option_effects(
    buffer: ReplayBuffer, state: np.ndarray, states: int, errors: np.ndarray
) -> OptionEffects | None:
    """An option's mean error over all states, plus what is left in each state. Both are shrunk."""
    if not (parts := buffer.decisions.parts):
        return None
    catalogue, first = parts.catalogue, parts.catalogue.actions
    mix = reference_mix(buffer.decisions, buffer.part_propensity)
    weights = buffer.decisions.weight * mix.weights
    gain, penalty = np.full((2, states, catalogue.width), np.nan)
    group = choice_groups(buffer.decisions.allowed(catalogue.width)[:, first:], MOST_GROUPS)
    for action in np.unique(catalogue.part_owner):
        if not len(rows := np.flatnonzero((buffer.action == action) & (weights > 0))):
            continue
        its = np.flatnonzero(catalogue.part_owner == action)
        weight, at, options = weights[rows], state[rows], parts.options[rows][:, its].T
        # The action's value is that of the log's own mix of options. What the weighted mix adds to
        # it would show in every part, and must count once.
        mean = np.average(errors[rows], weights=weight)
        shift = mean + _shrunk_means(at, errors[rows] - mean, weight, states)[0]
        spent = catalogue.costs[options]  # known, and so never shrunk
        usual = np.average(spent, 1, weight)
        left = errors[rows] - shift[at] + spent.sum(0) - usual.sum()
        # An option gets no credit for those that it goes with, or for who may have it.
        of_group, *of_parts = backfitted([group[rows], *options], left, weight)
        left -= of_group + sum(of_parts)
        shift += _shrunk_means(at, of_group, weight, states)[0]
        for number, option, added, cost in zip(its, options, of_parts, usual, strict=True):
            columns, earned = catalogue.parts[number].columns, left + added
            count, value = columns.stop - columns.start, option - columns.start
            overall, variance = _shrunk_means(value, earned, weight, count)
            cell = at * count + value
            own, more = _shrunk_means(cell, earned - overall[value], weight, states * count)
            tries, net = np.bincount(value, minlength=count), catalogue.costs[columns] - cost
            mine = np.where(tries > 0, overall - net + own.reshape(states, count), np.nan)
            mine += shift[:, None] / len(its)
            thin, tried = (np.tile(each, (states, 1)) for each in (tries, tries > 0))
            thin = is_thin(thin, len(rows), count) & tried
            stderr = np.sqrt(variance + more.reshape(states, count))
            stderr += penalty_where_thin(np.nan_to_num(mine), thin, tried)
            gain[:, columns], penalty[:, columns] = mine, stderr
    return OptionEffects(
        catalogue.owner[first:], gain[:, first:], np.nan_to_num(penalty[:, first:])
    )


def backfitted(factors: list[np.ndarray], y: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """What each factor adds to each row. They are fitted in turn, on what the others leave."""
    added, left = np.zeros((len(factors), len(y))), y.copy()
    for _ in range(_MOST_SWEEPS):
        before = left.copy()
        for own, level in zip(added, factors, strict=True):
            left += own
            own[:] = _shrunk_means(level, left, weight, int(level.max()) + 1)[0][level]
            left -= own
        if (left - before).std() <= _SETTLED * y.std():
            break
    return added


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
