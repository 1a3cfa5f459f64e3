"""Features for scoring: the customers' history as of one moment."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from journeys.cluster import Workers, here
from journeys.config import DAY, Config
from journeys.data.events.clock import Clock
from journeys.data.events.history import derive, without_repeats
from journeys.data.events.kinds import Kinds
from journeys.data.events.load import Loader
from journeys.data.events.periods import ending_times
from journeys.data.events.prepare import Events, as_tables
from journeys.data.events.store import Timelines, open_store
from journeys.errors import InputError

Moment = str | float | datetime


class AsOf(NamedTuple):
    features: dict[str, pd.Series]
    ended: np.ndarray
    days_stale: float  # from the latest event of any customer to the moment


def history_as_of(config: Config, ids: pd.Categorical, events: Events, at: Moment) -> AsOf:
    """One entry for each id, in order."""
    [history] = histories_as_of(config, [ids], events, at)
    return history


def histories_as_of(
    config: Config,
    batches: Iterable[pd.Categorical],
    events: Events,
    at: Moment,
    workers: Workers = here,
) -> Iterator[AsOf]:
    """`history_as_of` for each batch of ids. The events are read once, and wait on disk."""
    moment = Clock.of(config.data).moment(at, "--at")
    with open_store() as store:
        loader = Loader(config, store, scoring_at=moment)
        sizes = store.ask_about(pa.array(ids.to_numpy(object), pa.string()) for ids in batches)
        loader.load_events(as_tables(events))
        loader.refuse_leaking_dates(np.array([moment]))
        if not loader.tally["events"] and loader.tally["after_until"]:
            raise InputError(f"--at: every event comes at or after {at}. Give a later time.")
        runs = store.timelines(rows_each=1, only_listed=True)
        found = workers(partial(_features, config, loader.kinds, moment), runs)
        for table in store.answers(found, sizes):
            *features, ended = (table[name] for name in table)
            yield AsOf(
                dict(zip(config.features.derived, features, strict=True)),
                ended.to_numpy(bool),
                max(moment - loader.latest, 0) / DAY,
            )


def _features(config: Config, kinds: Kinds, moment: int, timelines: Timelines) -> pa.Table:
    """`customer`, each derived feature under a fixed name, and `ended`."""
    who = np.arange(len(timelines.people))
    past = without_repeats(timelines.events)
    features = derive(config, kinds, past, who, np.full(len(who), moment))
    columns = {"customer": pa.array(timelines.people.customer, pa.string())}
    for position, name in enumerate(config.features.derived):
        kind = pa.string() if features[name].dtype == object else None
        columns[f"feature_{position}"] = pa.array(features[name], kind, from_pandas=True)
    return pa.table(columns | {"ended": ending_times(config, kinds, timelines) < moment})
