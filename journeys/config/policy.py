"""The `policy` section: the rules, budgets and groups of live decisions."""

import re
from collections.abc import Collection, Iterator, Mapping
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args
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

from journeys.config.actions import Action, Cost
from journeys.config.scope import (
    ActionRule,
    PartValues,
    check_parts,
    with_mapping_split,
    with_parts_gathered,
)
from journeys.config.section import (
    Chance,
    Duration,
    Name,
    Names,
    Reading,
    Rule,
    Section,
    shape,
)
from journeys.config.urls import whole_path
from journeys.errors import quoted, suggestion

MAX_BUDGETS = 32
MAX_RULES = 1_000
_RULE_LISTS = (
    *("consent", "suppress", "caps", "cooldowns", "quiet_hours", "dates", "budgets", "redemptions"),
)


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


def _as_rules(value: Any) -> Any:
    return [value] if isinstance(value, dict) else value


class Column(Section):
    column: Name


Zone = Annotated[
    Annotated[Column, Tag("<mapping>")]
    | Annotated[Name, AfterValidator(_known_zone), Tag("<plain>")],
    Discriminator(shape),
]
NameOrColumn = Annotated[
    Annotated[Column, Tag("<mapping>")] | Annotated[Name, Tag("<plain>")], Discriminator(shape)
]
TimeOfDay = Annotated[str, AfterValidator(_time_of_day)]
Date = Annotated[str, AfterValidator(_date)]


class Explore(Section):
    method: Literal["adaptive", "epsilon_greedy", "softmax", "ucb", "thompson"] = "adaptive"
    epsilon: Chance = 0.1
    halves_after: PositiveFloat | None = None
    temperature: float | None = Field(default=None, ge=1e-9)
    bonus: PositiveFloat | None = None

    def epsilon_after(self, outcomes: float) -> float:
        """It falls as 1 / outcomes, slowly enough that exploration never stops."""
        return self.epsilon / (1 + outcomes / self.halves_after if self.halves_after else 1)

    @model_validator(mode="before")
    @classmethod
    def _epsilon_alone_is_greedy(cls, keys: Any) -> Any:
        is_greedy = isinstance(keys, dict) and keys.keys() & {"epsilon", "halves_after"}
        return {"method": "epsilon_greedy"} | keys if is_greedy else keys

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
    after_parts: PartValues = {}

    @property
    def trigger(self) -> ActionRule:
        """The sends that start the wait."""
        if self.after or self.after_parts:
            return ActionRule(actions=self.after, parts=self.after_parts)
        return ActionRule(actions=self.actions, parts=self.parts)

    @model_validator(mode="before")
    @classmethod
    def _parts_under_after(cls, keys: Any) -> Any:
        return with_mapping_split(keys, "after", "after_parts")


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
    only: Literal["costs", "redemptions"] | None = None

    @model_validator(mode="after")
    def _has_one_limit(self) -> Self:
        if (self.spend is None) == (self.sends is None):
            raise ValueError("give exactly one of `spend` and `sends`")
        if self.only and self.spend is None:
            raise ValueError("`only` says which money counts, and goes with `spend`: remove it")
        if len(self.parts) > 1:
            raise ValueError("a budget may name the values of one part: give each part its own")
        return self


class Redemption(ActionRule):
    """What an offer costs when it is used. Budgets count `cost` x `rate` for each send."""

    cost: Cost
    rate: Chance


