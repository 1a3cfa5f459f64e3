"""Checks what a Python caller passed, and gives it the types that the rest of the package takes."""

import numbers
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd
from pydantic import ValidationError

from journeys.config import Timing, microseconds
from journeys.config.file import with_tables
from journeys.config.source import ConfigLike, ConfigSource
from journeys.errors import InputError
from journeys.io.files import Table

PathLike: TypeAlias = str | os.PathLike[str]
TableLike: TypeAlias = PathLike | pd.DataFrame
TablesLike: TypeAlias = TableLike | Sequence[TableLike]

MAX_SEED = 2**32 - 1


def as_path(value: PathLike, name: str) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise InputError(f"{name}: give a path, not a {type(value).__name__}.")
    return Path(value)


def as_ledger(value: PathLike) -> str:
    """As text, since a Path would drop a slash from a URL."""
    if not isinstance(value, str | os.PathLike):
        raise InputError(f"ledger: give a path or a URL, not a {type(value).__name__}.")
    return os.fspath(value)


def as_name(value: object) -> str | None:
    """Actions and features may be called 0 or True, and are text in a config."""
    return None if value is None else str(value)


def as_table(value: TableLike, name: str) -> Table:
    if isinstance(value, str | os.PathLike):
        return Path(value)
    if not isinstance(value, pd.DataFrame):
        raise InputError(
            f"{name}: give a pandas DataFrame or a path, not a {type(value).__name__}."
        )
    return value


def as_tables(value: TablesLike | None, name: str) -> list[Table] | None:
    if value is None:
        return None
    given = value if isinstance(value, list | tuple) else [value]
    return [as_table(each, name) for each in given] or None


def paths_among(*tables: Table | None) -> list[Path]:
    return [each for each in tables if isinstance(each, Path)]


def as_config(
    config: ConfigLike,
    decisions: TableLike | None = None,
    events: TablesLike | None = None,
    customers: TableLike | None = None,
) -> ConfigSource:
    return with_tables(
        config,
        decisions=None if decisions is None else as_table(decisions, "decisions"),
        events=as_tables(events, "events"),
        customers=None if customers is None else as_table(customers, "customers"),
    )


def as_log(
    log: TableLike | ConfigLike,
    events: TablesLike | None = None,
    customers: TableLike | None = None,
) -> ConfigSource | Table:
    """A decision table, or a config that describes a log."""
    is_config = isinstance(log, Mapping) or (
        isinstance(log, str | os.PathLike) and Path(log).suffix.lower() in (".yaml", ".yml")
    )
    if is_config:
        return as_config(log, None, events, customers)
    if events is not None or customers is not None:
        raise InputError(
            "log: with `events=` or `customers=`, give the config that describes them."
        )
    return as_table(log, "log")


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
