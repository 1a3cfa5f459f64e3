"""The `policy` section: the rules, budgets and groups of live decisions."""

import re
from collections.abc import Iterator, Mapping
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zoneinfo import available_timezones

from pydantic import (
    AfterValidator,
    Discriminator,
    Field,
    PositiveFloat,
    Tag,
    field_validator,
    model_validator,
)

from journeys.config.section import (
    Chance,
    Duration,
    Name,
    Names,
    Reading,
    Rule,
    Section,
    microseconds,
    shape,
)
from journeys.config.urls import whole_path
from journeys.errors import quoted, suggestion

MAX_BUDGETS = 32
MAX_RULES = 1_000


@cache
def time_zones() -> dict[str, str]:
    """Each zone's name, by its lower-case form."""
    return {name.casefold(): name for name in available_timezones() - {"localtime", "Factory"}}


def _known_zone(name: str) -> str:
    if name.casefold() not in time_zones():
        raise ValueError(f"{quoted(name)} is not a time zone: use a name such as Europe/Paris")
    return time_zones()[name.casefold()]


def _time_of_day(text: str) -> str:
    if not re.fullmatch("([01]?[0-9]|2[0-3]):[0-5][0-9]|24:00", text):
        raise ValueError(f"{quoted(text)} is not a time of day: write it as 21:00")
    return text.zfill(5).replace("24:00", "00:00")


def _date(text: str) -> str:
    try:
        datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(
            f"{quoted(text)} is not a date: write 2026-03-30 or 2026-03-30T09:00"
        ) from None
    return text


class Column(Section):
    column: Name


Zone = Annotated[
    Annotated[Column, Tag("<mapping>")]
    | Annotated[Name, AfterValidator(_known_zone), Tag("<plain>")],
    Discriminator(shape),
]
UsualAction = Annotated[
    Annotated[Column, Tag("<mapping>")] | Annotated[Name, Tag("<plain>")], Discriminator(shape)
]
TimeOfDay = Annotated[str, AfterValidator(_time_of_day)]
Date = Annotated[str, AfterValidator(_date)]


class Explore(Section):
    method: Literal["epsilon_greedy", "softmax", "ucb", "thompson"] = "epsilon_greedy"
    epsilon: Chance = 0.1
    halves_after: PositiveFloat | None = None
    temperature: float | None = Field(default=None, ge=1e-9)
    bonus: PositiveFloat | None = None

    def epsilon_after(self, outcomes: float) -> float:
        """It falls as 1 / outcomes, slowly enough that exploration never stops."""
        return self.epsilon / (1 + outcomes / self.halves_after if self.halves_after else 1)

    @model_validator(mode="after")
    def _fits_the_method(self) -> Self:
        if (self.method == "softmax") != (self.temperature is not None):
            raise ValueError(
                "`method: softmax` and `temperature`, in the reward's units, go together: "
                "give both or neither"
            )
        if self.bonus and self.method != "ucb":
            raise ValueError("`bonus` goes with `method: ucb`: add that, or remove it")
        return self


class ActionRule(Section):
    """With no `actions`, it covers all but the default."""

    actions: Names = ()


class Consent(ActionRule):
    column: Name


class Suppression(ActionRule, Reading):
    file: Name
    customer: Name | None = None
    temporary: bool | None = None  # customers leave it in the ordinary course of things


class Cap(ActionRule):
    at_most: int = Field(ge=0, le=1_000_000)
    per: Duration


class Cooldown(ActionRule):
    wait: Duration
    after: Names = ()


class QuietHours(ActionRule):
    start: TimeOfDay = Field(alias="from")
    until: TimeOfDay
    time_zone: Zone

    @model_validator(mode="after")
    def _has_a_length(self) -> Self:
        if self.start == self.until:
            raise ValueError("`from` and `until` are the same time: change one")
        return self


class Dates(ActionRule):
    start: Date | None = Field(default=None, alias="from")
    until: Date | None = None

    @model_validator(mode="after")
    def _holds_a_day(self) -> Self:
        ends = [datetime.fromisoformat(text) for text in (self.start, self.until) if text]
        if not ends:
            raise ValueError("give `from`, `until` or both")
        if len(ends) == 2 and bool(ends[0].tzinfo) == bool(ends[1].tzinfo) and ends[0] >= ends[1]:
            raise ValueError("`from` is not before `until`: correct one of them")
        return self


class Budget(ActionRule):
    spend: float | None = Field(default=None, ge=0, le=1e18)
    sends: int | None = Field(default=None, ge=0, le=10**15)
    per: Duration
    min_gain: float = Field(default=0.0, ge=0, le=1e15)

    @model_validator(mode="after")
    def _has_one_limit(self) -> Self:
        if (self.spend is None) == (self.sends is None):
            raise ValueError("give exactly one of `spend` and `sends`")
        return self


