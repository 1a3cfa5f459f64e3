"""A table in batches, each read just as it would be in the whole table."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice, zip_longest

import numpy as np
import pandas as pd
import pyarrow as pa

from journeys.config import Config, Reading
from journeys.errors import InputError
from journeys.io.column_spec import ColumnSpec
from journeys.io.files import Table, joined, read_batches
from journeys.io.raw_table import RawTable, holds_numbers

_CELLS = 4_000_000  # features and actions, in a batch
_MOST_SHAPES = 5_000  # a column with more is text, and its examples say so
_ALL_ONES = bytes.maketrans(b"0123456789", b"1" * 10)


class Stream:
    """A first pass counts the rows, and keeps one example of each way that a number is written.

    The examples settle the decimal marks, and show mixed currencies, as all of the rows would.
    """

    def __init__(
        self,
        table: Table,
        spec: ColumnSpec,
        reading: Reading,
        config: Config,
        keep_empty: bool = False,
        width: int = 0,
    ) -> None:
        numbers, usual_decimal = config.number_columns, config.data.decimal
        most = rows_at_once(config, width)
        self._read = lambda: _cut(read_batches(table, spec, reading, keep_empty), most)
        batches = self._read()
        first = list(islice(batches, 2))
        self._only = first if len(first) == 1 else None
        self.sizes: list[int] = []
        examples: list[RawTable] = []
        shapes: dict[str, set[str]] = defaultdict(set)
        for raw in chain(first, batches):
            self.sizes.append(raw.rows)
            examples.append(raw.take(_new_shapes(raw, numbers, shapes)))
        self.examples = replace(joined(examples, table), usual_decimal=usual_decimal)
        for name in sorted(self.examples.columns.keys() & numbers):
            self.examples.numbers(name)
        self._mixed = {
            name
            for name in self.examples.columns
            if len({raw.columns[name].dtype for raw in examples}) > 1
        }

    def __iter__(self) -> Iterator[RawTable]:
        """At least one."""
        for raw, size in zip_longest(self._only or self._read(), self.sizes):
            if raw is None or raw.rows != size:
                raise InputError(
                    f"{self.examples.source} changed while it was read. Let its export finish, and "
                    "run the command again."
                )
            yield replace(
                raw,
                usual_decimal=self.examples.usual_decimal,
                settled=dict(self.examples.settled),
            )

    def as_written(self, name: str, column: pd.Series) -> pd.api.extensions.ExtensionArray:
        """A batch's column for the output, in a type that fits those of all the files."""
        return (column.astype(object) if name in self._mixed else column).array


def rows_at_once(config: Config, width: int = 0) -> int:
    """Fewer for a wide model, or for work of that `width`, so that it needs no more memory."""
    values = sum(len(part) for each in config.actions.values() for part in each.parts.values())
    return max(_CELLS // (len(config.state_columns) + max(len(config.actions) + values, width)), 1)


def _cut(raw_tables: Iterable[RawTable], most: int) -> Iterator[RawTable]:
    for raw in raw_tables:
        piece = np.arange(raw.rows) // most
        yield from (raw.take(piece == number) for number in range(piece.max(initial=0) + 1))


def _new_shapes(raw: RawTable, numbers: Collection[str], seen: dict[str, set[str]]) -> np.ndarray:
    """The rows that are the first to write a number in some way. It adds to `seen`."""
    new = np.zeros(raw.rows, bool)
    for name, column in raw.columns.items():
        if name in numbers and not holds_numbers(column):
            for row, shape in _shapes(raw.as_text(name)).drop_duplicates().items():
                if shape not in seen[name] and len(seen[name]) < _MOST_SHAPES:
                    seen[name].add(shape)
                    new[row] = True
    return new


def _shapes(texts: pd.Series) -> pd.Series:
    """Every digit as 1. A leading zero is marked, since 0,123 cannot be thousands."""
    whole = pa.chunked_array(pa.array(texts, pa.large_string())).combine_chunks()
    valid, offsets, letters = whole.buffers()
    ones = pa.py_buffer(letters.to_pybytes().translate(_ALL_ONES))
    shapes = pa.Array.from_buffers(whole.type, len(whole), [valid, offsets, ones], -1, whole.offset)
    series = shapes.to_pandas()
    return series.mask(texts.str.match(r"\D*0").to_numpy(bool), "0" + series)
