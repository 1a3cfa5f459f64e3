"""A whole column of names, in their text form."""

import numpy as np
import pandas as pd

from journeys.data.names import text_form

_PLAIN = r"[\x21-\x2b\x2d\x2f-\x7e]*"  # ASCII without spaces, commas and points
_FEW = 500  # distinct values, for which Python is quicker than a call to pandas


def as_categorical(column: pd.Series) -> pd.Categorical:
    """A column in text form. Each distinct value is converted once."""
    if column.dtype in (object, np.float32) and pd.api.types.infer_dtype(column) != "string":
        # Hashing would merge True with 1, and widening would print 0.1 as 0.10000000149.
        column = pd.Series([text_form(value) for value in column.to_numpy()], dtype=str)
    codes, values = pd.factorize(column.array, use_na_sentinel=False)
    is_plain = pd.api.types.is_string_dtype(values) or pd.api.types.is_integer_dtype(values)
    if is_plain and len(values) > _FEW:
        forms = pd.Series(values).astype(str).where(pd.notna(values), "")
        unusual = ~forms.str.fullmatch(_PLAIN) | forms.str.lower().isin(["true", "false"])
        forms[unusual] = [text_form(text) for text in forms[unusual]]
        merged, texts = pd.factorize(forms)
    else:
        known: dict[str, int] = {}
        merged = np.array(
            [known.setdefault(text_form(each), len(known)) for each in values.tolist()], int
        )
        texts = pd.Index(list(known), dtype=str)
    return pd.Categorical.from_codes(merged[codes], texts, validate=False)
