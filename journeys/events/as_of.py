"""Features for scoring: the customers' history as of one moment."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from journeys.config import DAY, Config, microseconds
from journeys.errors import InputError
from journeys.events.clock import LONG_AGO, Clock
from journeys.events.history import derive
from journeys.events.kinds import Kinds
from journeys.events.load import EventReader, Loader
from journeys.events.repeats import without_repeats
from journeys.events.runs import running_features
from journeys.events.sent_parts import options_of
from journeys.events.timelines import Cohort, run_of
from journeys.io.files import Events
from journeys.io.locator import Locator
from journeys.io.scratch import ScratchDirectory
from journeys.io.shuffle import SpillFile, in_order, spill_in_order
from journeys.io.times import Moment

_FEWEST_MATCHED = 0.01  # of the customers, and
_SURE = 5  # of those: fewer may just be new


class AsOf(NamedTuple):
    features: dict[str, pd.Series]
    ended: np.ndarray
    has_events: np.ndarray
    last_send: np.ndarray  # its time, or LONG_AGO
    sends: pd.Series  # lists of (time, the action's position or -1, *its options), or None
    days_stale: float  # from the latest event of any customer to the moment


def histories_as_of(
    config: Config,
    batches: Iterable[pd.Categorical],
    events: Events,
    at: Moment,
    scratch: ScratchDirectory,
    reach: int = 0,
) -> Iterator[AsOf]:
    """For each batch of ids, which may repeat, an entry for each. The events are read once.

    Sends are given as far back as `reach`.
    """
    moment = Clock.of(config.data).moment(at, "--at")
    loader, sizes = Loader(config, scratch, moment), list[int]()
    for ids in batches:
        customers = pa.array(ids.to_numpy(object), pa.string())
        loader.list_customers({"customer": customers, "row": sum(sizes) + np.arange(len(ids))})
        sizes.append(len(ids))
    loader.load_events(Locator(stored=config.data.database).events(events, config.data))
    loader.refuse_leaking_dates(np.array([moment]))
    if not loader.tally["events"] and loader.tally["after_until"]:
        raise InputError(f"--at: every event comes at or after {at}. Give a later time.")
    listed = sum(sizes)
    answer = partial(_answer, config, loader.kinds, moment, reach, scratch.folder, listed)
    store = loader.sorted(rows_each=1)
    if loader.tally["events"] and store.census.ids < _FEWEST_MATCHED * listed and listed >= _SURE:
        raise InputError(
            f"Only {store.census.ids:,} of the {listed:,} customers have an event before --at, so "
            "the events seem to use other ids. Export both with the same ids. If these customers "
            "are all new, add their sign-ups to the events, or give the header alone."
        )
    spill_files = list(store.each(answer))
    for found in in_order(spill_files, scratch.workers, sizes):
        yield _as_of(found, config, reach, max(moment - loader.latest, 0) / DAY)


def history_as_of(config: Config, customer: str, events: Events, at: Moment, reach: int) -> AsOf:
    """One customer's, with no working folder. The events are all theirs."""
    moment = Clock.of(config.data).moment(at, "at")
    reader = EventReader(config, moment)
    reader.load_events(Locator(stored=config.data.database).events(events, config.data))
    reader.refuse_leaking_dates(np.array([moment]))
    if not reader.tally["events"] and reader.tally["after_until"]:
        raise InputError(
            f"every event comes at or after the decision, at {at}. Correct their times, or leave "
            "them out of the list."
        )
    rows = pa.concat_batches(reader.batches)
    ids = rows["customer"][:1] if len(rows) else pa.array([customer], pa.string())
    run = run_of(ids, pa.record_batch({"customer": ids}), rows, reader.kinds)
    found = _derived(config, reader.kinds, moment, reach, run)
    return _as_of(found, config, reach, max(moment - reader.latest, 0) / DAY)


def _as_of(found: pa.RecordBatch, config: Config, reach: int, days_stale: float) -> AsOf:
    sends = pd.Series(found["sends"].to_pylist() if reach else [None] * len(found), dtype=object)
    found = found.drop_columns("sends")
    *features, ended, has_events, last_send = (column for _, column in found.to_pandas().items())
    return AsOf(
        dict(zip([*config.features.derived, *config.features.running], features, strict=True)),
        ended.to_numpy(bool),
        has_events.to_numpy(bool),
        last_send.to_numpy(np.int64),
        sends,
        days_stale,
    )


def _answer(
    config: Config, kinds: Kinds, moment: int, reach: int, folder: Path, listed: int, run: Cohort
) -> SpillFile:
    found = _derived(config, kinds, moment, reach, run).take(run.listed["who"])
    return spill_in_order(folder, found, run.listed["row"].to_numpy(), listed)


def _derived(config: Config, kinds: Kinds, moment: int, reach: int, run: Cohort) -> pa.RecordBatch:
    """What `AsOf` holds, for each of the run's customers."""
    timelines = run.timelines()
    who = np.arange(len(timelines.people))
    past = without_repeats(timelines.events)
    asked = config, kinds, past, who, np.full(len(who), moment)
    features = derive(*asked) | running_features(*asked)[0]
    columns = {}
    for position, name in enumerate([*config.features.derived, *config.features.running]):
        kind = pa.string() if features[name].dtype == object else None
        columns[f"feature_{position}"] = pa.array(features[name], kind, from_pandas=True)
    endings = past[past.kind.isin(kinds.codes(config.data.endings))]
    if restart := config.policy.restart_after:
        endings = endings[endings.time > moment - microseconds(restart)]
    columns["ended"] = np.isin(who, endings.who)
    sends = past[past.kind.isin(kinds.codes(config.data.sends))]
    columns["sends"] = _sends_since(moment - reach, config, sends, len(who))
    last_send = np.full(len(who), LONG_AGO)
    np.maximum.at(last_send, sends.who.to_numpy(), sends.time.to_numpy())
    return pa.record_batch(columns | {"has_events": np.isin(who, past.who), "last_send": last_send})


def _sends_since(start: int, config: Config, sends: pd.DataFrame, customers: int) -> pa.Array:
    sends = sends[(sends.time > start) & (sends.action != config.default_index)]
    cells = np.column_stack([sends.time, np.maximum(sends.action, -1), options_of(config, sends)])
    starts = np.searchsorted(sends.who, np.arange(customers + 1)).astype(np.int32)
    each = pa.FixedSizeListArray.from_arrays(cells.astype(np.int64).ravel(), cells.shape[1])
    return pa.ListArray.from_arrays(starts, each)
