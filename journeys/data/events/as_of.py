"""Features for scoring: the customers' history as of one moment."""

from datetime import datetime
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from journeys.config import DAY, Config
from journeys.data.events.clock import Clock
from journeys.data.events.history import derive, without_repeats
from journeys.data.events.load import Loader
from journeys.data.events.periods import ending_times
from journeys.data.events.prepare import Events, as_tables
from journeys.data.events.store import open_store
from journeys.errors import InputError

Moment = str | float | datetime


class AsOf(NamedTuple):
    features: dict[str, pd.Series]
    ended: np.ndarray
    days_stale: float  # from the latest event of any customer to the moment


def history_as_of(config: Config, ids: pd.Categorical, events: Events, at: Moment) -> AsOf:
    """One entry for each id, in order."""
    moment = Clock.of(config.data).moment(at, "--at")
    with open_store() as store:
        loader = Loader(config, store, scoring_at=moment)
        loader.list_customers(pa.array(ids.categories.to_numpy(object), pa.string()))
        loader.load_events(as_tables(events))
        loader.refuse_leaking_dates(np.array([moment]))
        if not loader.tally["events"] and loader.tally["after_until"]:
            raise InputError(f"--at: every event comes at or after {at}. Give a later time.")
        parts = []
        for timelines in store.timelines(rows_each=1, only_listed=True):
            who = np.arange(len(timelines.people))
            past = without_repeats(timelines.events)
            features = derive(config, loader.kinds, past, who, np.full(len(who), moment))
            features["ended"] = ending_times(config, loader.kinds, timelines) < moment
            parts.append(pd.DataFrame(features, timelines.people.customer))
    table = pd.concat(parts).reindex(ids.categories).iloc[ids.codes]
    ended = table.pop("ended").to_numpy(bool)
    return AsOf(dict(table.items()), ended, max(moment - loader.latest, 0) / DAY)
