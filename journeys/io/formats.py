"""Parquet files, Arrow batches and DataFrames, whose columns have types, as batches of rows."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.parquet import ParquetFile

from journeys.config import Reading
from journeys.io.binary import decoded
from journeys.io.column_spec import ColumnSpec
from journeys.io.limits import SMALL_FILE, Allowance, check_width
from journeys.io.raw_table import Batch, RawTable

BATCH_ROWS = 200_000
_CELLS = 20_000_000  # in a batch

Route: TypeAlias = tuple[str, ...]
"""A column's name, and those of the fields within it."""


def read_frame(frame: pd.DataFrame, spec: ColumnSpec) -> Iterator[Batch]:
    frame = spec.unnested(frame)  # as a whole, so that every batch has the same columns
    for start in range(0, max(len(frame), 1), BATCH_ROWS):
        part = frame.iloc[start : start + BATCH_ROWS]
        raw = RawTable.of(part, spec, "the DataFrame", _rows_from(start))
        yield Batch(raw, np.zeros(raw.rows, bool))


def read_parquet(path: Path, spec: ColumnSpec, reading: Reading) -> Iterator[Batch]:
    # Buffering ahead would keep all that has been read of the file in memory.
    with ParquetFile(
        path, pre_buffer=False, buffer_size=2**20, coerce_int96_timestamp_unit="us"
    ) as file:
        check_width(len(file.schema), path)
        literal = set(file.schema_arrow.names)
        routes = [
            route
            for route in _routes(file.schema_arrow)
            if len(route) == 1 or ".".join(route) not in literal
        ]
        header = [".".join(route) for route in routes]
        found = spec.positions(header, str(path))
        read = {header[at] for at in found.values()}
        unused = [title for title in header if title not in read]
        _check_unpacked_size(path, file, read)
        stored = {each.path: (each.physical_type, each.logical_type.type) for each in file.schema}
        size = min(BATCH_ROWS, _CELLS // max(len(read), 1))
        parts, start = file.iter_batches(size, columns=sorted(read)), 0
        for part in parts if file.metadata.num_rows else [file.schema_arrow.empty_table()]:
            columns = {
                name: _as_series(_field(part, routes[at]), stored.get(header[at], ()))
                for name, at in found.items()
            }
            raw = RawTable(columns, len(part), str(path), _rows_from(start), unused_columns=unused)
            yield Batch(raw.decoded(spec), np.zeros(len(part), bool))
            start += len(part)


def read_arrow(
    schema: pa.Schema, parts: Iterable[pa.RecordBatch], spec: ColumnSpec, source: str
) -> Iterator[Batch]:
    """Unlike a Parquet file, a query may give two columns one name."""
    header = [".".join(route) for route in _routes(schema)]
    found, start = spec.positions(header, source), 0
    unused = [title for at, title in enumerate(header) if at not in found.values()]
    for part in parts:
        leaves = [leaf for column in part.columns for leaf in _leaves(column)]
        columns = {name: _as_series(leaves[at], ()) for name, at in found.items()}
        raw = RawTable(columns, len(part), source, _rows_from(start), unused_columns=unused)
        yield Batch(raw.decoded(spec), np.zeros(len(part), bool))
        start += len(part)


def _leaves(column: pa.Array) -> list[pa.Array]:
    is_struct = pa.types.is_struct(column.type)
    return [leaf for each in column.flatten() for leaf in _leaves(each)] if is_struct else [column]


def _routes(fields: Iterable[pa.Field], above: Route = ()) -> Iterator[Route]:
    for field in fields:
        if pa.types.is_struct(field.type):
            yield from _routes(field.type, (*above, field.name))
        else:
            yield (*above, field.name)


def _field(part: pa.RecordBatch, route: Route) -> pa.Array:
    return pc.struct_field(part[route[0]], list(route[1:])) if route[1:] else part[route[0]]


def _as_series(column: pa.Array, stored_as: tuple[str, ...]) -> pd.Series:
    def exact_integers(kind: pa.DataType) -> pd.ArrowDtype | None:
        return pd.ArrowDtype(kind) if pa.types.is_integer(kind) else None

    if "UUID" in stored_as:
        return pd.Series(decoded(column.to_pylist(), are_uuids=True), dtype=object)
    if "INT96" in stored_as:  # Spark and Hive write instants so, and leave the zone unsaid
        column = column.cast(pa.timestamp("us", "UTC"), safe=False)
    return column.to_pandas(types_mapper=exact_integers)


def _check_unpacked_size(path: Path, file: ParquetFile, titles: set[str]) -> None:
    if path.stat().st_size >= SMALL_FILE:
        return
    allowance = Allowance(path, "If that is right, export it as CSV.", always=256_000_000)
    allowance.spend(8 * file.metadata.num_rows)
    texts, deltas = set(), set()
    for group in map(file.metadata.row_group, range(file.num_row_groups)):
        for chunk in map(group.column, range(group.num_columns)):
            title = chunk.path_in_schema
            if title in titles or title.rsplit(".", 2)[0] in titles:  # the latter is a list
                allowance.spend(chunk.total_uncompressed_size + chunk.num_values)
            if title in titles and chunk.physical_type == "BYTE_ARRAY":
                texts.add(title)
            if any(encoding.startswith("DELTA") for encoding in chunk.encodings):
                deltas.add(title)  # Arrow cannot read these as a dictionary
    # A dictionary stores a long text once, however many rows have it.
    if columns := sorted(texts - deltas):
        with ParquetFile(path, metadata=file.metadata, read_dictionary=columns) as coded:
            for part in coded.iter_batches(columns=columns):
                for route in _routes(part.schema):
                    if pa.types.is_dictionary((column := _field(part, route)).type):
                        lengths = pc.binary_length(column.dictionary).take(column.indices)
                        allowance.spend(pc.sum(lengths).as_py() or 0)


def _rows_from(start: int) -> Callable[[int], str]:
    return lambda row: f"row {start + row + 1}"
