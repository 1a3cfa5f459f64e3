"""Checks outcomes, ties them to decisions, and adds each once."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from enum import Enum, auto
from numbers import Real
from typing import NamedTuple

import numpy as np

from journeys.decisions.metric_columns import LARGEST_METRIC
from journeys.decisions.table import LARGEST_REWARD
from journeys.errors import InputError, quoted
from journeys.io.moments import moment_of, now
from journeys.io.names import id_form
from journeys.serving.hashing import LONGEST_ID, checked_id, customer_key
from journeys.serving.ledger.database import Database, Row, among
from journeys.serving.ledger.deliveries import update_deliveries
from journeys.serving.ledger.entries import Outcome
from journeys.serving.ledger.erasures import Erasures
from journeys.serving.ledger.pruning import pruned_before
from journeys.serving.ledger.spellings import spellings


class UnknownDecision(InputError):
    pass


class Receipt(Enum):
    NEW = auto()
    REPEATED = auto()
    IGNORED = auto()  # it differs from the customer's outcome of that id, which stands
    REPLACED = auto()
    ERASED = auto()  # its customer was, so it is left out
    PRUNED = auto()  # it is of a time that was, so it is left out


class _Stored(NamedTuple):
    outcome_id: str
    decision_id: str | None
    customer: str
    time: int | None
    received: int
    reward: float
    ended: int
    position: int | None
    delivered: int | None
    metrics: str | None


def add_outcomes(
    database: Database, erasures: Erasures, outcomes: Sequence[Outcome], replace: bool
) -> list[Receipt | InputError]:
    """With `replace`, one that differs takes the place of the ledger's."""
    query = f"SELECT {', '.join(_Stored._fields)} FROM journeys_outcomes WHERE outcome_id {{among}}"
    ids = [each.outcome_id for each in outcomes if _is_key(each.outcome_id)]
    stored = {row[0]: _Stored(*row) for row in among(database, query, ids)}
    query = (
        "SELECT decision_id, substr(customer_key, 4), max(position) FROM journeys_decisions "
        "WHERE decision_id {among} GROUP BY decision_id, customer_key"
    )
    named = list(filter(_is_key, (each.decision_id or "" for each in outcomes)))
    owners = {row[0]: row[1:] for row in among(database, query, named)}
    forms = {each.customer: id_form(each.customer) for each in outcomes}
    customers = list(filter(_is_key, forms.values()))
    erased, spelt = erasures.found([*customers, *named]), spellings(database, customers)
    loose = {forms[each.customer] for each in outcomes if _is_loose(each)}
    received, timelines = now(), _timelines(database, {spelt.get(c, c) for c in loose})
    pruned = pruned_before(database)
    met: dict[str, _Stored] = {}  # each id of these outcomes, with what now stands under it

    def receive(outcome: Outcome) -> Receipt:
        if (
            outcome.decision_id not in owners
            and {outcome.decision_id, forms[outcome.customer]} & erased
        ):
            return Receipt.ERASED
        is_again = outcome.outcome_id in met
        before = met.get(outcome.outcome_id) or stored.get(outcome.outcome_id)
        if pruned and outcome.decision_id not in owners and _is_pruned(outcome, before, pruned):
            return Receipt.PRUNED
        try:
            row = _checked(outcome, owners, received)
        except InputError:
            if before and not replace:
                return Receipt.IGNORED
            raise
        if row.decision_id is None:
            row = row._replace(customer=spelt.get(row.customer, row.customer))
        if before and id_form(row.customer) != id_form(before.customer):
            raise InputError(
                f"outcome_id: {quoted(row.outcome_id)} is already another customer's outcome, so "
                "one would be lost. Give each outcome an id that no other has ever had."
            )
        if _is_loose(row) and before and _is_as_loose(before, row):
            row = row._replace(decision_id=before.decision_id)
        elif _is_loose(row):
            row = row._replace(decision_id=_tied(row, timelines[row.customer]))
        row = row._replace(received=before.received) if before else row
        if before and row != before and not replace:
            return Receipt.IGNORED
        if is_again and row != before:
            raise InputError("outcome_id: two corrections have this id, and differ. Keep one.")
        met[row.outcome_id] = row
        return Receipt.REPEATED if row == before else Receipt.REPLACED if before else Receipt.NEW

    results: list[Receipt | InputError] = []
    for outcome in outcomes:
        try:
            results.append(receive(outcome))
        except InputError as error:
            results.append(error)
    written = {key: row for key, row in met.items() if row != stored.get(key)}
    query = "DELETE FROM journeys_outcomes WHERE outcome_id {among}"
    among(database, query, list(written.keys() & stored.keys()))
    database.insert("journeys_outcomes", _Stored._fields, written.values())
    reports = [*written.values(), *(stored[key] for key in written.keys() & stored.keys())]
    update_deliveries(
        database, {r.decision_id for r in reports if r.decision_id and r.delivered is not None}
    )
    return results


