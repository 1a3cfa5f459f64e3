"""What a writer may read and add while it holds the ledger."""

from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from functools import partial
from itertools import chain, repeat
from typing import NamedTuple

import numpy as np
from pydantic_core import to_json

from journeys.config import DAY
from journeys.decide.identity import customer_key
from journeys.decide.ledger.database import Database, Row, among
from journeys.decide.ledger.entries import Decision, Entries, Outcome, Placing, Setting
from journeys.decide.ledger.outcomes import Receipt, add_outcomes
from journeys.errors import InputError

_ROWS_AT_ONCE = 50_000
_RECENT = 200  # decisions, which show how wide ids are padded
_DECISION = (
    *("decision_id", "action", "propensity", "pathway", "customer", "cost", "chances"),
    *("features", "customer_key", "time", "setting_id"),
)
_PLACING = ("decision_id", "position", "action", "propensity", "pathway")
_SO_FAR = """COALESCE((
    SELECT so_far FROM journeys_sends s WHERE s.action = {0} AND s.cost = {1} AND s.time <= {2}
    ORDER BY s.time DESC LIMIT 1
), 0)"""
_WINDOWS = f"""
    SELECT e.time, c.action, c.cost, {_SO_FAR.format("c.action", "c.cost", "e.time")}
        - {_SO_FAR.format("c.action", "c.cost", "e.time - ?")}
    FROM journeys_costs c CROSS JOIN (
        SELECT CAST(? AS BIGINT) AS time
        UNION SELECT l.time FROM journeys_costs k CROSS JOIN journeys_sends l
        WHERE l.action = k.action AND l.cost = k.cost AND l.time > ? AND l.time < ?
    ) e"""
# SQLite cannot tell an upsert's ON from a join's without the WHERE.
_ADD_COSTS = (
    "INSERT INTO journeys_costs SELECT action, cost FROM n WHERE true ON CONFLICT DO NOTHING"
)
_COUNT_NOW = f"""
    INSERT INTO journeys_sends
    SELECT action, cost, ?, number + {_SO_FAR.format("n.action", "n.cost", "?")} FROM n WHERE true
    ON CONFLICT (action, cost, time) DO UPDATE SET so_far = excluded.so_far"""
_COUNT_LATER = """
    UPDATE journeys_sends AS s
    SET so_far = so_far
        + COALESCE((SELECT number FROM n WHERE n.action = s.action AND n.cost = s.cost), 0)
    WHERE action IN (SELECT action FROM n) AND cost IN (SELECT cost FROM n) AND time > ?"""


class Sends(NamedTuple):
    """How often an action was taken, at one cost, in a window."""

    window_end: int
    action: str
    cost: Decimal
    number: int


