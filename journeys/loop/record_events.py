"""`journeys record --config`: outcomes from exports of events."""

from collections.abc import Iterator, Sequence
from hashlib import blake2b
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from journeys.config import Config
from journeys.config.file import load_event_roles
from journeys.data.events.history import without_repeats
from journeys.data.events.kinds import Kinds, kind_form
from journeys.data.events.load import Loader
from journeys.data.events.outcomes import order_times
from journeys.data.events.timelines import Run, Timelines
from journeys.data.files import Table
from journeys.data.times import at_midnight, local
from journeys.data.workplace import workplace
from journeys.decide.ledger import Ledger, Outcome
from journeys.decide.moments import NO_HOUR
from journeys.errors import InputError, errors_in
from journeys.loop.record import as_times, in_words, on_days_of_decisions


def record_events(ledger: Ledger, tables: Sequence[Table], path: Path, replace: bool) -> list[str]:
    """Each event that is worth something, or ends a journey, under an id made from its content.

    So exports may overlap. Equal rows within one are separate events, unless they share an
    `event_id`.
    """
    config = load_event_roles(path)
    if replace and not config.data.event_id:
        raise InputError(
            f"--replace: {path} has no `data.event_id`, so a corrected event would count as "
            "another. Correct its outcome in a table, by the id that `Ledger.outcomes` gives."
        )
    with workplace() as place:
        with errors_in(path):
            loader = Loader(config, place)
        loader.load_events(tables)
        loader.load_customers(None, {})
        with errors_in(path):
            loader.kinds.refuse_slips()
        store = loader.sorted(rows_each=0)
        for timelines in store.each(Run.timelines) if loader.files_of_dates else ():
            moments = _counted(config, loader.kinds, timelines).counts_at.to_numpy(np.int64)
            for zone, file in loader.files_of_dates.items():
                dates = moments[at_midnight(moments, zone)]
                if (doubtful := on_days_of_decisions(ledger, dates)).any():
                    day = local(dates[doubtful], zone)[0]
                    raise InputError(f"{file}: an event of {day:%Y-%m-%d} {NO_HOUR}.")
        runs = (_outcomes(config, loader.kinds, each) for each in store.each(Run.timelines))
        return in_words(ledger.record(chain.from_iterable(runs), replace))


def _counted(config: Config, kinds: Kinds, timelines: Timelines) -> pd.DataFrame:
    data, events = config.data, without_repeats(timelines.events)
    events = events.assign(
        reward=events.rewards - events.costs - events.refunds.abs(),
        ended=events.kind.isin(kinds.codes(data.endings)),
        counts_at=events.time,
    )
    if data.order:
        refunds = events.kind.isin(kinds.codes(data.refunds))
        events.loc[refunds, "counts_at"] = order_times(config, kinds, events, events[refunds])[0]
    return events[(events.reward != 0) | events.ended]


def _outcomes(config: Config, kinds: Kinds, timelines: Timelines) -> Iterator[Outcome]:
    events = _counted(config, kinds, timelines)
    content = pd.DataFrame(
        {
            "customer": timelines.people.customer.to_numpy()[events.who],
            "kind": np.array(list(map(kind_form, kinds.names)), object)[events.kind],
            "what": events.time.astype(str) + " " + events.reward.round(6).astype(str),
        }
    )
    content["what"] += " " + content.groupby(list(content)).cumcount().astype(str)
    if config.data.event_id:
        content["what"] = events.event_id.fillna(content.what)
    times = as_times(events.counts_at.to_numpy(float))
    for row, reward, time, ended in zip(
        content.to_numpy(), events.reward, times, events.ended, strict=True
    ):
        digest = blake2b("\0".join(row).encode(), digest_size=16).hexdigest()
        yield Outcome(f"event-{digest}", reward, None, row[0], time, ended)