def _is_pruned(outcome: Outcome, stored: _Stored | None, before: int) -> bool:
    """For one that names no decision of the ledger's. So a whole history can be recorded again."""
    if stored and outcome.decision_id:
        return stored.decision_id == outcome.decision_id
    is_old = outcome.time is not None and moment_of(outcome.time, None, "time") < before
    return is_old and not outcome.ended


def _is_loose(outcome: Outcome | _Stored) -> bool:
    """It names no decision, and must be tied to one now, and not when the ledger is read."""
    return outcome.decision_id is None and (outcome.time is None or outcome.delivered is not None)


def _is_as_loose(before: _Stored, row: _Stored) -> bool:
    return before.time == row.time and _is_loose(before._replace(decision_id=None))


def _timelines(database: Database, customers: set[str]) -> defaultdict[str, list[tuple[int, str]]]:
    """Each one's decisions in order, as (time, id)."""
    query = (
        "SELECT substr(customer_key, 4), time, decision_id FROM journeys_decisions "
        "WHERE customer_key {among} AND position = 0 ORDER BY time, serial"
    )
    keys, found = list(map(customer_key, filter(_is_key, customers))), defaultdict(list)
    for customer, time, id_ in among(database, query, keys):
        found[customer].append((time, id_))
    return found


def _tied(row: _Stored, timeline: list[tuple[int, str]]) -> str | None:
    """The latest decision by its time. With no time, a future one counts if there is no other."""
    by = row.received if row.time is None else row.time
    earlier = [id_ for time, id_ in timeline if time <= by]
    if not earlier and timeline and row.time is None:
        return timeline[-1][1]
    return earlier[-1] if earlier else None


def _is_key(text: str) -> bool:
    return isinstance(text, str) and 0 < len(text) <= LONGEST_ID and text.isprintable()


def _checked(outcome: Outcome, owners: dict[str, Row], received: int) -> _Stored:
    if not _is_key(outcome.outcome_id):
        raise InputError(f"outcome_id: give 1 to {LONGEST_ID} printable characters.")
    if not abs(outcome.reward) <= LARGEST_REWARD:
        raise InputError(f"reward: give a number within ±{LARGEST_REWARD:g}.")
    customer = None if outcome.customer is None else checked_id(outcome.customer)
    owner, places = owners.get(outcome.decision_id or "", (None, 0))
    if outcome.decision_id is not None:
        if not owner:
            raise UnknownDecision(
                f"decision_id: {quoted(outcome.decision_id)} is not in the ledger. Give the id "
                "that came with the decision, or `customer` in its place."
            )
        if customer not in (None, id_form(owner)):
            raise InputError("customer: the decision was another customer's. Correct one of them.")
        customer = owner
    if customer is None:
        raise InputError("decision_id: give this or `customer`, to say whose outcome it is.")
    if outcome.position not in (range(1, places + 1) or [None]):
        raise InputError(
            f"position: give the item's place in the ranking, from 1 to {places}."
            if places
            else "position: this goes only with the `decision_id` of a ranking. Leave it out."
        )
    position = int(outcome.position) if outcome.position else None
    time = None if outcome.time is None else moment_of(outcome.time, None, "time")
    if outcome.delivered not in (None, True, False):
        raise InputError("delivered: give true or false, or leave it out.")
    return _Stored(
        outcome.outcome_id,
        outcome.decision_id,
        customer,
        time,
        received,
        float(outcome.reward),
        int(bool(outcome.ended)),
        position,
        None if outcome.delivered is None else int(outcome.delivered),
        _as_json(outcome.metrics or {}),
    )


def _as_json(metrics: Mapping[str, float]) -> str | None:
    """In one form, so that a repeat is recognised."""
    for name, value in metrics.items():
        if not (isinstance(value, Real | np.bool_) and abs(float(value)) <= LARGEST_METRIC):
            raise InputError(f"metrics: give {quoted(name)} a number within ±{LARGEST_METRIC:g}.")
    added = {str(name): float(value) for name, value in metrics.items() if value}
    return json.dumps(added, sort_keys=True) if added else None
