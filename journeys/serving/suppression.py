"""Reads a suppression list. Lists pass through many systems, and in doubt we do not send."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from zlib import crc32

import numpy as np

from journeys.config.policy import Suppression
from journeys.errors import InputError, listed, quoted
from journeys.io.column_spec import ColumnSpec
from journeys.io.files import read_raw_table
from journeys.io.ids import DIGITS_KEPT, id_column
from journeys.io.locator import Locator
from journeys.io.names import id_form
from journeys.serving.hashing import read_ids

_NUMBER = re.compile(r"\+?[0-9(][0-9 ,.'()-]*")
_THOUSANDS = re.compile(r"[0-9]{1,3}(?:[ ,.'][0-9]{3})+")
_UUID = re.compile(r"\{?[0-9a-f]{8}(?:-?[0-9a-f]{4}){4}[0-9a-f]{8}\}?")
_SEPARATOR = re.compile(r"""[ ,;|<>"]""")


@dataclass(frozen=True)
class SuppressionList:
    forms: frozenset[str]
    rounded: frozenset[str]  # entries that a spreadsheet seems to have rounded
    tail: tuple[str, ...]  # the last two entries, which a file loses first if it is cut off

    def has(self, customers: Sequence[str]) -> np.ndarray:
        forms = list(map(_listed_form, customers))
        found = np.array([form in self.forms for form in forms], bool)
        if self.rounded:
            found |= np.array([not self.rounded.isdisjoint(_roundings(f)) for f in forms], bool)
        return found

    def joined(self, other: "SuppressionList") -> "SuppressionList":
        return replace(self, forms=self.forms | other.forms, rounded=self.rounded | other.rounded)

    @cached_property
    def hashes(self) -> np.ndarray:
        """Sorted, so that the first few are a fair sample. They are too short to name anyone."""
        return np.unique(np.fromiter(map(short_hash, self.forms), np.uint32, len(self.forms)))


def short_hash(form: str) -> int:
    return crc32(form.encode())


def read_list(rule: Suppression, id_columns: Sequence[str], locator: Locator) -> SuppressionList:
    names = [rule.customer] if rule.customer else id_columns
    raw = read_raw_table(locator.table(rule.file), ColumnSpec({}, optional=names), rule)
    if not (column := id_column(raw, names)):
        raise InputError(
            f"{rule.file} has no column of ids called {listed(names)}. Give it that header, or "
            "name its column in `customer` under `policy.suppress`."
        )
    if raw.unread_tabs:
        raise InputError(
            f"{rule.file}: the list may go on in the tab {quoted(raw.unread_tabs[0])}. Save it "
            "as one tab, or as CSV."
        )
    entries = read_ids(raw.take(np.asarray(raw.ids(column) != "")), column)
    forms = frozenset(map(_listed_form, _with_parts(entries)))
    return SuppressionList(forms, _rounded(forms), tuple(map(_listed_form, entries[-2:])))


def _with_parts(entries: Iterable[str]) -> Iterator[str]:
    """A line with another separator than the file's holds an id among other things."""
    for entry in entries:
        yield entry
        if _SEPARATOR.search(entry) and not _THOUSANDS.fullmatch(entry):
            yield from filter(None, map(id_form, _SEPARATOR.split(entry)))


def _listed_form(customer: str) -> str:
    text = customer if customer.isascii() else unicodedata.normalize("NFKC", id_form(customer))
    text = text.casefold().strip("'").removeprefix("mailto:")
    if _UUID.fullmatch(text):
        text = text.strip("{}").replace("-", "")
    return re.sub("[^0-9]", "", text).lstrip("0") if _NUMBER.fullmatch(text) else text


def _rounded(forms: Iterable[str]) -> frozenset[str]:
    """Long numbers that end in zeros, if there are over twice as many as chance would give."""
    long = [form for form in forms if len(form) > DIGITS_KEPT and form.isdecimal()]
    found = frozenset(form for form in long if not form[DIGITS_KEPT:].strip("0"))
    by_chance = sum(0.1 ** (len(form) - DIGITS_KEPT) for form in long)
    return found if len(found) > 2 * by_chance else frozenset()


def _roundings(form: str) -> tuple[str, ...]:
    """Down and up."""
    if len(form) <= DIGITS_KEPT or not form.isdecimal():
        return ()
    first, zeros = int(form[:DIGITS_KEPT]), "0" * (len(form) - DIGITS_KEPT)
    return f"{first}{zeros}", f"{first + 1}{zeros}"
