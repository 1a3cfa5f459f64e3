"""A driver's rows as Arrow batches, and the one type that fits a column of them all."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any
from uuid import UUID

import pyarrow as pa

_ROWS, _CELLS = 50_000, 1_000_000  # in a batch, while they are Python's objects
NO_FIT = (pa.ArrowException, OverflowError, TypeError)


def rows_a_batch(columns: int) -> int:
    return max(min(_ROWS, _CELLS // max(columns, 1)), 1)


def fetched(
    fetch: Callable[[int], Sequence[Sequence[Any]]],
    names: Sequence[str],
    types: Sequence[pa.DataType | None] | None = None,
) -> Iterator[pa.RecordBatch]:
    """At least one. A column with no type takes that of its values, batch by batch."""
    types, size = types or [None] * len(names), rows_a_batch(len(names))
    rows = fetch(size)
    while True:
        columns = ([row[at] for row in rows] for at in range(len(names)))
        yield pa.record_batch(list(map(_as_array, columns, types)), list(names))
        if not (rows := fetch(size)):
            return


def _as_array(cells: list[Any], kind: pa.DataType | None) -> pa.Array:
    """As text where Arrow has no type for them, as when SQLite mixes numbers and words."""
    if not isinstance(next((cell for cell in cells if cell is not None), None), UUID | dict):
        with suppress(*NO_FIT):
            return pa.array(cells, kind, from_pandas=True)  # a NUMERIC's NaN is then missing
        with suppress(*NO_FIT):  # SQLite imports a blank as '', even among numbers
            return pa.array([None if cell == "" else cell for cell in cells], kind)
    return as_text(cells)


def as_text(cells: Sequence[Any]) -> pa.Array:
    def text(cell: Any) -> str:
        return json.dumps(cell, default=str) if isinstance(cell, dict | list) else str(cell)

    return pa.array([None if cell is None else text(cell) for cell in cells], pa.string())


def common_type(types: Sequence[pa.DataType]) -> pa.DataType:
    with suppress(*NO_FIT):
        schemas = [pa.schema({"": kind}) for kind in dict.fromkeys(types)]
        return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    if all(pa.types.is_null(kind) or getattr(kind, "tz", None) for kind in types):
        return pa.timestamp("us", "UTC")  # each batch has the offset of its first row
    return pa.string()


def as_type(column: pa.Array, kind: pa.DataType) -> pa.Array:
    if column.type == kind:
        return column
    return as_text(column.to_pylist()) if kind == pa.string() else column.cast(kind)
