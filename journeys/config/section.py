"""The kinds of value that the config's sections are made of."""

import codecs
import math
import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
    field_validator,
    model_validator,
)

from journeys.errors import quoted

DAY = 86_400_000_000  # microseconds, the unit of all times
_UNITS = {
    "w": 7 * DAY,
    "d": DAY,
    "h": DAY // 24,
    "min": 60_000_000,
    "s": 1_000_000,
    "ms": 1_000,
    "us": 1,
}


def microseconds(duration: str) -> int:
    """`7d` or `90min`. There is no `m`, which some would read as months."""
    parts = re.fullmatch(r"([0-9]+(?:\.[0-9]+)?) ?([a-z]+)", duration.strip().lower())
    length = round(float(parts[1]) * _UNITS.get(parts[2], 0)) if parts and len(duration) < 30 else 0
    if not 0 < length <= 36_500 * DAY:
        raise ValueError(
            f"{quoted(duration)} is not a length of time: write a number and one of "
            f"{', '.join(_UNITS)}, such as 7d, of at most 100 years"
        )
    return length


def _checked_duration(duration: str) -> str:
    microseconds(duration)
    return duration


def as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def shape(value: Any) -> str:
    """Picks a union's branch by shape, so that a mistake gets one message and not one a branch."""
    return "<mapping>" if isinstance(value, dict | BaseModel) else "<plain>"


Name = Annotated[str, Field(min_length=1)]
Names = Annotated[tuple[Name, ...], BeforeValidator(as_list)]
Duration = Annotated[str, AfterValidator(_checked_duration)]
Chance = Annotated[float, Field(ge=0, le=1)]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, serialize_by_alias=True, defer_build=True
    )

    @classmethod
    def known_keys(cls) -> list[str]:
        return [field.alias or name for name, field in cls.model_fields.items()]

    @model_validator(mode="before")
    @classmethod
    def _drop_blank_keys(cls, value: Any) -> Any:
        """`none:` means `none: {}`, and an optional key left blank takes its default."""
        blanks = ("", "~", "null", None)
        if value in blanks:
            return {}
        if not isinstance(value, dict):
            return value
        return {
            key: item
            for key, item in value.items()
            if item not in blanks
            or key not in cls.known_keys()
            or (key, item) == ("default_action", "null")
        }


class Range(Section):
    min: float | None = None
    max: float | None = None

    @property
    def bounds(self) -> tuple[float, float]:
        return (
            -math.inf if self.min is None else self.min,
            math.inf if self.max is None else self.max,
        )

    @model_validator(mode="after")
    def _holds_something(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("a range needs `min`, `max` or both")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("`min` is above `max`, so nobody would be eligible: swap them")
        return self


Rule = Annotated[
    Annotated[Range, Tag("<mapping>")] | Annotated[Names, Field(min_length=1), Tag("<plain>")],
    Discriminator(shape),
]


class Reading(Section):
    """What settles a file that could be read in two ways."""

    encoding: Name | None = None
    decimal: Literal["point", "comma"] | None = None
    date_order: Literal["day_first", "month_first"] | None = None

    @property
    def codec(self) -> str:
        return self.encoding or "utf-8"

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            "".encode(name)
            return codecs.lookup(name).name
        except LookupError:
            raise ValueError(
                f"{quoted(name)} is not an encoding: use a name such as cp1252 or utf-16"
            ) from None
