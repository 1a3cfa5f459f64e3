"""Partitions the exports' rows by customer, and counts their events."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from journeys.cluster import Workers, here
from journeys.config import DAY, Config
from journeys.config.events import EventSource
from journeys.errors import InputError, quoted, suggestion
from journeys.events.campaigns import Campaigns
from journeys.events.cast import as_strings, cast
from journeys.events.clock import LONG_AGO, NEVER, Clock
from journeys.events.columns import all_columns, holds_numbers
from journeys.events.export import Export, is_ignored
from journeys.events.kinds import Kinds
from journeys.events.timelines import EVENTS, LISTED, Store, spill_by_customer
from journeys.events.twice import refuse_exports_given_twice
from journeys.io.column_spec import ColumnSpec
from journeys.io.files import Table, map_batches
from journeys.io.ids import check_ids
from journeys.io.raw_table import RawTable
from journeys.io.scratch import ScratchDirectory
from journeys.io.shuffle import SpillFile
from journeys.io.times import at_midnight, read_moments

SURELY_DATES = 20  # events in a file, all of them at midnight
_AN_AGE = 30 * 365 * DAY  # events this far from the schedule have suspect times


class EventReader:
    """Casts and checks events, and holds them in memory.

    With `scoring_at`, it reads only what features need, from before that moment.
    """

    def __init__(
        self, config: Config, scoring_at: int | None = None, recording: bool = False
    ) -> None:
        self._config, self._scoring = config, scoring_at is not None
        self._keep: Callable[[dict[str, Any]], Any] = pa.record_batch
        self._workers: Workers = here
        self.batches: list[Any] = []  # as `_keep` gives them
        self.kinds, self.clock = Kinds(config), Clock.of(config.data)
        self._end = self.clock.until if scoring_at is None else scoring_at
        self._columns = list(all_columns(config, self._scoring))
        self._recording = recording
        self._currency: str | None = None
        self._found: set[str] = set()
        self._titles: set[str] = set()
        self.tally: Counter[str] = Counter()
        self.earliest, self.latest = NEVER, LONG_AGO
        self.files_of_dates: dict[str | None, str] = {}  # by zone: one with no times of day

    def load_events(self, tables: Sequence[Table]) -> None:
        """As `Locator.events` gives them."""
        sources, campaigns = self._config.data.events, None
        if self._config.data.campaigns and len(tables) == len(sources) + 1:
            *tables, table = tables
            campaigns = Campaigns.read(table, self._config, [each for each, _ in self._columns])
        if len(tables) != len(sources):
            raise InputError(
                f"The config has {len(sources)} files of events, and {len(tables)} were given. "
                f"Give one for each, in this order: {', '.join(each.file for each in sources)}."
            )
        refuse_exports_given_twice(self._config.data, tables)
        for source, table in zip(sources, tables, strict=True):
            self._load_source(source, table, campaigns)
        for column, key in self._columns:
            is_met = any(
                self.kinds.counts[code] for code in self.kinds.codes(column.kinds).tolist()
            )
            if column.name not in self._found and (is_met or not column.kinds):
                raise InputError(
                    f"{key}: no file of events has the column {quoted(column.name)}. "
                    + suggestion(column.name, sorted(self._titles))
                )
        has_rates = isinstance(self._config.data.currencies, dict) and not self._scoring
        if has_rates and not self.tally["with_currencies"]:
            raise InputError(
                "data.currencies: no file of events has a column of currencies beside its amounts. "
                "Name it beside the file, as in `columns: {currency: COLUMN}`."
            )

    def _load_source(self, source: EventSource, table: Table, campaigns: Campaigns | None) -> None:
        columns = [column for column, _ in self._columns]
        export = Export(
            self._config,
            source,
            self.kinds,
            self.clock,
            columns,
            self._end,
            self._scoring,
            self._keep,
            self._currency,
            self._recording,
            campaigns,
        )
        events, dates, earliest, latest = 0, 0, NEVER, LONG_AGO
        for batch in map_batches(
            table, export.column_spec(), export.timing, export.cast, self._workers
        ):
            self.batches.append(batch.events)
            codes = self.kinds.codes(batch.kinds).tolist()
            self.kinds.counts.update(dict(zip(codes, batch.kinds.values(), strict=True)))
            self._currency = self._currency or batch.currency
            self._found |= batch.found
            self._titles |= batch.titles
            earliest, latest = min(earliest, batch.earliest), max(latest, batch.latest)
            self.tally.update(batch.tally)
            events, dates = events + batch.tally["events"], dates + batch.at_midnight
        self.earliest, self.latest = min(self.earliest, earliest), max(self.latest, latest)
        if export.timing.time_unit:
            self._refuse_another_age(source.file, earliest, latest)
        if dates == events >= SURELY_DATES and not self.clock.unit:
            self.files_of_dates[export.timing.time_zone] = source.file

    def _refuse_another_age(self, file: str, earliest: int, latest: int) -> None:
        """Numbers read in the wrong unit, or from the wrong origin, would just earn nothing."""
        if not self.clock.unit and earliest <= latest:
            start = self._end if self._scoring else self.clock.start
            if earliest > self._end + _AN_AGE or latest < start - _AN_AGE:
                raise InputError(
                    f"{file}: its events run from {self.clock.text(earliest)} to "
                    f"{self.clock.text(latest)}, decades from the decisions. Check its "
                    "`time_unit`, which counts from 1970; for Excel's dates, give "
                    "`time_format: excel` in its place."
                )

    def refuse_leaking_dates(self, decision_times: np.ndarray) -> None:
        for zone, file in self.files_of_dates.items():
            if not at_midnight(decision_times, zone).all():
                raise InputError(
                    f"{file} has dates with no time of day, but decisions fall within the day, so "
                    "what happened later that day would leak into the state. Export the times, or "
                    "decide at midnight in its time zone."
                )


class EventCounter(EventReader):
    """Checks and counts the events, and keeps none."""

    def __init__(self, config: Config, scoring_at: int) -> None:
        super().__init__(config, scoring_at)
        self._keep = len

    def _refuse_another_age(self, file: str, earliest: int, latest: int) -> None:
        """There is no decision yet to compare their times with."""


class Loader(EventReader):
    """Keeps the events on disk instead, with the customers who are listed."""

    def __init__(
        self,
        config: Config,
        scratch: ScratchDirectory,
        scoring_at: int | None = None,
        recording: bool = False,
    ) -> None:
        scratch.check_shared()
        super().__init__(config, scoring_at, recording)
        self._scratch, self._workers = scratch, scratch.workers
        self._keep = partial(spill_by_customer, scratch.folder, EVENTS)

    def load_customers(self, table: Table | None, columns: dict[str, str]) -> None:
        config, data, (folder, workers) = self._config, self._config.data, self._scratch
        if table is None or not data.customers:
            return self.list_customers(
                {"customer": pa.array([], pa.string()), "since": np.zeros(0)}
            )
        source, timing = data.customers, data.customers.within(data)
        customer = source.customer or str(data.customer)
        required = columns | {customer: "data.customers.customer"}
        required |= {source.since: "data.customers.since"} if source.since else {}
        numbers = [name for name in columns if holds_numbers(config, name)]

        def as_listed(raw: RawTable) -> SpillFile:
            ids = raw.ids(customer)
            raw.refuse(np.asarray(ids == ""), customer, "is no customer. Fill it in.")
            raw = raw.take(~is_ignored(ids, config))
            check_ids(raw, customer)
            since = np.full(raw.rows, float(LONG_AGO))
            if source.since:
                since = read_moments(raw, source.since, timing, blanks=True)
            listed = {"customer": as_strings(raw.ids(customer)), "since": since}
            for position, name in enumerate(columns):
                listed[f"attribute_{position}"] = cast(raw, name, name in numbers)
            return spill_by_customer(folder, LISTED, listed)

        spec = ColumnSpec(required, numbers=numbers)
        self.batches += map_batches(table, spec, timing, as_listed, workers)

    def list_customers(self, columns: dict[str, pa.Array | np.ndarray]) -> None:
        self.batches.append(spill_by_customer(self._scratch.folder, LISTED, columns))

    def sorted(self, rows_each: int) -> Store:
        """All that was loaded. When scoring, only the listed customers' events are kept."""
        return Store(self.batches, self._scratch, self.kinds, rows_each, self._scoring)
