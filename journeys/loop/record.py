"""`journeys record`: outcomes from a file, or from exports of events."""

from collections.abc import Iterator, Sequence
from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from journeys.config import Config, Reading
from journeys.config.file import load_event_roles
from journeys.data.events.history import without_repeats
from journeys.data.events.kinds import Kinds, kind_form
from journeys.data.events.load import Loader
from journeys.data.events.outcomes import order_times
from journeys.data.events.store import Timelines, open_store
from journeys.data.files import Table, read_sheet
from journeys.data.sheet import Sheet, Wanted
from journeys.data.times import local, read_moments
from journeys.decide.identity import read_ids
from journeys.decide.ledger import Ledger, Outcome
from journeys.errors import InputError, errors_in
from journeys.monitor.status import configs_in


class Recorded(NamedTuple):
    read: int
    new: int


def record_file(ledger: Ledger, table: Table, reading: Reading) -> Recorded:
    """All of the rows or none."""
    data = list(configs_in(ledger).values())[-1].data
    ids = list(dict.fromkeys(filter(None, ["customer", data.customer])))
    required = dict.fromkeys(("outcome_id", "reward"), "an outcome")
    cure = "Add it. For an export of events, give --config."
    wanted = Wanted(
        required,
        ["decision_id", *ids, "time", "ended", "position"],
        ["reward"],
        dict.fromkeys(required, cure),
    )
    sheet = read_sheet(table, wanted, reading)
    customer = next((name for name in ids if name in sheet.columns), None)
    if not customer and "decision_id" not in sheet.columns:
        raise InputError(f"{sheet.source} needs `decision_id` or `customer`. Add either column.")

    reward = sheet.numbers("reward")
    sheet.refuse(np.isnan(reward), "reward", "is no reward. Write 0 where nothing was earned.")
    times = [None] * sheet.rows
    if "time" in sheet.columns:
        times = _as_times(read_moments(sheet, "time", data.time_unit, data.time_zone, blanks=True))
    ended = sheet.flags("ended") if "ended" in sheet.columns else np.zeros(sheet.rows, bool)
    positions = [None] * sheet.rows
    if "position" in sheet.columns:
        positions = [None if each != each else each for each in sheet.numbers("position").tolist()]
    keys = (_ids(sheet, name) for name in ("decision_id", customer))
    sheet.refuse(np.asarray(sheet.texts("outcome_id") == ""), "outcome_id", "is no id. Fill it in.")
    outcomes = map(
        Outcome,
        read_ids(sheet, "outcome_id"),
        reward.tolist(),
        *keys,
        times,
        ended.tolist(),
        positions,
    )
    return Recorded(sheet.rows, ledger.add_outcomes(outcomes, sheet.place))


def _ids(sheet: Sheet, column: str | None) -> list[str | None]:
    ids = np.full(sheet.rows, None, object)
    if column and column in sheet.columns:
        given = np.asarray(sheet.texts(column) != "")
        ids[given] = read_ids(sheet.take(given), column)
    return ids.tolist()


def _as_times(moments: np.ndarray) -> list:
    known = ~np.isnan(moments)
    times = np.full(len(moments), None, object)
    times[known] = local(moments[known].astype(np.int64), None).dt.to_pydatetime()
    return times.tolist()


def record_events(ledger: Ledger, tables: Sequence[Table], path: Path) -> Recorded:
    """Each event that is worth something, or ends a journey, under an id made from its content.

    So exports may overlap. Equal rows within one are separate events, unless they share an
    `event_id`.
    """
    config, read = load_event_roles(path), 0
    with open_store() as store:
        with errors_in(path):
            loader = Loader(config, store)
        loader.load_events(tables)
        loader.load_customers(None, {})
        with errors_in(path):
            loader.kinds.refuse_slips()

        def outcomes() -> Iterator[Outcome]:
            nonlocal read
            for timelines in store.timelines(rows_each=0):
                found = list(_outcomes(config, loader.kinds, timelines))
                read += len(found)
                yield from found

        new = ledger.add_outcomes(outcomes())
    return Recorded(read, new)


def _outcomes(config: Config, kinds: Kinds, timelines: Timelines) -> Iterator[Outcome]:
    data, events = config.data, without_repeats(timelines.events)
    events = events.assign(
        reward=events.rewards - events.costs - events.refunds.abs(),
        ended=events.kind.isin(kinds.codes(data.endings)),
        counts_at=events.time,
    )
    if data.order:
        refunds = events.kind.isin(kinds.codes(data.refunds))
        events.loc[refunds, "counts_at"] = order_times(config, kinds, events, events[refunds])[0]
    events = events[(events.reward != 0) | events.ended]
    content = pd.DataFrame(
        {
            "customer": timelines.people.customer.to_numpy()[events.who],
            "kind": np.array(list(map(kind_form, kinds.names)), object)[events.kind],
            "what": events.time.astype(str) + " " + events.reward.round(6).astype(str),
        }
    )
    content["what"] += " " + content.groupby(list(content)).cumcount().astype(str)
    if data.event_id:
        content["what"] = events.event_id.fillna(content.what)
    times = _as_times(events.counts_at.to_numpy(float))
    for row, reward, time, ended in zip(
        content.to_numpy(), events.reward, times, events.ended, strict=True
    ):
        digest = blake2b("\0".join(row).encode(), digest_size=16).hexdigest()
        yield Outcome(f"event-{digest}", reward, None, row[0], time, ended)
