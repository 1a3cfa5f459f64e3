"""The result of a command that makes a table, in memory or in a file."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import pandas as pd

from journeys.api.display import Bar, BarChart, Part
from journeys.api.result import Result
from journeys.io.files import Table
from journeys.io.scratch import scratch_directory

Written = TypeVar("Written")


@dataclass(frozen=True, repr=False, eq=False)
class Output(Result):
    """A table that a command made. `to_frame()` gives it, from its file if it has one.

    Attributes:
        path: The file, or None where no `out` was given.
        rows: The number of rows.
        notes: What may be wrong with the input.
    """

    path: Path | None
    rows: int
    notes: list[str]
    _headline: str
    _frame: pd.DataFrame | None
    _texts: Sequence[str] = field(default=(), kw_only=True)  # further columns of names

    def to_frame(self) -> pd.DataFrame:
        if self._frame is not None or not self.path:
            return self._frame
        if self.path.suffix.lower() == ".parquet":
            return pd.read_parquet(self.path)
        # Ids come first. Read as numbers, they and the names would lose their leading zeros.
        first, *others = pd.read_csv(self.path, nrows=0).columns
        names = ["action", "decision_id", *self._texts, *[first] * (not first.startswith("q_"))]
        if others[-2:] == ["pathway", "decision_id"]:  # so would the columns that a plan kept
            names += [name for name in others if name != "propensity"]
        types = dict.fromkeys(names, str)
        return pd.read_csv(self.path, dtype=types, keep_default_na=False, na_values=[""])

    def _parts(self) -> Iterator[Part]:
        yield self._headline
        if self._frame is not None:
            if "action" in self._frame:
                counts = self._frame["action"].value_counts()
                yield BarChart("Rows by action", [Bar(str(a), int(n)) for a, n in counts.items()])
            yield self._frame
        yield from self._note_lines()


def into(out: Path | None) -> str:
    """The end of a headline."""
    return f" into {out}." if out else "."


def written_or_kept(
    out: Path | None, write: Callable[[Path], Written], source: Table
) -> tuple[Written, pd.DataFrame | None]:
    """Runs a job that streams a row for each of `source`'s. With no `out`, returns the rows too."""
    if out:
        return write(out), None
    with scratch_directory() as scratch:
        written = write(path := scratch.folder / "table.parquet")
        frame = pd.read_parquet(path)
    return written, frame if isinstance(source, Path) else frame.set_axis(source.index)
