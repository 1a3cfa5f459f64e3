"""Reads a table's customers, and partitions them into shards by a hash of their id.

The shards depend on nothing but the set of customers: not on their order, nor on who does the work.
"""

from collections import Counter
from collections.abc import Iterable
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from journeys.io.ids import refuse_totals
from journeys.io.raw_table import RawTable
from journeys.io.scratch import ScratchDirectory
from journeys.io.shuffle import collect, write_partitions
from journeys.io.spill import OnDisk, save
from journeys.io.stream import Stream, rows_at_once
from journeys.serving.decision_maker import Candidates, Programme
from journeys.serving.hashing import BUCKETS, buckets_of, planned_id, read_ids

SHARD_ROWS = 25_000  # about as many as are written in one turn at the ledger


class PlanBatch(NamedTuple):
    raw: RawTable
    ended: np.ndarray
    spellings: list[str] | None  # the ids as the ledger has them, if it has any of its own


class PlanShard(NamedTuple):
    row: np.ndarray  # where each customer was in the table
    candidates: Candidates


def make_shards(
    programme: Programme,
    stream: Stream,
    batches: Iterable[PlanBatch],
    column: str,
    moment: int,
    scratch: ScratchDirectory,
) -> tuple[OnDisk[PlanShard], Counter[str]]:
    """Also counts unseen values. `batches` are the stream's.

    Any bad row is refused here, before the ledger is touched.
    """
    folder, workers = scratch
    size = min(SHARD_ROWS, rows_at_once(programme.config, programme.variants.width) // 4)
    count = min(max(-(-sum(stream.sizes) // size), 1), BUCKETS)
    partitioned, unseen = [], Counter[str]()
    read = partial(_read, programme, column, moment, folder, count)
    starts = list(accumulate(stream.sizes[:-1], initial=0))
    for path, counts in workers(read, zip(starts, batches, strict=True)):
        partitioned.append(path)
        unseen.update(counts)
    paths, repeats = zip(*workers(partial(_gather, folder, partitioned), range(count)), strict=True)
    if repeat := min(filter(None, repeats), default=None):
        problem = "is on an earlier row too, and would be sent to twice. Keep one row a customer."
        for start, raw in zip(starts, stream, strict=True):
            raw.refuse(start + np.arange(raw.rows) == repeat, column, problem)
    for path in partitioned:
        path.unlink()
    return OnDisk(paths, workers), unseen


def _read(
    programme: Programme,
    column: str,
    moment: int,
    folder: Path,
    shards: int,
    batch: tuple[int, PlanBatch],
) -> tuple[Path, dict[str, float]]:
    start, (raw, ended, spellings) = batch
    refuse_totals(raw, column)
    customers = spellings or read_ids(raw, column)
    ids = [planned_id(customer, moment) for customer in customers]
    candidates = programme.read(raw, customers, ids)
    candidates.consented[ended] = False
    for allowed in (candidates.eligible, candidates.consented):
        allowed[:, programme.variants.default] = True
    columns = [start + np.arange(raw.rows), *vars(candidates).values()]
    shard = buckets_of(customers) * shards // BUCKETS
    path = write_partitions(
        folder, lambda rows: [column[rows] for column in columns], shard, shards
    )
    return path, programme.model.encoder.unseen(candidates.values)


def _gather(folder: Path, partitioned: list[Path], number: int) -> tuple[Path, int | None]:
    """Also the row of its first repeated customer, who can be in no other shard."""
    pieces = collect(partitioned, range(number, number + 1))
    row, *columns = map(np.concatenate, zip(*pieces, strict=True))
    shard = PlanShard(row, Candidates(*columns))
    again = row[pd.Index(shard.candidates.customers, object).duplicated()]
    return save(folder / f"shard-{number}", shard), min(again, default=None)
