"""`journeys record`: outcomes from a table of them."""

import dataclasses

import numpy as np
import pandas as pd

from journeys.config import DAY
from journeys.config.timing import Timing
from journeys.decisions.metric_columns import read_metric
from journeys.errors import InputError
from journeys.events.load import SURELY_DATES
from journeys.io.column_spec import ColumnSpec
from journeys.io.currencies import currency_column, currency_titles, in_one_currency
from journeys.io.files import Table, read_raw_table
from journeys.io.ids import id_column, refuse_totals
from journeys.io.moments import NO_HOUR
from journeys.io.raw_table import RawTable
from journeys.io.times import at_midnight, local, read_moments
from journeys.serving.hashing import read_ids
from journeys.serving.ledger import Ledger, Outcome
from journeys.serving.ledger.ledger import Recorded

_YEAR_2199 = 83_641 * DAY  # the ledger refuses much later times, and names the row
_ADD_IT = "Add it. For an export of events, give --config."


def record_file(
    ledger: Ledger, table: Table, timing: Timing, replace: bool
) -> tuple[Recorded, list[str]]:
    """All of the rows or none. Returns their counts, and the columns that were not read."""
    data = ledger.last_config().data
    ids = list(dict.fromkeys(filter(None, ["customer", data.customer, "customer_id"])))
    currencies = currency_titles("reward")
    own = ["reward", "decision_id", *ids, "time", "ended", "position", "delivered", *currencies]
    titles = {name: (column, name) for name, column in data.metric_columns.items()}
    measures = [title for each in titles.values() for title in each]
    spec = ColumnSpec(
        {"outcome_id": "journeys record"},
        list(dict.fromkeys([*own, *measures])),
        ["reward", *measures],
        {"outcome_id": _ADD_IT},
    )
    reading = timing.model_copy(update={"date_order": timing.date_order or data.date_order})
    raw = dataclasses.replace(read_raw_table(table, spec, reading), usual_decimal=data.decimal)
    customer = id_column(raw, ids)
    if not customer and "decision_id" not in raw.columns:
        raise InputError(f"{raw.source} needs `decision_id` or `customer`. Add either column.")

    metrics = {
        name: read_metric(raw, title)
        for name, each in titles.items()
        if (title := next((t for t in each if t in raw.columns and t != "reward"), None))
    }
    delivered, reward = _delivered(raw), np.zeros(raw.rows)
    if "reward" in raw.columns:
        reward = raw.numbers("reward", cure="Write the amount alone.")
        reward = np.where(np.isnan(reward) & pd.notna(delivered), 0, reward)
        raw.refuse(np.isnan(reward), "reward", "is no reward. Write 0 where nothing was earned.")
        reward = in_one_currency(raw, "reward", reward, currency_column(raw, currencies), data)
    elif "delivered" in raw.columns:
        raw.refuse(pd.isna(delivered), "delivered", "says nothing. Write true or false.")
    elif not metrics:
        raise InputError(
            f"{raw.source} has no column 'reward', which `journeys record` names. {_ADD_IT}"
        )
    decisions, times = _ids(raw, "decision_id"), [None] * raw.rows
    if "time" in raw.columns:
        moments = read_moments(raw, "time", timing.within(data), blanks=True)
        times, dates = as_times(moments), at_midnight(moments, data.time_zone)
        if dates.sum() < max(SURELY_DATES, np.isfinite(moments).sum()):
            dates = dates & ~raw.as_text("time").str.contains(":").to_numpy(bool)
        ambiguous = on_days_of_decisions(ledger, np.where(dates & pd.isna(decisions), moments, 0))
        raw.refuse(ambiguous, "time", f"{NO_HOUR}, or the `decision_id`.")
    ended = raw.flags("ended") if "ended" in raw.columns else np.zeros(raw.rows, bool)
    added = [None] * raw.rows if not metrics else pd.DataFrame(metrics).to_dict("records")
    for name in metrics:
        if data.role_of_metric(name) == "ended":
            ended = ended | (metrics[name] != 0)
    positions = [None] * raw.rows
    if "position" in raw.columns:
        positions = [None if each != each else each for each in raw.numbers("position").tolist()]
    raw.refuse(np.asarray(raw.texts("outcome_id") == ""), "outcome_id", "is no id. Fill it in.")
    for column in filter(None, ["outcome_id", customer]):
        refuse_totals(raw, column)
    outcomes = map(
        Outcome,
        read_ids(raw, "outcome_id", of_customers=False),
        reward.tolist(),
        decisions,
        _ids(raw, customer),
        times,
        ended.tolist(),
        positions,
        delivered.tolist(),
        added,
    )
    return ledger.record(outcomes, replace, raw.place), list(raw.unused_columns)


def _delivered(raw: RawTable) -> np.ndarray:
    """None for a blank: an order says nothing of whether the mail arrived."""
    delivered = np.full(raw.rows, None, object)
    if "delivered" in raw.columns:
        given = np.asarray(raw.ids("delivered") != "")
        delivered[given] = raw.take(given).flags("delivered").tolist()
    return delivered


def _ids(raw: RawTable, column: str | None) -> list[str | None]:
    ids = np.full(raw.rows, None, object)
    if column and column in raw.columns:
        given = np.asarray(raw.ids(column) != "")
        ids[given] = read_ids(raw.take(given), column)
    return ids.tolist()


def as_times(moments: np.ndarray) -> list:
    known = ~np.isnan(moments)
    times = np.full(len(moments), None, object)
    times[known] = local(moments[known].astype(np.int64), None).dt.to_pydatetime()
    return times.tolist()


def on_days_of_decisions(ledger: Ledger, midnights: np.ndarray) -> np.ndarray:
    days = np.unique(midnights[(midnights > 0) & (midnights < _YEAR_2199)]).astype(np.int64)
    with ledger.writing() as transaction:
        return np.isin(midnights, list(filter(transaction.decided_later_that_day, days.tolist())))
