"""Features for scoring: the customers' history as of one moment."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from journeys.config import DAY, Config
from journeys.data.events.clock import Clock
from journeys.data.events.history import derive
from journeys.data.events.kinds import Kinds
from journeys.data.events.load import Loader
from journeys.data.events.periods import ending_times
from journeys.data.events.prepare import Events, as_tables
from journeys.data.events.repeats import without_repeats
from journeys.data.events.timelines import Run
from journeys.data.shuffle import KEY, Pile, in_order, pile_up
from journeys.data.workplace import Workplace
from journeys.errors import InputError

Moment = str | float | datetime


class AsOf(NamedTuple):
    features: dict[str, pd.Series]
    ended: np.ndarray
    has_events: np.ndarray
    days_stale: float  # from the latest event of any customer to the moment


def histories_as_of(
    config: Config, batches: Iterable[pd.Categorical], events: Events, at: Moment, place: Workplace
) -> Iterator[AsOf]:
    """For each batch of ids, which may repeat, an entry for each. The events are read once."""
    moment = Clock.of(config.data).moment(at, "--at")
    loader, sizes = Loader(config, place, moment), list[int]()
    for ids in batches:
        customers = pa.array(ids.to_numpy(object), pa.string())
        loader.list_customers({"customer": customers, "row": sum(sizes) + np.arange(len(ids))})
        sizes.append(len(ids))
    loader.load_events(as_tables(events))
    loader.refuse_leaking_dates(np.array([moment]))
    if not loader.tally["events"] and loader.tally["after_until"]:
        raise InputError(f"--at: every event comes at or after {at}. Give a later time.")
    spacing = (2**64 - 1) // (sum(sizes) + 1)  # spreads the rows' numbers over all keys
    answer = partial(_answer, config, loader.kinds, moment, place.folder, spacing)
    piles = list(loader.sorted(rows_each=1).each(answer))
    for found in in_order(piles, place.workers, sizes):
        *features, ended, has_events = (column for _, column in found.to_pandas().items())
        yield AsOf(
            dict(zip(config.features.derived, features, strict=True)),
            ended.to_numpy(bool),
            has_events.to_numpy(bool),
            max(moment - loader.latest, 0) / DAY,
        )


def _answer(
    config: Config, kinds: Kinds, moment: int, folder: Path, spacing: int, run: Run
) -> Pile:
    """What `AsOf` holds, under a key that rises with the row that asked."""
    timelines = run.timelines()
    who = np.arange(len(timelines.people))
    past = without_repeats(timelines.events)
    features = derive(config, kinds, past, who, np.full(len(who), moment))
    columns = {}
    for position, name in enumerate(config.features.derived):
        kind = pa.string() if features[name].dtype == object else None
        columns[f"feature_{position}"] = pa.array(features[name], kind, from_pandas=True)
    columns["ended"] = ending_times(config, kinds, timelines) < moment
    found = pa.record_batch(columns | {"has_events": np.isin(who, past.who)})
    key = run.listed["row"].to_numpy().astype(np.uint64) * np.uint64(spacing)
    return pile_up(
        folder, "answers", found.take(run.listed["who"]).append_column(KEY, pa.array(key))
    )
