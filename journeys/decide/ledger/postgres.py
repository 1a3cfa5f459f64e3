"""The ledger in PostgreSQL, for servers on several machines."""

import re
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from journeys.decide.ledger.database import LedgerUnavailable, Row
from journeys.errors import InputError

_LOCK = 0x6A726E79
_PLAN_SECONDS = 1.0


class Postgres:
    serial = "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY"
    key = 'TEXT COLLATE "C"'
    among = "= ANY(ARRAY(SELECT json_array_elements_text(CAST(? AS json))))"

    def __init__(self, url: str, patience: float) -> None:
        self._settings: dict[str, Any] = {"connect_timeout": 10, "client_encoding": "utf8"}
        self._settings |= _parse(url)
        self.name = f"postgresql://{self._settings.get('host', '')}"
        self.name += f"/{self._settings.get('dbname', '')}"
        # Whatever the server's defaults, a writer must see what the last holder of the lock wrote.
        self._begin = (
            "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL synchronous_commit = on; "
            "SET LOCAL enable_seqscan = off; SET LOCAL jit = off; "
            f"SET LOCAL lock_timeout = {max(round(patience * 1000), 1)}; "
            f"SELECT pg_advisory_xact_lock({_LOCK}, hashtext(current_schema()))"
        )
        self._planned_at = time.monotonic()
        with self._explained():
            self._connection = self._connect()

    @contextmanager
    def writing(self) -> Iterator[None]:
        try:
            with self._explained():
                self._start()
                yield
                self._connection.commit()
        except BaseException:
            with suppress(psycopg.Error):
                self._connection.rollback()
            raise

    def run(self, statement: str, values: Sequence[object] = ()) -> list[Row]:
        with self._explained():
            cursor = self._connection.execute(statement.replace("?", "%b"), values or None)
            return cursor.fetchall() if cursor.rownumber is not None else []

    def insert(self, table: str, columns: Sequence[str], rows: Iterable[Row]) -> None:
        statement = f"COPY {table} ({', '.join(columns)}) FROM STDIN"
        with self._explained(), self._connection.cursor().copy(statement) as copy:
            for row in rows:
                copy.write_row(row)

    def stream(self, query: str, values: Sequence[object], size: int) -> Iterator[list[Row]]:
        with (
            self._explained(),
            self._connect() as connection,
            connection.transaction(),
            connection.cursor("journeys") as cursor,
        ):
            cursor.execute(query.replace("?", "%s"), values)
            while rows := cursor.fetchmany(size):
                yield rows

    def has_table(self, name: str) -> bool:
        query = "SELECT 1 FROM pg_tables WHERE schemaname = current_schema() AND tablename = ?"
        return bool(self.run(query, [name]))

    def purge(self) -> None:
        """The server's own vacuum reclaims deleted rows."""

    def close(self) -> None:
        self._connection.close()

    def _connect(self) -> psycopg.Connection[Any]:
        return psycopg.connect(autocommit=True, **self._settings)

    def _start(self) -> None:
        begin = self._begin
        # A query plan made while the tables were small would scan them once they are not.
        if time.monotonic() > self._planned_at + _PLAN_SECONDS:
            begin, self._planned_at = f"{begin}; DISCARD PLANS", time.monotonic()
        try:
            self._connection.execute(begin, prepare=False)
        except psycopg.Error:
            if not self._connection.broken:
                raise
            self._connection = self._connect()  # the server has restarted since the last write
            self._connection.execute(self._begin, prepare=False)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            reason = str(error).partition("\n")[0]
            if password := self._settings.get("password"):
                reason = reason.replace(str(password), "***")
            raise LedgerUnavailable(
                f"The ledger {self.name} cannot be used ({reason}). Check the URL, the server "
                "and your rights there, and that no long run holds the ledger; try again."
            ) from None


def _parse(url: str) -> dict[str, Any]:
    """The driver's complaints quote the URL, and a stray mark makes a host of half a password."""
    rest = url.partition("://")[2]
    if not re.search("[@/?].*@", rest):
        with suppress(psycopg.Error, ValueError):
            return conninfo_to_dict(f"postgresql://{rest}")
    raise InputError(
        "The ledger's URL cannot be read. Write postgresql://user:password@host:port/database, "
        "with any @ / ? % or space in a name or password percent-encoded, as in %40."
    )
