"""Rows that are one event, by their `event_id`: an order's lines, a retry, or a second export."""

import pandas as pd

from journeys.config import DAY
from journeys.errors import InputError, quoted
from journeys.events.columns import METRIC, MONEY, PART
from journeys.events.timelines import Timelines
from journeys.io.names import NULL_MARKS

REPEAT_WITHIN = DAY // 2  # so that an id that is reused each day is another event each day
ZERO = "0"  # a placeholder, or the first of numbered rows
_WORDS = "unknown|none|nil|n/?a|missing|not set|not_set|empty|default|tbd|placeholder"
_PLACEHOLDER = rf"(?i)[(<\[]?(?:{_WORDS})[)>\]]?|[-0?_.]+|-1"
_EVENT = ["who", "kind", "event_id"]


def is_placeholder(ids: pd.Series) -> pd.Series:
    """What systems write where they have no id."""
    return ids.isin(NULL_MARKS) | ids.astype(str).str.fullmatch(_PLACEHOLDER, na=False)


def _is_amount(column: str) -> bool:
    return column in MONEY or column.startswith(METRIC)


def without_repeats(events: pd.DataFrame) -> pd.DataFrame:
    """Equal rows may be separate events, so only a repeated `event_id` marks a copy.

    The first row stands for the event, and takes from the others what it lacks. Whether a row is
    a repeat rests on earlier rows alone, so scoring sees the same events as training.
    """
    if "event_id" not in events:
        return events
    rows = events[events.event_id.notna() & events.duplicated(_EVENT, keep=False)]
    zeros = rows[rows.event_id == ZERO]
    events = events.drop(zeros.index[zeros.duplicated()])
    if (rows := rows[~is_placeholder(rows.event_id)]).empty:
        return events
    rows = rows.sort_values([*_EVENT, "time"], kind="stable")
    starts = ~rows.duplicated(_EVENT) | (rows.time.diff() >= REPEAT_WITHIN)
    since = rows.time - rows.time.groupby(starts.cumsum()).transform("first")
    first = starts | ((since // REPEAT_WITHIN).diff() != 0)
    event = first.cumsum()
    at_once = rows.time == rows.time.groupby(event).transform("first")
    parts = rows.columns[rows.columns.str.startswith(PART)]
    for name in rows.columns.difference([*_EVENT, "time", "action", *parts]):
        given = rows[name].where((rows[name] != 0) & (at_once | _is_amount(name)))
        found = given.groupby(event).transform("first")[first].dropna()
        events.loc[found.index, name] = found
    return events.drop(rows.index[~first])


def refuse_unlike_repeats(timelines: Timelines) -> None:
    """They may be lines to add up, or a correction."""
    events = timelines.events
    for key in filter(_is_amount, events.columns) if "event_id" in events else ():
        paid = events.loc[(events[key] != 0) & events.event_id.notna(), [*_EVENT, "time", key]]
        paid = paid.drop_duplicates()
        unlike = paid[paid.duplicated([*_EVENT, "time"], keep=False)]
        for _, rows in unlike[~is_placeholder(unlike.event_id)].groupby([*_EVENT, "time"]):
            row, amounts = rows.iloc[0], " and ".join(map("{:g}".format, sorted(rows[key])[:2]))
            raise InputError(
                f"data.event_id: the event {quoted(row.event_id)} of "
                f"{quoted(timelines.people.customer[row.who])} has rows that are worth {amounts}, "
                f"and only one could count. If they are an order's lines, name the order's total "
                f"under `{key}`, or each line's own id in `event_id`. If one is out of date, "
                "remove it."
            )
