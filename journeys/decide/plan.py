"""Decisions for a whole table of customers at one time."""

from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from journeys.config import Config, Reading
from journeys.config.policy import Budget
from journeys.data.files import Table, read_sheet
from journeys.data.sheet import Sheet
from journeys.decide.identity import decision_id, read_ids
from journeys.decide.ledger import Decision, Ledger
from journeys.decide.moments import Moment, moment_of
from journeys.decide.programme import Programme
from journeys.errors import InputError, counted, listed, quoted

if TYPE_CHECKING:
    from journeys.data.events.prepare import Events

_ADDED = ["action", "propensity", "pathway", "decision_id"]


class Spending(NamedTuple):
    budget: Budget
    limit: float
    planned: float  # by this run's new decisions
    left: float
    price: float  # the least that one unit had to gain, where the budget was short


class Plan(NamedTuple):
    decisions: pd.DataFrame  # the customer column, action, propensity, pathway and decision_id
    budgets: list[Spending]
    notes: list[str]


def moment_for(config: Config, at: Moment) -> int:
    """An event log whose schedule counts in numbers takes its times so too."""
    if config.data.schedule and config.data.time_unit:
        from journeys.data.events.clock import Clock

        if (clock := Clock.of(config.data)).unit and not isinstance(at, datetime):
            with suppress(ValueError):
                return clock.moment(float(at), "--at")
    return moment_of(at, config.data.time_zone, "--at")


def make_plan(
    programme: Programme,
    ledger: Ledger,
    table: Table,
    at: Moment,
    events: "Events | None",
    reading: Reading,
) -> Plan:
    """One transaction, so a run that is killed leaves all of its decisions or none."""
    moment, budgets = moment_for(programme.config, at), programme.budgets
    as_of = None if events is None else at
    sheet = _read(programme, table, events, as_of, reading)
    sheet, column, ended, notes = programme.scorer.with_history(sheet, events, as_of)
    column, customers = _read_customers(sheet, column, programme)
    ids = [decision_id(customer, f"plan {moment}") for customer in customers]
    candidates = programme.read(sheet, customers, ids)
    candidates.allowed[ended] = False
    candidates.allowed[:, programme.config.default_index] = True
    with ledger.writing() as transaction:
        before, known = budgets.left(transaction, moment), transaction.find(ids)
        decided = programme.decide(candidates, moment, transaction, known)
        left = budgets.left(transaction, moment)

    notes += programme.scorer.notes_on(candidates.values)
    if known:
        notes.append(
            f"The ledger already had {counted(len(known), 'decision')} for this time. They are "
            "repeated as they were made, whatever has changed since."
        )
    frame = pd.DataFrame(decided.decisions, columns=Decision._fields)[_ADDED]
    frame = frame.astype(dict.fromkeys(_ADDED, "str") | {"propensity": float})
    frame.insert(0, column, sheet.columns[column].array)
    if isinstance(table, pd.DataFrame):
        frame = frame.set_axis(table.index)
    amounts = np.array([budgets.limits, before - left, left, decided.prices], float).T.tolist()
    spending = [Spending(rule, *row) for rule, row in zip(budgets.rules, amounts, strict=True)]
    return Plan(frame, spending, notes)


def _read(
    programme: Programme,
    table: Table,
    events: "Events | None",
    at: Moment | None,
    reading: Reading,
) -> Sheet:
    config = programme.config
    wanted = programme.scorer.wanted(events, at)
    derived = () if events is None else config.features.derived
    for_rules = {name: key for name, key in config.policy.columns.items() if name not in derived}
    wanted = replace(wanted, required={**for_rules, **wanted.required})
    if isinstance(table, pd.DataFrame):
        sheet = Sheet.of(table, wanted, "the DataFrame")
    else:
        sheet = read_sheet(table, wanted, reading)
    return replace(sheet, usual_decimal=config.data.decimal)


def _read_customers(
    sheet: Sheet, column: str | None, programme: Programme
) -> tuple[str, list[str]]:
    if not column:
        raise InputError(
            f"{sheet.source} needs a column of ids, called {listed(programme.scorer.ids)}: groups "
            "and caps follow the customer. Add it, or name it in --customer."
        )
    if column in _ADDED:
        raise InputError(f"{sheet.source}: a plan has its own {quoted(column)}. Rename the ids.")
    customers = read_ids(sheet, column)
    if len(set(customers)) < len(customers):
        sheet.refuse(
            pd.Series(customers).duplicated().to_numpy(),
            column,
            "is on an earlier row too, and would be sent to twice. Keep one row a customer.",
        )
    return column, customers
