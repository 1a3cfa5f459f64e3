"""Raw columns that know where they came from, and are cast only as the config declares."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import NamedTuple

import numpy as np
import pandas as pd

from journeys.config import Reading
from journeys.errors import InputError, listed, quoted
from journeys.io.binary import BYTES, NOT_TEXT, decoded
from journeys.io.categories import as_coded
from journeys.io.column_spec import ColumnSpec
from journeys.io.names import LARGEST_NUMBER, Coded, id_form
from journeys.io.numbers import CURRENCY, FLAG_AS_AMOUNT, parse_numbers

_TELLING_ROWS = 10_000


class Ambiguous(InputError):
    """These rows could be read in two ways. Other rows of the file may yet settle it."""


@dataclass(frozen=True)
class RawTable:
    columns: Mapping[str, pd.Series]
    rows: int
    source: str
    locate: Callable[[int], str]  # a row's position -> "line 7"
    reading: Reading = field(default_factory=Reading)
    number_columns: Sequence[str] = ()
    is_delimited: bool = False  # so a spreadsheet may have saved it, and it has no types
    decimal_commas_likely: bool = False  # the file is not comma-separated, so 1.234 may be 1234
    usual_decimal: str | None = None  # the mark of the log that a model learned from
    unused_columns: Sequence[str] = ()
    unread_tabs: Sequence[str] = ()  # a workbook's other tabs that hold anything
    empty_rows: int = 0
    settled: dict[str, str] = field(default_factory=dict)  # by column, shared by a file's batches

    _NO_NUMBER, _NUMBER_CURE = "is not a number.", "Correct it, or leave it blank if unknown."

    @classmethod
    def of(
        cls,
        frame: pd.DataFrame,
        spec: ColumnSpec,
        source: str,
        locate: Callable[[int], str] = lambda row: f"row {row + 1}",
    ) -> "RawTable":
        frame = spec.unnested(frame)
        titles = frame.columns.tolist()
        by_name = frame.columns.is_unique  # several times quicker than by position
        columns = {
            name: frame[titles[at]] if by_name else frame.iloc[:, at]
            for name, at in spec.positions(titles, source).items()
        }
        raw = cls(columns, len(frame), source, locate, number_columns=spec.numbers)
        return raw.decoded(spec)

    def decoded(self, spec: ColumnSpec) -> "RawTable":
        """With bytes as the text that they stand for."""
        texts = {}
        for name, column in self.columns.items():
            if _holds_bytes(column):
                cells = decoded(column.tolist())
                if spec.everything:  # nobody has asked for this column yet
                    cells = [cell.hex() if isinstance(cell, BYTES) else cell for cell in cells]
                self.refuse(np.array([isinstance(cell, BYTES) for cell in cells]), name, NOT_TEXT)
                texts[name] = pd.Series(cells, column.index, object)
        return replace(self, columns={**self.columns, **texts}) if texts else self

    def place(self, row: int) -> str:
        return f"{self.source}, {self.locate(row)}"

    def take(self, rows: np.ndarray) -> "RawTable":
        """The rows where `rows` is true, each still knowing its place."""
        if rows.all():
            return self
        kept, locate = np.flatnonzero(rows), self.locate  # and not the rows that were left
        return replace(
            self,
            columns={name: column.iloc[kept] for name, column in self.columns.items()},
            rows=len(kept),
            locate=lambda row: locate(int(kept[row])),
        )

    def only(self, names: Sequence[str]) -> "RawTable":
        return replace(self, columns={name: self.columns[name] for name in names})

    def compacted(self, numbers: Sequence[str], others: Sequence[str]) -> "RawTable":
        """With the `numbers` parsed once for all readers, and `others` coded if they repeat."""
        columns = dict(self.columns)
        for name in numbers:
            columns[name] = pd.Series(self.numbers(name), copy=False)
        for name in others:
            start = columns[name].iloc[:_TELLING_ROWS]
            if isinstance(start.dtype, pd.StringDtype) and 10 * start.nunique() < len(start):
                columns[name] = columns[name].astype("category")
        return replace(self, columns=columns)

    def refuse(
        self, bad: np.ndarray, name: str, problem: str, error: type[InputError] = InputError
    ) -> None:
        """Raises for the first bad row, if there is one."""
        if not bad.any():
            return
        row = int(bad.argmax())
        value = self.columns[name].iloc[row]
        shown = "a blank" if pd.isna(value) is True or not str(value).strip() else quoted(value)
        more = " Other rows are like it." if bad.sum() > 1 else ""
        raise error(f"{self.place(row)}, column {quoted(name)}: {shown} {problem}{more}")

    def coded(self, name: str) -> Coded:
        return as_coded(self.columns[name])

    def texts(self, name: str) -> pd.Categorical:
        return _categorical(self.coded(name))

    def ids(self, name: str) -> pd.Categorical:
        """Customers' ids, each in its one form."""
        return _categorical(as_coded(self.columns[name], id_form))

    def numbers(
        self,
        name: str,
        largest: float = LARGEST_NUMBER,
        cure: str | None = None,
        are_amounts: bool = False,
    ) -> np.ndarray:
        """NaN where missing. `are_amounts` is for a column that is known to hold no flags."""
        values = self._as_numbers(name, are_amounts)
        if len(values) and -largest <= np.fmin.reduce(values) <= np.fmax.reduce(values) <= largest:
            return values
        self.refuse(np.isinf(values), name, f"{self._NO_NUMBER} {cure or self._NUMBER_CURE}")
        self.refuse(np.abs(values) > largest, name, f"is beyond {largest:g}. Correct it.")
        return values

    def flags(self, name: str) -> np.ndarray:
        """A blank is false."""
        texts, codes = self.coded(name)
        values = np.nan_to_num(parse_numbers(pd.Series(texts, dtype=str), "point"))
        is_odd = ~np.isin(values, (0, 1))
        self.refuse(is_odd[codes], name, "is neither true nor false. Write 1 or 0.")
        return (values == 1)[codes]

    def as_text(self, name: str) -> pd.Series:
        column = self.columns[name]
        return column.astype(str).where(column.notna() & ~_is_native_number(column), "")

    def _as_numbers(self, name: str, are_amounts: bool) -> np.ndarray:
        """Infinity for a cell that is no number."""
        column = self.columns[name]
        if isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiub":
            return column.values.astype(float, copy=False)
        if holds_numbers(column):
            return column.to_numpy(float, na_value=np.nan)
        values = self._parse(name)
        if (native := _is_native_number(column)).any():
            values = np.where(native, column.where(native).to_numpy(float), values)
        self._refuse_flags_among_amounts(name, values, are_amounts)
        return values

    def _refuse_flags_among_amounts(self, name: str, values: np.ndarray, are_amounts: bool) -> None:
        """`Y` is 1 only in a column of flags, whose other rows may lie in other batches."""
        words = (values == 0) | (values == 1)
        amounts = np.isfinite(values) & ~words
        cells = self.columns[name][words]
        words[words] = cells.astype(str).str.contains("[tfynTFYN]").to_numpy(bool)
        key = f"{name}: holds"
        if amounts.any() or words.any():
            holds = self.settled.setdefault(key, "amounts" if amounts.any() else "flags")
            self.refuse(words & (amounts.any() or holds == "amounts"), name, FLAG_AS_AMOUNT)
            problem = "is an amount, and other rows say true or false. Give every row an amount."
            self.refuse(amounts & (holds == "flags"), name, problem)
        if are_amounts and words.any():
            is_text = np.array([isinstance(cell, str) for cell in self.columns[name]])
            self.refuse(words & is_text, name, FLAG_AS_AMOUNT)

    def _parse(self, name: str) -> np.ndarray:
        column = self.as_text(name)
        signed = column[column.str.contains(CURRENCY.pattern)]
        if len(signs := sorted(set(CURRENCY.findall("".join(signed))))) > 1:
            self.refuse(
                column.str.contains(signs[1], regex=False).to_numpy(bool),
                name,
                f"is in a column that mixes {listed(signs)}. Convert it to one currency.",
            )
        if decimal := self.reading.decimal or self.settled.get(name):
            return parse_numbers(column, decimal)
        point = parse_numbers(column, "point")
        commas_likely = self.decimal_commas_likely or self.usual_decimal == "comma"
        if not commas_likely and not column.str.contains(",", regex=False).any():
            if column.str.contains(".", regex=False).any():
                self.settled[name] = "point"
            return point
        readings = {"point": point, "comma": parse_numbers(column, "comma")}
        differ = (point != readings["comma"]) & ~np.isnan(point)
        if not differ.any():
            return point
        if decimal := _better_mark(readings) or self._mark_of_other_columns() or self.usual_decimal:
            self.settled[name] = decimal
        else:
            self.refuse(
                differ,
                name,
                "could hold a decimal mark or a thousands mark, and no other number settles it. "
                "Set --decimal where the command has it, else `data.decimal`, to point or comma.",
                Ambiguous,
            )
        return readings[self.settled[name]]

    def _mark_of_other_columns(self) -> str | None:
        texts = [
            self.as_text(name)
            for name in self.number_columns
            if name in self.columns and not holds_numbers(self.columns[name])
        ]
        marks = {
            _better_mark({mark: parse_numbers(text, mark) for mark in ("point", "comma")})
            for text in texts
        } | {self.settled.get(name) for name in self.number_columns}
        marks &= {"point", "comma"}
        return marks.pop() if len(marks) == 1 else None


