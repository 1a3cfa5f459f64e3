"""Chooses the table's states: the distinct feature values where they are few, else clusters."""

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans

from journeys.config import Config
from journeys.data.decisions import Decisions
from journeys.data.encoder import Encoder
from journeys.learn.buffer import change_rates
from journeys.model.table import States

_ALWAYS_FEW = 32  # distinct values, however few rows each has
_ROWS_A_DISTINCT_STATE = 10
_ROWS_AN_ACTION = 10  # a cluster's least size, by default
_CHANGES_OFTEN = 0.005  # of steps
_CLUSTERED_ROWS = 20_000


def fit_states(
    decisions: Decisions, config: Config, encoder: Encoder, rng: np.random.Generator
) -> States:
    settings, names = config.table, config.features.names
    inputs = encoder.encode(decisions.values)
    if settings.features is None:
        used = np.arange(len(encoder.owners))
        chosen = change_rates(decisions) > _CHANGES_OFTEN
        chosen = chosen if chosen.any() else ~chosen
    else:
        chosen = np.isin(names, settings.features)
        used = np.flatnonzero(chosen[encoder.owners])
    few = min(max(_ALWAYS_FEW, len(inputs) // _ROWS_A_DISTINCT_STATE), settings.max_states)
    if (centres := _distinct(inputs[:, used], few)) is not None:
        return States(used, centres)

    used = np.flatnonzero(chosen[encoder.owners])
    least = settings.min_cluster_size or _ROWS_AN_ACTION * len(config.actions)
    if (centres := _distinct(inputs[:, used], settings.max_states)) is None:
        # More data buys both finer clusters and surer values in each.
        count = min(int(1.5 * np.sqrt(len(inputs) / least)), len(inputs) // least)
        sample = inputs[rng.permutation(len(inputs))[:_CLUSTERED_ROWS]][:, used].astype(float)
        count = min(max(count, 1), settings.max_states, len(np.unique(sample, axis=0)))
        clusters = KMeans(count, n_init=1, max_iter=30, random_state=rng.integers(2**31))
        centres = clusters.fit(sample).cluster_centers_
    return _without_small(States(used, centres), inputs, least)


def _distinct(points: np.ndarray, most: int) -> np.ndarray | None:
    """The distinct rows in sorted order, or None if there are more than `most`."""
    group = np.zeros(len(points), np.int64)
    for column in points.T:
        codes, values = pd.factorize(column)
        group, groups = pd.factorize(group * len(values) + codes)
        if len(groups) > most:
            return None
    centres = points[np.unique(group, return_index=True)[1]].astype(float)
    return centres[np.lexsort(centres.T[::-1])] if centres.size else centres


def _without_small(states: States, inputs: np.ndarray, least: int) -> States:
    """Gives the smallest state's rows to their next nearest states, until none is small."""
    state = states.of(inputs)
    while len(states) > 1:
        sizes = np.bincount(state, minlength=len(states))
        smallest = sizes.argmin()
        if sizes[smallest] >= least:
            break
        states = States(states.inputs, np.delete(states.centres, smallest, axis=0))
        homeless = state == smallest
        state -= state > smallest
        state[homeless] = states.of(inputs[homeless])
    return states
