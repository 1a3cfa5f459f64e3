"""Events on disk in DuckDB, which sorts them and hands back a run of whole customers at a time.

Only typed columns under fixed names go in, so no user's text reaches a query.
"""

import itertools
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa

from journeys.errors import InputError

_MEMORY = "600MB"
_ROWS_AT_ONCE = 400_000  # events and scheduled decisions


@dataclass(frozen=True)
class Timelines:
    """Some customers, and all of their events in order. `who` is a position in `people`."""

    people: pd.DataFrame  # `customer`, and the listed columns, which are null for the unlisted
    events: pd.DataFrame


class Store:
    def __init__(self, database: duckdb.DuckDBPyConnection) -> None:
        self._database = database

    def add(self, table: str, rows: pa.Table) -> None:
        self._database.register("batch", rows)
        self._database.execute(f"CREATE TABLE IF NOT EXISTS {table} AS FROM batch LIMIT 0")
        self._database.execute(f"INSERT INTO {table} FROM batch")
        self._database.unregister("batch")

    def ask_about(self, batches: Iterable[pa.Array]) -> list[int]:
        """Lists these customers, who may repeat. Returns the batches' sizes, for `answers`."""
        sizes: list[int] = []
        for ids in batches:
            self.add(
                "asked", pa.table({"place": sum(sizes) + np.arange(len(ids)), "customer": ids})
            )
            sizes.append(len(ids))
        self._database.execute("CREATE TABLE listed AS SELECT DISTINCT customer FROM asked")
        return sizes

    def answers(self, found: Iterable[pa.Table], sizes: list[int]) -> Iterator[pd.DataFrame]:
        """What was found for each `customer`, in the batches and the order that were asked."""
        for rows in found:
            self.add("found", rows)
        self._database.execute("""
            CREATE TABLE answers AS SELECT place, found.* EXCLUDE (customer)
            FROM asked JOIN found USING (customer) ORDER BY place""")
        for first, end in itertools.pairwise([0, *itertools.accumulate(sizes)]):
            query = f"""
                SELECT * EXCLUDE (place) FROM answers
                WHERE place >= {first} AND place < {end} ORDER BY place"""
            yield pa.table(self._database.sql(query)).to_pandas()

    def listed_twice(self) -> str | None:
        query = (
            "SELECT min(customer) FROM (SELECT customer FROM listed GROUP BY 1 HAVING count() > 1)"
        )
        return self._database.execute(query).fetchall()[0][0]

    def busiest(self) -> tuple[str, int, int]:
        """The id with most events, its count, and the count of ids that have events."""
        query = """
            SELECT arg_max(customer, events), max(events), count()
            FROM (SELECT customer, count() AS events FROM events GROUP BY 1)"""
        customer, events, customers = self._database.execute(query).fetchall()[0]
        return customer or "", events or 0, customers

    def timelines(self, rows_each: int, only_listed: bool = False) -> Iterator[Timelines]:
        """At least one. Each customer is expected to add `rows_each` rows to the result."""
        run = self._database.execute
        run(f"""
            CREATE TABLE people AS
            SELECT row_number() OVER (ORDER BY customer) - 1 AS who, *
            FROM (SELECT *, 1 AS listed FROM listed)
            {"LEFT" if only_listed else "FULL"} JOIN
                (SELECT customer, count() AS events FROM events GROUP BY 1) USING (customer)
            ORDER BY who""")
        run("""
            CREATE TABLE sorted AS SELECT who, events.* EXCLUDE (customer)
            FROM events JOIN people USING (customer) ORDER BY who""")
        counts = run("SELECT coalesce(events, 0) AS n FROM people ORDER BY who").fetchnumpy()["n"]
        part = np.cumsum(np.asarray(counts) + rows_each) // _ROWS_AT_ONCE
        edges = [0, *(np.flatnonzero(np.diff(part)) + 1).tolist(), len(counts)]
        for first, end in itertools.pairwise(edges):
            yield Timelines(self._rows("people", first, end), self._rows("sorted", first, end))

    def _rows(self, table: str, first: int, end: int) -> pd.DataFrame:
        """Ordering by every column makes ties independent of the order in the files."""
        query = f"""
            SELECT * REPLACE (who - {first} AS who) FROM {table}
            WHERE who >= {first} AND who < {end} ORDER BY ALL"""
        return pa.table(self._database.sql(query)).to_pandas()


@contextmanager
def open_store() -> Iterator[Store]:
    with tempfile.TemporaryDirectory(prefix="journeys-") as folder:
        settings: dict[str, Any] = {
            "memory_limit": _MEMORY,
            "threads": min(os.cpu_count() or 1, 4),
            "temp_directory": str(Path(folder, "spill")),
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
        }
        try:
            with duckdb.connect(Path(folder, "events.duckdb"), config=settings) as database:
                database.execute("SET TimeZone = 'UTC'")
                yield Store(database)
        except duckdb.IOException as error:
            raise InputError(
                f"Sorting the events in {folder} failed ({error}). Free some space there, or set "
                "TMPDIR to a larger disk."
            ) from None
