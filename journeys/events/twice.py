"""Refuses an export that is given for two of the config's files, since it would count twice."""

from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

import pandas as pd

from journeys.config import Data
from journeys.config.events import EventSource
from journeys.errors import InputError
from journeys.io.buckets import BucketPath
from journeys.io.files import Table, copies_among
from journeys.io.listing import files_of
from journeys.io.sql.query import Query


def refuse_exports_given_twice(data: Data, tables: Sequence[Table]) -> None:
    """One file may still give two kinds of event, as by the columns `sent_at` and `opened_at`."""
    paths = list(map(_files, tables))
    for one, other in combinations(range(len(tables)), 2):
        first, second = data.events[one], data.events[other]
        if (first.time or data.time) != (second.time or data.time):
            continue
        twice: Sequence[Path | str] = []
        if first.kind == second.kind or Path(first.file) != Path(second.file):
            earlier = {path.resolve() for path in paths[one]}
            twice = [path for path in paths[other] if path.resolve() in earlier]
        if not twice and not data.event_id and _meaning(first, data) == _meaning(second, data):
            ours, theirs = tables[one], tables[other]
            if isinstance(ours, pd.DataFrame):
                twice = ["a DataFrame"] * bool(len(ours) and ours.equals(theirs))
            elif isinstance(ours, Query) and isinstance(theirs, Query):
                twice = [theirs.file] * ours.has_the_rows_of(theirs)
            elif paths[other]:
                # Copies within one folder or glob are read once.
                reading = second.within(data)
                copies = set(copies_among([*paths[one], *paths[other]], reading)) - {*paths[one]}
                twice = sorted(copies and copies - set(copies_among(paths[other], reading)))
        if twice:
            table, name = tables[other], str(twice[0])
            name = table.named(name) if isinstance(table, BucketPath) else name
            raise InputError(
                f"data.events: {name} would count twice, since its rows are given both for "
                f"{first.file} and for {second.file}. Give each export once."
            )


def _files(table: Table) -> list[Path]:
    if isinstance(table, Path):
        return files_of(table)
    if isinstance(table, Query):
        return [table.file]
    return table.files if isinstance(table, BucketPath) else []


def _meaning(source: EventSource, data: Data) -> tuple[object, ...]:
    roles = (
        getattr(source, key) or getattr(data, key) for key in ("customer", "action", "encoding")
    )
    return source.kind or source.event or data.event, source.columns, *roles
