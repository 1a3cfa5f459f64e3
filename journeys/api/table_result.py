"""The result of a command that makes a table, in memory, in a file or in a database."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd

from journeys.api.display import Bar, BarChart, Part
from journeys.api.result import Result, plain
from journeys.io.buckets import BucketPath
from journeys.io.files import Table
from journeys.io.output import OutputPlace, read_back
from journeys.io.scratch import scratch_directory
from journeys.io.sql.database_table import DatabaseTable

Written = TypeVar("Written")


@dataclass(frozen=True, repr=False, eq=False)
class Output(Result):
    """A table that a command made. `to_frame()` gives it, from where it was written.

    Attributes:
        path: The file, or None where no `out` was given. For one in a bucket, its URL.
        table: The `out_table`, if one was given.
        rows: The number of rows.
        notes: What may be wrong with the input.
    """

    _out: OutputPlace | None
    rows: int
    notes: list[str]
    _headline: str
    _frame: pd.DataFrame | None
    _texts: Sequence[str] = field(default=(), kw_only=True)  # further columns of names

    @property
    def path(self) -> Path | str | None:
        if isinstance(self._out, BucketPath):
            return str(self._out)
        return self._out if isinstance(self._out, Path) else None

    @property
    def table(self) -> str | None:
        return str(self._out.name) if isinstance(self._out, DatabaseTable) else None

    def to_dict(self) -> dict[str, Any]:
        table = {"table": self.table} if self.table else {}
        return {"path": plain(self.path), **table, **super().to_dict()}

    def to_frame(self) -> pd.DataFrame:
        if self._frame is None and self._out:
            return read_back(self._out, self._texts)
        return self._frame

    def _parts(self) -> Iterator[Part]:
        yield self._headline
        if self._frame is not None:
            if "action" in self._frame:
                counts = self._frame["action"].value_counts()
                yield BarChart("Rows by action", [Bar(str(a), int(n)) for a, n in counts.items()])
            yield self._frame
        yield from self._note_lines()


def into(out: OutputPlace | None) -> str:
    """The end of a headline."""
    return f" into {out}." if out else "."


def written_or_kept(
    out: OutputPlace | None, write: Callable[[OutputPlace], Written], source: Table
) -> tuple[Written, pd.DataFrame | None]:
    """Runs a job that streams a row for each of `source`'s. With no `out`, returns the rows too."""
    if out:
        return write(out), None
    with scratch_directory() as scratch:
        written = write(path := scratch.folder / "table.parquet")
        frame = pd.read_parquet(path)
    return written, frame.set_axis(source.index) if isinstance(source, pd.DataFrame) else frame
