"""Phase 1 on the replay buffer: Q-learning or SARSA, replayed until the table stops moving."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import sparse

from journeys.config import Config
from journeys.errors import InputError
from journeys.learners.penalties import gain_stderr, is_thin, penalty_where_thin
from journeys.learners.replay_buffer import ReplayBuffer
from journeys.learners.table.option_effects import fit_option_effects
from journeys.learners.table.pooled_options import pooled_option_effects
from journeys.learners.table.pooling import noise_by_state, pooled_values
from journeys.model.q_table import States, Table

_MAX_SWEEPS = 100_000  # after these, the table is taken not to converge
_PRIOR_VISITS = 4  # how many visits' worth of the pooled variance a cell starts with


def replay(
    buffer: ReplayBuffer,
    states: States,
    config: Config,
    on_sweep: Callable[[int, float], None] = lambda sweep, change: None,
    state: np.ndarray | None = None,
) -> Table:
    """Each sweep moves every cell to the mean of its transitions' targets.

    That is the table's update with step size 1/n, taken over the whole buffer at once. `state` is
    the place of each of the buffer's states among `states`, if that is known already.
    """
    state = states.of(buffer.inputs) if state is None else state
    shape = len(states), buffer.allowed.shape[1]
    size = shape[0] * shape[1]
    cell = state[: len(buffer)] * shape[1] + buffer.action
    visits = np.bincount(cell, minlength=size).reshape(shape)
    weight = buffer.decisions.weight
    share = cell_shares(cell, buffer.propensity / weight)
    profit, valued = buffer.profit, visits > 0
    if config.table.reward == "uplift":
        untreated = np.bincount(cell, share * profit, size).reshape(shape)[:, config.default_index]
        profit = profit - untreated[state[: len(buffer)]]
        valued &= valued[:, [config.default_index]]  # with nobody untreated, uplift is unknown

    future, future_state, options = _next_states(buffer, state, valued, config.table.update)
    carry = sparse.csr_array((share * buffer.discount, (cell, future)), (size, len(options)))
    mean_profit = np.bincount(cell, share * profit, size)

    def future_values(q: np.ndarray) -> np.ndarray:
        best = np.where(options, q[future_state], -np.inf).max(1)
        return np.where(options.any(1), best, 0.0)

    q = np.zeros(shape)
    for sweep in range(_MAX_SWEEPS):
        q, before = (mean_profit + carry @ future_values(q)).reshape(shape), q
        change = np.abs(q - before).max()
        on_sweep(sweep, change)
        if change <= 1e-9 * np.abs(q).max():
            break
    else:
        raise InputError("The table does not converge at this discount. Lower `discount`.")

    errors = profit + buffer.discount * future_values(q)[future] - q.ravel()[cell]
    recent = np.bincount(cell, weight, size).reshape(shape)
    behaviour = recent / np.maximum(recent.sum(1, keepdims=True), 1e-12)
    values = np.where(valued, q, np.nan)
    if config.data.is_programme:
        noise = noise_by_state(state[: len(buffer)], errors, visits)
        squares = np.bincount(cell, share**2, size).reshape(shape)
        variance = squares * (q[valued].var() if noise is None else noise[:, None])
        values, variance = pooled_values(values, variance)
    else:
        variance = _variance_of_means(cell, share, errors, size).reshape(shape)
    penalty = gain_stderr(variance, behaviour)
    if config.data.has_log:  # where the table explores for itself, it soon fills its thin cells
        thin = is_thin(visits, visits.sum(1, keepdims=True), shape[1])
        penalty += penalty_where_thin(q, thin & valued, valued)
    effects = pooled_option_effects if config.data.is_programme else fit_option_effects
    return Table(states, values, penalty, visits, effects(buffer, state, len(states), errors))


def cell_shares(cell: np.ndarray, propensity: np.ndarray) -> np.ndarray:
    """Each transition's weight in its cell.

    A state mixes unlike customers. Without inverse propensities, an action that the log gave to
    the best of them would get the credit for who they are.
    """
    weight = 1 / np.maximum(propensity, 1e-12)
    return weight / np.bincount(cell, weight)[cell]


def _next_states(
    buffer: ReplayBuffer, state: np.ndarray, visited: np.ndarray, update: str
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Groups transitions by next state and by the actions that the target may take there.

    Returns each transition's group, and each group's state and its mask of actions.
    """
    next_state = state[buffer.next_state]
    options = buffer.allowed[buffer.next_state] & visited[next_state]
    if update == "sarsa":
        taken = options & (buffer.next_action[:, None] == np.arange(options.shape[1]))
        # A cut-off row's borrowed next action may not be open to it.
        options = np.where(taken.any(1, keepdims=True), taken, options)
    group = next_state
    for byte in np.packbits(options, axis=1).T:
        group = pd.factorize(group * 256 + byte)[0]
    first = np.empty(group.max() + 1, int)
    first[group] = np.arange(len(group))  # any member speaks for its group
    return group, next_state[first], options[first]


def _variance_of_means(
    cell: np.ndarray, share: np.ndarray, errors: np.ndarray, size: int
) -> np.ndarray:
    """A thin cell's own spread means little, so it leans on the spread of all cells."""
    effective = 1 / np.maximum(np.bincount(cell, share**2, size), 1e-12)
    effective[np.bincount(cell, minlength=size) == 0] = 1
    own = np.bincount(cell, share * errors**2, size)
    pooled = (errors**2).mean()
    spread = (effective * own + _PRIOR_VISITS * pooled) / (effective - 1 + _PRIOR_VISITS)
    return spread / effective
