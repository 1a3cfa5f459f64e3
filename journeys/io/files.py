"""The one place that reads a table, whatever its format: whole, or in batches."""

import zipfile
import zlib
from collections import deque
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeAlias, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa

from journeys.cluster import Workers, here
from journeys.config import Reading
from journeys.errors import InputError
from journeys.io.buckets import BucketPath
from journeys.io.column_spec import ColumnSpec
from journeys.io.copies import Copies
from journeys.io.delimited import read_delimited
from journeys.io.formats import read_frame, read_parquet
from journeys.io.json_lines import read_json_lines
from journeys.io.listing import extension, files_of, format_of, partitions
from journeys.io.raw_table import Ambiguous, Batch, RawTable
from journeys.io.sql.query import Query
from journeys.io.workbook import read_excel

Table: TypeAlias = Path | BucketPath | Query | pd.DataFrame
"""A file, a folder of files or a glob, here or in a bucket; a query's result; or a DataFrame."""
Events: TypeAlias = Table | str | Sequence[Table | str]
"""One table, or one for each of the config's files of events."""
Result = TypeVar("Result")

_READERS = {
    "delimited": read_delimited,
    "parquet": read_parquet,
    "json": read_json_lines,
    "excel": read_excel,
}
_DATABASES = {"sqlite": (0, b"SQLite format 3\0"), "duckdb": (8, b"DUCK")}  # how their files start


def read_raw_table(
    table: Table, spec: ColumnSpec, reading: Reading, keep_empty: bool = False
) -> RawTable:
    """With `keep_empty`, empty rows stay unless an optional column, such as an id, is there."""
    return joined(list(read_batches(table, spec, reading, keep_empty)), table)


def joined(raw_tables: Sequence[RawTable], table: Table) -> RawTable:
    """Batches of the table as one raw table, each row still knowing its place."""
    first, starts = raw_tables[0], np.cumsum([0] + [raw.rows for raw in raw_tables])
    one_file = len({raw.source for raw in raw_tables}) == 1
    places = [(raw.source, raw.locate) for raw in raw_tables]

    def locate(row: int) -> str:
        part = np.searchsorted(starts, row, "right") - 1
        source, within = places[part][0], places[part][1](row - starts[part])
        return within if one_file else f"{Path(source).name}, {within}"

    for raw in raw_tables:
        if odd := first.columns.keys() ^ raw.columns.keys():
            raise InputError(
                f"Only one of {first.source} and {raw.source} has the column {min(odd)!r}. "
                "Give all the files the same columns."
            )
    return replace(
        first,
        columns={
            name: pd.concat([raw.columns[name] for raw in raw_tables], ignore_index=True)
            for name in first.columns
        },
        rows=int(starts[-1]),
        source=first.source if one_file else str(table),
        locate=locate,
        decimal_commas_likely=any(raw.decimal_commas_likely for raw in raw_tables),
        is_delimited=any(raw.is_delimited for raw in raw_tables),
        unread_tabs=list(dict.fromkeys(tab for raw in raw_tables for tab in raw.unread_tabs)),
        empty_rows=sum(raw.empty_rows for raw in raw_tables),
    )


def map_batches(
    table: Table,
    spec: ColumnSpec,
    reading: Reading,
    cast: Callable[[RawTable], Result],
    workers: Workers = here,
) -> Iterator[Result]:
    """A batch that leaves a format in doubt waits until the others have had their say.

    Workers run ahead on what is settled so far. Where that has since changed, or they met a
    fault, the batch is cast again here, so the result is that of one pass in order.
    """
    settled: dict[str, str] = {}
    sent: deque[RawTable] = deque()
    waiting = set()

    def raw_tables(numbers: Container[int] | None) -> Iterator[RawTable]:
        for number, raw in enumerate(read_batches(table, spec, reading)):
            if numbers is None or number in numbers:
                sent.append(replace(raw, settled=dict(settled)))
                yield sent[-1]

    def confirmed(attempt: tuple[Result, dict[str, str]] | None) -> Result:
        raw = sent.popleft()
        if attempt is None or raw.settled != settled:
            return cast(replace(raw, settled=settled))
        settled.update(attempt[1])
        return attempt[0]

    for number, attempt in enumerate(workers(partial(_attempt, cast), raw_tables(None))):
        try:
            yield confirmed(attempt)
        except Ambiguous:
            waiting.add(number)
    if waiting:
        yield from map(confirmed, workers(partial(_attempt, cast), raw_tables(waiting)))