class Transaction:
    def __init__(self, database: Database) -> None:
        self._database, self._among = database, partial(among, database)

    def latest(self) -> int | None:
        """A number that changes whenever a decision is added."""
        return self._database.run("SELECT max(serial) FROM journeys_decisions")[0][0]

    def find(self, ids: Sequence[str]) -> dict[str, Decision]:
        """Those of the decisions that have been made."""
        query = (
            "SELECT decision_id, action, propensity, pathway FROM journeys_decisions "
            "WHERE decision_id {among} AND position = 0"
        )
        return {row[0]: Decision(*row) for row in self._among(query, ids)}

    def find_rankings(self, ids: Sequence[str]) -> dict[str, list[Placing]]:
        query = (
            f"SELECT {', '.join(_PLACING)} FROM journeys_decisions "
            "WHERE decision_id {among} AND position > 0 ORDER BY position"
        )
        found: dict[str, list[Placing]] = {}
        for row in self._among(query, ids):
            found.setdefault(row[0], []).append(Placing(*row))
        return found

    def known(self, customers: Iterable[str]) -> set[str]:
        """Those who have a decision."""
        keys = {customer_key(customer): customer for customer in customers}
        query = "SELECT DISTINCT customer_key FROM journeys_decisions WHERE customer_key {among}"
        return {keys[key] for (key,) in self._among(query, list(keys))}

    def respelt(self, customers: Iterable[str]) -> dict[str, str]:
        """Those whom it knows only with other leading zeros, each with its own spelling."""
        query = f"SELECT customer FROM journeys_decisions ORDER BY serial DESC LIMIT {_RECENT}"
        recent = self._database.run(query)
        width = max((len(each) for (each,) in recent if each.isdigit()), default=0)
        spellings = {
            other: customer
            for customer in (filter(str.isdigit, customers) if width else ())
            for other in (customer.lstrip("0"), customer.lstrip("0").zfill(width))
            if other != customer
        }
        found = {spellings[other]: other for other in self.known(spellings)}
        return {customer: found[customer] for customer in found.keys() - self.known(found)}

    def has_outcome(self, outcome_id: str) -> bool:
        query = "SELECT 1 FROM journeys_outcomes WHERE outcome_id {among}"
        return outcome_id.isprintable() and bool(self._among(query, [outcome_id]))

    def decided_later_that_day(self, midnight: int, customer: str | None = None) -> bool:
        """Taken as midnight, what followed a morning's send would go to the decision before it."""
        query, day = "SELECT 1 FROM journeys_decisions WHERE", [midnight, midnight + DAY]
        if customer is None:
            return bool(self._database.run(f"{query} time > ? AND time < ? LIMIT 1", day))
        query += " customer_key {among} AND time + 0 > ? AND time + 0 < ?"
        return bool(self._among(query, [customer_key(customer)], *day))

    def contacts(
        self, customers: Sequence[str], actions: Sequence[str], after: int, before: int
    ) -> list[Row]:
        """(customer, time, action) for each time that they got one of the actions."""
        query = (
            "SELECT customer, time, action FROM journeys_decisions "
            # The sum keeps the planner off the index of times, which holds every customer.
            "WHERE customer_key {among} AND action {among} AND time + 0 BETWEEN ? AND ?"
        )
        keys, wanted = list(map(customer_key, customers)), to_json(actions).decode()
        return self._among(query, keys, wanted, after + 1, before - 1)

    def sends(self, at: int, per: int) -> list[Sends]:
        """For the window (at - per, at], and each later one that holds `at` and ends on a send."""
        rows = self._database.run(_WINDOWS, [per, at, at, at + per])
        return [Sends(end, action, Decimal(repr(cost)), n) for end, action, cost, n in rows if n]

    def add(self, entries: Entries) -> None:
        setting, database = entries.setting, self._database
        self._note(setting)
        costs = np.array(setting.costs)[entries.action].tolist()
        columns = (entries.customers, costs, _as_lists(entries), entries.features)
        keys = map(customer_key, entries.customers)
        rest = zip(*columns, keys, repeat(entries.time), repeat(setting.row[0]))
        rows = map(tuple.__add__, entries.decisions, rest)
        database.insert("journeys_decisions", _DECISION, rows)
        counts = np.bincount(entries.action, minlength=len(setting.actions)).tolist()
        taken = zip(setting.actions, setting.costs, counts, strict=True)
        if sent := [each for each in taken if each[2] and each[0] != setting.default_action]:
            self._count(sent, entries.time)

    def add_placings(
        self, setting: Setting, time: int, placings: Sequence[tuple[Placing, str, str]]
    ) -> None:
        """Each comes with its customer, and its features as JSON."""
        self._note(setting)
        columns = (*_PLACING, "customer", "features", "customer_key", "cost", "time", "setting_id")
        rows = (
            (*placing, customer, features, customer_key(customer), 0.0, time, setting.row[0])
            for placing, customer, features in placings
        )
        self._database.insert("journeys_decisions", columns, rows)

    def add_outcomes(
        self, outcomes: Sequence[Outcome], replace: bool = False
    ) -> list[Receipt | InputError]:
        """For each: what became of it, or else why it was left out."""
        return add_outcomes(self._database, outcomes, replace)

    def erase(self, customers: Sequence[str]) -> tuple[int, int]:
        """The numbers of decisions and of outcomes that were deleted."""
        counts = []
        for theirs, keys in (
            ("FROM journeys_decisions WHERE customer_key {among}", [*map(customer_key, customers)]),
            ("FROM journeys_outcomes WHERE customer {among}", customers),
        ):
            counts.append(sum(n for (n,) in self._among(f"SELECT count(*) {theirs}", keys)))
            self._among(f"DELETE {theirs}", keys)
        return counts[0], counts[1]

    def _note(self, setting: Setting) -> None:
        self._database.run(
            "INSERT INTO journeys_settings VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
            setting.row,
        )

    def _count(self, sent: list[tuple[str, float, int]], time: int) -> None:
        """Adds (action, cost, how many) to the running counts at that time, and at later ones."""
        run, values = self._database.run, list(chain.from_iterable(sent))
        new = f"WITH n (action, cost, number) AS (VALUES {', '.join(['(?, ?, ?)'] * len(sent))})"
        run(f"{new} {_ADD_COSTS}", values)
        run(f"{new} {_COUNT_NOW}", [*values, time, time])
        run(f"{new} {_COUNT_LATER}", [*values, time])


def _as_lists(entries: Entries) -> Iterator[str]:
    """Each row's chances as JSON, with null where an action is not allowed."""
    for start in range(0, len(entries.action), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        chances = np.where(entries.allowed[rows], entries.chances[rows], np.nan).tolist()
        text = to_json(chances, inf_nan_mode="null").decode()
        yield from text[1:-1].replace("],[", "] [").split()
