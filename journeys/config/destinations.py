"""Where `journeys send` hands a plan: a URL, or a small file of settings."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, model_validator

from journeys.config.bandits import checked
from journeys.config.file import read_keys
from journeys.config.section import Duration, Name, Section, microseconds
from journeys.config.source import ConfigLike, as_source
from journeys.errors import InputError, errors_in, quoted
from journeys.loopback import is_loopback

LONGEST_TIMEOUT = "5min"


def _checked_url(url: str) -> str:
    """No message repeats it, since it may hold a secret."""
    try:
        parts = urlsplit(url := url.strip())
        is_sound = bool(parts.hostname and parts.hostname.encode("idna")) and parts.port != 0
    except ValueError:
        is_sound = False
    if not is_sound or not re.fullmatch("(?i)https?://[!-~]+", url):
        raise ValueError("write it as https://host/path, with odd characters percent-encoded")
    if "@" in parts.netloc:
        raise ValueError("remove the name and password. Secrets come from the environment")
    if parts.scheme == "http" and not is_loopback(parts.hostname or ""):
        raise ValueError("use https://. Customers' data goes unencrypted only to this machine")
    return url


Url = Annotated[str, AfterValidator(_checked_url)]


class ServiceSettings(Section):
    url: Url
    timeout: Duration = "30s"

    @model_validator(mode="after")
    def _is_brief(self) -> Self:
        if microseconds(self.timeout) > microseconds(LONGEST_TIMEOUT):
            raise ValueError(f"make `timeout` at most {LONGEST_TIMEOUT}")
        return self


class WebhookSettings(ServiceSettings):
    rows_per_request: int = Field(default=100, ge=1, le=10_000)
    idempotent: bool = False  # the receiver ignores a `decision_id` that it has seen


class KlaviyoSettings(ServiceSettings):
    url: Url = "https://a.klaviyo.com"
    metric: str = Field(default="Journeys action", min_length=1, max_length=127)
    profile: dict[Literal["email", "phone_number", "external_id"], Name] = Field(min_length=1)


class BrazeSettings(ServiceSettings):
    campaigns: dict[Name, Name] = {}  # by action
    canvases: dict[Name, Name] = {}

    @model_validator(mode="after")
    def _has_one_for_each(self) -> Self:
        if both := self.campaigns.keys() & self.canvases.keys():
            raise ValueError(f"{quoted(min(both))} has a campaign and a Canvas: remove one")
        return self


_KINDS: dict[str, type[ServiceSettings]] = {
    "webhook": WebhookSettings,
    "klaviyo": KlaviyoSettings,
    "braze": BrazeSettings,
}


def read_destination(to: ConfigLike) -> ServiceSettings:
    if isinstance(to, str) and re.match(r"(?i)\s*https?:", to):
        with errors_in("--to"):
            return checked(WebhookSettings, {"url": to})
    if not isinstance(to, Mapping) and Path(to).suffix.lower() not in (".yaml", ".yml"):
        raise InputError(
            "--to: give a webhook's https:// URL, or a .yaml file with the settings of `webhook`, "
            "`klaviyo` or `braze`."
        )
    keys = read_keys(source := as_source(to))
    if len(keys) != 1 or (kind := next(iter(keys))) not in _KINDS:
        raise InputError(f"{source}: give exactly one of `webhook`, `klaviyo` and `braze`.")
    with errors_in(f"{source}: {kind}"):
        return checked(_KINDS[kind], keys[kind])
