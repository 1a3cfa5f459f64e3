"""The parts of `data` that describe an event log."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from journeys.config.section import Duration, Name, Names, Rule, Section
from journeys.config.timing import Timing


def _as_file(value: Any) -> Any:
    return {"file": value} if isinstance(value, str) else value


class Source(Timing):
    """A file, a folder or a glob. Its keys override those of `data`."""

    file: Name
    customer: Name | None = None


class EventSource(Source):
    kind: Name | None = None
    event: Name | None = None
    time: Name | None = None
    action: Name | None = None
    columns: dict[Name, Name] = {}  # the config's name -> this file's

    @model_validator(mode="after")
    def _names_kinds_once(self) -> Self:
        if self.kind and self.event:
            raise ValueError("give `kind` for a file of one kind, or `event`, and not both")
        return self


class CustomerSource(Source):
    since: Name | None = None


class CampaignSource(Timing):
    file: Name
    id: Name | None = None
    action: Name | None = None
    columns: dict[Name, Name] = {}  # the config's name -> this file's
    start: Name | None = None
    last_day: Name | None = None


EventSources = Annotated[
    tuple[Annotated[EventSource, BeforeValidator(_as_file)], ...],
    BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value]),
]
Customers = Annotated[CustomerSource, BeforeValidator(_as_file)]
CampaignTable = Annotated[CampaignSource, BeforeValidator(_as_file)]


class Money(Section):
    """What one event of a kind is worth."""

    amount: Annotated[float | Name, Field(union_mode="left_to_right")]  # fixed, or a column
    times: float = Field(default=1.0, ge=-1e15, le=1e15)
    once: bool = False


Moneys = dict[
    Name,
    Annotated[
        Money, BeforeValidator(lambda v: v if isinstance(v, dict | Money) else {"amount": v})
    ],
]


class Bonus(Section):
    when: dict[Name, Rule] = Field(min_length=1)
    amount: float


class Schedule(Section):
    every: Duration | None = None
    at: Names = ()
    triggers: Names = ()
    start: Name | None = Field(default=None, alias="from")
    until: Name | None = None  # this and `from` say what part of a log to learn from
    send_within: Duration = "1d"
    late_sends: Literal["history"] | None = None
    ends_after: Duration | None = None
    context: Names = ()

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if sum(map(bool, (self.every, self.at, self.triggers))) != 1:
            raise ValueError("give exactly one of `every`, `at` and `triggers`")
        if self.at and self.start:
            raise ValueError("`at` lists every decision: remove `from`")
        if self.triggers and not self.ends_after:
            raise ValueError(
                "add `ends_after`, such as 14d: a journey ends after so long with no trigger"
            )
        if not self.triggers and (self.ends_after or self.context):
            raise ValueError("`ends_after` and `context` go with `triggers`: remove them")
        return self
