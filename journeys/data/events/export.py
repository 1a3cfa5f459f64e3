"""Reads one batch of an export of events. It needs no other batch, so a worker can do it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from journeys.config import Config, Timing
from journeys.config.events import EventSource
from journeys.data.events.cast import EventBatch, cast
from journeys.data.events.clock import LONG_AGO, NEVER, Clock
from journeys.data.events.columns import Column
from journeys.data.events.kinds import Kinds
from journeys.data.events.store import deal_by_customer
from journeys.data.events.timelines import EVENTS
from journeys.data.ids import check_ids
from journeys.data.names import text_form
from journeys.data.sheet import Sheet, Wanted
from journeys.data.shuffle import Pile
from journeys.data.times import at_midnight, read_moments


class Cast(NamedTuple):
    pile: Pile
    kinds: dict[str, int]  # how many events are of each
    found: set[str]  # the config's names of the columns that the batch has
    titles: set[str]
    earliest: int
    latest: int
    tally: Counter[str]
    at_midnight: int


@dataclass(frozen=True)
class Export:
    config: Config
    source: EventSource
    kinds: Kinds
    clock: Clock
    columns: Sequence[Column]
    end: int  # events from then on are left out
    scoring: bool
    folder: Path

    @cached_property
    def roles(self) -> dict[str, str]:
        keys = ("customer", "time") if self.source.kind else ("customer", "time", "event")
        return {key: getattr(self.source, key) or getattr(self.config.data, key) for key in keys}

    @cached_property
    def titles(self) -> dict[str, str]:
        return {each.name: self.source.columns.get(each.name, each.name) for each in self.columns}

    @cached_property
    def timing(self) -> Timing:
        return self.source.within(self.config.data)

    @property
    def action(self) -> str | None:
        return self.source.action or self.config.data.action

    def wanted(self) -> Wanted:
        return Wanted(
            {title: f"data.{key}" for key, title in self.roles.items()},
            optional=[*self.titles.values(), *filter(None, [self.action])],
            numbers=[self.titles[column.name] for column in self.columns if column.is_number],
        )

    def cast(self, whole: Sheet) -> Cast:
        roles = self.roles
        ids = whole.ids(roles["customer"])
        anonymous, ignored = np.asarray(ids == ""), is_ignored(ids, self.config)
        sheet = whole.take(~anonymous & ~ignored)
        check_ids(sheet, roles["customer"])
        times = read_moments(sheet, roles["time"], self.timing).astype(np.int64)
        sheet, time = sheet.take(times < self.end), times[times < self.end]
        kind = self._kinds_of(sheet)
        batch = EventBatch(self.config, self.kinds, sheet, self.titles, self.action, kind)
        deciding = (time >= self.clock.start) & (not self.scoring)
        columns = {"customer": cast(sheet, roles["customer"], is_number=False)}
        names = pa.array(self.kinds.names, pa.string())  # each worker has codes of its own
        columns |= {"time": time, "kind": names.take(kind)} | batch.values(self.scoring)
        columns |= {"action": batch.actions(deciding)}
        columns |= {} if self.scoring else batch.money(deciding)
        tally = Counter(
            events=len(time),
            anonymous=int(anonymous.sum()),
            ignored=int(ignored.sum()),
            after_until=len(times) - len(time),
        )
        return Cast(
            deal_by_customer(self.folder, EVENTS, columns),
            dict(zip(self.kinds.names, np.bincount(kind).tolist(), strict=False)),
            {name for name, title in self.titles.items() if title in sheet.columns},
            {*sheet.unused_columns, *sheet.columns},
            int(times.min(initial=NEVER)),
            int(times.max(initial=LONG_AGO)),
            tally,
            int(at_midnight(time, self.timing.time_zone).sum()),
        )

    def _kinds_of(self, sheet: Sheet) -> np.ndarray:
        if self.source.kind:
            return self.kinds.codes([self.source.kind]).repeat(sheet.rows)
        texts = sheet.texts(name := self.roles["event"])
        sheet.refuse(np.asarray(texts == ""), name, "is no kind of event. Fill it in.")
        return self.kinds.codes(texts.categories)[texts.codes]


def is_ignored(ids: pd.Categorical, config: Config) -> np.ndarray:
    return np.asarray(ids.isin([text_form(name) for name in config.data.ignore_customers]))
