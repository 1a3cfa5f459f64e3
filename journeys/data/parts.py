"""More rows than fit in memory, as parts in a run's private folder.

A file appears whole or not at all, and holds the same whoever wrote it, so any task may run twice.
"""

import pickle
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, BinaryIO, Generic, Protocol, TypeVar

import numpy as np

from journeys.cluster import Workers

Part = TypeVar("Part", covariant=True)
Result = TypeVar("Result")


class Parts(Protocol[Part]):
    def __iter__(self) -> Iterator[Part]: ...

    def each(self, function: Callable[[Part], Result]) -> Iterator[Result]:
        """For results that are small."""

    def mapped(self, function: Callable[[Part], Result]) -> "Parts[Result]":
        """For results that are as large as the parts."""


@dataclass(frozen=True)
class InMemory(Generic[Part]):
    parts: Sequence[Part]

    def __iter__(self) -> Iterator[Part]:
        return iter(self.parts)

    def each(self, function: Callable[[Part], Result]) -> Iterator[Result]:
        return map(function, self.parts)

    def mapped(self, function: Callable[[Part], Result]) -> Parts[Result]:
        return InMemory(list(self.each(function)))


@dataclass(frozen=True)
class OnDisk(Generic[Part]):
    paths: Sequence[Path]
    workers: Workers

    def __iter__(self) -> Iterator[Part]:
        return map(load, self.paths)

    def each(self, function: Callable[[Part], Result]) -> Iterator[Result]:
        return self.workers(lambda path: function(load(path)), self.paths)

    def mapped(self, function: Callable[[Part], Result]) -> Parts[Result]:
        suffix = f".{uuid.uuid4().hex}"
        paths = self.workers(
            lambda path: save(path.with_suffix(suffix), function(load(path))), self.paths
        )
        return OnDisk(list(paths), self.workers)


def save(path: Path, part: object) -> Path:
    with _drafting(path) as file:
        pickle.dump(part, file, pickle.HIGHEST_PROTOCOL)
    return path


def load(path: Path) -> Any:
    with path.open("rb") as file:
        return pickle.load(file)


def deal(path: Path, columns: Sequence[np.ndarray], to: np.ndarray, hands: int) -> Path:
    """Saves the rows so that `collect` can read one hand's without the others'."""
    order = np.argsort(to, kind="stable")
    with _drafting(path) as file:
        file.seek(8 * hands)
        starts = []
        for first, end in pairwise(np.searchsorted(to[order], np.arange(hands + 1))):
            starts.append(file.tell())
            pickle.dump([column[order[first:end]] for column in columns], file)
        file.seek(0)
        file.write(np.array(starts, "<u8").tobytes())
    return path


def collect(paths: Iterable[Path], hand: int) -> list[np.ndarray]:
    """The columns of all rows that were dealt to this hand."""
    pieces = []
    for path in paths:
        with path.open("rb") as file:
            file.seek(8 * hand)
            file.seek(int.from_bytes(file.read(8), "little"))
            pieces.append(pickle.load(file))
    return [np.concatenate(column) for column in zip(*pieces, strict=True)]


@contextmanager
def _drafting(path: Path) -> Iterator[BinaryIO]:
    draft = path.with_name(f"draft-{uuid.uuid4().hex}")
    with draft.open("wb") as file:
        yield file
    draft.replace(path)
