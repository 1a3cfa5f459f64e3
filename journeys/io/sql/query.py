"""A .sql file as a table. Its batches wait on disk, so that it is run only once."""

import filecmp
from collections.abc import Iterator
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from journeys.config.urls import DatabaseUrl
from journeys.errors import InputError
from journeys.io.column_spec import ColumnSpec
from journeys.io.formats import read_arrow
from journeys.io.raw_table import Batch
from journeys.io.remote import Remote
from journeys.io.sql.driver import driver_for
from journeys.io.sql.record_batches import NO_FIT, as_type, common_type
from journeys.io.sql.statement import read_statement
from journeys.os_errors import os_errors_at

NO_DATABASE = "Give its URL in --database, JOURNEYS_DATABASE or `data.database`."


class _Fetched(NamedTuple):
    files: list[Path]  # a batch each
    schema: pa.Schema  # that fits them all
    rows: int


class Query(Remote):
    def __init__(self, file: Path, database: DatabaseUrl | None) -> None:
        self.file, self.database = file, database

    def __str__(self) -> str:
        return str(self.file)

    def read(self, spec: ColumnSpec) -> Iterator[Batch]:
        files, schema, _ = self._fetched
        return read_arrow(schema, (_typed(_load(file), schema) for file in files), spec, str(self))

    def has_the_rows_of(self, other: "Query") -> bool:
        ours, theirs = self._fetched, other._fetched
        pairs = zip(ours.files, theirs.files, strict=False)
        return 0 < ours.rows == theirs.rows and all(filecmp.cmp(*each, False) for each in pairs)

    @cached_property
    def _fetched(self) -> _Fetched:
        sql, url = read_statement(self.file), self.database
        if not url:
            raise InputError(f"{self} is a query, and needs a database. {NO_DATABASE}")
        if url.file and not url.file.is_file():
            raise InputError(f"{self}: there is no database at {url.file.absolute()}. Check {url}.")
        folder, files, schemas, rows = self._working_folder(), list[Path](), [], 0
        with (
            driver_for(url, self, "Check the query and the URL.") as driver,
            closing(driver.read(sql)) as batches,
        ):
            for batch in batches:
                files.append(folder / f"{len(files)}.arrow")
                with os_errors_at(folder):
                    _save(batch, files[-1])
                schemas.append(batch.schema)
                rows += len(batch)
        return _Fetched(files, _common_schema(schemas, files), rows)


def _common_schema(schemas: list[pa.Schema], files: list[Path]) -> pa.Schema:
    """A column is text where its batches have no other type in common that loses nothing."""
    types = list(map(common_type, zip(*(schema.types for schema in schemas), strict=True)))
    for schema, file in zip(schemas, files, strict=True):
        for at, column in enumerate(_load(file).columns if schema.types != types else ()):
            try:
                as_type(column, types[at])
            except NO_FIT:  # a long id is no float
                types[at] = pa.string()
    return pa.schema(zip(schemas[0].names, types, strict=True))


def _typed(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    return pa.record_batch(list(map(as_type, batch.columns, schema.types)), schema.names)


def _save(batch: pa.RecordBatch, file: Path) -> None:
    options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
    with pa.ipc.new_stream(str(file), batch.schema, options=options) as writer:
        writer.write_batch(batch)


def _load(file: Path) -> pa.RecordBatch:
    with pa.OSFile(str(file)) as opened:
        return pa.ipc.open_stream(opened).read_next_batch()