class Batch(NamedTuple):
    """Some rows of a file, as its format's reader gives them."""

    raw: RawTable
    empty: np.ndarray  # true where a row is blank in every column, wanted or not


def holds_numbers(column: pd.Series) -> bool:
    """And no text to parse. NUMERIC comes as Python's decimals, which keep a long id exact."""
    return pd.api.types.is_numeric_dtype(column) or pd.api.types.infer_dtype(column) == "decimal"


def _categorical(column: Coded) -> pd.Categorical:
    names = pd.Index(column.categories, dtype=str)
    return pd.Categorical.from_codes(column.codes, names, validate=False)


def _better_mark(readings: Mapping[str, np.ndarray]) -> str | None:
    """The decimal mark under which more of a column is numbers."""
    point, comma = (np.isinf(readings[mark]).sum() for mark in ("point", "comma"))
    return None if point == comma else "point" if point < comma else "comma"


def _holds_bytes(column: pd.Series) -> bool:
    if (dtype := column.dtype).kind in "biufmM" or isinstance(dtype, pd.StringDtype):
        return False
    cells = dtype.categories if isinstance(dtype, pd.CategoricalDtype) else column
    return any(issubclass(kind, BYTES) for kind in set(map(type, cells.to_numpy(object))))


def _is_native_number(column: pd.Series) -> np.ndarray:
    """JSON and spreadsheet cells may hold real numbers among text; no decimal mark applies."""
    if column.dtype != object:
        return np.zeros(len(column), bool)
    return np.array([isinstance(value, float | Decimal) for value in column], bool)
