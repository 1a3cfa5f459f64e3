"""The decision table of an event log, a run of customers at a time."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from journeys.config import DAY, Config
from journeys.config.source import ConfigSource, tables_of
from journeys.decisions.eligibility import allowed_actions, open_while_running
from journeys.decisions.parts import NO_OPTION, Catalogue
from journeys.decisions.running import while_running
from journeys.errors import InputError, errors_in, quoted
from journeys.events.account import Account
from journeys.events.clock import Clock
from journeys.events.columns import context_columns
from journeys.events.defaults import for_reading, wants_memory, with_history
from journeys.events.history import derive
from journeys.events.kinds import Kinds
from journeys.events.load import Loader
from journeys.events.periods import find_periods
from journeys.events.properties import find_properties
from journeys.events.repeats import refuse_unlike_repeats, without_repeats
from journeys.events.runs import running_features
from journeys.events.sends_and_rewards import PeriodSends, find_metrics, find_rewards, find_sends
from journeys.events.sent_parts import options_of
from journeys.events.timelines import Cohort, Store
from journeys.io.column_spec import ColumnSpec
from journeys.io.files import Table
from journeys.io.locator import Locator
from journeys.io.raw_table import RawTable
from journeys.io.scratch import ScratchDirectory

_FEATURES_A_ROW = 25  # a wider table is made of fewer customers at a time


class Preparation:
    """`config` has its history spelt out. `account` is whole once `tables` is exhausted."""

    def __init__(self, config: Config, loader: Loader, store: Store, source: str) -> None:
        self.config, self._loader, self._store, self._source = config, loader, store, source
        self._tally: Counter[str] = Counter(loader.tally)

    @property
    def account(self) -> Account:
        loader = self._loader
        return Account(
            self.config,
            self._tally,
            loader.earliest,
            loader.latest,
            loader.kinds.absent(),
            loader.kinds.others(),
            self._store.census,
        )

    def tables(self) -> Iterator[pd.DataFrame]:
        loader = self._loader
        tabulate = partial(_tabulate, self.config, loader.clock, loader.kinds)
        for table, tally, times in self._store.each(tabulate):
            loader.refuse_leaking_dates(times)
            self._tally.update(tally)
            yield table
        with errors_in(self._source):
            self.account.refuse_unusable()


def _tabulate(
    config: Config, clock: Clock, kinds: Kinds, run: Cohort
) -> tuple[pd.DataFrame, Counter[str], np.ndarray]:
    """These customers' decisions, counts for the account, and the distinct times of decisions."""
    timelines = run.timelines()
    refuse_unlike_repeats(timelines)
    people, events = timelines.people, without_repeats(timelines.events)
    tally = Counter(repeats=len(timelines.events) - len(events))
    periods = find_periods(config, clock, kinds, replace(timelines, events=events))
    running, is_reminder = running_features(config, kinds, events, periods.who, periods.time)
    sent = find_sends(config, kinds, events, is_reminder, periods, tally)
    tally.update(decisions=len(periods), customers=len(np.unique(periods.who)))
    if config.data.customers:
        tally["unlisted"] += int((~people.listed.to_numpy()[np.unique(periods.who)]).sum())

    state = derive(config, kinds, events, periods.who, periods.time) | running
    for position, name in enumerate(config.attribute_columns):
        state[name] = people[f"attribute_{position}"].array[periods.who]
    for column in context_columns(config):
        state[column.name] = events[column.stored].array[periods.trigger]
    catalogue = Catalogue(config)
    options = np.pad(options_of(config, events), ((0, 1), (0, 0)), constant_values=NO_OPTION)
    parts = catalogue.values_of(options[sent.event])
    table = pd.DataFrame(
        {
            "customer": people.customer.array[periods.who],
            "time": clock.shown(periods.time),
            "action": np.array(list(config.actions), object)[sent.action],
            "reward": find_rewards(config, kinds, events, periods, sent, tally),
            "ended": periods.ended,
            **{name: pd.array(values, "str") for name, values in parts.items()},
            **{name: state[name] for name in (*config.features.names, *config.state_columns)},
            **find_metrics(config, kinds, events, periods),
        }
    )
    if config.data.propensity:
        table["propensity"] = _propensities(config, table, sent)
    if any(config.conditions.values()) or any(config.blocked.values()):
        table["allowed"] = _allowed(config, table, sent.action)
    return table, tally, np.unique(periods.time)


