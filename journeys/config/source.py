"""Where a config comes from: a YAML file, or a Python call."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any, TypeAlias

import yaml

from journeys.errors import InputError


@dataclass(frozen=True, eq=False)
class InMemoryConfig:
    """A config's YAML, and the tables that replace the files that it names."""

    text: str
    name: str = "the config"  # in messages
    parent: Path = Path()  # where its relative paths start
    tables: Mapping[str, Any] = field(default_factory=dict)  # by their keys under `data`
    locator: Any = None  # the command's, which finds the tables that it names

    def __str__(self) -> str:
        return self.name


ConfigSource: TypeAlias = Path | InMemoryConfig
ConfigLike: TypeAlias = str | os.PathLike[str] | Mapping[str, Any]


def as_source(config: ConfigLike | InMemoryConfig) -> ConfigSource:
    if isinstance(config, Mapping):
        return InMemoryConfig(as_yaml(config))
    if isinstance(config, str | os.PathLike):
        return Path(config)
    if isinstance(config, InMemoryConfig):
        return config
    raise InputError(f"config: give a YAML file's path or a dict, not a {type(config).__name__}.")


def tables_of(source: ConfigSource) -> Mapping[str, Any]:
    return source.tables if isinstance(source, InMemoryConfig) else {}


def as_yaml(keys: Mapping[str, Any]) -> str:
    """A dict is read as YAML, so that `1` and `True` are names wherever they are in a file."""
    return yaml.safe_dump(
        _plain(keys, ()), default_flow_style=True, sort_keys=False, width=math.inf
    )


def _plain(value: Any, keys: tuple[str, ...]) -> Any:
    place = f"the config: {'.'.join(keys)}"
    if hasattr(value, "columns"):
        raise InputError(
            f"{place} holds a DataFrame. Pass it as `decisions=`, `events=` or `customers=`."
        )
    if hasattr(value, "tolist"):  # NumPy's and pandas's
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(each, (*keys, str(key))) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each, keys) for each in value]
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, str | os.PathLike):
        return str(os.fspath(value))
    if value is None or isinstance(value, int | float):
        return value
    raise InputError(f"{place} holds a {type(value).__name__}. Use text, numbers, lists and dicts.")
