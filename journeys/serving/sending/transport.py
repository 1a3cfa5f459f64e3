"""One POST, and what its answer proves about whether the rows were taken."""

import http.client
import os
import re
import ssl
import time
import urllib.request
from collections.abc import Collection, Mapping
from contextlib import suppress
from email.message import Message
from email.utils import parsedate_to_datetime
from enum import Enum, auto
from typing import NamedTuple
from urllib.error import URLError
from urllib.parse import urlsplit

from pydantic_core import to_json

from journeys.config import microseconds
from journeys.config.destinations import ServiceSettings
from journeys.errors import InputError, quoted
from journeys.loopback import is_loopback
from journeys.version import VERSION

_MOST_BYTES = 1_000_000  # of an answer
_SHORTEST_SECRET = 6  # parts of a URL that are shorter are words such as `v1`


class Fate(Enum):
    TAKEN = auto()
    THROTTLED = auto()  # not taken: slow down
    UNAVAILABLE = auto()  # not taken: try again
    BAD_ROWS = auto()  # not taken: some of the rows alone might be
    REFUSED = auto()  # not taken, until someone mends the cause
    UNKNOWN = auto()


class Reply(NamedTuple):
    fate: Fate
    why: str  # safe to print
    status: int = 0
    body: bytes = b""
    wait: float = 0.0  # seconds that the service asks for
    errors: bool = False  # it was taken, but not wholly
    in_doubt: Collection[str] = ()  # the decisions that those errors name


def secret_from(variable: str) -> str | None:
    """One that is set but empty is a look-up that failed, and no wish to go without."""
    if (secret := os.environ.get(variable)) is None:
        return None
    if not re.fullmatch("[ -~]+", secret := secret.strip()):
        raise InputError(f"{variable} is empty, or is not one line of ASCII. Set it again.")
    return secret


def required_secret(variable: str, what: str) -> str:
    if not (secret := secret_from(variable)):
        raise InputError(f"Set the environment variable {variable} to {what}.")
    return secret


def as_body(content: object) -> bytes:
    return to_json(content, inf_nan_mode="null")


class Transport:
    """Each request has a new connection: on a reused one, a reset would leave its rows unknown."""

    def __init__(self, settings: ServiceSettings, secrets: Collection[str]) -> None:
        parts = urlsplit(settings.url)
        self.host = f"{parts.scheme}://{parts.netloc}"
        self.timeout = microseconds(settings.timeout) / 1e6
        in_url = re.split("[/?&=]", f"{parts.path}?{parts.query}")
        self._secrets = [*secrets, *(each for each in in_url if len(each) >= _SHORTEST_SECRET)]
        # It has no handler of redirects, which would take rows and keys to another host.
        self._opener = urllib.request.OpenerDirector()
        self._opener.add_handler(urllib.request.HTTPHandler())
        if parts.scheme == "https":
            tls = ssl.create_default_context()
            self._opener.add_handler(urllib.request.HTTPSHandler(context=tls))
        if not is_loopback(parts.hostname or ""):
            self._opener.add_handler(urllib.request.ProxyHandler())

    def post(self, url: str, body: bytes, headers: Mapping[str, str]) -> Reply:
        usual = {"Content-Type": "application/json", "User-Agent": f"journeys/{VERSION}"}
        request = urllib.request.Request(url, body, {**usual, **headers})
        try:
            response = self._opener.open(request, timeout=self.timeout)
        except URLError as error:  # urllib's wrapping means that the request never went out whole
            is_lasting = isinstance(error.reason, ssl.SSLCertVerificationError)
            why = f"could not be reached ({self._shown(str(error.reason))})"
            return Reply(Fate.REFUSED if is_lasting else Fate.UNAVAILABLE, why)
        except (OSError, http.client.HTTPException) as error:
            return Reply(Fate.UNKNOWN, f"gave no answer ({self._shown(str(error))})")
        content = b""
        with response, suppress(OSError, http.client.HTTPException):
            content = response.read(_MOST_BYTES)
        status, text = response.status, content.decode(errors="replace").strip()
        why = f"answered {status}" + (f" with {self._shown(text)}" if text else "")
        why += ", a redirect, which is never followed" * (300 <= status < 400)
        return Reply(_fate_of(status), why, status, content, _asked_wait(response.headers))

    def _shown(self, text: str) -> str:
        """A service may quote the key or the path that it was given."""
        for secret in sorted(self._secrets, key=len, reverse=True):
            text = text.replace(secret, "***")
        return quoted(text, 300)


def _fate_of(status: int) -> Fate:
    if 200 <= status < 300:
        return Fate.TAKEN
    if status == 429:
        return Fate.THROTTLED
    if status in (408, 503):
        return Fate.UNAVAILABLE
    if status == 413:
        return Fate.BAD_ROWS
    if 400 <= status < 500 or status in (301, 307, 308, 501):
        return Fate.REFUSED
    return Fate.UNKNOWN  # a 302 or 303 may follow the work, and a 500, 502 or 504 may break it off


def _asked_wait(headers: Message) -> float:
    """`Retry-After` is in seconds or a date, and Braze's `X-RateLimit-Reset` in epoch seconds."""
    after, reset = (headers.get(name, "").strip() for name in ("Retry-After", "X-RateLimit-Reset"))
    with suppress(ValueError):
        return float(after)
    with suppress(ValueError, OverflowError):
        return parsedate_to_datetime(after).timestamp() - time.time()
    with suppress(ValueError):
        is_spent = headers.get("X-RateLimit-Remaining", "0").strip() == "0"
        return float(reset) - time.time() if is_spent else 0.0
    return 0.0
