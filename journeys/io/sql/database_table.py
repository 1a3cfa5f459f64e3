"""The table that --out-table names."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow.parquet import ParquetFile

from journeys.config.urls import DatabaseUrl, scheme_of
from journeys.errors import InputError, quoted
from journeys.io.sql.driver import MARK, SQL_TYPES, Existing, TableName, driver_for
from journeys.io.sql.query import NO_DATABASE
from journeys.io.sql.record_batches import as_type, rows_a_batch

_CURE = "Check --out-table, the URL and your rights there."


@dataclass(frozen=True)
class DatabaseTable:
    name: TableName
    database: DatabaseUrl

    @classmethod
    def named(cls, name: object, database: DatabaseUrl | None) -> "DatabaseTable":
        if not isinstance(name, str) or scheme_of(name) or not all(map(str.strip, name.split("."))):
            raise InputError("--out-table takes a name, such as `plan` or `marketing.plan`.")
        if not database:
            raise InputError(f"--out-table needs a database. {NO_DATABASE}")
        schema, _, table = name.rpartition(".")
        return cls(TableName(schema or None, table), database)

    def __str__(self) -> str:
        return f"the table {quoted(self.name)} of {self.database}"

    def check(self, is_own: Callable[[list[str]], bool]) -> None:
        with driver_for(self.database, self._subject, _CURE) as driver:
            driver.check(self.name, partial(_refuse_another, is_own=is_own))

    def replace_with(self, parquet: Path) -> None:
        with ParquetFile(parquet, pre_buffer=False) as file:
            schema = pa.schema((each.name, _storable(each.type)) for each in file.schema_arrow)
            batches = (
                pa.record_batch(list(map(_stored, batch.columns, schema.types)), schema=schema)
                for batch in file.iter_batches(rows_a_batch(len(schema)))
            )
            with driver_for(self.database, self._subject, _CURE) as driver:
                driver.replace(self.name, schema, batches, _refuse_another)

    def read(self) -> pd.DataFrame:
        with driver_for(self.database, self._subject, _CURE) as driver:
            batches = driver.read(f"SELECT * FROM {driver.quoted(self.name)}")
            return pd.concat([batch.to_pandas() for batch in batches], ignore_index=True)

    @property
    def _subject(self) -> str:
        return f"--out-table {quoted(self.name)}"


def _refuse_another(table: Existing, is_own: Callable[[list[str]], bool] = bool) -> None:
    """The columns alone would not tell our table from someone's archive of its rows."""
    if MARK not in table.comment or not is_own(table.columns):
        raise InputError(
            "that table is not an earlier output of this command, and would be lost. Choose "
            "another name, or drop it first."
        )


def _storable(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_timestamp(kind):
        return pa.timestamp("us", kind.tz and "UTC")
    if pa.types.is_integer(kind) and kind != pa.uint64():
        return pa.int64()
    return kind if kind in SQL_TYPES else pa.string()


def _stored(column: pa.Array, kind: pa.DataType) -> pa.Array:
    if pa.types.is_timestamp(kind) or pa.types.is_large_string(column.type):
        return column.cast(kind, safe=False)
    return as_type(column, kind)
