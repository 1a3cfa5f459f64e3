"""Events on disk, in shards by customer, and cut into runs of whole customers in time order."""

import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, pairwise
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from journeys.errors import InputError, counted, quoted
from journeys.events.kinds import Kinds
from journeys.io.ids import LEAST_RESPELT, RESPELT_CURE
from journeys.io.scratch import ScratchDirectory
from journeys.io.shuffle import KEY, Shard, SpillFile, shards_of, spill_by_key
from journeys.io.spill import Result, load, save

EVENTS, LISTED = "events", "listed"  # a shard's tables
_ROWS_AT_ONCE = 400_000  # events and scheduled decisions


@dataclass(frozen=True)
class Timelines:
    """Some customers, and all of their events in order. `who` is a position in `people`."""

    people: pd.DataFrame  # `customer`, and the listed columns, which are null for the unlisted
    events: pd.DataFrame


class Cohort(NamedTuple):
    """Timelines as they wait on disk."""

    customers: pa.Array
    listed: pa.RecordBatch  # each has `who`; a customer may be listed several times
    events: pa.RecordBatch

    def timelines(self) -> Timelines:
        row = pc.index_in(np.arange(len(self.customers)), self.listed["who"])
        people = self.listed.take(row).drop_columns("who").to_pandas()
        people = people.assign(
            customer=self.customers.to_pandas(), listed=np.asarray(row.is_valid())
        )
        # Ordering by every column makes ties independent of the order in the files.
        order = [(name, "ascending") for name in self.events.column_names]
        return Timelines(people, self.events.sort_by(order).to_pandas())


class Census(NamedTuple):
    busiest: str  # the id with most events
    busiest_events: int
    ids: int  # that have events
    listed_twice: str | None
    respelt: int  # numbers that are also there without their leading zeros
    first_respelt: str | None

    @classmethod
    def of_all(cls, parts: Sequence[Self]) -> Self:
        return min(parts, key=lambda part: (-part.busiest_events, part.busiest))._replace(
            ids=sum(part.ids for part in parts),
            listed_twice=min(filter(None, (part.listed_twice for part in parts)), default=None),
            respelt=sum(part.respelt for part in parts),
            first_respelt=min(filter(None, (part.first_respelt for part in parts)), default=None),
        )


def cut_into_runs(
    folder: Path, kinds: Kinds, rows_each: int, only_listed: bool, shard: Shard
) -> tuple[list[Path], Census]:
    """At least one. Each customer is expected to add `rows_each` rows to the result."""
    listed, events = shard.read(LISTED), shard.read(EVENTS)
    customers = pa.concat_arrays([listed["customer"], events["customer"]]).unique().sort()
    padded = customers.filter(pc.match_substring_regex(customers, "^0[0-9]+$"))
    respelt = padded.filter(pc.is_in(unpadded(padded), customers))
    if only_listed:
        customers = listed["customer"].unique().sort()
        respelt = respelt.filter(pc.is_in(unpadded(respelt), unpadded(customers)))
        events = events.filter(pc.is_in(events["customer"], customers))
    _, listed, events = run_of(customers, listed.drop_columns(KEY), events.drop_columns(KEY), kinds)

    listings, counts = (np.bincount(rows["who"], None, len(customers)) for rows in (listed, events))
    part = np.cumsum(counts + rows_each) // _ROWS_AT_ONCE
    paths = []
    for first, end in pairwise([0, *(np.flatnonzero(np.diff(part)) + 1).tolist(), len(counts)]):
        theirs = (_between(rows, first, end) for rows in (listed, events))
        run = Cohort(customers.take(np.arange(first, end)), *theirs)
        paths.append(save(folder / f"run-{uuid.uuid4().hex}", run))
    return paths, Census(
        busiest=customers[counts.argmax()].as_py() if counts.any() else "",
        busiest_events=int(counts.max(initial=0)),
        ids=int(np.count_nonzero(counts)),
        listed_twice=pc.min(customers.filter(listings > 1)).as_py(),
        respelt=len(respelt),
        first_respelt=pc.min(respelt).as_py(),
    )


def run_of(
    customers: pa.Array, listed: pa.RecordBatch, events: pa.RecordBatch, kinds: Kinds
) -> Cohort:
    """From rows that have ids and the kinds' names."""
    listed, events = _numbered(listed, customers), _numbered(events, customers)
    names = events["kind"].dictionary_encode()
    kind = kinds.codes(names.dictionary.to_pylist())[names.indices]
    return Cohort(
        customers,
        listed,
        events.set_column(events.column_names.index("kind"), "kind", pa.array(kind)),
    )


def unpadded(ids: pa.Array) -> pa.Array:
    return pc.utf8_ltrim(ids, "0")


def _numbered(rows: pa.RecordBatch, customers: pa.Array) -> pa.RecordBatch:
    """With `who` in place of the id."""
    who = pc.index_in(rows["customer"], customers).cast(pa.int64())
    return rows.drop_columns("customer").add_column(0, "who", who)


def _between(rows: pa.RecordBatch, first: int, end: int) -> pa.RecordBatch:
    who = rows["who"].to_numpy()
    theirs = np.flatnonzero((first <= who) & (who < end))
    return rows.take(theirs).set_column(0, "who", pa.array(who[theirs] - first))


def spill_by_customer(
    folder: Path, table: str, columns: Mapping[str, pa.Array | np.ndarray]
) -> SpillFile:
    ids = pa.array(columns["customer"]).dictionary_encode()
    # Ids that differ only by leading zeros share a shard, which can then tell.
    names = unpadded(ids.dictionary).to_numpy(zero_copy_only=False)
    hashes = pd.util.hash_array(names, categorize=False)
    return spill_by_key(folder, table, pa.record_batch({**columns, KEY: hashes[ids.indices]}))


class Store:
    """Runs of whole customers, each expected to add `rows_each` rows to a result."""

    def __init__(
        self,
        spill_files: Sequence[SpillFile],
        scratch: ScratchDirectory,
        kinds: Kinds,
        rows_each: int,
        only_listed: bool,
    ) -> None:
        shards, self._workers = shards_of(spill_files, scratch.workers), scratch.workers
        cut = partial(cut_into_runs, scratch.folder, kinds, rows_each, only_listed)
        paths, counts = zip(*scratch.workers(cut, shards), strict=True)
        self._paths, self.census = list(chain(*paths)), Census.of_all(counts)
        partitioned = (paths for shard in shards for paths in shard.paths.values())
        for path in {spill_file.path for spill_file in spill_files}.union(*partitioned):
            path.unlink()
        if padded := self.census.first_respelt:
            count, found_nobody = self.census.respelt, only_listed and not self.census.ids
            if count >= LEAST_RESPELT or found_nobody:
                raise InputError(
                    f"The events and customers have both {quoted(padded)} and "
                    f"{quoted(padded.lstrip('0'))} ({counted(count, 'such pair')}). {RESPELT_CURE}"
                )

    def each(self, function: Callable[[Cohort], Result]) -> Iterator[Result]:
        """At least one, in an order that depends on nothing but the rows."""
        return self._workers(lambda path: function(load(path)), self._paths)
