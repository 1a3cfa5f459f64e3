"""The embedded ledger: one SQLite file."""

import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import chain, islice
from pathlib import Path

from journeys.decide.ledger.database import LedgerUnavailable, Row
from journeys.errors import InputError

_ROWS_A_STATEMENT = 128  # each statement hands the interpreter's lock over, so few is fast


class Sqlite:
    serial = "INTEGER PRIMARY KEY AUTOINCREMENT"
    key = "TEXT"
    among = "IN (SELECT value FROM json_each(?))"

    def __init__(self, path: Path, patience: float) -> None:
        self.name, self._path, self._patience = str(path), path.absolute(), patience
        with self._explained():
            path.parent.mkdir(parents=True, exist_ok=True)
            self._connection = self._connect("rwc", timeout=0)
        tables = [name for (name,) in self.run("SELECT name FROM sqlite_master")]
        if tables and "journeys_schema" not in tables:
            self.close()
            raise InputError(f"{path} is another program's database. Choose a new file for it.")
        for setting in (
            "journal_mode = WAL",
            "synchronous = FULL",
            "secure_delete = ON",
            "cache_size = -131072",
            "wal_autocheckpoint = 16384",
            "journal_size_limit = 134217728",
        ):
            self.run(f"PRAGMA {setting}")

    @contextmanager
    def writing(self) -> Iterator[None]:
        self.run("BEGIN IMMEDIATE")  # the lock comes first, or two could take a cap's last place
        try:
            yield
            self.run("COMMIT")
        except BaseException:
            with self._explained():
                self._connection.rollback()
            raise

    def run(self, statement: str, values: Sequence[object] = ()) -> list[Row]:
        # SQLite's own waiting backs off to 100 ms, and a busy writer then starves the others.
        deadline = time.monotonic() + self._patience
        with self._explained():
            while True:
                try:
                    return self._connection.execute(statement, values).fetchall()
                except sqlite3.OperationalError as error:
                    busy = error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_BUSY
                    if not busy or time.monotonic() > deadline:
                        raise
                time.sleep(0.0005)

    def insert(self, table: str, columns: Sequence[str], rows: Iterable[Row]) -> None:
        # OR ROLLBACK spares each statement a journal of its own, in a temporary file.
        start, rows = f"INSERT OR ROLLBACK INTO {table} ({', '.join(columns)}) VALUES ", iter(rows)
        marks = f"({', '.join('?' * len(columns))})"
        while some := list(islice(rows, _ROWS_A_STATEMENT)):
            self.run(start + ",".join([marks] * len(some)), list(chain.from_iterable(some)))

    def stream(self, query: str, values: Sequence[object], size: int) -> Iterator[list[Row]]:
        with self._explained(), closing(self._connect("rw", self._patience)) as connection:
            cursor = connection.execute(query, values)
            while rows := cursor.fetchmany(size):
                yield rows

    def has_table(self, name: str) -> bool:
        return bool(self.run("SELECT 1 FROM sqlite_master WHERE name = ?", [name]))

    def purge(self) -> None:
        deadline = time.monotonic() + self._patience
        while self.run("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]:
            if time.monotonic() > deadline:
                raise LedgerUnavailable(
                    f"{self.name}: the rows are deleted, but a reader keeps copies of them in the "
                    "-wal file. Erase again once it has finished."
                )
            time.sleep(0.005)

    def close(self) -> None:
        self._connection.close()

    def _connect(self, mode: str, timeout: float) -> sqlite3.Connection:
        return sqlite3.connect(
            f"{self._path.as_uri()}?mode={mode}",
            timeout=timeout,
            isolation_level=None,
            check_same_thread=False,
            cached_statements=4 * _ROWS_A_STATEMENT,
            uri=True,
        )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.OperationalError, OSError) as error:
            raise LedgerUnavailable(
                f"The ledger {self.name} cannot be used ({error}). Check that it is a file that "
                "you may write, that its disk has room, and that no long run holds it; try again."
            ) from None
        except sqlite3.DatabaseError as error:
            if type(error) is not sqlite3.DatabaseError:
                raise
            raise LedgerUnavailable(
                f"{self.name} is not a ledger, or is damaged ({error}). Give a new file's name, "
                "or restore the ledger from a copy."
            ) from None