class Policy(Section):
    explore: Explore = Explore()
    holdout: Chance = 0.05
    random: Chance = 0.0
    usual: Chance = 0.0
    pilot: Chance = 1.0
    usual_action: NameOrColumn | None = None
    usual_parts: dict[Name, NameOrColumn] = {}
    time_zone: Zone | None = None
    salt: str = Field(default="", max_length=200)
    plans_apart: Duration | None = None
    restart_after: Duration | None = None
    shared: Name | None = None

    eligible: dict[Name, dict[Name, Rule]] = {}
    consent: tuple[Consent, ...] = Field(default=(), max_length=MAX_RULES)
    suppress: tuple[Suppression, ...] = Field(default=(), max_length=MAX_RULES)
    caps: tuple[Cap, ...] = Field(default=(), max_length=MAX_RULES)
    cooldowns: tuple[Cooldown, ...] = Field(default=(), max_length=MAX_RULES)
    quiet_hours: tuple[QuietHours, ...] = Field(default=(), max_length=MAX_RULES)
    dates: tuple[Dates, ...] = Field(default=(), max_length=MAX_RULES)
    budgets: tuple[Budget, ...] = Field(default=(), max_length=MAX_BUDGETS)
    redemptions: tuple[Redemption, ...] = Field(default=(), max_length=MAX_RULES)

    @property
    def columns(self) -> dict[str, str]:
        """The customers' columns that the rules read, each with the key that asks for it."""
        sources = (
            {"policy.usual_action": self.usual_action, "policy.time_zone": self.time_zone}
            | {f"policy.usual_parts.{part}": each for part, each in self.usual_parts.items()}
            | {f"policy.quiet_hours.{at}": r.time_zone for at, r in enumerate(self.quiet_hours)}
        )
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
    def scopes(self) -> dict[str, ActionRule]:
        """Every rule that covers some sends, and what starts each cool-down, by its key."""
        lists = ((key, rules) for key, rules in self if isinstance(rules, tuple))
        scopes = {f"{key}.{at}": rule for key, rules in lists for at, rule in enumerate(rules)}
        return scopes | {f"cooldowns.{at}.after": r.trigger for at, r in enumerate(self.cooldowns)}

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
        paths = {"suppress": lists, "shared": self.shared and whole_path(self.shared, folder)}
        return self.model_copy(update={key: each for key, each in paths.items() if each})

    def check_actions(self, actions: Mapping[str, Action], default: str) -> None:
        """Raises ValueError unless the rules fit the catalogue."""
        limited = dict(self._limited_actions())
        named = {f"cooldowns.{at}.after": rule.after for at, rule in enumerate(self.cooldowns)}
        if isinstance(self.usual_action, str):
            named["usual_action"] = (self.usual_action,)
        for key, names in (limited | named).items():
            for name in names:
                if name not in actions:
                    raise ValueError(
                        f"policy.{key}: {quoted(name)} is not under `actions`. "
                        + suggestion(name, actions)
                    )
            if key in limited and default in names:
                raise ValueError(
                    f"policy.{key}: the default action {quoted(default)} is always allowed. "
                    "Remove it from this rule."
                )
        for key, rule in self.scopes.items():
            check_parts(rule, actions, f"policy.{key}")
        self._check_usual_parts(actions)
        sent = {name: each for name, each in actions.items() if name != default}
        for at, budget in enumerate(self.budgets):
            if budget.spend is not None and not self._costs_something(budget, sent):
                what = "`redemptions`" if budget.only == "redemptions" else "`cost`"
                raise ValueError(
                    f"policy.budgets.{at}: these actions have no {what}, so `spend` would limit "
                    "nothing. Give them a cost, or use `sends`."
                )

    def _costs_something(self, budget: Budget, sent: Mapping[str, Action]) -> bool:
        for name in budget.actions or sent:
            parts = sent[name].parts
            values = {
                part: {*budget.parts.get(part, parts[part])} & {*parts[part]} for part in parts
            }
            if not all(values.get(part) for part in budget.parts):
                continue
            costs = [sent[name].cost, *(parts[p][v].cost for p in values for v in values[p])]
            is_redeemed = any(
                name in (each.actions or sent)
                and all(values.get(part, set()) & {*some} for part, some in each.parts.items())
                for each in self.redemptions
            )
            counted = {"costs": any(costs), "redemptions": is_redeemed}
            if any(each for kind, each in counted.items() if budget.only in (None, kind)):
                return True
        return False

    def _check_usual_parts(self, actions: Mapping[str, Action]) -> None:
        """Where a column names the action, what it lacks shows only in the rows."""
        usual: tuple[str, ...] = (self.usual_action,) if isinstance(self.usual_action, str) else ()
        if self.usual_parts and not self.usual_action:
            raise ValueError("policy.usual_parts: add the `usual_action` that they are parts of")
        for part, value in self.usual_parts.items():
            values = {part: (value,) if isinstance(value, str) else ()}
            rule = ActionRule.model_construct(actions=usual, parts=values)
            check_parts(rule, actions, "policy.usual_parts")
        for part in actions[usual[0]].parts if usual else ():
            if part not in self.usual_parts:
                raise ValueError(
                    f"policy.usual_action: {quoted(usual[0])} has the part {quoted(part)}. Give "
                    "its usual value, or `{column: ...}`, under `usual_parts`."
                )

    @classmethod
    def with_parts_gathered(cls, keys: dict[str, Any], parts: Collection[str] | None) -> Any:
        """The unchecked keys, with each part that a rule names directly under its `parts`."""
        gathered = dict(keys)
        for key in keys.keys() & _RULE_LISTS:
            own = get_args(cls.model_fields[key].annotation)[0].known_keys()
            if isinstance(rules := _as_rules(keys[key]), list | tuple):
                gathered[key] = [with_parts_gathered(rule, own, parts) for rule in rules]
        return gathered

    def _limited_actions(self) -> Iterator[tuple[str, tuple[str, ...]]]:
        yield "eligible", tuple(self.eligible)
        for key, rules in self:
            for at, rule in enumerate(rules if isinstance(rules, tuple) else ()):
                yield f"{key}.{at}.actions", rule.actions

    @field_validator(*_RULE_LISTS, mode="before")
    @classmethod
    def _one_rule_needs_no_list(cls, value: Any) -> Any:
        return _as_rules(value)

    @model_validator(mode="after")
    def _groups_fit(self) -> Self:
        if (total := self.holdout + self.random + self.usual) > 1 + 1e-9:
            raise ValueError(
                f"`holdout`, `random` and `usual` add up to {total:g}: make that at most 1"
            )
        return self
