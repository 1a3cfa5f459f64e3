"""Parquet, JSON Lines, Excel and DataFrames, each as batches of rows."""

import itertools
import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from journeys.config import Reading
from journeys.data.delimited import HEADER_WITHIN, open_text
from journeys.data.sheet import Batch, Sheet, Wanted
from journeys.errors import InputError

BATCH_ROWS = 200_000


def read_parquet(path: Path, wanted: Wanted, reading: Reading) -> Iterator[Batch]:
    def exact_integers(kind: pa.DataType) -> pd.ArrowDtype | None:
        return pd.ArrowDtype(kind) if pa.types.is_integer(kind) else None

    # Buffering ahead would keep all that has been read of the file in memory.
    with pyarrow.parquet.ParquetFile(path, pre_buffer=False, buffer_size=2**20) as file:
        header = file.schema_arrow.names
        titles = {name: header[at] for name, at in wanted.positions(header, str(path)).items()}
        unused = [title for title in header if title not in titles.values()]
        parts = file.iter_batches(BATCH_ROWS, columns=sorted({*titles.values(), *header[:1]}))
        start = 0
        for part in parts if file.metadata.num_rows else [file.schema_arrow.empty_table()]:
            columns = {
                name: part[title].to_pandas(types_mapper=exact_integers)
                for name, title in titles.items()
            }
            sheet = Sheet(columns, len(part), str(path), _rows_from(start), unused_columns=unused)
            yield Batch(sheet, np.zeros(len(part), bool))
            start += len(part)


def read_frame(frame: pd.DataFrame, wanted: Wanted) -> Iterator[Batch]:
    for start in range(0, max(len(frame), 1), BATCH_ROWS):
        sheet = Sheet.of(frame.iloc[start : start + BATCH_ROWS], wanted, "the DataFrame")
        yield Batch(replace(sheet, locate=_rows_from(start)), np.zeros(sheet.rows, bool))


def read_json_lines(path: Path, wanted: Wanted, reading: Reading) -> Iterator[Batch]:
    # Records may leave keys out, so only a pass over all of them gives the header.
    header = list({key: 0 for _, record in _records(path, reading) for key in record})
    if not header:
        raise InputError(f"{path} is empty. Export it again, with one JSON object a line.")
    records = _records(path, reading)
    while part := list(itertools.islice(records, BATCH_ROWS // 4)):
        frame = pd.DataFrame([record for _, record in part], columns=header, dtype=object)
        yield _from_cells(path, wanted, frame, _lines(np.array([line for line, _ in part])))


def _records(path: Path, reading: Reading) -> Iterator[tuple[int, dict[str, Any]]]:
    with open_text(path, reading.codec) as text:
        for number, line in enumerate(text, 1):
            if not line.strip():
                continue
            try:
                record = json.loads(line)
            except (ValueError, RecursionError):
                record = None
            if not isinstance(record, dict):
                raise InputError(
                    f"{path}, line {number} is not a JSON object. Write one object a line."
                )
            yield number, record


def read_excel(path: Path, wanted: Wanted, reading: Reading) -> Iterator[Batch]:
    try:
        tabs = pd.read_excel(
            path, None, header=None, dtype=object, keep_default_na=False, engine="openpyxl"
        )
    except ImportError:
        raise InputError(
            f"{path}: reading Excel needs the `excel` extra. Install it, or save the file as CSV."
        ) from None
    except (KeyError, ValueError, SyntaxError) as error:
        raise InputError(f"{path} is not a workbook ({error}). Save it again.") from None
    fits = [
        (wanted.matches(cells.iloc[row]), tab, row)
        for tab, cells in tabs.items()
        for row in range(min(HEADER_WITHIN, len(cells)))
    ]
    if not fits:
        raise InputError(f"{path} is empty. Export it again, with a header and its rows.")
    most, tab, header_row = max(fits, key=lambda fit: fit[0])
    if most and len({name for matches, name, _ in fits if matches == most}) > 1:
        raise InputError(f"{path} has several tabs with these columns. Save the rows as one tab.")
    frame = tabs[tab].iloc[header_row + 1 :].set_axis(tabs[tab].iloc[header_row], axis=1)
    sheet, empty = _from_cells(path, wanted, frame, _rows_from(header_row + 1))
    unread = [name for name, cells in tabs.items() if name != tab and len(cells)]
    yield Batch(replace(sheet, unread_tabs=unread), empty)


def _from_cells(
    path: Path, wanted: Wanted, frame: pd.DataFrame, locate: Callable[[int], str]
) -> Batch:
    used = wanted.positions(frame.columns, str(path)).values()
    unused = [str(title) for at, title in enumerate(frame.columns) if at not in used]
    sheet = replace(Sheet.of(frame, wanted, str(path)), locate=locate, unused_columns=unused)
    return Batch(sheet, (frame.isna() | (frame == "")).all(axis=1).to_numpy())


def _rows_from(start: int) -> Callable[[int], str]:
    return lambda row: f"row {start + row + 1}"


def _lines(numbers: np.ndarray) -> Callable[[int], str]:
    return lambda row: f"line {numbers[row]}"
