"""Adds to a table of customers the features that a model computes from their events."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace

import numpy as np

from journeys.config import DAY, Config
from journeys.errors import listed
from journeys.io.files import Events
from journeys.io.ids import checked_ids, required_id_column
from journeys.io.raw_table import RawTable
from journeys.io.scratch import ScratchDirectory, scratch_directory
from journeys.io.times import Moment

SENDS = "\0sends"  # no column of a user's has such a name
_STALE_DAYS = 2


def with_histories(
    config: Config,
    ids: Sequence[str],
    raw_tables: Iterable[RawTable],
    events: Events | None,
    at: Moment | None,
    notes: list[str],
    scratch: ScratchDirectory | None = None,
    sends: bool = False,
    sent_at: int | None = None,
) -> Iterator[tuple[RawTable, np.ndarray]]:
    """Each raw table with its features, and who has ended. It goes through `raw_tables` twice.

    With `sends`, the column SENDS has each customer's sends that a cap or a cool-down may count.
    `sent_at` is when sends were decided that the events should have by now.
    """
    if events is None or at is None:
        yield from ((raw, np.zeros(raw.rows, bool)) for raw in raw_tables)
        return
    from journeys.events.as_of import histories_as_of  # slow to load

    customers = (checked_ids(raw, required_id_column(raw, ids)) for raw in raw_tables)
    rows = ended = silent = 0
    days_stale, sends_since = 0.0, 0
    with nullcontext(scratch) if scratch else scratch_directory() as scratch:
        histories = histories_as_of(config, customers, events, at, scratch, config.reach * sends)
        for raw, history in zip(raw_tables, histories, strict=True):
            ended, days_stale = ended + history.ended.sum(), history.days_stale
            rows, silent = rows + raw.rows, silent + (~history.has_events).sum()
            if sent_at is not None:  # a send that has only a date may seem to come earlier
                sends_since += (history.last_send >= sent_at - DAY).sum()
            columns = {**raw.columns, **history.features} | (
                {SENDS: history.sends} if sends else {}
            )
            yield replace(raw, columns=columns), history.ended
    if days_stale > _STALE_DAYS:
        notes.append(f"The latest event is {days_stale:,.0f} days before --at.")
    if rows and sent_at is not None and not sends_since:
        notes.append(
            "The events lack the ledger's latest sends, so the model takes these customers to "
            "have had none. Add the programme's sends to the export, as "
            f"{listed(config.data.sends)}."
        )
    if silent > rows / 2:
        notes.append(
            f"{silent:,} of {rows:,} customers have no event before --at. Unless they are new, "
            "check that the events use the same ids."
        )
    if ended:
        notes.append(f"Customers who have ended, and get the default: {ended:,}.")