def _attempt(
    cast: Callable[[RawTable], Result], raw: RawTable
) -> tuple[Result, dict[str, str]] | None:
    settled = dict(raw.settled)
    with suppress(InputError):
        return cast(replace(raw, settled=settled)), settled
    return None


def read_batches(
    table: Table, spec: ColumnSpec, reading: Reading, keep_empty: bool = False
) -> Iterator[RawTable]:
    """At least one raw table, which may have no rows."""
    if isinstance(table, pd.DataFrame):
        batches = read_frame(table, spec)
    elif isinstance(table, Query):
        batches = table.read(spec)
    elif isinstance(table, BucketPath):
        batches = _read_from_bucket(table, spec, reading)
    else:
        batches = _read_each_once(files_of(table), spec, reading)
    for raw, empty in batches:
        raw = replace(raw, reading=reading, number_columns=spec.numbers)
        if not keep_empty or any(name in raw.columns for name in spec.optional):
            raw = replace(raw.take(~empty), empty_rows=int(empty.sum()))
        yield raw


def copies_among(paths: Sequence[Path], reading: Reading) -> list[Path]:
    """Those that hold the same rows as an earlier one."""
    read = partial(_read, spec=ColumnSpec({}, everything=True), reading=reading)
    copies, found = Copies(paths, read), []
    for path in paths:
        with suppress(InputError):  # if the fault matters, reading the file will tell
            if (first := next(read(path))).raw.rows and copies.is_copy(path, first):
                found.append(path)
    return found


def _read_from_bucket(table: BucketPath, spec: ColumnSpec, reading: Reading) -> Iterator[Batch]:
    with table.naming():
        for raw, empty in _read_each_once(table.files, spec, reading):
            locate = partial(table.keeping_files, raw.locate)
            yield Batch(replace(raw, source=table.named(raw.source), locate=locate), empty)


def _read_each_once(paths: Sequence[Path], spec: ColumnSpec, reading: Reading) -> Iterator[Batch]:
    copies = Copies(paths, partial(_read, spec=ColumnSpec({}, everything=True), reading=reading))
    for path in paths:
        batches = _read(path, spec, reading)
        first = next(batches)
        if not copies.is_copy(path, first):
            yield first
            del first
            yield from batches


def _read(path: Path, spec: ColumnSpec, reading: Reading) -> Iterator[Batch]:
    if (kind := extension(path)) in (".xls", ".zip", ".ods", ".xz"):
        raise InputError(f"{path}: {kind} files are not read. Save it as CSV, Parquet or .xlsx.")
    if kind == ".sql":
        raise InputError(f"{path}: a query is run only from one local file. Give its own path.")
    in_path = _partitions(path, spec)
    required = {name: key for name, key in spec.required.items() if name not in in_path}
    in_file = replace(spec, required=required, optional=[*spec.optional, *in_path])
    try:
        if path.stat().st_size == 0:
            raise InputError(f"{path} is empty. Export it again, with a header and its rows.")
        _refuse_database(path)
        for raw, empty in _READERS[format_of(path) or "delimited"](path, in_file, reading):
            fixed = {name: pd.Series(text, range(raw.rows), str) for name, text in in_path.items()}
            yield Batch(replace(raw, columns=fixed | dict(raw.columns)), empty)
    except UnicodeError:
        raise InputError(
            f"{path} is not {reading.codec} text, or holds NUL characters. Save it as UTF-8, or "
            "name its encoding, such as cp1252 or utf-16, in --encoding where the command has it, "
            "else in `data.encoding`."
        ) from None
    except (OSError, pa.ArrowException, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{path} cannot be read ({error}). Export it again, with the extension of its format."
        ) from None


def _refuse_database(path: Path) -> None:
    with path.open("rb") as file:
        start = file.read(20)
    for system, (at, mark) in _DATABASES.items():
        if start.startswith(mark, at) and b"\0" in start:
            raise InputError(
                f"{path} is a database, and not one table. Save a query such as `SELECT * FROM "
                "customers` in a .sql file, give that in its place, and name the database in "
                f"--database or `data.database`, as {system}:///{path}"
            )


def _partitions(path: Path, spec: ColumnSpec) -> dict[str, str]:
    pairs = partitions(path)
    found, values = replace(spec, required={}, optional=spec.names), list(pairs.values())
    return {name: values[at] for name, at in found.positions(pairs, str(path)).items()}
