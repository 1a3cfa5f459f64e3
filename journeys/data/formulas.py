"""Keeps a spreadsheet from running the text of a CSV that we write."""

import pandas as pd

# Ids such as +44-20-7946, -Nx_3, @ann and base64 can call nothing, and must still join.
_FORMULA = r"(?s)^\s*(?:=|[-+@].*[(|!]|[-+][\d.]+(?:[+*/^][\d.]+)+$)"


def without_formulas(frame: pd.DataFrame) -> pd.DataFrame:
    """An apostrophe keeps a spreadsheet from running text as a formula."""

    def inert(column: pd.Series) -> pd.Series:
        if not pd.api.types.is_string_dtype(column.dtype):
            return column
        text = column.astype(str).where(column.notna(), "")
        return text.mask(text.str.contains(_FORMULA), "'" + text)

    safe = pd.DataFrame({name: inert(column) for name, column in frame.items()})
    return safe.set_axis(inert(pd.Series(frame.columns)), axis=1)
