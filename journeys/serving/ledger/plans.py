"""The times for which whole tables were planned, and how to take such a plan back."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from journeys.errors import InputError, counted
from journeys.io.moments import now
from journeys.serving.hashing import planned_id
from journeys.serving.ledger.database import Database, among, pages
from journeys.serving.ledger.deliveries import COUNTS, WITHHELD
from journeys.serving.ledger.entries import Sent
from journeys.serving.ledger.handovers import Handovers
from journeys.serving.ledger.send_counts import SENT, count_sends

_UNSENT = "handover IS NULL AND delivered IS NULL"
_MAY_HAVE_GONE = "(delivered = 1 OR (delivered IS NULL AND handover IS NOT NULL))"


class Cancelled(NamedTuple):
    decisions: int
    outcomes: int  # that named them, and now go by customer and time
    withheld: int = 0


class Plans:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, time: int, made: int | None = None) -> None:
        self._database.run(
            "INSERT INTO journeys_plans VALUES (?, ?) ON CONFLICT DO NOTHING",
            [time, now() if made is None else made],
        )

    def made(self, time: int) -> int:
        """When that time was first planned, by the clock. A single decision is made at its time."""
        rows = self._database.run("SELECT made FROM journeys_plans WHERE time = ?", [time])
        return rows[0][0] if rows else time

    def within(self, distance: int, of: int) -> list[int]:
        """The nearest first."""
        query = "SELECT time FROM journeys_plans WHERE time > ? AND time < ?"
        times = [time for (time,) in self._database.run(query, [of - distance, of + distance])]
        return sorted(times, key=lambda time: abs(time - of))

    def nearest_decision(self, time: int) -> int | None:
        [found] = self._database.run(
            "SELECT (SELECT max(time) FROM journeys_decisions WHERE time <= ?), "
            "(SELECT min(time) FROM journeys_decisions WHERE time > ?)",
            [time, time],
        )
        return min(set(found) - {None}, key=lambda other: abs(other - time), default=None)

    def latest_decision(self, by: int) -> int | None:
        query = "SELECT max(time) FROM journeys_decisions WHERE time <= ?"
        return self._database.run(query, [by])[0][0]

    def latest_send(self, by: int) -> int | None:
        """When one was last decided, of those that may have arrived."""
        query = (
            "SELECT time FROM journeys_decisions JOIN journeys_settings USING (setting_id) "
            f"WHERE time <= ? AND position = 0 AND action <> default_action AND {COUNTS} "
            "ORDER BY time DESC LIMIT 1"
        )
        return next((time for (time,) in self._database.run(query, [by])), None)

    def cancel(self, time: int) -> Cancelled:
        """Single decisions that were made at the same instant stay."""
        database, sent, settings = self._database, Counter[Sent](), set[str]()
        decisions, outcomes = 0, 0
        if gone := sum(map(len, self._sends(time, _MAY_HAVE_GONE))):
            raise InputError(
                f"--at: {counted(gone, 'send')} of that plan may have reached customers, so it "
                "must go on counting. To withhold the rest, add --unsent. If none arrived, record "
                "each with `delivered: false`, and cancel again."
            )
        query = (
            "SELECT serial, decision_id, customer, position, setting_id, "
            f"position = 0 AND action <> default_action AND {COUNTS}, {SENT} "
            "FROM journeys_decisions JOIN journeys_settings USING (setting_id) "
            "WHERE time = ? AND serial > ? ORDER BY serial {limit}"
        )
        for rows in pages(database, query, 0, time):
            ids = set()
            for _, id_, customer, position, setting, counts, *send in rows:
                if id_ == planned_id(customer, time, is_ranking=position > 0):
                    ids.add(id_)
                    settings.add(setting)
                    sent[Sent(*send)] -= counts
            decisions, outcomes = decisions + len(ids), outcomes + self._delete([*ids], time)
        count_sends(database, sent, time)
        database.run("DELETE FROM journeys_plans WHERE time = ?", [time])
        among(
            database,
            "DELETE FROM journeys_settings WHERE setting_id {among} "
            "AND setting_id NOT IN (SELECT DISTINCT setting_id FROM journeys_decisions)",
            [*settings],
        )
        return Cancelled(decisions, outcomes)

    def unsent(self, time: int) -> int:
        return sum(map(len, self._sends(time, _UNSENT)))

    def withhold(self, time: int) -> int:
        """Marks the plan's sends that were not handed over, so that they never are. Counts them."""
        count = 0
        for ids in self._sends(time, _UNSENT):
            Handovers(self._database).mark(ids, WITHHELD, now(), None)
            count += len(ids)
        return count

    def _sends(self, time: int, condition: str) -> Iterator[list[str]]:
        """The ids of the plan's decisions for any action but the default, a page at a time."""
        query = (
            "SELECT serial, decision_id, customer FROM journeys_decisions JOIN journeys_settings "
            f"USING (setting_id) WHERE time = ? AND action <> default_action AND {condition} "
            "AND serial > ? ORDER BY serial {limit}"
        )
        for rows in pages(self._database, query, 0, time):
            yield [id_ for _, id_, customer in rows if id_ == planned_id(customer, time)]

    def _delete(self, ids: list[str], time: int) -> int:
        """What customers did is still true, so their outcomes stay. Returns how many."""
        among(self._database, "DELETE FROM journeys_decisions WHERE decision_id {among}", ids)
        query = (
            "WITH named AS (SELECT serial FROM journeys_outcomes WHERE decision_id {among}) "
            "UPDATE journeys_outcomes SET decision_id = NULL, position = NULL, "
            "time = COALESCE(time, ?) WHERE serial IN (SELECT serial FROM named) RETURNING 1"
        )
        return len(among(self._database, query, ids, time))


def find_plans(database: Database) -> None:
    """Fills the table of plans from the decisions, whose ids show where they came from."""
    query = (
        "SELECT time, decision_id, customer, position FROM journeys_decisions WHERE serial IN ("
        "SELECT min(serial) FROM journeys_decisions WHERE time > ? "
        "GROUP BY time ORDER BY time {limit}) ORDER BY time"
    )
    for rows in pages(database, query, -(2**62)):
        for time, id_, customer, position in rows:
            if id_ == planned_id(customer, time, is_ranking=position > 0):
                Plans(database).add(time, made=time)
