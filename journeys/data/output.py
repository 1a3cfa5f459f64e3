"""Writes a table whole or not at all."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from journeys.errors import InputError

_FORMATS = (".csv", ".csv.gz", ".parquet")
# Plain ids such as +4479460000, -Nx_3 and @ann cannot call anything, so they stay as they are.
_FORMULA = r"(?s)^\s*(?:=|[-+@].*[(=|!&*/^+])"


def check_destination(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Called before the work, so that a slip in --out costs no time and no input."""
    if not path.name.lower().endswith(_FORMATS) or path.is_dir():
        raise InputError(f"{path}: --out takes a file that ends in .csv, .csv.gz or .parquet.")
    if path.exists() and any(other.exists() and path.samefile(other) for other in inputs):
        raise InputError(f"{path} is also the input, and would be lost. Choose another --out.")


def write_table(frame: pd.DataFrame, path: Path) -> None:
    check_destination(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".writing-", dir=path.parent) as folder:
            draft = Path(folder, path.name)
            if path.suffix.lower() == ".parquet":
                frame.to_parquet(draft, index=False)
            else:
                _without_formulas(frame).to_csv(draft, index=False)
            draft.replace(path)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Choose another --out.") from None


def _without_formulas(frame: pd.DataFrame) -> pd.DataFrame:
    """An apostrophe keeps a spreadsheet from running text as a formula."""

    def inert(column: pd.Series) -> pd.Series:
        if not pd.api.types.is_string_dtype(column.dtype):
            return column
        text = column.astype(str).where(column.notna(), "")
        return text.mask(text.str.contains(_FORMULA), "'" + text)

    safe = pd.DataFrame({name: inert(column) for name, column in frame.items()})
    return safe.set_axis(inert(pd.Series(frame.columns)), axis=1)
