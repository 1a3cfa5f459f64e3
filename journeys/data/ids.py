"""Finds a column of ids, and refuses what spreadsheets do to one."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from journeys.data.sheet import Sheet
from journeys.errors import InputError, quoted

LEAST_RESPELT = 10  # ids; a few pairs such as 007 and 7 may really be different customers
RESPELT_CURE = (
    "A spreadsheet drops leading zeros: export the ids as text, the same way everywhere. If these "
    "are different customers, give one set a prefix."
)
_ROUNDED = r"^\s*[0-9](?:[.,][0-9]+)?e\+[0-9]+\s*$"
_TOTAL = r"^\s*(?:grand |sub-?)?totals?\s*(?::|\(.*\))?\s*$"


def id_column(sheet: Sheet, names: Iterable[str]) -> str | None:
    return next((name for name in names if name in sheet.columns), None)


def check_ids(sheet: Sheet, name: str) -> None:
    refuse_rounded(sheet, name)
    refuse_totals(sheet, name)


def refuse_totals(sheet: Sheet, name: str) -> None:
    sheet.refuse(_matches(sheet.columns[name], _TOTAL), name, "adds other rows up. Remove the row.")


def refuse_rounded(sheet: Sheet, name: str) -> None:
    """Different customers may then share an id."""
    column = sheet.columns[name]
    rounded = _matches(column, _ROUNDED)
    if column.dtype.kind == "f":
        rounded = np.spacing(np.abs(column.to_numpy(na_value=np.nan))) > 1
    sheet.refuse(rounded, name, "is an id that was rounded as a number. Export the ids as text.")


def refuse_respelt(spellings: Mapping[str, str]) -> None:
    """Given ids, and the ledger's for them. They would be strangers, with new groups and caps."""
    if len(spellings) >= LEAST_RESPELT:
        given = min(spellings)
        raise InputError(
            f"The ledger has {quoted(spellings[given])} where these ids have {quoted(given)}, and "
            f"so for {len(spellings) - 1:,} more. {RESPELT_CURE}"
        )


def _matches(column: pd.Series, pattern: str) -> np.ndarray:
    if column.dtype.kind in "biuf":
        return np.zeros(len(column), bool)
    texts = pa.array(column.astype(str), pa.large_string())
    return np.asarray(pc.match_substring_regex(texts, pattern, ignore_case=True).fill_null(False))
