"""Streams the exports into the store, and counts what it meets."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from journeys.config import Config, Reading
from journeys.config.events import EventSource, Source
from journeys.data.events.cast import EventBatch, cast
from journeys.data.events.clock import LONG_AGO, NEVER, Clock
from journeys.data.events.columns import all_columns, holds_numbers
from journeys.data.events.kinds import Kinds
from journeys.data.events.store import Store
from journeys.data.files import Table, files_of, for_each_batch
from journeys.data.names import text_form
from journeys.data.sheet import Sheet, Wanted
from journeys.data.times import read_moments
from journeys.errors import InputError, quoted, suggestion

_SURELY_DATES = 20  # events in a file, all of them at midnight


class Loader:
    """With `scoring_at`, it reads only what features need, from before that moment."""

    def __init__(self, config: Config, store: Store, scoring_at: int | None = None) -> None:
        self._config, self._store, self._scoring = config, store, scoring_at is not None
        self.kinds, self.clock = Kinds(config), Clock.of(config.data)
        self._end = self.clock.until if scoring_at is None else scoring_at
        self._columns = list(all_columns(config, self._scoring))
        self._found: set[str] = set()
        self._titles: set[str] = set()
        self.tally: Counter[str] = Counter()
        self.earliest, self.latest = NEVER, LONG_AGO
        self.file_of_dates: str | None = None  # one whose events have no time of day

    def load_events(self, tables: Sequence[Table]) -> None:
        sources = self._config.data.events
        if len(tables) != len(sources):
            raise InputError(
                f"The config has {len(sources)} files of events, and {len(tables)} were given. "
                f"Give one for each, in this order: {', '.join(each.file for each in sources)}."
            )
        read: set[tuple[object, ...]] = set()
        for source, table in zip(sources, tables, strict=True):
            for path in () if isinstance(table, pd.DataFrame) else files_of(table):
                if (reading := (path.resolve(), source.kind, source.time)) in read:
                    raise InputError(f"data.events: {path} would count twice. List it once.")
                read.add(reading)
            self._load_source(source, table)
        for column, key in self._columns:
            if column.name not in self._found and not column.kinds:
                raise InputError(
                    f"{key}: no file of events has the column {quoted(column.name)}. "
                    + suggestion(column.name, sorted(self._titles))
                )

    def load_customers(self, table: Table | None, columns: dict[str, str]) -> None:
        data = self._config.data
        if table is None or not data.customers:
            nobody = {"customer": pa.array([], pa.string()), "since": np.zeros(0)}
            return self._store.add("listed", pa.table(nobody))
        source = data.customers
        customer = source.customer or str(data.customer)
        required = columns | {customer: "data.customers.customer"}
        required |= {source.since: "data.customers.since"} if source.since else {}
        numbers = [name for name in columns if holds_numbers(self._config, name)]

        def use(sheet: Sheet) -> None:
            ids = sheet.texts(customer)
            sheet.refuse(np.asarray(ids == ""), customer, "is no customer. Fill it in.")
            sheet = sheet.take(~self._is_ignored(ids))
            since = np.full(sheet.rows, float(LONG_AGO))
            if source.since:
                unit = source.time_unit or data.time_unit
                since = read_moments(sheet, source.since, unit, data.time_zone, blanks=True)
            listed = {"customer": cast(sheet, customer, is_number=False), "since": since}
            for position, name in enumerate(columns):
                listed[f"attribute_{position}"] = cast(sheet, name, name in numbers)
            self._store.add("listed", pa.table(listed))

        for_each_batch(table, Wanted(required, numbers=numbers), self._reading(source), use)
        if twice := self._store.listed_twice():
            raise InputError(f"{source.file} lists {quoted(twice)} twice. Keep one row a customer.")

    def _load_source(self, source: EventSource, table: Table) -> None:
        data = self._config.data
        keys = ("customer", "time") if source.kind else ("customer", "time", "event")
        roles = {key: getattr(source, key) or getattr(data, key) for key in keys}
        action = source.action or data.action
        titles = {c.name: source.columns.get(c.name, c.name) for c, _ in self._columns}
        wanted = Wanted(
            {title: f"data.{key}" for key, title in roles.items()},
            optional=[*titles.values(), *filter(None, [action])],
            numbers=[titles[column.name] for column, _ in self._columns if column.is_number],
        )
        at_midnight: Counter[bool] = Counter()

        def use(whole: Sheet) -> None:
            ids = whole.texts(roles["customer"])
            anonymous, ignored = np.asarray(ids == ""), self._is_ignored(ids)
            sheet = whole.take(~anonymous & ~ignored)
            unit = source.time_unit or data.time_unit
            times = read_moments(sheet, roles["time"], unit, data.time_zone).astype(np.int64)
            sheet, time = sheet.take(times < self._end), times[times < self._end]
            kind = self._kinds_of(sheet, source, roles)
            batch = EventBatch(self._config, self.kinds, sheet, titles, action, kind)
            deciding = (time >= self.clock.start) & (not self._scoring)
            columns = {"customer": cast(sheet, roles["customer"], is_number=False)}
            columns |= {"time": time, "kind": kind} | batch.values(self._scoring)
            columns |= {"action": batch.actions(deciding)}
            columns |= {} if self._scoring else batch.money(deciding)
            # Nothing is counted until here: a doubtful batch comes round again.
            self._store.add("events", pa.table(columns))
            self.kinds.counts.update(dict(enumerate(np.bincount(kind).tolist())))
            self._found |= {name for name, title in titles.items() if title in sheet.columns}
            self._titles |= {*sheet.unused_columns, *sheet.columns}
            self.earliest = int(times.min(initial=self.earliest))
            self.latest = int(times.max(initial=self.latest))
            midnight = self.clock.at_midnight(time)
            at_midnight.update({True: int(midnight.sum()), False: int((~midnight).sum())})
            self.tally.update(
                events=len(time),
                anonymous=int(anonymous.sum()),
                ignored=int(ignored.sum()),
                after_until=len(times) - len(time),
            )

        for_each_batch(table, wanted, self._reading(source), use)
        if at_midnight[True] >= _SURELY_DATES and not at_midnight[False] and not self.clock.unit:
            self.file_of_dates = source.file

    def _kinds_of(self, sheet: Sheet, source: EventSource, roles: dict[str, str]) -> np.ndarray:
        if source.kind:
            return self.kinds.codes([source.kind]).repeat(sheet.rows)
        texts = sheet.texts(roles["event"])
        sheet.refuse(np.asarray(texts == ""), roles["event"], "is no kind of event. Fill it in.")
        return self.kinds.codes(texts.categories)[texts.codes]

    def _is_ignored(self, ids: pd.Categorical) -> np.ndarray:
        return np.asarray(
            ids.isin([text_form(name) for name in self._config.data.ignore_customers])
        )

    def _reading(self, source: Source) -> Reading:
        keys = set(Reading.model_fields)
        own = source.model_dump(include=keys, exclude_none=True)
        return Reading(**self._config.data.model_dump(include=keys) | own)

    def refuse_leaking_dates(self, decision_times: np.ndarray) -> None:
        if self.file_of_dates and not self.clock.at_midnight(decision_times).all():
            raise InputError(
                f"{self.file_of_dates} has dates with no time of day, but decisions fall within "
                "the day, so what happened later that day would leak into the state. Export the "
                "times, or decide at midnight."
            )
