"""What a rule of the policy covers: some actions, and perhaps some values of their parts."""

import difflib
from collections.abc import Collection, Mapping
from typing import Annotated, Any

from pydantic import Field, model_validator

from journeys.config.actions import Action
from journeys.config.section import Name, Names, Section
from journeys.errors import quoted, suggestion

PartValues = dict[Name, Annotated[Names, Field(min_length=1)]]


class ActionRule(Section):
    """With no `actions`, it covers all but the default. A send must fit each of its `parts`."""

    actions: Names = ()
    parts: PartValues = {}

    def __hash__(self) -> int:
        return hash(self.actions)

    def covers(self, action: str, parts: Mapping[str, str | None]) -> bool:
        """For a send of any action but the default."""
        fits = all(parts.get(part) in values for part, values in self.parts.items())
        return fits and (action in self.actions or not self.actions)

    @model_validator(mode="before")
    @classmethod
    def _parts_under_actions(cls, keys: Any) -> Any:
        return with_mapping_split(keys, "actions", "parts")


def with_mapping_split(keys: Any, names: str, parts: str) -> Any:
    """Where a list of actions is due, `{channel: sms}` or `{message: {channel: sms}}` may stand."""
    if not isinstance(keys, dict) or not isinstance(given := keys.get(names), dict):
        return keys
    actions = [name for name, each in given.items() if isinstance(each, dict)]
    if parts in keys or (actions and len(given) > 1):
        raise ValueError(f"give `{names}` as a list, and the parts' values under `{parts}`")
    return keys | {names: actions, parts: given[actions[0]] if actions else given}


def part_names_in(content: Mapping[str, Any]) -> list[str]:
    """In a config that has not been checked yet."""
    actions = content.get("actions")
    each = actions.values() if isinstance(actions, dict) else ()
    parts = (
        one.get("parts") if isinstance(one, dict) else getattr(one, "parts", 0) for one in each
    )
    return list({name: 0 for some in parts if isinstance(some, dict) for name in some})


def with_parts_gathered(rule: Any, keys: Collection[str], parts: Collection[str] | None) -> Any:
    """Moves `channel: sms` under `parts`. `keys` are the rule's own, and any other key stays.

    Where the parts are not known yet, a key is one unless it looks like a misspelt key.
    """
    if not isinstance(rule, dict):
        return rule
    others = [key for key in rule if key not in keys]
    if parts is None:
        parts = [key for key in others if not difflib.get_close_matches(str(key), keys, 1, 0.75)]
    named, place = {key: rule[key] for key in others if key in parts}, rule.get("parts") or {}
    if not named or not isinstance(place, dict):
        return rule
    for name in named.keys() & place.keys():
        raise ValueError(f"policy: a rule names {quoted(name)} twice. List its values once.")
    return {key: each for key, each in rule.items() if key not in named} | {"parts": place | named}


def check_parts(rule: ActionRule, actions: Mapping[str, Action], key: str) -> None:
    """Raises ValueError unless each value that it names is of a send that it covers."""
    left = {name: actions[name].parts for name in rule.actions or actions}
    for part in rule.parts:
        lacking = [name for name in rule.actions if part not in left[name]]
        known = {name: 0 for action in lacking[:1] or left for name in left[action]}
        if part not in known:
            whose = quoted(lacking[0]) if lacking else "any action that the rule covers"
            cure = suggestion(part, known) if known else "Remove it from the rule."
            raise ValueError(f"{key}: {quoted(part)} is not a part of {whose}. {cure}")
        left = {name: parts for name, parts in left.items() if part in parts}
    for part, values in rule.parts.items():
        known = {value: 0 for parts in left.values() for value in parts[part]}
        for value in values:
            if value not in known:
                raise ValueError(
                    f"{key}: {quoted(value)} is not a value of {quoted(part)}. "
                    + suggestion(value, known)
                )
