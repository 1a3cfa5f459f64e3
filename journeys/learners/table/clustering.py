"""Chooses the table's states: the distinct feature values where they are few, else clusters."""

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans

from journeys.config import Config
from journeys.decisions.encoder import Encoder, LazyInputs
from journeys.decisions.table import Decisions
from journeys.learners.replay_buffer import change_rates
from journeys.model.q_table import States

_ALWAYS_FEW = 32  # distinct values, however few rows each has
_ROWS_A_DISTINCT_STATE = 10
_ROWS_AN_ACTION = 10  # a cluster's least size, by default
_CHANGES_OFTEN = 0.005  # of steps
_CLUSTERED_ROWS = 20_000  # the size of the sample that clusters are fitted to


def fit_states(
    decisions: Decisions, config: Config, encoder: Encoder, rng: np.random.Generator
) -> States:
    settings, inputs = config.table, decisions.inputs(encoder)
    if settings.features is None:
        everything = np.ones(len(encoder.codes), bool)
        chosen = change_rates(decisions) > _CHANGES_OFTEN
        # A price on a metric should move a few customers at a time, and not all at one stage.
        chosen = chosen if chosen.any() and not config.guardrails else everything
    else:
        everything = chosen = np.isin(config.features.names, settings.features)
    return find_states(inputs, everything, chosen, config, rng)


def find_states(
    inputs: LazyInputs,
    everything: np.ndarray,
    chosen: np.ndarray,
    config: Config,
    rng: np.random.Generator,
) -> States:
    """Over `everything` if its values are few, else over `chosen`. Both are masks of features."""
    settings, encoder = config.table, inputs.encoder
    few = min(max(_ALWAYS_FEW, len(inputs) // _ROWS_A_DISTINCT_STATE), settings.max_states)
    if states := _distinct(inputs, everything, few):
        return states

    least = settings.min_cluster_size or _ROWS_AN_ACTION * len(config.actions)
    if not (states := _distinct(inputs, chosen, settings.max_states)):
        # More data buys both finer clusters and surer values in each.
        count = min(int(1.5 * np.sqrt(len(inputs) / least)), len(inputs) // least)
        used = np.flatnonzero(chosen[encoder.owners])
        sample = inputs[rng.permutation(len(inputs))[:_CLUSTERED_ROWS]][:, used].astype(float)
        count = min(max(count, 1), settings.max_states, len(np.unique(sample, axis=0)))
        clusters = KMeans(count, n_init=1, max_iter=30, random_state=rng.integers(2**31))
        states = States(used, clusters.fit(sample).cluster_centers_)
    return _without_small(states, inputs, least)


def _distinct(inputs: LazyInputs, features: np.ndarray, most: int) -> States | None:
    """A state for each combination of these features, unless there are more than `most`."""
    group = np.zeros(len(inputs), np.int64)
    for feature in np.flatnonzero(features):
        codes, values = pd.factorize(inputs.values[:, feature], use_na_sentinel=False)
        group, groups = pd.factorize(group * len(values) + codes)
        if len(groups) > most:
            return None
    used = np.flatnonzero(features[inputs.encoder.owners])
    centres = inputs[np.unique(group, return_index=True)[1]][:, used].astype(float)
    return States(used, np.unique(centres, axis=0) if centres.size else centres)


def _without_small(states: States, inputs: LazyInputs, least: int) -> States:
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
