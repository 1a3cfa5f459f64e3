"""DuckDB, which takes and gives Arrow batches itself."""

import uuid
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import duckdb
import pyarrow as pa

from journeys.errors import InputError
from journeys.io.sql.driver import Existing, TableName, TableWriter, TransactionalDriver
from journeys.io.sql.record_batches import rows_a_batch

_FIND = """
    SELECT list(column_name ORDER BY column_index), coalesce(any_value(found.comment), '')
    FROM duckdb_tables() found JOIN duckdb_columns() USING (database_oid, table_oid)
    WHERE found.database_name = current_database() AND lower(found.table_name) = lower(?)
    AND lower(found.schema_name) = lower(coalesce(?, 'main')) GROUP BY table_oid"""
_SETTINGS: dict[str, str | bool | int | float | list[str]] = {
    "autoinstall_known_extensions": False,  # no query downloads code
    "python_enable_replacements": False,  # or a table's name could mean a variable of ours
}


class DuckdbWriter(TableWriter[duckdb.DuckDBPyConnection]):
    def find(self) -> Existing | None:
        found = self._connection.execute(_FIND, [self._name.table, self._name.schema]).fetchone()
        return Existing(*found) if found else None

    def insert(self, batches: Iterable[pa.RecordBatch]) -> None:
        rows = f"rows_{uuid.uuid4().hex}"
        for batch in batches:
            self._connection.register(rows, pa.table(batch))
            self._connection.execute(f"INSERT INTO {self._quoted} SELECT * FROM {rows}")


class DuckdbDriver(TransactionalDriver):
    errors = (duckdb.Error, OSError, pa.ArrowException)  # a late fault comes through Arrow

    def read(self, sql: str) -> Generator[pa.RecordBatch, None, None]:
        with closing(self._connect(read_only=True)) as connection:
            kinds = [each.type for each in connection.extract_statements(sql)]
            if kinds != [duckdb.StatementType.SELECT]:
                raise InputError("only a single query is run. Give one SELECT.")
            result = connection.sql(sql)
            reader: pa.RecordBatchReader = result.to_arrow_reader(rows_a_batch(len(result.columns)))
            yield next(reader, pa.RecordBatch.from_pylist([], reader.schema))
            yield from reader

    @contextmanager
    def transaction(self, name: TableName, commit: bool) -> Iterator[DuckdbWriter]:
        with closing(self._connect(read_only=False)) as connection:
            connection.begin()
            yield DuckdbWriter(name, self.quoted(name), connection)
            if commit:
                connection.commit()

    def _connect(self, read_only: bool) -> duckdb.DuckDBPyConnection:
        return duckdb.connect(Path(str(self.url.file)).absolute(), read_only, _SETTINGS)


DRIVER = DuckdbDriver
