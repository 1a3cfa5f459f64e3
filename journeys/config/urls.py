"""The URLs of databases and buckets. Whatever prints or stores one leaves its secrets out."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from urllib.parse import unquote

from journeys.errors import InputError

HIDDEN = "***"
_FILE_DATABASES = ("sqlite", "duckdb")
# One slash will do, since that is all that a Path keeps. One letter is a drive on Windows.
_URL = re.compile(r"([a-zA-Z][a-zA-Z0-9_+:]*[a-zA-Z0-9]):/")
_DATABASE = re.compile(r"([a-z][a-z0-9_]*)(?:\+[a-z0-9_]+)?://(.*)", re.IGNORECASE)
_SERVER = re.compile(
    r"(?:[^:@/?]*(?::(?P<password>[^@/?]*))?@)?[^@?]*(?:\?(?P<settings>[^@]*))?",
)
_SETTING = re.compile(r"(?:(?P<name>[^&=]*)=)?(?P<value>[^&]+)")
# Drivers take tokens and keys under many names, so every other setting counts as a secret.
_PLAIN_SETTINGS = frozenset(
    {"application_name", "connect_timeout", "dbname", "host", "options", "port", "service", "user"}
    | {"sslcert", "sslkey", "sslmode", "sslrootcert", "target_session_attrs", "channel_binding"}
    | {"catalog", "charset", "driver", "http_path", "location", "role", "schema", "warehouse"}
)


def scheme_of(place: str | os.PathLike[str]) -> str | None:
    """None for a local path."""
    return found[1].lower() if (found := _URL.match(os.fspath(place))) else None


def whole_path(place: str, folder: Path) -> str:
    return place if scheme_of(place) else str((folder / place).absolute())


@dataclass(frozen=True, repr=False)
class DatabaseUrl:
    """It prints without its secrets. Only a driver reads `whole`."""

    system: str  # such as postgresql
    whole: str

    @classmethod
    def parse(cls, text: object, folder: Path | None = None) -> Self:
        """A file's path starts at `folder`, if one is given. No message repeats the text."""
        if not isinstance(text, str) or not (found := _DATABASE.fullmatch(text.strip())):
            raise InputError(
                "give the database as a URL, such as postgresql://ann@host/shop, sqlite:///shop.db "
                "or duckdb:///shop.duckdb."
            )
        system, rest = found[1].lower(), found[2]
        if system in _FILE_DATABASES:
            if not re.fullmatch(r"/(?!:memory:|.*\?\w+=).+", rest):
                raise InputError(
                    f"write {system}:///shop.db for a file, or {system}:////data/shop.db for a "
                    "whole path, with no settings after it."
                )
            file = (folder / rest[1:]).absolute() if folder else rest[1:]
            return cls(system, f"{system}:///{file}")
        if not _SERVER.fullmatch(rest):  # a driver would take part of the password for the host
            raise InputError("in the URL's user and password, write @ as %40, / as %2F, ? as %3F.")
        if system in ("postgres", "postgresql"):
            return cls("postgresql", f"postgresql://{rest}")
        return cls(system, found[0])

    @property
    def file(self) -> Path | None:
        return Path(self._rest[1:]) if self.system in _FILE_DATABASES else None

    @property
    def lacks_secrets(self) -> bool:
        """As it does in a model folder."""
        return any(self._rest[start:end] == HIDDEN for start, end in self._secrets())

    def hidden_in(self, message: str) -> str:
        """Drivers repeat what they could not use."""
        written = {self._rest[start:end] for start, end in self._secrets()}
        for secret in sorted(written | set(map(unquote, written)), key=len, reverse=True):
            message = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", HIDDEN, message)
        return message

    def __repr__(self) -> str:
        rest = self._rest
        for start, end in reversed(self._secrets()):
            rest = rest[:start] + HIDDEN + rest[end:]
        return self.whole.removesuffix(self._rest) + rest

    def __reduce__(self) -> tuple[type[Self], tuple[str, str]]:
        """Nor do a cluster's workers get them."""
        return type(self), (self.system, repr(self))

    @property
    def _rest(self) -> str:
        return self.whole.partition("://")[2]

    def _secrets(self) -> list[tuple[int, int]]:
        if self.file or not (parts := _SERVER.fullmatch(self._rest)):
            return []
        settings = _SETTING.finditer(self._rest, *parts.span("settings"))
        return [parts.span("password")] * bool(parts["password"]) + [
            each.span("value") for each in settings if each["name"] not in _PLAIN_SETTINGS
        ]
