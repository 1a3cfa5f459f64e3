"""The history that a config with no `history` block gets.

It has recency, frequency, money and contacts. A regular schedule adds fading counts: the memory.
"""

from collections.abc import Sequence
from typing import Any

from journeys.config import DAY, Config, Features, microseconds, validated
from journeys.config.actions import action_groups, option_groups
from journeys.events.properties import Property

_MOST_ACTIONS = 24  # above this, contacts are not counted action by action
_MOST_OTHER_KINDS = 8
# Half-lives, in decisions. The short ones show fatigue and habits, and the last one tastes.
_SPANS = {"latest": 0.75, "recent": 2, "lately": 6, "overall": 52}
_LONGEST = 3_650 * DAY  # the longest half-life
_MOST_ANSWERS = 3  # kinds of event, beside the rewards


def with_history(
    config: Config, other_kinds: Sequence[str], properties: Sequence[Property], source: str
) -> Config:
    """Spells the history out, so that the model keeps it whatever later defaults are."""
    content = config.model_dump(exclude_unset=True, exclude_none=True)
    return validated(content | {"features": _spelt_out(config, other_kinds, properties)}, source)


def for_reading(config: Config, properties: Sequence[Property]) -> Config:
    """Unchecked, since a rule may name a default feature of a kind that only the log knows."""
    features = Features.model_validate(_spelt_out(config, [], properties))
    return config.model_copy(update={"features": features})


def _spelt_out(
    config: Config, other_kinds: Sequence[str], properties: Sequence[Property]
) -> dict[str, Any]:
    features = config.features.model_dump(exclude_unset=True, exclude_none=True)
    if config.derives_history:
        taken = {*config.features.numbers, *config.features.categories}
        others = other_kinds[:_MOST_OTHER_KINDS]
        history = _default_history(config, others) | default_memory(config, others, properties)
        features["history"] = {name: each for name, each in history.items() if name not in taken}
    return features


def _default_history(config: Config, other_kinds: Sequence[str]) -> dict[str, dict[str, Any]]:
    data, history = config.data, {}
    triggers = data.schedule.triggers if data.schedule else ()
    for kind in dict.fromkeys([*data.rewards, *data.costs, *data.refunds, *triggers, *other_kinds]):
        if kind not in (*data.endings, *data.sends):
            history[f"days_since_{kind}"] = {"days_since": kind}
            history[f"{kind}_count_30d"] = {"count": kind, "over": "30d"}
    for kind, money in data.rewards.items():
        if kind not in data.endings:
            history[f"{kind}_count_365d"] = {"count": kind, "over": "365d"}
            if isinstance(money.amount, str):
                history[f"{kind}_sum_90d"] = {"sum": money.amount, "of": kind, "over": "90d"}
                history[f"{kind}_mean_365d"] = {"mean": money.amount, "of": kind, "over": "365d"}
    contacts: dict[str, dict[str, Any]] = {
        "days_since_contact": {"days_since": data.sends},
        "contacts_7d": {"count": data.sends, "over": "7d"},
        "contacts_30d": {"count": data.sends, "over": "30d"},
        "last_action": {"last": "action", "of": data.sends, "as": "category"},
    }
    for name in config.actions if len(config.actions) <= _MOST_ACTIONS else ():
        if name != config.default_action:
            contacts[f"{name}_sent_30d"] = {"count": data.sends, "action": name, "over": "30d"}
    for name, option in {} if wants_memory(config) else option_groups(config.actions).items():
        contacts[f"{name}_sent_365d"] = {"count": data.sends, "action": option, "over": "365d"}
        for kind in data.rewards:
            if kind not in (*data.endings, *data.sends):
                answers = {"count": kind, "after": option, "over": "365d"}
                contacts[f"{kind}_after_{name}_365d"] = answers
    return history | contacts


def wants_memory(config: Config) -> bool:
    return config.derives_history and bool(config.data.schedule and config.data.schedule.every)


def default_memory(
    config: Config, other_kinds: Sequence[str], properties: Sequence[Property]
) -> dict[str, dict[str, Any]]:
    data, memory = config.data, {}
    if not (data.schedule and data.schedule.every):
        return {}
    period = microseconds(data.schedule.every)

    def add(name: str, spans: Sequence[str], kinds: object, **keys: object) -> None:
        for span in spans:
            half_life = _as_duration(min(round(_SPANS[span] * period), _LONGEST))
            memory[f"{name}_{span}"] = {"count": kinds, **keys, "half_life": half_life}

    rewards = [kind for kind in data.rewards if kind not in (*data.endings, *data.sends)]
    kinds = dict.fromkeys([*rewards, *data.costs, *data.refunds, *other_kinds])
    kinds = {kind: None for kind in kinds if kind not in (*data.endings, *data.sends)}
    # Or the count of sends would stand in for how long the others had to grow.
    memory["days_known"] = {"days_since_first": [*data.sends, *kinds]}
    for kind in kinds:
        add(kind, [*_SPANS], kind)
    add("contacts", [*_SPANS], data.sends)
    sent = {name: each for name, each in config.actions.items() if name != config.default_action}
    for name, actions in (action_groups(sent) | option_groups(sent)).items():
        spans = ["overall"] if isinstance(actions, dict) else ["lately", "overall"]
        add(f"{name}_sent", ["lately", "overall"], data.sends, action=actions)
        for kind in rewards:
            add(f"{kind}_after_{name}", spans, kind, after=actions)
        for kind in other_kinds[:_MOST_ANSWERS]:
            add(f"{kind}_after_{name}", ["overall"], kind, after=actions)
    for kind, column, value in properties:
        add(f"{kind}_{column}_{value}", ["overall"], kind, where={column: value})
    return memory


def _as_duration(length: int) -> str:
    units = ("d", "h", "min", "s", "ms", "us")
    unit = next(unit for unit in units if not length % microseconds(f"1{unit}"))
    return f"{length // microseconds(f'1{unit}')}{unit}"
