"""What a path stands for: local files, files in a bucket, or a query's result."""

import os
from pathlib import Path
from typing import Any

from journeys.config import Data
from journeys.config.file import read_keys
from journeys.config.source import ConfigSource, InMemoryConfig
from journeys.config.urls import DatabaseUrl, scheme_of
from journeys.errors import InputError, errors_in
from journeys.io.buckets import SCHEMES, BucketPath
from journeys.io.files import Events, Table
from journeys.io.sql.query import Query

DATABASE_VARIABLE = "JOURNEYS_DATABASE"


class Locator:
    """Serves one command. It gives the same table for the same path, so a query is run once."""

    def __init__(
        self,
        database: str | None = None,
        config: ConfigSource | None = None,
        stored: str | None = None,
    ) -> None:
        """The first URL counts: `database`, the environment's, the config's, or a model's."""
        self._given, self._config, self._stored = database, config, stored
        self._tables: dict[str, Table] = {}

    @classmethod
    def of(cls, config: ConfigSource) -> "Locator":
        """The one that a command gave it, or else its own."""
        return (isinstance(config, InMemoryConfig) and config.locator) or cls(config=config)

    def database(self) -> DatabaseUrl | None:
        if self._given is not None:
            source, url, folder = "--database", self._given, Path()
        elif url := os.environ.get(DATABASE_VARIABLE, ""):
            source, folder = DATABASE_VARIABLE, Path()
        elif self._config and (url := _database_in(self._config)):
            source, folder = f"{self._config}: data.database", self._config.parent
        elif url := self._stored or "":
            source, folder = "The model's data.database", Path()
        else:
            return None
        with errors_in(source):
            return DatabaseUrl.parse(url, folder)

    def table(self, place: Table | str | os.PathLike[str], folder: Path = Path()) -> Table:
        """A relative path starts at `folder`."""
        if not isinstance(place, str | os.PathLike):
            return place
        found = file_at(place, folder)
        if isinstance(found, Path):
            if found.suffix.lower() != ".sql" or found.is_dir():
                return found
            return self._tables.setdefault(os.path.realpath(found), Query(found, self.database()))
        return self._tables.setdefault(str(found), found)

    def events(self, given: Events, data: Data, folder: Path = Path()) -> list[Table]:
        """A table for each of the config's files of events, and then any table of campaigns."""
        places = list(given) if isinstance(given, list | tuple) else [given]
        if data.campaigns and len(places) == len(data.events):
            places.append(data.campaigns.file)
        return [self.table(each, folder) for each in places]


def file_at(place: str | os.PathLike[str], folder: Path = Path()) -> Path | BucketPath:
    if not (scheme := scheme_of(place)):
        return folder / place
    if scheme not in SCHEMES:  # it may hold a password
        raise InputError(
            f"A URL that starts with {scheme}:// is no table. Give a path, which may start with "
            "s3:// or gs://. For a database, give a .sql file with a query, or --out-table, and "
            "the URL in --database or `data.database`."
        )
    return BucketPath(os.fspath(place))


def is_remote(place: str) -> bool:
    return bool(scheme_of(place)) or place.lower().endswith(".sql")


def _database_in(config: ConfigSource) -> Any:
    """From its text, since a loaded config holds no password."""
    data = read_keys(config).get("data")
    url = data.get("database") if isinstance(data, dict) else None
    return None if url in ("~", "null") else url
