"""One of the files that `init` is given."""

import os
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from journeys.advice import guess
from journeys.advice.vocabulary import words
from journeys.config import Reading
from journeys.errors import InputError
from journeys.io.buckets import BucketPath
from journeys.io.column_spec import ColumnSpec
from journeys.io.files import Table, read_batches, read_raw_table
from journeys.io.raw_table import RawTable


@dataclass(frozen=True)
class File:
    """Columns are guessed from the `sample`, its first batch. Names are listed from all rows."""

    path: Path  # for a DataFrame, its name
    table: Table
    sample: RawTable
    customer: str | None

    @classmethod
    def read(cls, path: Path, table: Table, reading: Reading) -> Self:
        batches = read_batches(table, ColumnSpec({}, everything=True), reading)
        if (sample := next((each for each in batches if each.rows), None)) is None:
            raise InputError(f"{path} has a header and no rows. Export it again with its rows.")
        sample = replace(sample, number_columns=list(sample.columns))
        return cls(path, table, sample, next(iter(guess.customer_columns(sample)), None))

    @cached_property
    def roles(self) -> dict[str, str]:
        return guess.role_columns(self.sample, self.customer)

    @property
    def name(self) -> str:
        """The words of its name, or of its folder's for a glob, without dates and extensions."""
        stem = self.path.parent.name if self.path.name.startswith("*") else self.path.name
        letters = "".join(c if c.isalpha() else " " for c in stem.partition(".")[0])
        return words(letters)

    def whole(self, *columns: str | None) -> RawTable:
        spec = ColumnSpec(dict.fromkeys(filter(None, columns), "the draft"))
        return (
            read_raw_table(self.table, spec, self.sample.reading) if spec.required else self.sample
        )

    def seen_from(self, folder: Path) -> str:
        if isinstance(self.table, BucketPath):
            return str(self.table)
        return Path(os.path.relpath(self.path, folder)).as_posix()


def joined_by_ids(files: list[File]) -> list[File]:
    """Each with the column of customers that shares most ids with the other files."""
    ids = [
        {
            name: set(file.sample.ids(name).categories) - {""}
            for name in guess.customer_columns(file.sample)
        }
        for file in files
    ]

    def matched(anchor: set[str]) -> list[str | None]:
        """In each file, the likeliest column that has a fair part of these ids."""
        names = []
        for columns in ids:
            shared = {name: len(anchor & theirs) for name, theirs in columns.items()}
            fair = max(shared.values(), default=0) / 2
            names.append(next((name for name in shared if shared[name] > fair), None))
        return names

    choices = [matched(anchor) for columns in ids for anchor in columns.values()]
    best = max(choices, key=lambda names: sum(map(bool, names)), default=[None] * len(files))
    return [
        replace(file, customer=name or file.customer)
        for file, name in zip(files, best, strict=True)
    ]
