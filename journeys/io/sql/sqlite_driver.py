"""SQLite, through Python's own module."""

import sqlite3
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import pyarrow as pa

from journeys.io.sql.driver import (
    PATIENCE,
    Existing,
    TableName,
    TableWriter,
    TransactionalDriver,
    quoted_name,
)
from journeys.io.sql.record_batches import fetched


class SqliteWriter(TableWriter[sqlite3.Connection]):
    def find(self) -> Existing | None:
        run, name = self._connection.execute, [str(self._name)]
        query = "SELECT sql FROM sqlite_master WHERE type != 'trigger' AND name = ? COLLATE NOCASE"
        if not (found := run(query, name).fetchone()):
            return None
        columns = run("SELECT name FROM pragma_table_info(?)", name)
        return Existing([column for (column,) in columns], found[0] or "")

    def create(self, columns: str, comment: str) -> None:
        """SQLite keeps a table's definition as it was written."""
        self._connection.execute(f"CREATE TABLE {self._quoted} (/* {comment} */ {columns})")

    def insert(self, batches: Iterable[pa.RecordBatch]) -> None:
        for batch in batches:
            columns = [
                (each.cast(pa.string()) if pa.types.is_temporal(each.type) else each).to_pylist()
                for each in batch.columns
            ]
            statement = f"INSERT INTO {self._quoted} VALUES ({', '.join('?' * len(columns))})"
            self._connection.executemany(statement, zip(*columns, strict=True))


class SqliteDriver(TransactionalDriver):
    errors = (sqlite3.Error,)

    def read(self, sql: str) -> Generator[pa.RecordBatch, None, None]:
        with closing(self._connect("ro")) as connection:
            cursor = connection.execute(sql)
            yield from fetched(cursor.fetchmany, [each[0] for each in cursor.description])

    @contextmanager
    def transaction(self, name: TableName, commit: bool) -> Iterator[SqliteWriter]:
        with closing(self._connect("rwc")) as connection:
            connection.execute("BEGIN IMMEDIATE")
            yield SqliteWriter(name, self.quoted(name), connection)
            if commit:
                connection.execute("COMMIT")

    def quoted(self, name: TableName) -> str:
        return quoted_name(str(name))  # SQLite has no schemas

    def _connect(self, mode: str) -> sqlite3.Connection:
        uri = f"{Path(str(self.url.file)).absolute().as_uri()}?mode={mode}"
        return sqlite3.connect(uri, PATIENCE, isolation_level=None, uri=True)


DRIVER = SqliteDriver
