"""Writes a table whole or not at all, with no text that a spreadsheet would run."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from journeys.errors import InputError
from journeys.io.scratch import folder_beside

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
    path: Path, is_own: Callable[[list[str]], bool], inputs: Iterable[Path] = ()
) -> None:
    """Called before the work, so that a slip in --out costs no time and no input.

    Only the command's own earlier output is replaced, which `is_own` tells by its header.
    """
    if not path.name.lower().endswith(_FORMATS) or path.is_dir():
        raise InputError(f"{path}: --out takes a file that ends in .csv, .csv.gz or .parquet.")
    for table in inputs:
        if path.resolve() == table.resolve() or (
            path.exists() and table.exists() and path.samefile(table)
        ):
            raise InputError(f"{path} is also the input, and would be lost. Choose another --out.")
        within = table.is_dir() and path.resolve().is_relative_to(table.resolve())
        if within or (not table.exists() and path.absolute().match(str(table.absolute()))):
            raise InputError(f"{path} would be read as part of {table}. Choose another --out.")
    if path.exists() and path.stat().st_size and not is_own(_header(path)):
        raise InputError(
            f"{path} is not an earlier output of this command, and would be lost. Choose another "
            "--out, or remove it first."
        )


def ends_with(*titles: str) -> Callable[[list[str]], bool]:
    return lambda header: header[-len(titles) :] == list(titles)


def _header(path: Path) -> list[str]:
    with suppress(OSError, ValueError, EOFError, pa.ArrowException):
        if path.suffix.lower() == ".parquet":
            return list(pyarrow.parquet.read_schema(path).names)
        return list(pd.read_csv(path, nrows=0).columns)
    return []


def write_table(parts: Iterable[pd.DataFrame], path: Path) -> int:
    """Writes one or more frames with the same columns, and returns their rows."""
    with folder_beside(path) as folder:
        draft = folder / path.name
        write = _write_parquet if path.suffix.lower() == ".parquet" else _write_csv
        rows = sum(write(parts, draft))
        draft.replace(path)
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
