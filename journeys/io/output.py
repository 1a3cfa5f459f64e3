"""Writes a table whole or not at all, with no text that a spreadsheet would run."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd
import pyarrow as pa
import pyarrow.parquet
from pyarrow.fs import FileSystem, FileType, LocalFileSystem

from journeys.errors import InputError
from journeys.io.buckets import BucketPath
from journeys.io.scratch import folder_beside, temporary_folder
from journeys.io.sql.database_table import DatabaseTable
from journeys.os_errors import os_errors_at

OutputPlace: TypeAlias = Path | BucketPath | DatabaseTable
_FORMATS = (".csv", ".csv.gz", ".parquet")
_NUMBER = r"[0-9.]+%?"
_CELL = r"\$?[A-Za-z]{1,3}\$?[0-9]{1,7}"
_TERM = rf"(?:{_NUMBER}|{_CELL}%?|\$?[A-Za-z]{{1,3}}:\$?[A-Za-z]{{1,3}})"
_OPERATOR = r" *[-+*/^:<>=]+ *"
# Ids such as +44-20-7946, -Nx_3, @ann and base64 can compute nothing, and must still join.
_FORMULA = "|".join(
    [
        r"^[\t\n]",
        "^\\s*[=\uff1d\uff0b\uff0d\uff20]",  # also in full width
        r"""(?s:^\s*[-+@].*[(|!&"\[{])""",  # a call, a link, or text joined on
        rf"^\s*[-+@][-+@ ]*{_TERM}(?:{_OPERATOR}{_TERM})*\s*$",
    ]
)
_NUMBER_OR_HANDLE = r" *[-+@][0-9][0-9. -]*%?|@[a-z]+[0-9]+|[-+]\.[0-9]+"


def check_destination(
    out: OutputPlace, is_own: Callable[[list[str]], bool], inputs: Iterable[object] = ()
) -> None:
    """Called before the work, so that a slip in --out costs no time and no input.

    Only the command's own earlier output is replaced, which `is_own` tells by its header.
    """
    if isinstance(out, DatabaseTable):
        return out.check(is_own)
    with _opened(out) as (store, path):
        found = store.get_file_info(path)
        if not path.lower().endswith(_FORMATS) or found.type == FileType.Directory:
            raise InputError(f"{out}: --out takes a file that ends in .csv, .csv.gz or .parquet.")
        if isinstance(out, BucketPath):
            out.check_bucket(store)
        for table in inputs:
            _refuse_input(out, table)
        if found.size and not is_own(_header(store, path)):
            raise InputError(
                f"{out} is not an earlier output of this command, and would be lost. Choose "
                "another --out, or remove it first."
            )


def _refuse_input(out: Path | BucketPath, table: object) -> None:
    if isinstance(out, Path) and isinstance(table, Path):
        is_same = out.resolve() == table.resolve() or (
            out.exists() and table.exists() and out.samefile(table)
        )
        within = table.is_dir() and out.resolve().is_relative_to(table.resolve())
        within |= not table.exists() and out.absolute().match(str(table.absolute()))
    elif isinstance(out, BucketPath) and isinstance(table, BucketPath):
        is_same, within = str(out) == str(table), table.covers(out)
    else:
        return
    if is_same:
        raise InputError(f"{out} is also the input, and would be lost. Choose another --out.")
    if within:
        raise InputError(f"{out} would be read as part of {table}. Choose another --out.")


def ends_with(*titles: str) -> Callable[[list[str]], bool]:
    return lambda header: header[-len(titles) :] == list(titles)


@contextmanager
def _opened(file: Path | BucketPath) -> Iterator[tuple[FileSystem, str]]:
    if isinstance(file, Path):
        with os_errors_at(file):
            yield LocalFileSystem(), str(file.absolute())
    else:
        with file.opened() as store:
            yield store, str(file.path)


def _header(store: FileSystem, path: str) -> list[str]:
    with suppress(OSError, ValueError, EOFError, pa.ArrowException):
        if path.lower().endswith(".parquet"):
            return list(pyarrow.parquet.read_schema(path, filesystem=store).names)
        return list(_read_csv(store, path, nrows=0).columns)
    return []


def _read_csv(store: FileSystem, path: str, **options: Any) -> pd.DataFrame:
    with store.open_input_stream(path, "gzip" if path.lower().endswith(".gz") else None) as text:
        return pd.read_csv(text, **options)


def read_back(out: OutputPlace, texts: Iterable[str] = ()) -> pd.DataFrame:
    """What `write_table` wrote. `texts` are further columns that hold names."""
    if isinstance(out, DatabaseTable):
        return out.read()
    with _opened(out) as (store, path):
        if path.lower().endswith(".parquet"):
            with store.open_input_file(path) as file:
                return pd.read_parquet(file)
        # Ids come first. Read as numbers, they and the names would lose their leading zeros.
        first, *others = _read_csv(store, path, nrows=0).columns
        names = ["action", "decision_id", *texts, *[first] * (not first.startswith("q_"))]
        if others[-2:] == ["pathway", "decision_id"]:  # so would the columns that a plan kept
            names += [name for name in others if name != "propensity"]
        types = dict.fromkeys(names, str)
        return _read_csv(store, path, dtype=types, keep_default_na=False, na_values=[""])


def write_table(parts: Iterable[pd.DataFrame], out: OutputPlace) -> int:
    """Writes one or more frames with the same columns, and returns their rows.

    All of them go to a local draft first, so that a database's table is locked only briefly.
    """
    with folder_beside(out) if isinstance(out, Path) else temporary_folder() as folder:
        draft = folder / ("draft.parquet" if isinstance(out, DatabaseTable) else out.name)
        write = _write_parquet if draft.suffix.lower() == ".parquet" else _write_csv
        rows = sum(write(parts, draft))
        if isinstance(out, Path):
            draft.replace(out)
        else:
            out.replace_with(draft)
    return rows


def _write_parquet(parts: Iterable[pd.DataFrame], path: Path) -> Iterator[int]:
    tables = (pa.Table.from_pandas(_typed(part), preserve_index=False) for part in parts)
    first = next(tables)
    with pyarrow.parquet.ParquetWriter(path, first.schema) as writer:
        for table in itertools.chain([first], tables):
            writer.write_table(table.cast(first.schema))
            yield len(table)


def _typed(frame: pd.DataFrame) -> pd.DataFrame:
    """Ids from JSON or a spreadsheet may mix numbers and text, and a Parquet column cannot."""
    mixed = [name for name, kind in frame.dtypes.items() if pd.api.types.is_object_dtype(kind)]
    return frame.astype(dict.fromkeys(mixed, "string"))


def _write_csv(parts: Iterable[pd.DataFrame], path: Path) -> Iterator[int]:
    for number, part in enumerate(parts):
        without_formulas(part).to_csv(path, mode="a", header=number == 0, index=False)
        yield len(part)


def without_formulas(frame: pd.DataFrame) -> pd.DataFrame:
    """An apostrophe in front keeps a spreadsheet from running a cell."""
    safe = pd.DataFrame({name: _inert(column) for name, column in frame.items()})
    return safe.set_axis(_inert(pd.Series(frame.columns)), axis=1)


def _inert(column: pd.Series) -> pd.Series:
    if column.dtype.kind in "biufmM":
        return column
    text = column.astype(str).where(column.notna(), "")
    # The writer leaves a lone carriage return unquoted, so that it would start a row.
    text = text.str.replace("\r\n", "\n").str.replace("\r", "\n")
    runs = text.str.contains(_FORMULA)
    if runs.any():
        return text.mask(runs & ~text.str.fullmatch(_NUMBER_OR_HANDLE), "'" + text)
    return text
