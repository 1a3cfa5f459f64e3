"""Checks what a Python caller passed, and gives it the types that the rest of the package takes."""

import numbers
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd
from pydantic import ValidationError

from journeys.config import Config, Timing, microseconds
from journeys.config.file import read_text, with_tables
from journeys.config.source import ConfigLike, ConfigSource, InMemoryConfig, as_source, tables_of
from journeys.config.urls import scheme_of
from journeys.errors import InputError
from journeys.io.files import Table
from journeys.io.locator import Locator, file_at
from journeys.io.output import OutputPlace
from journeys.io.sql.database_table import DatabaseTable
from journeys.model.saved import database_of

PathLike: TypeAlias = str | os.PathLike[str]
TableLike: TypeAlias = PathLike | pd.DataFrame
TablesLike: TypeAlias = TableLike | Sequence[TableLike]

MAX_SEED = 2**32 - 1


def as_path(value: PathLike, name: str) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise InputError(f"{name}: give a path, not a {type(value).__name__}.")
    if scheme := scheme_of(value):
        raise InputError(f"{name}: give a local path. Only a table may be at {scheme}://.")
    return Path(value)


def as_ledger(value: PathLike) -> str:
    """As text, since a Path would drop a slash from a URL."""
    if not isinstance(value, str | os.PathLike):
        raise InputError(f"ledger: give a path or a URL, not a {type(value).__name__}.")
    return os.fspath(value)


def as_name(value: object) -> str | None:
    """Actions and features may be called 0 or True, and are text in a config."""
    return None if value is None else str(value)


def as_locator(
    database: str | None, config: ConfigLike | None = None, model: Path | None = None
) -> Locator:
    """Without a `database`, the config may name one, or else the model."""
    source = None if config is None else as_source(config)
    return Locator(database, source, database_of(model) if model else None)


def as_table(value: TableLike, name: str, locator: Locator) -> Table:
    if not isinstance(value, str | os.PathLike | pd.DataFrame):
        raise InputError(
            f"{name}: give a pandas DataFrame or a path, not a {type(value).__name__}."
        )
    return locator.table(value)


def as_tables(value: TablesLike | None, name: str, locator: Locator) -> list[Table] | None:
    if value is None:
        return None
    given = value if isinstance(value, list | tuple) else [value]
    return [as_table(each, name, locator) for each in given] or None


def as_events(value: TablesLike | None, config: Config, locator: Locator) -> list[Table] | None:
    """To compute a model's history from."""
    tables = as_tables(value, "events", locator)
    return locator.events(tables, config.data) if tables else None


def as_destination(
    out: PathLike | None, out_table: str | None, locator: Locator
) -> OutputPlace | None:
    if out_table is not None:
        if out is not None:
            raise InputError("Give --out or --out-table, and not both.")
        return DatabaseTable.named(out_table, locator.database())
    if isinstance(out, str | os.PathLike):
        return file_at(out)
    return None if out is None else as_path(out, "out")


def as_config(
    config: ConfigLike,
    decisions: TableLike | None = None,
    events: TablesLike | None = None,
    customers: TableLike | None = None,
    database: str | None = None,
    model: Path | None = None,
) -> InMemoryConfig:
    locator = as_locator(database, config, model)
    source = with_tables(
        config,
        decisions=None if decisions is None else as_table(decisions, "decisions", locator),
        events=as_tables(events, "events", locator),
        customers=None if customers is None else as_table(customers, "customers", locator),
    )
    return InMemoryConfig(read_text(source), str(source), source.parent, tables_of(source), locator)


def as_log(
    log: TableLike | ConfigLike,
    events: TablesLike | None = None,
    customers: TableLike | None = None,
    database: str | None = None,
    model: Path | None = None,
) -> ConfigSource | Table:
    """A decision table, or a config that describes a log."""
    is_config = isinstance(log, Mapping) or (
        isinstance(log, str | os.PathLike) and Path(log).suffix.lower() in (".yaml", ".yml")
    )
    if is_config:
        return as_config(log, None, events, customers, database, model)
    if events is not None or customers is not None:
        raise InputError(
            "log: with `events=` or `customers=`, give the config that describes them."
        )
    return as_table(log, "log", as_locator(database, model=model))


def whole_number(value: Any, name: str, least: int = 1, most: int | None = None) -> int:
    if isinstance(value, numbers.Integral) and least <= int(value) <= (most or int(value)):
        return int(value)
    span = f"from {least:,} to {most:,}" if most else f"of at least {least:,}"
    raise InputError(f"{name}: give a whole number {span}, not {value!r}.")


def as_duration(text: str, name: str) -> int:
    try:
        return microseconds(str(text))
    except ValueError as error:
        raise InputError(f"{name}: {error}.") from None


def as_seed(seed: int) -> int:
    return whole_number(seed, "seed", 0, MAX_SEED)


def as_reading(**keys: str | None) -> Timing:
    """How a file is to be read: its `encoding`, `decimal`, `date_order` and `time_format`."""
    try:
        return Timing.model_validate(keys)
    except ValidationError as error:
        first = error.errors()[0]
        option = str(first["loc"][0]).replace("_", "-")
        raise InputError(f"--{option}: {first['msg'].removeprefix('Value error, ')}.") from None
