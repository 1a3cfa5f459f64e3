"""PostgreSQL: in through a cursor on the server, and out through COPY."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from datetime import date, datetime
from itertools import compress, count
from typing import Any

import psycopg
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from psycopg.abc import Buffer
from psycopg.adapt import Loader
from psycopg.conninfo import conninfo_to_dict

from journeys.errors import InputError, quoted
from journeys.io.sql.driver import (
    PATIENCE,
    Existing,
    TableName,
    TableWriter,
    TransactionalDriver,
)
from journeys.io.sql.record_batches import fetched

_LONGEST_NAME = 63  # bytes; the server would cut the rest off
_AS_TEXT = ("numeric", "uuid", "json", "jsonb", "inet", "cidr", "timetz")
_TYPES = {
    **dict.fromkeys(("text", "varchar", "bpchar", *_AS_TEXT), pa.string()),
    **dict.fromkeys(("int2", "int4", "int8"), pa.int64()),
    "bool": pa.bool_(),
    "float4": pa.float32(),
    "float8": pa.float64(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us"),
    "timestamptz": pa.timestamp("us", "UTC"),
}
_OIDS = {name: psycopg.postgres.types[name].oid for name in _TYPES}
_TYPES_BY_OID = {_OIDS[name]: kind for name, kind in _TYPES.items()}
_FIND = """
    SELECT ARRAY(
        SELECT CAST(attname AS text) FROM pg_attribute
        WHERE attrelid = found.oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum
    ), coalesce(obj_description(found.oid, 'pg_class'), '')
    FROM pg_class found WHERE found.oid = to_regclass(%s)"""


class _TimeLoader(Loader):
    """psycopg's own refuse `infinity`, which often stands for "not yet". It is missing here."""

    kind: type[date] = datetime

    def load(self, data: Buffer) -> date | None:
        with suppress(ValueError):
            return self.kind.fromisoformat(str(data, "ascii"))
        return None


class _DateLoader(_TimeLoader):
    kind = date


class PostgresWriter(TableWriter[psycopg.Connection[Any]]):
    def find(self) -> Existing | None:
        self._connection.execute("SELECT pg_advisory_xact_lock(hashtext(%s))", [self._name.table])
        found = self._connection.execute(_FIND, [self._quoted]).fetchone()
        return found and Existing(*found)

    def clear(self) -> None:
        """Not DELETE, which a foreign key could carry into other tables."""
        self._connection.execute(f"TRUNCATE ONLY {self._quoted}")

    def insert(self, batches: Iterable[pa.RecordBatch]) -> None:
        # Arrow quotes every text and leaves a null bare, which is how COPY tells them apart.
        options = pyarrow.csv.WriteOptions(include_header=False)
        with self._connection.cursor().copy(f"COPY {self._quoted} FROM STDIN (FORMAT csv)") as copy:
            for batch in batches:
                _check_length(batch.schema.names)
                pyarrow.csv.write_csv(batch, text := pa.BufferOutputStream(), options)
                copy.write(text.getvalue().to_pybytes())


class PostgresDriver(TransactionalDriver):
    errors = (psycopg.Error, UnicodeError)

    def read(self, sql: str) -> Generator[pa.RecordBatch, None, None]:
        with closing(self._connect()) as connection:
            as_text: Any = connection.adapters.get_loader(_OIDS["text"], psycopg.pq.Format.TEXT)
            loaders = {"date": _DateLoader, "timestamp": _TimeLoader, "timestamptz": _TimeLoader}
            for name, loader in (dict.fromkeys(_AS_TEXT, as_text) | loaders).items():
                connection.adapters.register_loader(name, loader)
            connection.read_only = True
            connection.execute("SET LOCAL DateStyle = ISO; SET LOCAL cursor_tuple_fraction = 1")
            with connection.cursor("journeys") as cursor:  # it takes a single query only
                columns = cursor.execute(sql).description or []
                types = [_TYPES_BY_OID.get(each.type_code) for each in columns]
                are_exact = [each.type_code == _OIDS["numeric"] for each in columns]
                for batch in fetched(cursor.fetchmany, [each.name for each in columns], types):
                    for at in compress(count(), are_exact):
                        batch = batch.set_column(at, columns[at].name, _as_decimals(batch[at]))
                    yield batch

    @contextmanager
    def transaction(self, name: TableName, commit: bool) -> Iterator[PostgresWriter]:
        _check_length(filter(None, name))
        with closing(self._connect()) as connection:
            # Whatever the server's default, a run must see what the last holder of the lock wrote.
            connection.isolation_level = psycopg.IsolationLevel.READ_COMMITTED
            connection.execute(f"SET LOCAL lock_timeout = '{PATIENCE}s'")
            yield PostgresWriter(name, self.quoted(name), connection)
            if commit:
                connection.commit()

    def reason(self, error: Exception) -> str:
        """Without the statement, which is the cursor's and not the user's."""
        if isinstance(error, psycopg.Error) and (said := error.diag).message_primary:
            return ". ".join(filter(None, [said.message_primary, said.message_hint]))
        return str(error)

    def _connect(self) -> psycopg.Connection[Any]:
        settings: dict[str, Any] = {"connect_timeout": 10, **conninfo_to_dict(self.url.whole)}
        settings["client_encoding"] = "utf8"
        return psycopg.connect(**settings)


def _as_decimals(texts: pa.Array) -> pa.Array:
    """Many times quicker than through Python's decimals. What Arrow cannot hold stays text."""
    texts = pc.if_else(pc.equal(texts, "NaN"), None, texts)
    if texts.null_count == len(texts):
        return pa.nulls(len(texts))
    length, point = pc.binary_length(texts), pc.find_substring(texts, ".")
    whole = pc.if_else(pc.less(point, 0), length, point)
    scale = max(pc.max(pc.subtract(length, whole)).as_py() - 1, 0)
    digits = pc.max(whole).as_py() + scale
    with suppress(ValueError):
        return texts.cast((pa.decimal128 if digits <= 38 else pa.decimal256)(digits, scale))
    return texts


def _check_length(names: Iterable[str]) -> None:
    for name in names:
        if len(name.encode()) > _LONGEST_NAME:
            raise InputError(
                f"the name {quoted(name)} is over PostgreSQL's {_LONGEST_NAME} bytes. Shorten it."
            )


DRIVER = PostgresDriver
