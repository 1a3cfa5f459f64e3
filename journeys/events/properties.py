"""Finds events' own columns that tell what a customer likes, such as the category browsed."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd

from journeys.config import Config
from journeys.config.events import EventSource
from journeys.errors import InputError
from journeys.events.columns import all_columns
from journeys.events.kinds import kind_form, named_kinds
from journeys.io.column_spec import ColumnSpec
from journeys.io.files import Table, read_batches
from journeys.io.names import NULL_MARKS, Coded
from journeys.io.titles import title_forms

_MOST_VALUES = 200  # a column with more holds ids or free text
_MOST_OF_A_COLUMN, _MOST = 12, 24
_LEAST_EVENTS = 50  # that a property needs to become a feature
_SHARES = (0.02, 0.9)  # of a kind's events: a value says little if next to none or all have it


class Property(NamedTuple):
    kind: str
    column: str
    value: str


def find_properties(config: Config, tables: Sequence[Table]) -> list[Property]:
    """The commonest, whatever the order of the rows.

    Sends and money are left out, and so is any column that they fill in too. Theirs are often
    written later, as a status is, or copied from today's profile, and would leak the future.
    """
    found = Counter[Property]()
    for source, table in zip(config.data.events, tables, strict=False):
        with suppress(InputError):  # loading the file will say what is wrong with it
            found += _in_source(config, source, table)
    taken, kept = Counter[tuple[str, str]](), []
    for each in sorted(found, key=lambda each: (-found[each], each)):
        taken[each[:2]] += 1
        kept += [each] * (taken[each[:2]] <= _MOST_OF_A_COLUMN)
    return sorted(kept[:_MOST])


def _in_source(config: Config, source: EventSource, table: Table) -> Counter[Property]:
    data, named = config.data, set(map(kind_form, named_kinds(config)))
    if source.kind and kind_form(source.kind) in named:
        return Counter()
    roles = [
        getattr(source, key) or getattr(data, key)
        for key in ("event", "customer", "time", "action")
    ]
    used = [
        *roles,
        *source.columns.values(),
        *config.part_columns,
        data.campaign,
        *(each.name for each, _ in all_columns(config, False)),
    ]
    closed = {title_forms(title)[-1] for title in filter(None, used)}
    kinds, counts = Counter[str](), defaultdict[str, Counter[Property]](Counter)
    for raw in read_batches(table, ColumnSpec({}, everything=True), source.within(data)):
        titles = {title_forms(title)[-1]: title for title in raw.columns}
        if not (open_titles := {form: titles[form] for form in titles.keys() - closed}):
            continue
        names, kind = Coded([source.kind or ""], np.zeros(raw.rows, int))
        if not source.kind:
            names, kind = raw.coded(titles.get(title_forms(roles[0])[-1]) or min(raw.columns))
        forms = [kind_form(name) for name in names]
        for code, count in enumerate(np.bincount(kind)):
            kinds[forms[code]] += count
        for form, title in open_titles.items():
            values, value = raw.coded(title)
            if len(values) > _MOST_VALUES:
                closed.add(form)
                continue
            for (a, b), count in pd.DataFrame({"a": kind, "b": value}).value_counts().items():
                if values[b] and values[b] not in NULL_MARKS:
                    counts[form][Property(forms[a], title, values[b])] += count
            met = counts[form].keys()
            if any(e.kind in named for e in met) or len({e.value for e in met}) >= _MOST_VALUES:
                closed.add(form)
    least, most = _SHARES
    return Counter(
        {
            each: count
            for form in counts.keys() - closed
            for each, count in counts[form].items()
            if each.kind
            and max(least * kinds[each.kind], _LEAST_EVENTS) <= count <= most * kinds[each.kind]
        }
    )
