"""The one place that reads a table, whatever its format: whole, or in batches."""

import glob
import zipfile
from collections import deque
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeAlias, TypeVar
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa

from journeys.cluster import Workers, here
from journeys.config import Reading
from journeys.data.delimited import read_delimited
from journeys.data.formats import read_excel, read_frame, read_json_lines, read_parquet
from journeys.data.sheet import Batch, Doubtful, Sheet, Wanted
from journeys.errors import InputError

Table: TypeAlias = Path | pd.DataFrame
"""A file, a folder of files, a glob, or a DataFrame."""
Result = TypeVar("Result")

_PACKED = (".gz", ".bz2", ".zst", ".lz4")
_READERS = {
    **dict.fromkeys((".csv", ".tsv", ".txt"), read_delimited),
    **dict.fromkeys((".parquet", ".pq"), read_parquet),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), read_json_lines),
    ".xlsx": read_excel,
}


def read_sheet(table: Table, wanted: Wanted, reading: Reading, keep_empty: bool = False) -> Sheet:
    """With `keep_empty`, empty rows stay unless an optional column, such as an id, is there."""
    return joined(list(read_batches(table, wanted, reading, keep_empty)), table)


def joined(sheets: Sequence[Sheet], table: Table) -> Sheet:
    """Batches of the table as one sheet, each row still knowing its place."""
    first, starts = sheets[0], np.cumsum([0] + [sheet.rows for sheet in sheets])
    one_file = len({sheet.source for sheet in sheets}) == 1
    places = [(sheet.source, sheet.locate) for sheet in sheets]

    def locate(row: int) -> str:
        part = np.searchsorted(starts, row, "right") - 1
        source, within = places[part][0], places[part][1](row - starts[part])
        return within if one_file else f"{Path(source).name}, {within}"

    for sheet in sheets:
        if odd := first.columns.keys() ^ sheet.columns.keys():
            raise InputError(
                f"Only one of {first.source} and {sheet.source} has the column {min(odd)!r}. "
                "Give all the files the same columns."
            )
    return replace(
        first,
        columns={
            name: pd.concat([sheet.columns[name] for sheet in sheets], ignore_index=True)
            for name in first.columns
        },
        rows=int(starts[-1]),
        source=first.source if one_file else str(table),
        locate=locate,
        decimal_commas_likely=any(sheet.decimal_commas_likely for sheet in sheets),
        unread_tabs=list(dict.fromkeys(tab for sheet in sheets for tab in sheet.unread_tabs)),
        empty_rows=sum(sheet.empty_rows for sheet in sheets),
    )


def map_batches(
    table: Table,
    wanted: Wanted,
    reading: Reading,
    cast: Callable[[Sheet], Result],
    workers: Workers = here,
) -> Iterator[Result]:
    """A batch that leaves a format in doubt waits until the others have had their say.

    Workers run ahead on what is settled so far. Where that has since changed, or they met a
    fault, the batch is cast again here, so the result is that of one pass in order.
    """
    settled: dict[str, str] = {}
    sent: deque[Sheet] = deque()
    waiting = set()

    def sheets(numbers: Container[int] | None) -> Iterator[Sheet]:
        for number, sheet in enumerate(read_batches(table, wanted, reading)):
            if numbers is None or number in numbers:
                sent.append(replace(sheet, settled=dict(settled)))
                yield sent[-1]

    def confirmed(attempt: tuple[Result, dict[str, str]] | None) -> Result:
        sheet = sent.popleft()
        if attempt is None or sheet.settled != settled:
            return cast(replace(sheet, settled=settled))
        settled.update(attempt[1])
        return attempt[0]

    for number, attempt in enumerate(workers(partial(_attempt, cast), sheets(None))):
        try:
            yield confirmed(attempt)
        except Doubtful:
            waiting.add(number)
    if waiting:
        yield from map(confirmed, workers(partial(_attempt, cast), sheets(waiting)))


def _attempt(cast: Callable[[Sheet], Result], sheet: Sheet) -> tuple[Result, dict[str, str]] | None:
    settled = dict(sheet.settled)
    with suppress(InputError):
        return cast(replace(sheet, settled=settled)), settled
    return None


def read_batches(
    table: Table, wanted: Wanted, reading: Reading, keep_empty: bool = False
) -> Iterator[Sheet]:
    """At least one sheet, which may have no rows."""
    if isinstance(table, pd.DataFrame):
        batches = read_frame(table, wanted)
    else:
        batches = (batch for path in files_of(table) for batch in _read(path, wanted, reading))
    for sheet, empty in batches:
        sheet = replace(sheet, reading=reading, number_columns=wanted.numbers)
        if not keep_empty or any(name in sheet.columns for name in wanted.optional):
            sheet = replace(sheet.take(~empty), empty_rows=int(empty.sum()))
        yield sheet


def files_of(table: Path) -> list[Path]:
    if table.is_file():
        return [table]
    if table.is_dir():
        # Spark and its like leave markers and half-written parts under such names.
        found = [
            path
            for path in table.rglob("*")
            if _kind(path) in _READERS
            and not any(part[0] in "._~" for part in path.relative_to(table).parts)
        ]
    else:
        base = next(parent for parent in (*table.parents, Path()) if parent.is_dir())
        matches = glob.glob(str(table.relative_to(base)), root_dir=base, recursive=True)
        found = [base / match for match in matches]
    if files := sorted({path.resolve(): path for path in found if path.is_file()}.values()):
        return files
    raise InputError(
        f"{table} is not a file, or a folder or glob of tables. Check the path; in a config it "
        "starts at the config's folder."
    )


def _kind(path: Path) -> str:
    return Path(path.stem if path.suffix.lower() in _PACKED else path.name).suffix.lower()


def _read(path: Path, wanted: Wanted, reading: Reading) -> Iterator[Batch]:
    if (kind := _kind(path)) in (".xls", ".zip", ".ods", ".xz"):
        raise InputError(f"{path}: {kind} files are not read. Save it as CSV, Parquet or .xlsx.")
    in_path = _partitions(path, wanted)
    required = {name: key for name, key in wanted.required.items() if name not in in_path}
    in_file = replace(wanted, required=required, optional=[*wanted.optional, *in_path])
    try:
        if path.stat().st_size == 0:
            raise InputError(f"{path} is empty. Export it again, with a header and its rows.")
        for sheet, empty in _READERS.get(kind, read_delimited)(path, in_file, reading):
            fixed = {
                name: pd.Series(text, range(sheet.rows), str) for name, text in in_path.items()
            }
            yield Batch(replace(sheet, columns=fixed | dict(sheet.columns)), empty)
    except UnicodeError:
        raise InputError(
            f"{path} is not {reading.codec} text. Save it as UTF-8, or name its encoding, such "
            "as cp1252 or utf-16, in --encoding where the command has it, else in `data.encoding`."
        ) from None
    except (OSError, pa.ArrowException, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path} cannot be read ({error}). Export it again, with the extension of its format."
        ) from None


def _partitions(path: Path, wanted: Wanted) -> dict[str, str]:
    """The wanted columns that a partitioned export holds in its folders' names, as `day=5`."""
    pairs = dict(part.split("=", 1) for part in path.parent.parts if "=" in part)
    found = replace(wanted, required={}, optional=[*wanted.required, *wanted.optional])
    values = [unquote(value).replace("__HIVE_DEFAULT_PARTITION__", "") for value in pairs.values()]
    return {name: values[at] for name, at in found.positions(pairs, str(path)).items()}
