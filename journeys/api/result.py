"""What the results of all commands share."""

import dataclasses
import functools
import math
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel

from journeys.api.display import Part, as_html, as_text
from journeys.errors import Arguments, JourneysWarning, Returned, naming_arguments


class Result:
    """What a command found or did. It prints as the command does, and a notebook draws it."""

    def to_dict(self) -> dict[str, Any]:
        """What the command prints with `--json`."""
        return _fields(self)

    def to_frame(self) -> pd.DataFrame:
        """The result's main table, or else its attributes in one row."""
        return pd.DataFrame([self.to_dict()])

    def _parts(self) -> Iterable[Part]:
        raise NotImplementedError

    def _notes(self) -> Iterable[str]:
        return getattr(self, "notes", ())

    def _is_negative(self) -> bool:
        """Whether the command exits with 1."""
        return False

    def _note_lines(self) -> Iterator[str]:
        return (f"Note: {note}" for note in self._notes())

    def __repr__(self) -> str:
        return as_text(self._parts())

    def _repr_html_(self) -> str:
        return as_html(self._parts())


def command(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """A command as Python calls it: its notes are warnings, and its errors name arguments."""
    named = naming_arguments(function)

    @functools.wraps(function)
    def called(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Returned:
        result = named(*arguments, **keywords)
        warn_of(result._notes() if isinstance(result, Result) else (), callers=2)
        return result

    return called


def warn_of(notes: Iterable[str], callers: int) -> None:
    """At the user's own line, which is so many `callers` above."""
    for note in notes:
        warnings.warn(note, JourneysWarning, stacklevel=1 + callers)


def plain(value: Any) -> Any:
    """In the types that JSON has."""
    if isinstance(value, Result):
        return value.to_dict()
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json", exclude_none=True)
    if dataclasses.is_dataclass(value):
        return _fields(value)
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        return {key: plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _fields(value: Any) -> dict[str, Any]:
    names = (field.name for field in dataclasses.fields(value))
    return {name: plain(getattr(value, name)) for name in names if not name.startswith("_")}
