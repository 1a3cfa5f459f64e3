"""Deals the exports' rows by customer, and counts what it meets."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from journeys.config import Config, Reading
from journeys.config.events import EventSource, Source
from journeys.data.events.cast import cast
from journeys.data.events.clock import LONG_AGO, NEVER, Clock
from journeys.data.events.columns import all_columns, holds_numbers
from journeys.data.events.export import Export, is_ignored
from journeys.data.events.kinds import Kinds
from journeys.data.events.store import Store, deal_by_customer
from journeys.data.events.timelines import LISTED
from journeys.data.files import Table, files_of, map_batches
from journeys.data.ids import check_ids
from journeys.data.sheet import Sheet, Wanted
from journeys.data.shuffle import Pile
from journeys.data.times import read_moments
from journeys.data.workplace import Workplace
from journeys.errors import InputError, quoted, suggestion

SURELY_DATES = 20  # events in a file, all of them at midnight


class Loader:
    """With `scoring_at`, it reads only what features need, from before that moment."""

    def __init__(self, config: Config, place: Workplace, scoring_at: int | None = None) -> None:
        place.check_shared()
        self._config, self._place, self._scoring = config, place, scoring_at is not None
        self._piles: list[Pile] = []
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
        config, data, (folder, workers) = self._config, self._config.data, self._place
        if table is None or not data.customers:
            return self.list_customers(
                {"customer": pa.array([], pa.string()), "since": np.zeros(0)}
            )
        source = data.customers
        customer = source.customer or str(data.customer)
        required = columns | {customer: "data.customers.customer"}
        required |= {source.since: "data.customers.since"} if source.since else {}
        numbers = [name for name in columns if holds_numbers(config, name)]

        def as_listed(sheet: Sheet) -> Pile:
            ids = sheet.ids(customer)
            sheet.refuse(np.asarray(ids == ""), customer, "is no customer. Fill it in.")
            sheet = sheet.take(~is_ignored(ids, config))
            check_ids(sheet, customer)
            since = np.full(sheet.rows, float(LONG_AGO))
            if source.since:
                unit = source.time_unit or data.time_unit
                since = read_moments(sheet, source.since, unit, data.time_zone, blanks=True)
            listed = {"customer": cast(sheet, customer, is_number=False), "since": since}
            for position, name in enumerate(columns):
                listed[f"attribute_{position}"] = cast(sheet, name, name in numbers)
            return deal_by_customer(folder, LISTED, listed)

        wanted = Wanted(required, numbers=numbers)
        self._piles += map_batches(table, wanted, self._reading(source), as_listed, workers)

    def list_customers(self, columns: dict[str, pa.Array | np.ndarray]) -> None:
        self._piles.append(deal_by_customer(self._place.folder, LISTED, columns))

    def sorted(self, rows_each: int) -> Store:
        """All that was loaded. When scoring, only the listed customers' events are kept."""
        return Store(self._piles, self._place, self.kinds, rows_each, self._scoring)

    def _load_source(self, source: EventSource, table: Table) -> None:
        columns, (folder, workers) = [column for column, _ in self._columns], self._place
        export = Export(
            self._config, source, self.kinds, self.clock, columns, self._end, self._scoring, folder
        )
        events = at_midnight = 0
        wanted, reading = export.wanted(), self._reading(source)
        for batch in map_batches(table, wanted, reading, export.cast, workers):
            self._piles.append(batch.pile)
            codes = self.kinds.codes(batch.kinds).tolist()
            self.kinds.counts.update(dict(zip(codes, batch.kinds.values(), strict=True)))
            self._found |= batch.found
            self._titles |= batch.titles
            self.earliest = min(self.earliest, batch.earliest)
            self.latest = max(self.latest, batch.latest)
            self.tally.update(batch.tally)
            events, at_midnight = events + batch.tally["events"], at_midnight + batch.at_midnight
        if at_midnight == events >= SURELY_DATES and not self.clock.unit:
            self.file_of_dates = source.file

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
