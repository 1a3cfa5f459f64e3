"""Reads a table's customers, and deals them into shards by a hash of their id.

The shards depend on nothing but the set of customers: not on their order, nor on who does the work.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import fields
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from journeys.data.ids import refuse_totals
from journeys.data.parts import OnDisk, collect, deal, save
from journeys.data.sheet import Sheet
from journeys.data.stream import Stream, rows_at_once
from journeys.data.workplace import Workplace
from journeys.decide.identity import BUCKETS, buckets_of, planned_id, read_ids
from journeys.decide.programme import Candidates, Programme

SHARD_ROWS = 25_000  # about as many as are written in one turn at the ledger


class Batch(NamedTuple):
    sheet: Sheet
    ended: np.ndarray
    spellings: list[str] | None  # the ids as the ledger has them, if it has any of its own


class Shard(NamedTuple):
    batch: np.ndarray  # where each customer was in the table
    row: np.ndarray
    candidates: Candidates


def make_shards(
    programme: Programme,
    stream: Stream,
    batches: Iterable[Batch],
    column: str,
    moment: int,
    place: Workplace,
) -> tuple[OnDisk[Shard], Counter[str]]:
    """Also counts unseen values. `batches` are the stream's.

    Any bad row is refused here, before the ledger is touched.
    """
    folder, workers = place
    size = min(SHARD_ROWS, rows_at_once(programme.config) // 4)
    count = min(max(-(-sum(stream.sizes) // size), 1), BUCKETS)
    dealt, unseen = [], Counter[str]()
    read = partial(_read, programme, column, moment, folder, count)
    for path, counts in workers(read, enumerate(batches)):
        dealt.append(path)
        unseen.update(counts)
    paths, repeats = zip(*workers(partial(_gather, folder, dealt), range(count)), strict=True)
    if repeat := min(filter(None, repeats), default=None):
        sheet = next(islice(stream, repeat[0], None))
        problem = "is on an earlier row too, and would be sent to twice. Keep one row a customer."
        sheet.refuse(np.arange(sheet.rows) == repeat[1], column, problem)
    for path in dealt:
        path.unlink()
    return OnDisk(paths, workers), unseen


def _read(
    programme: Programme,
    column: str,
    moment: int,
    folder: Path,
    shards: int,
    batch: tuple[int, Batch],
) -> tuple[Path, dict[str, float]]:
    number, (sheet, ended, spellings) = batch
    refuse_totals(sheet, column)
    customers = spellings or read_ids(sheet, column)
    ids = [planned_id(customer, moment) for customer in customers]
    candidates = programme.read(sheet, customers, ids)
    candidates.consented[ended] = False
    for allowed in (candidates.eligible, candidates.consented):
        allowed[:, programme.config.default_index] = True
    columns = [np.full(sheet.rows, number), np.arange(sheet.rows)]
    columns += [getattr(candidates, field.name) for field in fields(candidates)]
    shard = buckets_of(customers) * shards // BUCKETS
    path = deal(folder / f"batch-{number}", columns, shard, shards)
    return path, programme.model.encoder.unseen(candidates.values)


def _gather(folder: Path, dealt: list[Path], number: int) -> tuple[Path, tuple[int, int] | None]:
    """Also the batch and row of its first repeated customer, who can be in no other shard."""
    batch, row, *columns = collect(dealt, number)
    shard = Shard(batch, row, Candidates(*columns))
    again = np.flatnonzero(pd.Index(shard.candidates.customers, object).duplicated())
    repeat = (int(batch[again[0]]), int(row[again[0]])) if len(again) else None
    return save(folder / f"shard-{number}", shard), repeat
