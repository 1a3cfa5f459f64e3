"""`journeys record --config`: outcomes from exports of events."""

from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np
import pandas as pd

from journeys.config import Config
from journeys.config.file import load_event_roles
from journeys.config.source import ConfigSource
from journeys.errors import InputError, errors_in
from journeys.events.columns import METRIC
from journeys.events.kinds import Kinds, kind_form
from journeys.events.load import Loader
from journeys.events.repeats import refuse_unlike_repeats, without_repeats
from journeys.events.sends_and_rewards import order_times
from journeys.events.timelines import Cohort, Timelines
from journeys.io.files import Table
from journeys.io.locator import Locator
from journeys.io.moments import NO_HOUR
from journeys.io.scratch import scratch_directory
from journeys.io.times import at_midnight, local
from journeys.programme.event_ids import outcome_ids, recorded_events
from journeys.programme.record import as_times, on_days_of_decisions
from journeys.serving.ledger import Ledger, Outcome
from journeys.serving.ledger.ledger import Recorded


def record_events(
    ledger: Ledger, tables: Sequence[Table], path: ConfigSource, replace: bool
) -> Recorded:
    """Each event that is worth something, adds to a metric, or ends a journey.

    Its id is made from its content, so exports may overlap. Equal rows within one are separate
    events, unless they share an `event_id`.
    """
    config = load_event_roles(path)
    if replace and not config.data.event_id:
        raise InputError(
            f"--replace: {path} has no `data.event_id`, so a corrected event would count as "
            "another. Correct its outcome in a table, by the id that `Ledger.outcomes` gives."
        )
    if isinstance(config.data.currencies, dict) and not config.data.event_id:
        raise InputError(
            f"{path}: with rates in `data.currencies`, an event would count again once its rate "
            "has changed. Name a column of ids in `data.event_id`."
        )
    with scratch_directory() as scratch:
        with errors_in(path):
            loader = Loader(config, scratch, recording=True)
        loader.load_events(Locator.of(path).events(tables, config.data))
        loader.load_customers(None, {})
        with errors_in(path):
            loader.kinds.refuse_slips()
        store = loader.sorted(rows_each=0)
        for timelines in store.each(Cohort.timelines) if loader.files_of_dates else ():
            moments = _counted(config, loader.kinds, timelines).counts_at.to_numpy(np.int64)
            for zone, file in loader.files_of_dates.items():
                dates = moments[at_midnight(moments, zone)]
                if (ambiguous := on_days_of_decisions(ledger, dates)).any():
                    day = local(dates[ambiguous], zone)[0]
                    raise InputError(f"{file}: an event of {day:%Y-%m-%d} {NO_HOUR}.")
        needs_ledger = config.data.event_id or loader.tally["respelt"]
        recorded = recorded_events(ledger) if needs_ledger else None
        runs = (
            _outcomes(_counted(config, loader.kinds, timelines), recorded, replace)
            for timelines in store.each(Cohort.timelines)
        )
        return ledger.record(chain.from_iterable(runs), replace)


def _counted(config: Config, kinds: Kinds, timelines: Timelines) -> pd.DataFrame:
    refuse_unlike_repeats(timelines)
    data, events = config.data, without_repeats(timelines.events)
    events = events.assign(
        reward=events.rewards - events.costs - events.refunds.abs(),
        ended=events.kind.isin(kinds.codes(data.endings)),
        follows_order=events.kind.isin(kinds.codes(data.refunds)) & bool(data.order),
        counts_at=events.time,
    )
    if data.order:
        refunds = events.follows_order
        events.loc[refunds, "counts_at"] = order_times(config, kinds, events, events[refunds])[0]
    events = events[(events.reward != 0) | events.ended | _metrics(events).any(axis=1)]
    return events.assign(
        customer=timelines.people.customer.array[events.who.to_numpy()],
        kind=np.array(list(map(kind_form, kinds.names)), object)[events.kind],
    )


def _outcomes(
    events: pd.DataFrame, recorded: pd.DataFrame | None, replace: bool
) -> Iterator[Outcome]:
    ids, times = outcome_ids(events, recorded, replace), as_times(events.counts_at.to_numpy(float))
    metrics = _metrics(events).to_dict("records") or [None] * len(events)
    for outcome_id, reward, customer, time, ended, added in zip(
        ids, events.reward, events.customer.tolist(), times, events.ended, metrics, strict=True
    ):
        yield Outcome(outcome_id, reward, None, customer, time, ended, metrics=added)


def _metrics(events: pd.DataFrame) -> pd.DataFrame:
    metrics = events.loc[:, events.columns.str.startswith(METRIC)]
    return metrics.rename(columns=lambda key: key.removeprefix(METRIC))
