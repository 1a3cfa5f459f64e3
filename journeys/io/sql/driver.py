"""What each kind of database must do, and how those with transactions replace a table."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from hashlib import blake2b
from importlib import import_module
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, TypeAlias, TypeVar

import pyarrow as pa

from journeys.config.urls import DatabaseUrl
from journeys.errors import InputError

MARK = "Written by journeys, and replaced by its next run."  # the comment on a table of ours
PATIENCE = 600  # seconds to wait for others who use a table
_EXTRAS = {"postgresql": "postgres", "sqlite": "sqlite", "duckdb": "duckdb"}
_LONGEST_MESSAGE = 600
SQL_TYPES = {
    pa.bool_(): "BOOLEAN",
    pa.int64(): "BIGINT",
    pa.float32(): "REAL",
    pa.float64(): "DOUBLE PRECISION",
    pa.string(): "TEXT",
    pa.date32(): "DATE",
    pa.timestamp("us"): "TIMESTAMP",
    pa.timestamp("us", "UTC"): "TIMESTAMPTZ",
}


class TableName(NamedTuple):
    schema: str | None
    table: str

    def __str__(self) -> str:
        return ".".join(filter(None, self))


class Existing(NamedTuple):
    columns: list[str]
    comment: str


Guard: TypeAlias = Callable[[Existing], None]
"""Raises unless that table may be replaced."""


class Driver(ABC):
    errors: ClassVar[tuple[type[Exception], ...]]  # what its library raises

    def __init__(self, url: DatabaseUrl) -> None:
        self.url = url

    @abstractmethod
    def read(self, sql: str) -> Generator[pa.RecordBatch, None, None]:
        """At least one batch, of a single statement that cannot write."""

    @abstractmethod
    def check(self, name: TableName, guard: Guard) -> None:
        """Raises if `replace` is sure to fail. It changes nothing."""

    @abstractmethod
    def replace(
        self, name: TableName, schema: pa.Schema, batches: Iterable[pa.RecordBatch], guard: Guard
    ) -> None:
        """Whole or not at all. The types are among SQL_TYPES."""

    def quoted(self, name: TableName) -> str:
        return ".".join(map(quoted_name, filter(None, name)))

    def reason(self, error: Exception) -> str:
        return str(error)


class _Executes(Protocol):
    def execute(self, statement: str, /) -> object: ...


Connection = TypeVar("Connection", bound=_Executes)


class TableWriter(ABC, Generic[Connection]):
    """One table, within a transaction."""

    def __init__(self, name: TableName, quoted: str, connection: Connection) -> None:
        self._name, self._quoted, self._connection = name, quoted, connection

    @abstractmethod
    def find(self) -> Existing | None:
        """No other run writes the table from here on."""

    @abstractmethod
    def insert(self, batches: Iterable[pa.RecordBatch]) -> None: ...

    def create(self, columns: str, comment: str) -> None:
        self._connection.execute(f"CREATE TABLE {self._quoted} ({columns})")
        self._connection.execute(f"COMMENT ON TABLE {self._quoted} IS '{comment}'")

    def clear(self) -> None:
        self._connection.execute(f"DELETE FROM {self._quoted}")

    def drop(self) -> None:
        self._connection.execute(f"DROP TABLE {self._quoted}")


class TransactionalDriver(Driver):
    """For a database that can take back a CREATE or a DROP too."""

    @abstractmethod
    def transaction(
        self, name: TableName, commit: bool
    ) -> AbstractContextManager[TableWriter[Any]]: ...

    def check(self, name: TableName, guard: Guard) -> None:
        if (file := self.url.file) and file.parent.is_dir() and not file.exists():
            return
        with self.transaction(name, commit=False) as table:
            if existing := table.find():
                guard(existing)
            else:
                table.create("trial TEXT", MARK)

    def replace(
        self, name: TableName, schema: pa.Schema, batches: Iterable[pa.RecordBatch], guard: Guard
    ) -> None:
        """A table whose columns still fit is filled anew, so it keeps its grants and views."""
        columns = ", ".join(f"{quoted_name(each.name)} {SQL_TYPES[each.type]}" for each in schema)
        comment = f"{MARK} Layout {blake2b(columns.encode(), digest_size=4).hexdigest()}."
        with self.transaction(name, commit=True) as table:
            if existing := table.find():
                guard(existing)
            if existing and comment in existing.comment and existing.columns == schema.names:
                table.clear()
            else:
                if existing:
                    table.drop()
                table.create(columns, comment)
            table.insert(batches)


def quoted_name(name: str) -> str:
    if "\0" in name:
        raise InputError("a name holds a NUL character. Remove it.")
    return '"' + name.replace('"', '""') + '"'


@contextmanager
def driver_for(url: DatabaseUrl, subject: object, cure: str) -> Iterator[Driver]:
    """Whatever goes wrong within becomes a message about `subject`, with no secret in it."""
    if url.lacks_secrets:
        raise InputError(
            f"{subject}: {url} lacks its secrets, which are never stored. Give the whole URL in "
            "JOURNEYS_DATABASE or --database."
        )
    extra = _EXTRAS.get(url.system, "sqlalchemy")
    try:
        driver: Driver = import_module(f"journeys.io.sql.{extra}_driver").DRIVER(url)
    except ModuleNotFoundError as error:
        raise InputError(
            f'{subject}: {url} needs {error.name}. Run `pip install ".[{extra}]"` in a clone.'
        ) from None
    try:
        yield driver
    except InputError as error:
        raise InputError(f"{subject}: {error}") from None
    except driver.errors as error:
        reason = " ".join(url.hidden_in(driver.reason(error)).split())[:_LONGEST_MESSAGE]
        raise InputError(f"{subject}: {url} says: {reason.rstrip('.')}. {cure}") from None
