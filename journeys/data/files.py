"""The one place that reads a table, whatever its format."""

import json
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from journeys.config import Reading
from journeys.data.delimited import HEADER_WITHIN, open_text, read_delimited
from journeys.data.sheet import Sheet, Wanted
from journeys.errors import InputError

_PACKED = (".gz", ".bz2", ".zst", ".lz4")


def read_sheet(path: Path, wanted: Wanted, reading: Reading, keep_empty: bool = False) -> Sheet:
    """With `keep_empty`, empty rows stay unless an optional column, such as an id, is there."""
    kind = Path(path.stem if path.suffix.lower() in _PACKED else path.name).suffix.lower()
    if not path.is_file():
        raise InputError(f"{path} is not a file. Check the path; in a config it starts there.")
    if path.stat().st_size == 0:
        raise InputError(f"{path} is empty. Export it again, with a header and its rows.")
    if kind in (".xls", ".zip", ".ods"):
        raise InputError(f"{path}: {kind} files are not read. Save it as CSV, Parquet or .xlsx.")
    try:
        sheet, empty = _READERS.get(kind, read_delimited)(path, wanted, reading)
    except UnicodeError:
        raise InputError(
            f"{path} is not {reading.encoding} text. Save it as UTF-8, or name its encoding, such "
            "as cp1252 or utf-16, in `data.encoding` (for `score`, --encoding)."
        ) from None
    except (OSError, pa.ArrowException, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path} cannot be read ({error}). Export it again, with the extension of its format."
        ) from None
    sheet = replace(sheet, reading=reading, number_columns=wanted.numbers)
    if keep_empty and not any(name in sheet.columns for name in wanted.optional):
        return sheet
    return _without(sheet, empty) if empty.any() else sheet


def _without(sheet: Sheet, empty: np.ndarray) -> Sheet:
    kept = np.flatnonzero(~empty)
    return replace(
        sheet,
        columns={name: column.iloc[kept] for name, column in sheet.columns.items()},
        rows=len(kept),
        locate=lambda row: sheet.locate(int(kept[row])),
        empty_rows=int(empty.sum()),
    )


def _read_parquet(path: Path, wanted: Wanted, reading: Reading) -> tuple[Sheet, np.ndarray]:
    with pyarrow.parquet.ParquetFile(path) as file:
        header, rows = file.schema_arrow.names, file.metadata.num_rows
        positions = wanted.positions(header, str(path))
        table = file.read(sorted({header[at] for at in positions.values()}))

    def exact_integers(kind: pa.DataType) -> pd.ArrowDtype | None:
        return pd.ArrowDtype(kind) if pa.types.is_integer(kind) else None

    columns = {
        name: table[header[at]].to_pandas(types_mapper=exact_integers)
        for name, at in positions.items()
    }
    unused = [title for title in header if title not in table.column_names]
    sheet = Sheet(columns, rows, str(path), lambda row: f"row {row + 1}", unused_columns=unused)
    return sheet, np.zeros(rows, bool)


def _read_json_lines(path: Path, wanted: Wanted, reading: Reading) -> tuple[Sheet, np.ndarray]:
    records, lines = [], []
    with open_text(path, reading.encoding) as text:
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
            records.append(record)
            lines.append(number)
    frame = pd.DataFrame(records, dtype=object)
    return _from_cells(path, wanted, frame, lambda row: f"line {lines[row]}")


def _read_excel(path: Path, wanted: Wanted, reading: Reading) -> tuple[Sheet, np.ndarray]:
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
    return _from_cells(path, wanted, frame, lambda row: f"row {header_row + row + 2}")


def _from_cells(
    path: Path, wanted: Wanted, frame: pd.DataFrame, locate: Callable[[int], str]
) -> tuple[Sheet, np.ndarray]:
    used: Sequence[int] = list(wanted.positions(frame.columns, str(path)).values())
    unused = [str(title) for at, title in enumerate(frame.columns) if at not in used]
    sheet = replace(Sheet.of(frame, wanted, str(path)), locate=locate, unused_columns=unused)
    return sheet, (frame.isna() | (frame == "")).all(axis=1).to_numpy()


_READERS = {
    ".parquet": _read_parquet,
    ".pq": _read_parquet,
    ".json": _read_json_lines,
    ".jsonl": _read_json_lines,
    ".ndjson": _read_json_lines,
    ".xlsx": _read_excel,
}