def prepare(config: Config, path: ConfigSource, scratch: ScratchDirectory) -> Preparation:
    """`path` is the config's."""
    data, source, customers = config.data, str(path), tables_of(path).get("customers")
    if not data.events:
        raise InputError(f"{path} has no `data.events`, so there is nothing to prepare. Add it.")
    with errors_in(source):
        Clock.of(data).check()
    locator = Locator.of(path)
    if customers is None and data.customers:
        customers = locator.table(data.customers.file, path.parent)
    tables = exports_of(config, path, locator)
    properties = find_properties(config, tables) if wants_memory(config) else []
    # Kinds that only the log knows add no column to read, so they can wait until it is read.
    with errors_in(source):
        loader = Loader(for_reading(config, properties), scratch)
    loader.load_events(tables)
    with errors_in(source):
        loader.kinds.refuse_slips([data.sends, data.rewards, loader.clock.schedule.triggers])
        _refuse_distant_schedule(loader)
    spelt_out = with_history(config, loader.kinds.others(or_measured=True), properties, source)
    for name, key in () if data.customers else spelt_out.attribute_columns.items():
        raise InputError(
            f"{source}: {key}: {quoted(name)} has no file to come from. Add `data.customers`, or "
            f"take it from past events with `{{last: {name}}}` under `features.history` (for text, "
            "add `as: category`)."
        )
    loader.load_customers(customers, spelt_out.attribute_columns)
    width = 1 + len(spelt_out.features.names) // _FEATURES_A_ROW
    store = loader.sorted(rows_each=len(loader.clock.bounds) * width)
    if data.customers and (twice := store.census.listed_twice):
        raise InputError(
            f"{data.customers.file} lists {quoted(twice)} twice. Keep one row a customer."
        )
    return Preparation(spelt_out, loader, store, source)


def exports_of(config: Config, path: ConfigSource, locator: Locator) -> list[Table]:
    """The tables of events that were passed in, or else the files that the config names."""
    if (given := tables_of(path).get("events")) is not None:
        return locator.events(given, config.data)
    return locator.events([each.file for each in config.data.events], config.data, path.parent)


def _refuse_distant_schedule(loader: Loader) -> None:
    clock = loader.clock
    if loader.earliest > loader.latest:
        raise InputError("the files hold no events with a customer. Export them again.")
    if loader.earliest >= clock.until or loader.latest < clock.start - 365 * DAY:
        raise InputError(
            f"the events run from {clock.text(loader.earliest)} to {clock.text(loader.latest)}, "
            "outside the schedule. Check `data.schedule` and `data.time_unit`."
        )


def _propensities(config: Config, table: pd.DataFrame, sent: PeriodSends) -> np.ndarray:
    if not config.features.running:
        return sent.propensity
    is_open = open_while_running(_states(config, table), config)
    return while_running(sent.propensity, config, sent.action, is_open)


def _states(config: Config, table: pd.DataFrame) -> RawTable:
    spec = ColumnSpec(config.state_columns, config.features.running)
    return RawTable.of(table, spec, "the decision table")


def _allowed(config: Config, table: pd.DataFrame, action: np.ndarray) -> np.ndarray:
    """What today's rules allow, and what was sent, which must have been open then."""
    allowed = allowed_actions(_states(config, table), config)
    allowed[np.arange(len(table)), action] = True
    masks, which = np.unique(allowed, axis=0, return_inverse=True)
    names = np.array(list(config.actions), object)
    return np.array(["|".join(names[mask]) for mask in masks], object)[which]
