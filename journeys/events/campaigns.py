"""The lookup table that says what each campaign was, for events that carry only its id."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from journeys.config import DAY, Config
from journeys.errors import InputError, quoted, suggestion
from journeys.events.clock import Clock
from journeys.events.columns import EventColumn
from journeys.io.column_spec import ColumnSpec
from journeys.io.files import Table, read_raw_table
from journeys.io.ids import refuse_rounded
from journeys.io.names import NULL_MARKS, Lookup, without_padding
from journeys.io.raw_table import RawTable
from journeys.io.times import read_moments

MAX_CAMPAIGNS = 1_000_000
ACTION = "\0action"  # among the facts; no column of a user's has such a name
NO_CAMPAIGN, UNLISTED = -1, -2


@dataclass(frozen=True)
class Campaigns:
    """One entry a campaign."""

    source: str
    ids: list[str]
    facts: dict[str, pd.Series]  # by the config's name for the column: texts, or numbers
    start: np.ndarray | None  # NaN where blank
    end: np.ndarray | None  # just after its last day

    @classmethod
    def read(cls, table: Table, config: Config, columns: Sequence[EventColumn]) -> Self:
        """Of the `columns`, it takes those that sends are asked for."""
        data, source = config.data, config.data.campaigns
        assert source
        own = (data.event_id, data.order, data.campaign)
        columns = [
            each
            for each in columns
            if each.name not in own and (not each.kinds or set(each.kinds) & set(data.sends))
        ]
        names = [*config.part_columns, *(each.name for each in columns)]
        titles = {name: source.columns.get(name, name) for name in names}
        titles |= {ACTION: action} if (action := source.action or data.action) else {}
        texts = {*config.part_columns, *(each.name for each in columns if not each.is_number)}
        numbers = [name for name in names if name not in texts]
        key, timing = source.id or str(data.campaign), source.within(data)
        named = {"id": key} | source.model_dump(include={"action", "start", "last_day"})
        named |= {f"columns.{name}": title for name, title in source.columns.items()}
        required = {title: f"data.campaigns.{at}" for at, title in named.items() if title}
        optional = [title for title in dict.fromkeys(titles.values()) if title not in required]
        spec = ColumnSpec(required, optional, [titles[name] for name in numbers])
        raw = read_raw_table(table, spec, timing)
        if not 0 < raw.rows <= MAX_CAMPAIGNS:
            raise InputError(
                f"{raw.source} has {raw.rows:,} rows. Give one for each campaign, and at most "
                f"{MAX_CAMPAIGNS:,}."
            )
        ids = raw.ids(key)
        raw.refuse(np.asarray(ids == ""), key, "is no campaign. Fill it in, or drop the row.")
        refuse_rounded(raw, key)
        facts = {
            name: pd.Series(raw.numbers(title) if name in numbers else _texts(raw, title))
            for name, title in titles.items()
            if title in raw.columns
        }
        dates = {
            title: pd.Series(read_moments(raw, title, timing, blanks=True))
            for title in filter(None, (source.start, source.last_day))
        }
        kept = _first_rows(raw, ids, {titles[name]: each for name, each in facts.items()} | dates)
        start, end = (
            dates[title].to_numpy()[kept] if title else None
            for title in (source.start, source.last_day)
        )
        if end is not None:
            end, known = end.copy(), ~np.isnan(end)
            clock = replace(Clock.of(data), zone=timing.time_zone)
            end[known] = clock.shifted(clock.midnights(end[known].astype(np.int64)), DAY)
            problem = "is before the campaign's start. Correct one of the two."
            raw.take(kept).refuse(
                end <= (-np.inf if start is None else start), str(source.last_day), problem
            )
        facts = {name: each[kept].reset_index(drop=True) for name, each in facts.items()}
        return cls(raw.source, ids[kept].tolist(), facts, start, end)

    @cached_property
    def _lookups(self) -> tuple[Lookup, dict[str, int]]:
        bare = pd.Series(map(without_padding, self.ids)).drop_duplicates(keep=False)
        return Lookup(self.ids), dict(zip(bare, bare.index, strict=True))

    def find(self, raw: RawTable, title: str) -> np.ndarray:
        """Each row's campaign. An id may be in another case, or have lost its leading zeros."""
        if title not in raw.columns:
            return np.full(raw.rows, NO_CAMPAIGN)
        ids, (lookup, bare) = raw.ids(title), self._lookups
        found = [
            at if (at := lookup.find(text)) >= 0 else bare.get(without_padding(text), UNLISTED)
            for text in ids.categories
        ]
        return np.where(ids == "", NO_CAMPAIGN, np.array(found, int)[ids.codes])

    def refuse_unlisted(self, raw: RawTable, title: str, unlisted: np.ndarray) -> None:
        if unlisted.any():
            refuse_rounded(raw.take(unlisted), title)
            near = suggestion(raw.ids(title)[int(unlisted.argmax())], self.ids[:10_000])
            raw.refuse(unlisted, title, f"is no campaign in {self.source}. Add it there. {near}")

    def joined(
        self, raw: RawTable, campaign: np.ndarray, wanted: Mapping[str, tuple[str, np.ndarray]]
    ) -> RawTable:
        """With facts in the cells that are blank or absent. Each is wanted as (title, in rows)."""
        columns, locate = dict(raw.columns), raw.locate
        for name in wanted.keys() & self.facts.keys():
            title, rows = wanted[name]
            rows = rows & (campaign >= 0)
            theirs = self.facts[name].reindex(np.where(rows, campaign, -1)).reset_index(drop=True)
            if title in columns:
                own = columns[title].reset_index(drop=True).astype(object)
                theirs = own.mask(rows & (_texts(raw, title) == ""), theirs.astype(object))
            columns[title] = theirs

        def with_campaign(row: int) -> str:
            if campaign[row] < 0:
                return locate(row)
            return f"{locate(row)} (campaign {quoted(self.ids[campaign[row]])} of {self.source})"

        return replace(raw, columns=columns, locate=with_campaign)


def _texts(raw: RawTable, title: str) -> np.ndarray:
    """With '' for any way of writing a blank."""
    texts, codes = raw.coded(title)
    return np.array(["" if text in NULL_MARKS else text for text in texts], object)[codes]


def _first_rows(raw: RawTable, ids: pd.Categorical, read: dict[str, pd.Series]) -> np.ndarray:
    """A campaign may be listed again, if its rows agree in all that is read."""
    first = np.unique(ids.codes, return_index=True)[1][np.unique(ids.codes, return_inverse=True)[1]]
    for title, column in read.items():
        codes = pd.factorize(column)[0]
        if (differs := codes != codes[first]).any():
            row = int(differs.argmax())
            raise InputError(
                f"{raw.place(int(first[row]))} and {raw.locate(row)}: the campaign "
                f"{quoted(ids[row])} is listed twice, and differs in {quoted(title)}. Keep one "
                "row, or give each its own id. If that column varies within a campaign, move it "
                "to the sends."
            )
    return np.asarray(first == np.arange(raw.rows))
