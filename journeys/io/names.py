"""The one text form of a category, and how logged names meet declared ones."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    import pandas as pd

LARGEST_NUMBER = 1e30
# What warehouses and programs write where a value is missing.
NULL_MARKS = frozenset({r"\N", "NULL", "null", "(null)", "NaN", "<NA>", "#N/A", "undefined"})
_EMAIL = re.compile(r"[^@ ]+@[^@. ]+(?:\.[^@. ]+)+")
_WHOLE = re.compile(r"(-?(?:0|[1-9][0-9]*))(?:\.0+|,00?)")
_FRACTION = re.compile(r"(-?(?:0|[1-9][0-9]*))[.,]([0-9]*[1-9])0*")


class Coded(NamedTuple):
    """A column in text form: the part of a pandas Categorical that is quick to make."""

    categories: Sequence[str]
    codes: np.ndarray


def text_form(value: object) -> str:
    """`1` and `1.0`, or `True` and `true`, are one name. `02134` keeps its zero. Missing is ''."""
    if not isinstance(value, str):
        if _is_missing(value):
            return ""
        if isinstance(value, float | np.floating | Decimal) and value % 1 == 0:
            return str(int(value))
    text = unicodedata.normalize("NFC", " ".join(str(value).split()))
    if whole := _WHOLE.fullmatch(text):
        return whole[1]
    return text.lower() if text.lower() in ("true", "false") else text


def id_form(value: object) -> str:
    """The one form of a customer's id: its text form, less what cannot be seen. Missing is ''.

    Letter case tells other ids apart, but not e-mail addresses.
    """
    text = text_form(value)
    if not text.isascii():
        text = text_form("".join(c for c in text if unicodedata.category(c) != "Cf"))
    if text in NULL_MARKS:
        return ""
    return text.lower() if _EMAIL.fullmatch(text) else text


def _is_missing(value: object) -> bool:
    if value is None or isinstance(value, int | float):
        return value is None or value != value
    import pandas as pd  # slow to load, and plain records never get here

    return pd.isna(value) is True


def plain_form(text: str) -> str:
    """What survives another letter case, stray spaces, or 1 and 0 for true and false."""
    text = unicodedata.normalize("NFKC", " ".join(text.split())).casefold()
    return {"true": "1", "false": "0"}.get(text, text)


def loose_form(text: str) -> str:
    """Also survives a spreadsheet's way with fractions: 2.50 and 2,5 are 2.5."""
    fraction = _FRACTION.fullmatch(text := plain_form(text))
    return f"{fraction[1]}.{fraction[2]}" if fraction else text


def without_padding(text: str) -> str:
    """A whole number as a spreadsheet leaves it: 007 is 7."""
    return re.sub("^0+(?=[0-9]+$)", "", text)


class Lookup:
    """Finds a name's position: as written, or else loosely, where only one name fits."""

    def __init__(self, names: Sequence[str]) -> None:
        self._exact = {text_form(name): position for position, name in enumerate(names)}
        fits = Counter(map(loose_form, self._exact))
        self._loose = {
            loose: position
            for name, position in self._exact.items()
            if fits[loose := loose_form(name)] == 1
        }

    def find(self, text: str) -> int:
        """The position of a name in text form, or -1."""
        position = self._exact.get(text)
        return self._loose.get(loose_form(text), -1) if position is None else position

    def find_all(self, column: Coded | pd.Categorical) -> np.ndarray:
        return np.array([self.find(text) for text in column.categories], int)[column.codes]
