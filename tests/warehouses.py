"""A database of each kind, which a test fills and reads without the product's help."""

import sqlite3
from contextlib import closing, contextmanager

import pytest

from tests.live import new_ledger

SYSTEMS = ["sqlite", "duckdb", "postgres", "sqlalchemy"]
_TYPES = {"i": "BIGINT", "f": "DOUBLE PRECISION", "b": "BOOLEAN"}


def on(*systems):
    return pytest.mark.parametrize("warehouse", systems, indirect=True)


class Warehouse:
    def __init__(self, system, url, connect, folder):
        self.system, self.url, self.connect, self.folder = system, url, connect, folder

    def run(self, *statements):
        """The last one's rows."""
        with closing(self.connect()) as connection:
            for statement in statements:
                cursor = connection.execute(statement)
            return [tuple(row) for row in cursor.fetchall()] if cursor.description else None

    def load(self, name, frame):
        """Returns a file with a query for all of it."""
        columns = [f'"{t}" {_TYPES.get(kind.kind, "TEXT")}' for t, kind in frame.dtypes.items()]
        rows = [f"({', '.join(map(_literal, row))})" for row in frame.itertuples(index=False)]
        self.run(
            f"CREATE TABLE {name} ({', '.join(columns)})",
            f"INSERT INTO {name} VALUES {', '.join(rows)}",
        )
        return self.query(f"SELECT * FROM {name}", name)

    def query(self, sql, name="query"):
        (file := self.folder / f"{name}.sql").write_text(sql, "utf-8")
        return file

    def tables(self):
        query = (
            "SELECT name FROM sqlite_master"
            if self.system == "sqlite"
            else "SELECT table_name FROM information_schema.tables "
            "WHERE table_schema = current_schema()"
        )
        return {name for (name,) in self.run(query)}


def _literal(cell):
    if cell is None or cell != cell:
        return "NULL"
    return "'" + cell.replace("'", "''") + "'" if isinstance(cell, str) else str(cell)


@contextmanager
def new_warehouse(system, folder):
    file = folder / f"shop.{system}"
    if system == "sqlite":
        url = f"sqlite:///{file}"
        yield Warehouse(system, url, lambda: sqlite3.connect(file, isolation_level=None), folder)
    elif system == "duckdb":
        import duckdb

        settings = {"autoinstall_known_extensions": False}
        yield Warehouse(
            system, f"duckdb:///{file}", lambda: duckdb.connect(file, False, settings), folder
        )
    else:
        with new_ledger("postgres", folder) as url:
            import psycopg

            given = url
            if system == "sqlalchemy":  # PostgreSQL under a name that has no driver of ours
                from sqlalchemy.dialects import registry

                registry.register("other", "sqlalchemy.dialects.postgresql.psycopg", "dialect")
                given = url.replace("postgresql", "other", 1)
            yield Warehouse(system, given, lambda: psycopg.connect(url, autocommit=True), folder)
