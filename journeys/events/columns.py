"""Which columns of the exports the config asks for, and where the store keeps them."""

import hashlib
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from journeys.config import Config, History, Range
from journeys.config.events import Money

MONEY = ("rewards", "costs", "refunds")
METRIC = "metrics."  # how the key of each metric begins
RUNS_UNTIL = "runs_until"  # where a send's campaign says so
PART = "part_"  # and then its place among the config's parts


class EventColumn(NamedTuple):
    """A column that events of some kinds must have. With no kinds, some file must have it."""

    name: str
    kinds: tuple[str, ...]
    is_number: bool = True
    may_lack: bool = False  # some files may, as when no record of theirs has that key

    @property
    def stored(self) -> str:
        """A name that holds none of the user's text, and that equal columns share."""
        return "value_" + hashlib.sha256(repr(tuple(self)).encode()).hexdigest()[:16]


def history_column(config: Config, feature: History) -> EventColumn | None:
    if not feature.column or is_last_action(config, feature):
        return None
    return EventColumn(feature.column, feature.kinds, feature.read_as == "number")


def filter_columns(feature: History) -> dict[EventColumn, str]:
    """Those under `where`, each with the value that it must have."""
    spec = (feature.where or {}).items()
    return {EventColumn(name, feature.kinds, False, may_lack=True): value for name, value in spec}


def is_last_action(config: Config, feature: History) -> bool:
    return config.data.is_action(feature.last)


def context_columns(config: Config) -> list[EventColumn]:
    schedule = config.data.schedule
    if not schedule:
        return []
    return [
        EventColumn(name, schedule.triggers, holds_numbers(config, name))
        for name in schedule.context
    ]


def holds_numbers(config: Config, name: str) -> bool:
    ranged = any(isinstance(rules.get(name), Range) for rules in config.conditions.values())
    return name in config.features.numbers or (ranged and name not in config.features.categories)


def value_columns(config: Config, scoring: bool) -> dict[EventColumn, str]:
    """The columns that features read, each with the key that asks for it."""
    history = {
        column: f"features.history.{name}"
        for name, feature in (config.features.history or {}).items()
        for column in (history_column(config, feature), *filter_columns(feature))
        if column
    }
    context = [] if scoring else context_columns(config)
    return history | dict.fromkeys(context, "data.schedule.context")


def worths(config: Config) -> dict[str, Mapping[str, Money]]:
    """By key under `data`, which also names the store's column: what each kind of event adds."""
    metrics = {METRIC + name: each for name, each in config.data.metric_events.items()}
    return {key: getattr(config.data, key) for key in MONEY} | metrics


def amount_columns(config: Config) -> set[str]:
    """Those that hold money."""
    moneys = (money for key in MONEY for money in getattr(config.data, key).values())
    return {money.amount for money in moneys if isinstance(money.amount, str)}


def all_columns(config: Config, scoring: bool) -> Iterator[tuple[EventColumn, str]]:
    data = config.data
    yield from value_columns(config, scoring).items()
    if data.event_id:
        yield EventColumn(data.event_id, (), is_number=False), "data.event_id"
    if scoring:
        return
    for key, moneys in worths(config).items():
        for kind, money in moneys.items():
            if isinstance(money.amount, str):
                yield EventColumn(money.amount, (kind,)), f"data.{key}.{kind}"
    if data.order:
        yield EventColumn(data.order, (), is_number=False), "data.order"
    if isinstance(data.propensity, str):
        yield EventColumn(data.propensity, ()), "data.propensity"
