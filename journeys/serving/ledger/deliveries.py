"""Whether each send arrived. One that did not frees its cap, its budget and its cost."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from journeys.serving.ledger.database import Database, among
from journeys.serving.ledger.entries import Sent
from journeys.serving.ledger.send_counts import SENT, count_sends

UNKNOWN, ACCEPTED, WITHHELD = "unknown", "accepted", "withheld"  # a decision's `handover`
COUNTS = "COALESCE(delivered, 1) = 1"  # in SQL: it counts against caps and budgets


class Delivery(NamedTuple):
    """What became of the decisions for any action but the default."""

    decided: int = 0
    handed_over: int = 0  # the destination of `journeys send` accepted them
    unknown: int = 0  # it may have, or not
    withheld: int = 0  # never handed over, as after an opt-out
    delivered: int = 0
    undelivered: int = 0  # by an outcome, and so without the withheld


DELIVERY = f"""
    SELECT count(*), count(*) FILTER (WHERE handover = '{ACCEPTED}'),
        count(*) FILTER (WHERE handover = '{UNKNOWN}' AND delivered IS NULL),
        count(*) FILTER (WHERE handover = '{WITHHELD}'), count(*) FILTER (WHERE delivered = 1),
        count(*) FILTER (WHERE delivered = 0 AND COALESCE(handover, '') <> '{WITHHELD}')
    FROM journeys_decisions JOIN journeys_settings USING (setting_id)
    WHERE position = 0 AND action <> default_action AND time <= ?"""


def update_deliveries(database: Database, decision_ids: Iterable[str]) -> None:
    """Sets `delivered` by each decision's latest report, and corrects the budgets' counts."""
    ids = list(decision_ids)
    query = (
        "SELECT decision_id, COALESCE(position, 0), delivered FROM journeys_outcomes WHERE "
        "decision_id {among} AND delivered IS NOT NULL ORDER BY COALESCE(time, received), serial"
    )
    reported = {(id_, position): value for id_, position, value in among(database, query, ids)}
    query = (
        f"SELECT decision_id, position, time, handover, delivered, {SENT} FROM "
        "journeys_decisions JOIN journeys_settings USING (setting_id) "
        "WHERE decision_id {among} AND action <> default_action"
    )
    changed = defaultdict[tuple[int | None, int], list[str]](list)
    sent = defaultdict[int, Counter[Sent]](Counter)
    for id_, position, time, handover, before, *send in among(database, query, ids):
        delivered = reported.get((id_, position), 0 if handover == WITHHELD else None)
        if delivered != before:
            changed[delivered, position].append(id_)
        if not position:
            sent[time][Sent(*send)] += (before == 0) - (delivered == 0)
    query = (
        "WITH named AS (SELECT serial FROM journeys_decisions WHERE decision_id {among}) "
        "UPDATE journeys_decisions SET delivered = CAST(? AS INTEGER) "
        "WHERE serial IN (SELECT serial FROM named) AND position = ?"
    )
    for values, some in changed.items():
        among(database, query, some, *values)
    for time, counts in sent.items():
        count_sends(database, counts, time)
