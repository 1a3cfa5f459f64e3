"""Scores a file of any size, a batch at a time."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from journeys.config import Reading
from journeys.io.files import Events, Table
from journeys.io.ids import check_ids, id_column
from journeys.io.output import OutputPlace, write_table
from journeys.io.raw_table import RawTable
from journeys.io.scratch import ScratchDirectory, scratch_directory
from journeys.io.stream import Stream
from journeys.io.times import Moment
from journeys.model.event_features import with_histories
from journeys.model.scorer import Scorer


def score_into(
    out: OutputPlace,
    scorer: Scorer,
    customers: Table,
    reading: Reading,
    events: Events | None = None,
    at: Moment | None = None,
    cluster: str | None = None,
    id_required: str | None = None,
    chosen: Counter[tuple[str, ...]] | None = None,
) -> tuple[int, list[str]]:
    """Returns the number of rows, and notes on what the input may have got wrong.

    It counts into `chosen` the actions and values that it gave, by the catalogue's keys.
    """
    if not id_required:  # `customer` may have been exported as `Customer Id`
        longer = [f"{name}_id" for name in scorer.ids]
        unused = [name for name in longer if name not in scorer.model.config.state_columns]
        scorer = Scorer(scorer.model, list(dict.fromkeys([*scorer.ids, *unused])))
    config, spec = scorer.model.config, scorer.column_spec(events, at)
    if id_required:
        spec = replace(spec, required={**spec.required, id_required: "--customer"})
    notes: list[str] = []
    unseen: Counter[str] = Counter()

    def tables(scratch: ScratchDirectory) -> Iterator[pd.DataFrame]:
        stream = Stream(customers, spec, reading, config, keep_empty=True)
        column = id_column(stream.examples, scorer.ids)
        batches = with_histories(config, scorer.ids, stream, events, at, notes, scratch)
        for scores, counts in scratch.workers(partial(_score, scorer), batches):
            unseen.update(counts)
            if chosen is not None:
                chosen.update(_counted(scores, scorer.catalogue.part_names))
            if column:
                scores[column] = stream.as_written(column, scores[column])
            yield scores

    with scratch_directory(out, cluster) as scratch:
        rows = write_table(tables(scratch), out)
    return rows, notes + scorer.notes_on(unseen, rows)


def _counted(scores: pd.DataFrame, parts: list[str]) -> dict[tuple[str, ...], int]:
    return {
        (action, *names, *value): count
        for names in ([], *([part] for part in parts))
        for (action, *value), count in scores.value_counts(["action", *names]).items()
    }


def _score(
    scorer: Scorer, batch: tuple[RawTable, np.ndarray]
) -> tuple[pd.DataFrame, dict[str, float]]:
    if column := id_column(batch[0], scorer.ids):
        check_ids(batch[0], column)
    return scorer.score_raw_table(*batch)
