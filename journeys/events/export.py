"""Reads one batch of an export of events. It needs no other batch, so a worker can do it."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from journeys.config import Config, Timing
from journeys.config.events import EventSource
from journeys.errors import InputError, quoted
from journeys.events.campaigns import ACTION, NO_CAMPAIGN, UNLISTED, Campaigns
from journeys.events.cast import EventBatch, as_strings
from journeys.events.clock import LONG_AGO, NEVER, Clock
from journeys.events.columns import RUNS_UNTIL, EventColumn, amount_columns
from journeys.events.kinds import Kinds
from journeys.io.column_spec import ColumnSpec
from journeys.io.currencies import CURRENCY, currency_column, currency_titles
from journeys.io.ids import check_ids
from journeys.io.names import NULL_MARKS, id_form
from journeys.io.raw_table import RawTable
from journeys.io.times import at_midnight, read_moments


class Cast(NamedTuple):
    events: Any  # as the export keeps them
    kinds: dict[str, int]  # how many events are of each
    found: set[str]  # the config's names of the columns that the batch has
    titles: set[str]
    earliest: int
    latest: int
    tally: Counter[str]
    at_midnight: int
    currency: str | None


@dataclass(frozen=True)
class Export:
    config: Config
    source: EventSource
    kinds: Kinds
    clock: Clock
    columns: Sequence[EventColumn]
    end: int  # events from then on are left out
    scoring: bool
    keep: Callable[[dict[str, Any]], Any]  # a batch's columns, in memory or on disk
    currency: str | None  # that of the files before it
    recording: bool  # outcomes: ids are kept as they were written too, and no send is a decision
    campaigns: Campaigns | None

    @cached_property
    def roles(self) -> dict[str, str]:
        keys = ("customer", "time") if self.source.kind else ("customer", "time", "event")
        return {key: getattr(self.source, key) or getattr(self.config.data, key) for key in keys}

    @cached_property
    def titles(self) -> dict[str, str]:
        names = [*(each.name for each in self.columns), *self.config.part_columns]
        names += filter(None, [self.config.data.campaign])
        return {name: self.source.columns.get(name, name) for name in names}

    @cached_property
    def timing(self) -> Timing:
        return self.source.within(self.config.data)

    @property
    def action(self) -> str | None:
        return self.source.action or self.config.data.action_column

    @cached_property
    def currency_titles(self) -> dict[str, list[str]]:
        """For each amount. A model that was given no rates has no use for them."""
        if self.scoring and not self.config.data.currencies:
            return {}
        named = self.source.columns.get(CURRENCY)
        return {
            name: [named] if named else currency_titles(self.titles[name])
            for name in sorted(amount_columns(self.config) & self.titles.keys())
        }

    def column_spec(self) -> ColumnSpec:
        required = {title: f"data.{key}" for key, title in self.roles.items()}
        if named := self.source.columns.get(CURRENCY):
            required[named] = f"columns.{CURRENCY}"
        others = [*self.titles.values(), self.action, *chain(*self.currency_titles.values())]
        if self.campaigns and self.campaigns.start is not None:
            del required[self.roles["time"]]
            others.append(self.roles["time"])
        return ColumnSpec(
            required,
            optional=list(dict.fromkeys(filter(None, others))),
            numbers=[self.titles[column.name] for column in self.columns if column.is_number],
        )

    def cast(self, whole: RawTable) -> Cast:
        roles = self.roles
        if self.currency:
            whole.settled.setdefault(CURRENCY, self.currency)
        ids = whole.ids(roles["customer"])
        anonymous, ignored = np.asarray(ids == ""), is_ignored(ids, self.config)
        known = whole.take(~anonymous & ~ignored)
        raw = self._with_kinds(known)
        check_ids(raw, roles["customer"])
        times = self._times(raw).astype(np.int64)
        raw, time = raw.take(times < self.end), times[times < self.end]
        kind = self._kinds_of(raw)
        scheduled = (time >= self.clock.start) & (not self.recording)
        raw, campaign = self._with_campaigns(raw, kind, scheduled)
        currencies = {
            name: currency_column(raw, titles) for name, titles in self.currency_titles.items()
        }
        batch = EventBatch(self.config, self.kinds, raw, self.titles, self.action, currencies, kind)
        deciding = scheduled & (not self.scoring)
        columns = {"customer": as_strings(raw.ids(roles["customer"]))}
        names = pa.array(self.kinds.names, pa.string())  # each worker has codes of its own
        columns |= {"time": time, "kind": names.take(kind)} | batch.values(self.scoring)
        columns["action"] = batch.actions(deciding)
        columns |= batch.parts(columns["action"], deciding, self.scoring)
        if self.campaigns and self.campaigns.end is not None:
            columns[RUNS_UNTIL] = np.append(self.campaigns.end, np.nan)[campaign]
        columns |= {} if self.scoring else batch.money(time >= self.clock.start)
        if self.recording:
            columns["written_as"] = as_strings(raw.texts(roles["customer"]))
        tally = Counter(
            events=len(time),
            anonymous=int(anonymous.sum()),
            ignored=int(ignored.sum()),
            kindless=known.rows - len(times),
            respelt=not columns["customer"].equals(columns.get("written_as", columns["customer"])),
            with_currencies=any(currencies.values()),
            after_until=len(times) - len(time),
        )
        return Cast(
            self.keep(columns),
            dict(zip(self.kinds.names, np.bincount(kind).tolist(), strict=False)),
            {name for name, title in self.titles.items() if title in raw.columns},
            {*raw.unused_columns, *raw.columns},
            int(times.min(initial=NEVER)),
            int(times.max(initial=LONG_AGO)),
            tally,
            int(at_midnight(time, self.timing.time_zone).sum()),
            raw.settled.get(CURRENCY),
        )

    def _times(self, raw: RawTable) -> np.ndarray:
        """In a file with no column of them, a send is at its campaign's start."""
        if (name := self.roles["time"]) in raw.columns:
            return read_moments(raw, name, self.timing)
        assert self.campaigns, "or the column would have been required"
        title = self.titles[str(self.config.data.campaign)]
        if title not in raw.columns or not self._are_sends(self._kinds_of(raw)).all():
            raise InputError(
                f"{raw.source} has no column {quoted(name)}, which `data.time` names. Add it: only "
                f"sends that have {quoted(title)} can take their time from their campaign."
            )
        campaign = self.campaigns.find(raw, title)
        self.campaigns.refuse_unlisted(raw, title, campaign < 0)
        times = np.asarray(self.campaigns.start)[campaign]
        raw.refuse(np.isnan(times), title, f"has no start in {self.campaigns.source}. Fill it in.")
        return np.asarray(times)

    def _with_campaigns(
        self, raw: RawTable, kind: np.ndarray, scheduled: np.ndarray
    ) -> tuple[RawTable, np.ndarray]:
        """Any event takes its campaign's action and parts, and a send its other columns too."""
        if not (campaigns := self.campaigns):
            return raw, np.full(raw.rows, NO_CAMPAIGN)
        title, sent = self.titles[str(self.config.data.campaign)], self._are_sends(kind)
        campaign, needed = campaigns.find(raw, title), sent & scheduled
        if self.action in raw.columns and ACTION in campaigns.facts:
            needed &= _is_blank(raw, str(self.action))
        if title not in raw.columns and needed.any() and ACTION in campaigns.facts:
            raise InputError(
                f"{raw.source} has no column {quoted(title)}, which `data.campaign` names. "
                "Correct the name, or give this file's own under its `columns`."
            )
        campaigns.refuse_unlisted(raw, title, needed & (campaign == UNLISTED))
        if ACTION in campaigns.facts:
            raw.refuse(needed & (campaign == NO_CAMPAIGN), title, "is no campaign. Fill it in.")
        everyone = np.ones(raw.rows, bool)
        wanted = {name: (each, sent) for name, each in self.titles.items()}
        wanted |= {part: (self.titles[part], everyone) for part in self.config.part_columns}
        wanted |= {ACTION: (self.action, everyone)} if self.action else {}
        return campaigns.joined(raw, campaign, wanted), campaign.clip(min=NO_CAMPAIGN)

    def _are_sends(self, kind: np.ndarray) -> np.ndarray:
        return np.isin(kind, self.kinds.codes(self.config.data.sends))

    def _with_kinds(self, raw: RawTable) -> RawTable:
        """A tracker also logs rows that are no events, such as changes to a profile."""
        if self.source.kind:
            return raw
        blank = _is_blank(raw, name := self.roles["event"])
        kindless, amounts = raw.take(blank), amount_columns(self.config) & self.titles.keys()
        titles = {self.action or "", *(self.titles[amount] for amount in amounts)}
        for title in sorted(titles & raw.columns.keys()):
            problem = f"is no kind of event, but the row has {quoted(title)}. Fill it in."
            kindless.refuse(~_is_blank(kindless, title), name, problem)
        return raw.take(~blank)

    def _kinds_of(self, raw: RawTable) -> np.ndarray:
        if self.source.kind:
            return self.kinds.codes([self.source.kind]).repeat(raw.rows)
        texts = raw.texts(self.roles["event"])
        return self.kinds.codes(texts.categories)[texts.codes]


def _is_blank(raw: RawTable, name: str) -> np.ndarray:
    return np.asarray(raw.texts(name).isin(["", *NULL_MARKS]))


def is_ignored(ids: pd.Categorical, config: Config) -> np.ndarray:
    return np.asarray(ids.isin([id_form(name) for name in config.data.ignore_customers]))
