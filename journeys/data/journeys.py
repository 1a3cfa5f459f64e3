"""Puts rows into journeys: which row follows which, and how each journey stops."""

from typing import NamedTuple

import numpy as np

from journeys.config import Config
from journeys.data.sheet import Sheet
from journeys.data.times import read_times
from journeys.errors import InputError, quoted

MANY = 0.05  # of journeys that stop early: above this share, the user must say why


class Sequence(NamedTuple):
    """`order` sorts the sheet by customer and time; the other arrays are in that order."""

    order: np.ndarray
    customer: np.ndarray
    ended: np.ndarray


def read_sequence(sheet: Sheet, config: Config) -> Sequence:
    data, rows = config.data, np.arange(sheet.rows)
    if not data.customer:
        return Sequence(rows, rows, np.ones(sheet.rows, bool))
    ids = sheet.texts(data.customer)
    sheet.refuse(
        np.asarray(ids == ""), data.customer, "is no customer. Fill it in, or drop the row."
    )
    # Numbered by id and not by first appearance, so that the rows' order changes nothing.
    customer = ids.reorder_categories(ids.categories.sort_values()).codes.astype(np.int64)
    time = read_times(sheet, data.time) if data.time else np.zeros(sheet.rows)
    order = np.lexsort((time, customer))
    customer, time = customer[order], time[order]
    last = np.append(customer[1:] != customer[:-1], True)
    if config.discount > 0:
        _refuse_ties(sheet, config, order, ~last[:-1] & (time[1:] == time[:-1]))
    if data.ended:
        ended = sheet.flags(data.ended)[order]
        if config.discount > 0:
            _refuse_customer_flag(sheet, data.ended, customer, ended, last)
    else:
        if config.discount > 0 and not data.last_rows:
            _refuse_unexplained_stops(sheet, time, last)
        ended = last & (data.last_rows == "ended")
    return Sequence(order, customer, ended)


def _refuse_ties(sheet: Sheet, config: Config, order: np.ndarray, tied: np.ndarray) -> None:
    if not tied.any():
        return
    first, second = (int(row) for row in order[tied.argmax() :][:2])
    who = quoted(sheet.columns[config.data.roles["customer"]].iloc[first])
    cure = (
        "at the same time, so their order is unknown. Remove the duplicate, or use a finer time."
        if config.data.time
        else "and no time to order them. Name the column of times in `data.time`."
    )
    raise InputError(
        f"{sheet.place(first)} and {sheet.locate(second)}: customer {who} has two decisions {cure}"
    )


def _refuse_customer_flag(
    sheet: Sheet, name: str, customer: np.ndarray, ended: np.ndarray, last: np.ndarray
) -> None:
    """A "churned" column joined onto every row would cut journeys into single steps."""
    varies = (ended[1:] != ended[:-1]) & ~last[:-1]
    repeaters = len(np.unique(customer[ended & ~last]))
    if repeaters >= 10 and not varies.any() and (~ended & ~last).any():
        raise InputError(
            f"{sheet.source}, column {quoted(name)} is the same on all of a customer's rows, so "
            "it describes the customer and not the decision. Make it true only on the row after "
            "which the journey finished."
        )


def _refuse_unexplained_stops(sheet: Sheet, time: np.ndarray, last: np.ndarray) -> None:
    gaps = np.diff(time)[~last[:-1]]
    if len(gaps):
        # A customer whose next decision would almost surely have come by the log's end.
        overdue = time.max() - time[last] >= np.quantile(gaps, 0.99, method="lower")
        if overdue.mean() <= MANY:
            return
        found = f"{overdue.sum():,} of {last.sum():,} journeys stop well before the log does"
    else:
        found = "no customer has a second decision"
    raise InputError(
        f"{sheet.source}: {found}, and nothing says why. If a customer's last row finished the "
        "journey (they converted or left), add `last_rows: ended` under `data`. If the journey "
        "went on unseen, add `last_rows: cut_off`. If both happen, name a column in `data.ended`."
    )
