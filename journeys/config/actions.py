"""The `actions` section: the catalogue, and the parts that an action is put together from."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple, Self

from pydantic import BeforeValidator, Discriminator, Field, Tag, model_validator

from journeys.config.section import Duration, Name, Names, Rule, Section, shape
from journeys.errors import quoted, suggestion

MAX_ACTIONS = 1_000  # and so many values of parts, in all
MAX_ATTRIBUTES = 20
MAX_PARTS = 12  # of one action
MAX_COMBINATIONS = 100_000  # of one action
MAX_FORBIDDEN = 200  # rules of one action
_MOST_GROUPS = 16  # of actions, and of options, that get default features of their own

# Some actions by name; or all that have one of the given values in each of the given parts.
Selection = Annotated[
    Annotated[dict[Name, Annotated[Names, Field(min_length=1)]], Tag("<mapping>")]
    | Annotated[Names, Tag("<plain>")],
    Discriminator(shape),
]
Cost = Annotated[float, Field(ge=0, le=1e15)]


class Option(Section):
    """One value of a part."""

    label: Name | None = None
    cost: Cost = 0.0
    eligible: dict[Name, Rule] = {}


def _as_options(values: Any) -> Any:
    """Values with no settings may be a list."""
    if not isinstance(values, list | tuple):
        return values
    if any(isinstance(each, dict | list) for each in values):
        raise ValueError("give a plain list, or settings for each value: `{sms: {cost: 0.1}}`")
    names = [str(each) for each in values]
    if len(set(names)) < len(names):
        raise ValueError(f"{quoted(max(names, key=names.count))} appears twice: remove one")
    return {name: {} for name in names}


Options = Annotated[dict[Name, Option], Field(min_length=1), BeforeValidator(_as_options)]


class Action(Section):
    label: Name | None = None
    cost: Cost = 0.0
    eligible: dict[Name, Rule] = {}
    attributes: dict[Name, Name] = Field(default={}, max_length=MAX_ATTRIBUTES)
    parts: dict[Name, Options] = Field(default={}, max_length=MAX_PARTS)
    forbidden: tuple[dict[Name, Names], ...] = Field(default=(), max_length=MAX_FORBIDDEN)
    duration: Duration | None = None  # it runs for so long after its decision
    blocks: Names | None = None  # the actions that are closed meanwhile; if not given, all

    @property
    def send_time(self) -> str | None:
        """The part whose values are all times of day."""
        timed = (name for name, options in self.parts.items() if all(map(clock_time, options)))
        return next(timed, None)

    def conditions(self, key: str) -> dict[str, dict[str, Rule]]:
        """Its own conditions and those of its parts' values, by their keys under `key`."""
        return {f"{key}.eligible": self.eligible} | {
            f"{key}.parts.{part}.{value}.eligible": option.eligible
            for part, options in self.parts.items()
            for value, option in options.items()
        }

    @model_validator(mode="after")
    def _blocks_for_a_time(self) -> Self:
        if self.blocks is not None and not self.duration:
            raise ValueError("`blocks` holds while the action runs: add its `duration`")
        return self

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if (count := math.prod(map(len, self.parts.values()))) > MAX_COMBINATIONS:
            raise ValueError(
                f"its parts make {count:,} combinations, and the limit is {MAX_COMBINATIONS:,}. "
                "Remove a part or some values"
            )
        for at, rule in enumerate(self.forbidden):
            if not rule or not all(rule.values()):
                raise ValueError(f"forbidden.{at} names no value: write `{{part: value, ...}}`")
            for part, values in rule.items():
                if part not in self.parts:
                    raise ValueError(
                        f"forbidden.{at}: {quoted(part)} is not one of its `parts`. "
                        + suggestion(part, self.parts)
                    )
                for value in set(values) - self.parts[part].keys():
                    raise ValueError(
                        f"forbidden.{at}: {quoted(value)} is not a value of {quoted(part)}. "
                        + suggestion(value, self.parts[part])
                    )
        return self


def part_values(actions: Mapping[str, Action]) -> dict[str, list[str]]:
    """Each part's values, over all the actions that have a part of that name."""
    values = defaultdict[str, dict[str, Option]](dict)
    for action in actions.values():
        for part, options in action.parts.items():
            values[part] |= options
    return {part: list(options) for part, options in values.items()}


def action_groups(actions: Mapping[str, Action]) -> dict[str, Selection]:
    """Each action alone; or, if there are many, those that share an attribute's value."""
    if len(actions) <= _MOST_GROUPS:
        return {name: (name,) for name in actions}
    groups = defaultdict[str, tuple[str, ...]](tuple)
    for name, action in actions.items():
        for key, value in action.attributes.items():
            groups[f"{key}_{value}"] += (name,)
    return dict(sorted(groups.items(), key=lambda group: -len(group[1]))[:_MOST_GROUPS])


def option_groups(actions: Mapping[str, Action]) -> dict[str, Selection]:
    """Each value of whole parts, the smallest parts first, for as long as they are few."""
    groups: dict[str, Selection] = {}
    for part, values in sorted(part_values(actions).items(), key=lambda each: len(each[1])):
        if 1 < len(values) <= _MOST_GROUPS - len(groups):
            groups |= {f"{part}_{value}": {part: (value,)} for value in values}
    return groups


class Running(NamedTuple):
    """A feature: the days left of some actions with a duration."""

    of: Selection
    blocks: tuple[str, ...] = ()  # closed while it is above 0


def running_features(
    actions: Mapping[str, Action], blocked: Mapping[str, tuple[str, ...]]
) -> dict[str, Running]:
    """Each action with a duration has one, which many may share. Others tell the runs apart."""
    lasting, shared = {name: actions[name] for name in blocked}, defaultdict(list)
    for name, closed in blocked.items():
        shared[name if len(lasting) <= _MOST_GROUPS else "", closed].append(name)
    features = {
        names[0] + "_or_others" * (len(names) > 1): Running(tuple(names), closed)
        for (_, closed), names in shared.items()
    }
    for name, selection in (action_groups(lasting) | option_groups(lasting)).items():
        features.setdefault(name, Running(selection))
    return {f"{name}_days_left": each for name, each in features.items()}


def check_selection(selection: Selection, actions: Mapping[str, Action], key: str) -> None:
    values = part_values(actions)
    for name in selection:
        known, what = (
            (values, "a part") if isinstance(selection, dict) else (actions, "under `actions`")
        )
        if name not in known:
            near = suggestion(name, known) if known else "Name actions, or give them `parts`"
            raise ValueError(f"{key}: {quoted(name)} is not {what}. {near}")
        for value in selection[name] if isinstance(selection, dict) else ():
            if value not in values[name]:
                raise ValueError(
                    f"{key}: {quoted(value)} is not a value of {quoted(name)}. "
                    + suggestion(value, values[name])
                )


def clock_time(text: str) -> str:
    """A time of day as HH:MM, however a spreadsheet or a database wrote it; else ''."""
    found = re.fullmatch(r"(\d?\d):([0-5]\d)(?::00(?:\.0+)?)? ?([ap]m)?", text.lower())
    if not found or int(found[1]) > (12 if found[3] else 23):
        return ""
    hour = int(found[1]) % 12 + 12 * (found[3] == "pm") if found[3] else int(found[1])
    return f"{hour:02}:{found[2]}"
