"""Any other database, through its SQLAlchemy dialect. It may have no transactions."""

import re
import uuid
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from journeys.errors import InputError
from journeys.io.sql.driver import MARK, Driver, Existing, Guard, TableName
from journeys.io.sql.record_batches import fetched
from journeys.io.sql.statement import words_of

_WRITING = {"UPDATE", "DELETE", "MERGE", "INTO", "INSERT", "DROP", "ALTER", "CREATE", "EXEC"}
_TYPES: dict[pa.DataType, sa.types.TypeEngine] = {
    pa.bool_(): sa.Boolean(),
    pa.int64(): sa.BigInteger(),
    pa.float32(): sa.Double(),
    pa.float64(): sa.Double(),
    pa.string(): sa.Text(),
    pa.date32(): sa.Date(),
    pa.timestamp("us"): sa.DateTime(),
    pa.timestamp("us", "UTC"): sa.Text(),  # MySQL, for one, would drop the zone
}


class SqlalchemyDriver(Driver):
    errors = (Exception,)  # dialects raise their own, which may repeat the URL

    def read(self, sql: str) -> Generator[pa.RecordBatch, None, None]:
        """Not all have a read-only mode, so the words are checked, and nothing is committed."""
        _refuse_writing(sql)
        _refuse_writing(re.sub(r"\\.", "", sql))  # in some dialects, \' does not end a text
        with self._connected() as connection:
            connection.execution_options(stream_results=True, no_parameters=True)
            with connection.exec_driver_sql(sql) as result:
                yield from fetched(result.fetchmany, list(result.keys()))

    def check(self, name: TableName, guard: Guard) -> None:
        with self._connected() as connection:
            if existing := _find(connection, name):
                guard(existing)

    def replace(
        self, name: TableName, schema: pa.Schema, batches: Iterable[pa.RecordBatch], guard: Guard
    ) -> None:
        """A draft gets the name once it is full, so no reader sees part of the rows."""
        columns = [sa.Column(each.name, _TYPES[each.type]) for each in schema]
        stored = pa.schema(
            each.with_type(pa.string()) if getattr(each.type, "tz", None) else each
            for each in schema
        )
        tables, title = sa.MetaData(name.schema), f"journeys_draft_{uuid.uuid4().hex[:12]}"
        draft, final = sa.Table(title, tables, *columns, comment=MARK), sa.Table(name.table, tables)
        with self._connected() as connection:
            names = connection.dialect.identifier_preparer
            try:
                draft.create(connection)
                for batch in batches:
                    if len(batch):
                        connection.execute(draft.insert(), batch.cast(stored).to_pylist())
                if existing := _find(connection, name):
                    guard(existing)
                    final.drop(connection)
                # Only these leave a table in its schema when the new name has none.
                is_bare = connection.dialect.name in (
                    "postgresql",
                    "redshift",
                    "bigquery",
                    "oracle",
                )
                new = names.format_table(final, use_schema=not is_bare)
                connection.exec_driver_sql(
                    f"ALTER TABLE {names.format_table(draft)} RENAME TO {new}"
                )
                connection.commit()
            except BaseException:
                with suppress(Exception):
                    connection.rollback()
                    draft.drop(connection, checkfirst=True)
                    connection.commit()
                raise

    def quoted(self, name: TableName) -> str:
        dialect: Any = sa.make_url(self.url.whole).get_dialect()
        names = dialect(paramstyle="qmark").identifier_preparer  # which doubles no % in a name
        return names.format_table(sa.table(name.table, schema=name.schema))

    def reason(self, error: Exception) -> str:
        if isinstance(error, sa.exc.NoSuchModuleError | ModuleNotFoundError):
            return f"{error}. Install the SQLAlchemy dialect for {self.url.system}, with its driver"
        return str(getattr(error, "orig", None) or error)

    @contextmanager
    def _connected(self) -> Iterator[sa.Connection]:
        engine = sa.create_engine(self.url.whole, poolclass=sa.NullPool, hide_parameters=True)
        with engine.connect() as connection:
            yield connection


def _refuse_writing(sql: str) -> None:
    if ";" in "".join(words := words_of(sql)).rstrip(";"):
        raise InputError("only a single query is run. Give one SELECT.")
    if found := _WRITING.intersection(words):
        raise InputError(f"{min(found)} could change the database. If it is a name, quote it.")


def _find(connection: sa.Connection, name: TableName) -> Existing | None:
    inspector = sa.inspect(connection)
    if not inspector.has_table(name.table, name.schema):
        return None
    columns = [each["name"] for each in inspector.get_columns(name.table, name.schema)]
    with suppress(NotImplementedError):
        return Existing(columns, inspector.get_table_comment(name.table, name.schema)["text"] or "")
    return Existing(columns, "")


DRIVER = SqlalchemyDriver
