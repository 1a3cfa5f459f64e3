"""Raw columns that know where they came from, and are cast only as the config declares."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal

import numpy as np
import pandas as pd

from journeys.config import Reading
from journeys.data.names import as_categorical, loose_form
from journeys.data.numbers import CURRENCY, parse_numbers
from journeys.errors import InputError, listed, quoted, suggestion

LARGEST_NUMBER = 1e30


@dataclass(frozen=True)
class Wanted:
    """The columns to read."""

    required: Mapping[str, str]  # column -> the config key that names it
    optional: Sequence[str] = ()
    numbers: Sequence[str] = ()  # these may settle one another's decimal mark

    def matches(self, header: Iterable[object]) -> int:
        present = {loose_form(str(title)) for title in header}
        return sum(loose_form(name) in present for name in (*self.required, *self.optional))

    def positions(self, header: Iterable[object], source: str) -> dict[str, int]:
        """Where each wanted column is: under its own name, or else in another case or spacing."""
        titles = [str(title) for title in header]
        loose_titles = [loose_form(title) for title in titles]
        names = (*self.required, *self.optional)
        found = {}
        for name in names:
            loose = loose_form(name)
            fits = [at for at, title in enumerate(titles) if title == name] or [
                at
                for at, title in enumerate(loose_titles)
                if title == loose and titles[at] not in names
            ]
            if len(fits) > 1:
                raise InputError(f"{source} has two columns called {quoted(name)}. Rename one.")
            if fits:
                found[name] = fits[0]
            elif name in self.required:
                raise InputError(
                    f"{source} has no column {quoted(name)}, which `{self.required[name]}` names. "
                    f"{suggestion(name, titles)} Add the column, or correct its name."
                )
        return found


@dataclass(frozen=True)
class Sheet:
    columns: Mapping[str, pd.Series]
    rows: int
    source: str
    locate: Callable[[int], str]  # a row's position -> "line 7"
    reading: Reading = field(default_factory=Reading)
    number_columns: Sequence[str] = ()
    decimal_commas_likely: bool = False  # the file is not comma-separated, so 1.234 may be 1234
    unused_columns: Sequence[str] = ()
    empty_rows: int = 0

    @classmethod
    def of(cls, frame: pd.DataFrame, wanted: Wanted, source: str) -> "Sheet":
        positions = wanted.positions(frame.columns, source)
        return cls(
            {name: frame.iloc[:, at] for name, at in positions.items()},
            len(frame),
            source,
            lambda row: f"row {row + 1}",
            number_columns=wanted.numbers,
        )

    def place(self, row: int) -> str:
        return f"{self.source}, {self.locate(row)}"

    def refuse(self, bad: np.ndarray, name: str, problem: str) -> None:
        """Raises for the first bad row, if there is one."""
        if not bad.any():
            return
        row, count = int(bad.argmax()), int(bad.sum())
        value = self.columns[name].iloc[row]
        shown = "a blank" if pd.isna(value) is True or not str(value).strip() else quoted(value)
        more = f" ({count:,} rows are like this.)" if count > 1 else ""
        raise InputError(f"{self.place(row)}, column {quoted(name)}: {shown} {problem}{more}")

    def texts(self, name: str) -> pd.Categorical:
        return as_categorical(self.columns[name])

    def numbers(self, name: str, largest: float = LARGEST_NUMBER) -> np.ndarray:
        """NaN where missing."""
        column = self.columns[name]
        if pd.api.types.is_numeric_dtype(column):
            values = column.to_numpy(float, na_value=np.nan)
        else:
            values = self._parse(name)
            if (native := _is_native_number(column)).any():
                values = np.where(native, column.where(native).to_numpy(float), values)
        self.refuse(
            np.isinf(values), name, "is not a number. Correct it, or leave it blank if unknown."
        )
        self.refuse(np.abs(values) > largest, name, f"is beyond {largest:g}. Correct it.")
        return values

    def flags(self, name: str) -> np.ndarray:
        """A blank is false."""
        values = np.nan_to_num(parse_numbers(pd.Series(self.texts(name)).astype(str), "point"))
        self.refuse(~np.isin(values, (0, 1)), name, "is neither true nor false. Write 1 or 0.")
        return values == 1

    def _as_text(self, name: str) -> pd.Series:
        column = self.columns[name]
        return column.astype(str).where(column.notna() & ~_is_native_number(column), "")

    def _parse(self, name: str) -> np.ndarray:
        column = self._as_text(name)
        signed = column[column.str.contains(CURRENCY.pattern)]
        if len(signs := sorted(set(CURRENCY.findall("".join(signed))))) > 1:
            self.refuse(
                column.str.contains(signs[1], regex=False).to_numpy(bool),
                name,
                f"is in a column that mixes {listed(signs)}. Convert it to one currency.",
            )
        if self.reading.decimal:
            return parse_numbers(column, self.reading.decimal)
        point = parse_numbers(column, "point")
        if not self.decimal_commas_likely and not column.str.contains(",", regex=False).any():
            return point
        readings = {"point": point, "comma": parse_numbers(column, "comma")}
        differ = (point != readings["comma"]) & ~np.isnan(point)
        if not differ.any():
            return point
        decimal = _better_mark(readings) or self._mark_of_other_columns()
        if not decimal:
            self.refuse(
                differ,
                name,
                "could hold a decimal mark or a thousands mark, and no other number settles it. "
                "Set `data.decimal` (for `score`, --decimal) to point or comma.",
            )
        return readings[decimal or "point"]

    def _mark_of_other_columns(self) -> str | None:
        texts = [
            self._as_text(name)
            for name in self.number_columns
            if name in self.columns and not pd.api.types.is_numeric_dtype(self.columns[name])
        ]
        marks = {
            _better_mark({mark: parse_numbers(text, mark) for mark in ("point", "comma")})
            for text in texts
        } - {None}
        return marks.pop() if len(marks) == 1 else None


def _better_mark(readings: Mapping[str, np.ndarray]) -> str | None:
    """The decimal mark under which more of a column is numbers."""
    point, comma = (np.isinf(readings[mark]).sum() for mark in ("point", "comma"))
    return None if point == comma else "point" if point < comma else "comma"


def _is_native_number(column: pd.Series) -> np.ndarray:
    """JSON and spreadsheet cells may hold real numbers among text; no decimal mark applies."""
    if column.dtype != object:
        return np.zeros(len(column), bool)
    return np.array([isinstance(value, float | Decimal) for value in column], bool)
