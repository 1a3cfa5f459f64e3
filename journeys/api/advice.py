"""`init` and `check`, which look at data before any training."""

import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from journeys.api.arguments import (
    PathLike,
    TableLike,
    TablesLike,
    as_config,
    as_locator,
    as_path,
    as_reading,
    as_table,
    as_tables,
)
from journeys.api.display import Grid, Part, as_html
from journeys.api.result import Result, command
from journeys.config.file import read_keys, write_text
from journeys.config.source import ConfigLike, InMemoryConfig
from journeys.errors import InputError, counted

if TYPE_CHECKING:
    from journeys.advice.check import Finding


@dataclass(frozen=True, repr=False)
class Draft(Result):
    """A config that was guessed from column names and values.

    Attributes:
        text: The YAML, with comments on what to check.
        path: The file, or None where no `out` was given.
        config: The same keys as a dict, with every value as text.
    """

    text: str
    path: Path | None

    @property
    def config(self) -> dict[str, Any]:
        return read_keys(InMemoryConfig(self.text))

    def _parts(self) -> Iterator[Part]:
        written = f"Drafted {self.path}. Read its comments, then run `journeys check` on it."
        yield written if self.path else self.text


@command
def init(
    files: TablesLike | Mapping[str, TableLike],
    out: PathLike | None = None,
    *,
    encoding: str = "utf-8",
    database: str | None = None,
) -> Draft:
    """Draft a commented config from one table or several.

    Args:
        files: A decision table, or exports of events and of customers. In Python, name several
            DataFrames by what they hold, as in `{"orders": orders, "sends": sends}`.
        out: A new file for the draft, which is otherwise only shown.
        encoding: The files' encoding.
        database: The URL of the database that .sql files query.
    """
    from journeys.advice.draft import draft_config

    path = None if out is None else as_path(out, "out")
    if path and path.exists():
        raise InputError(f"{path} would be overwritten. Remove it, or choose another --out.")
    locator = as_locator(database)
    if isinstance(files, Mapping):
        named = [(name, as_table(table, "files", locator)) for name, table in files.items()]
    else:
        named = [("decisions", table) for table in as_tables(files, "files", locator) or ()]
        if not named or (len(named) > 1 and any(isinstance(t, pd.DataFrame) for _, t in named)):
            raise InputError('files: give one table, or name each, as in {"orders": orders, ...}.')
    tables = [(Path(name if isinstance(t, pd.DataFrame) else str(t)), t) for name, t in named]
    text = draft_config(tables, path.parent if path else Path(), as_reading(encoding=encoding))
    if path:
        write_text(path, text)
    return Draft(text, path)


@dataclass(frozen=True, repr=False)
class DataCheck(Result):
    """What `check` found. `to_frame()` has a row for each finding.

    Attributes:
        can_learn: False if any finding is a problem.
        findings: Each has a `level` (ok, note, warning or problem), a `topic` and a `text`.
    """

    can_learn: bool
    findings: "list[Finding]"

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame(self.findings)

    def _is_negative(self) -> bool:
        return not self.can_learn

    def _conclusion(self) -> str:
        warnings = counted(sum(each.level == "warning" for each in self.findings), "warning")
        return f"This data {'can' if self.can_learn else 'cannot'} support learning ({warnings})."

    def _parts(self) -> Iterator[Part]:
        for level, topic, text in self.findings:
            start = f"{level:9}{topic:12}"
            yield textwrap.fill(text, 100, initial_indent=start, subsequent_indent=" " * 21)
        yield f"\n{self._conclusion()}"

    def _repr_html_(self) -> str:
        return as_html([self._conclusion(), Grid(["", "Topic", "Finding"], self.findings, 2)])


@command
def check(
    config: ConfigLike,
    *,
    decisions: TableLike | None = None,
    events: TablesLike | None = None,
    customers: TableLike | None = None,
    database: str | None = None,
) -> DataCheck:
    """Say whether the data can support learning.

    Args:
        config: The YAML config. In Python, a path or a dict with the same keys.
        decisions: In Python, a table in place of `data.decisions`.
        events: In Python, a table in place of `data.events`, or a list with one for each entry.
        customers: In Python, a table in place of `data.customers`.
        database: The URL of the database that .sql files query.
    """
    from journeys.advice.check import check_config

    findings = check_config(as_config(config, decisions, events, customers, database))
    return DataCheck(all(each.level != "problem" for each in findings), findings)