class Policy(Section):
    explore: Explore = Explore()
    holdout: Chance = 0.05
    random: Chance = 0.0
    usual: Chance = 0.0
    pilot: Chance = 1.0
    usual_action: UsualAction | None = None
    salt: str = Field(default="", max_length=200)
    plans_apart: Duration | None = None
    restart_after: Duration | None = None

    eligible: dict[Name, dict[Name, Rule]] = {}
    consent: tuple[Consent, ...] = Field(default=(), max_length=MAX_RULES)
    suppress: tuple[Suppression, ...] = Field(default=(), max_length=MAX_RULES)
    caps: tuple[Cap, ...] = Field(default=(), max_length=MAX_RULES)
    cooldowns: tuple[Cooldown, ...] = Field(default=(), max_length=MAX_RULES)
    quiet_hours: tuple[QuietHours, ...] = Field(default=(), max_length=MAX_RULES)
    dates: tuple[Dates, ...] = Field(default=(), max_length=MAX_RULES)
    budgets: tuple[Budget, ...] = Field(default=(), max_length=MAX_BUDGETS)

    @property
    def columns(self) -> dict[str, str]:
        """The customers' columns that the rules read, each with the key that asks for it."""
        sources = {"policy.usual_action": self.usual_action} | {
            f"policy.quiet_hours.{at}": rule.time_zone for at, rule in enumerate(self.quiet_hours)
        }
        return (
            {column: "policy.eligible" for rules in self.eligible.values() for column in rules}
            | {rule.column: "policy.consent" for rule in self.consent}
            | {each.column: key for key, each in sources.items() if isinstance(each, Column)}
        )

    @property
    def rules(self) -> dict[str, list[Any]]:
        """By key, each as plain data."""
        dumped = self.model_dump(mode="json", exclude_none=True)
        rules = {key: each for key, each in dumped.items() if isinstance(each, list)}
        return rules | {"eligible": [{key: each} for key, each in dumped["eligible"].items()]}

    @property
    def files(self) -> list[str]:
        return [rule.file for rule in self.suppress]

    @property
    def reach(self) -> int:
        """How far back caps and cool-downs look, in microseconds."""
        spans = [cap.per for cap in self.caps] + [rule.wait for rule in self.cooldowns]
        return max(map(microseconds, spans), default=0)

    @property
    def named_actions(self) -> list[str]:
        groups = [names for _, names in self._limited_actions()]
        return [name for names in (*groups, *(r.after for r in self.cooldowns)) for name in names]

    def anchored(self, folder: Path) -> Self:
        """With whole paths, so that a model finds its lists from wherever it is served."""
        lists = tuple(
            rule.model_copy(update={"file": whole_path(rule.file, folder)})
            for rule in self.suppress
        )
        return self.model_copy(update={"suppress": lists}) if lists else self

    def check_actions(self, costs: Mapping[str, float], default: str) -> None:
        """Raises ValueError unless the rules fit the catalogue."""
        limited = dict(self._limited_actions())
        named = {f"cooldowns.{at}.after": rule.after for at, rule in enumerate(self.cooldowns)}
        if isinstance(self.usual_action, str):
            named["usual_action"] = (self.usual_action,)
        for key, names in (limited | named).items():
            for name in names:
                if name not in costs:
                    raise ValueError(
                        f"policy.{key}: {quoted(name)} is not under `actions`. "
                        + suggestion(name, costs)
                    )
            if key in limited and default in names:
                raise ValueError(
                    f"policy.{key}: the default action {quoted(default)} is always allowed. "
                    "Remove it from this rule."
                )
        for at, budget in enumerate(self.budgets):
            covered = budget.actions or costs.keys() - {default}
            if budget.spend is not None and not any(costs[name] for name in covered):
                raise ValueError(
                    f"policy.budgets.{at}: these actions have no `cost`, so `spend` would limit "
                    "nothing. Give them a cost, or use `sends`."
                )

    def _limited_actions(self) -> Iterator[tuple[str, tuple[str, ...]]]:
        yield "eligible", tuple(self.eligible)
        for key, rules in self:
            for at, rule in enumerate(rules if isinstance(rules, tuple) else ()):
                yield f"{key}.{at}.actions", rule.actions

    @field_validator(
        "consent", "suppress", "caps", "cooldowns", "quiet_hours", "dates", "budgets", mode="before"
    )
    @classmethod
    def _one_rule_needs_no_list(cls, value: Any) -> Any:
        return [value] if isinstance(value, dict) else value

    @model_validator(mode="after")
    def _groups_fit(self) -> Self:
        if (total := self.holdout + self.random + self.usual) > 1 + 1e-9:
            raise ValueError(
                f"`holdout`, `random` and `usual` add up to {total:g}: make that at most 1"
            )
        return self
