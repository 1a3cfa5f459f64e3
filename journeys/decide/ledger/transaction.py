"""What a writer may read and add while it holds the ledger."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import chain, repeat
from typing import NamedTuple

import numpy as np
from pydantic_core import to_json

from journeys.data.names import text_form
from journeys.decide.identity import checked_id, customer_key
from journeys.decide.ledger.database import Database, Row
from journeys.decide.ledger.entries import Decision, Entries, Outcome, Placing, Setting
from journeys.decide.moments import moment_of, now
from journeys.errors import InputError, quoted

LARGEST_REWARD = 1e15
_KEYS_A_QUERY = 50_000
_DECISION = (
    *("decision_id", "action", "propensity", "pathway", "customer", "cost", "chances"),
    *("features", "customer_key", "time", "setting_id"),
)
_OUTCOME = (
    "outcome_id",
    "decision_id",
    "customer",
    "time",
    "received",
    "reward",
    "ended",
    "position",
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


class UnknownDecision(InputError):
    pass


class Sends(NamedTuple):
    """How often an action was taken, at one cost, in a window."""

    window_end: int
    action: str
    cost: Decimal
    number: int


class Transaction:
    def __init__(self, database: Database) -> None:
        self._database = database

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
        return list(self._among(query, keys, wanted, after + 1, before - 1))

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

    def add_outcomes(self, outcomes: Sequence[Outcome]) -> list[bool | InputError]:
        """For each: whether it is new, or else why it was left out."""
        outcomes = self._tied_to_decisions(outcomes)
        ids = [outcome.outcome_id for outcome in outcomes]
        query = "SELECT outcome_id FROM journeys_outcomes WHERE outcome_id {among}"
        seen = {row[0] for row in self._among(query, list(filter(_is_key, ids)))}
        named = [each.decision_id or "" for each in outcomes]
        query = (
            "SELECT decision_id, customer, max(position) FROM journeys_decisions "
            "WHERE decision_id {among} GROUP BY decision_id, customer"
        )
        owners = {row[0]: row[1:] for row in self._among(query, list(filter(_is_key, named)))}
        rows, results, received = [], list[bool | InputError](), now()
        for outcome in outcomes:
            try:
                if is_new := outcome.outcome_id not in seen:
                    rows.append(_outcome_row(outcome, owners, received))
                    seen.add(outcome.outcome_id)
                results.append(is_new)
            except InputError as error:
                results.append(error)
        self._database.insert("journeys_outcomes", _OUTCOME, rows)
        return results

    def _tied_to_decisions(self, outcomes: Sequence[Outcome]) -> list[Outcome]:
        """With neither a decision nor a time, an outcome follows the customer's latest decision.

        One that is planned for later counts only where there is no other.
        """
        loose = {
            at: text_form(each.customer)
            for at, each in enumerate(outcomes)
            if each.decision_id is None and each.time is None
        }
        query = (
            "SELECT customer, decision_id FROM journeys_decisions WHERE customer_key {among} "
            "AND position = 0 ORDER BY time <= ?, time, serial"
        )
        keys = list(map(customer_key, filter(_is_key, set(loose.values()))))
        latest: dict[str, str] = dict(self._among(query, keys, now()))
        return [
            each._replace(decision_id=latest.get(loose[at])) if at in loose else each
            for at, each in enumerate(outcomes)
        ]

    def erase(self, customers: Sequence[str]) -> tuple[int, int]:
        """The numbers of decisions and of outcomes that were deleted."""
        counts = []
        for theirs, keys in (
            ("FROM journeys_decisions WHERE customer_key {among}", [*map(customer_key, customers)]),
            ("FROM journeys_outcomes WHERE customer {among}", customers),
        ):
            counts.append(sum(n for (n,) in self._among(f"SELECT count(*) {theirs}", keys)))
            list(self._among(f"DELETE {theirs}", keys))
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

    def _among(self, query: str, keys: Sequence[str], *values: object) -> Iterator[Row]:
        query = query.format(among=self._database.among)
        for start in range(0, len(keys), _KEYS_A_QUERY):
            some = to_json(keys[start : start + _KEYS_A_QUERY]).decode()
            yield from self._database.run(query, [some, *values])


def _as_lists(entries: Entries) -> Iterator[str]:
    """Each row's chances as JSON, with null where an action is not allowed."""
    for start in range(0, len(entries.action), _KEYS_A_QUERY):
        rows = slice(start, start + _KEYS_A_QUERY)
        chances = np.where(entries.allowed[rows], entries.chances[rows], np.nan).tolist()
        text = to_json(chances, inf_nan_mode="null").decode()
        yield from text[1:-1].replace("],[", "] [").split()


def _is_key(text: str) -> bool:
    return isinstance(text, str) and 0 < len(text) <= 256 and text.isprintable()


def _outcome_row(outcome: Outcome, owners: dict[str, Row], received: int) -> Row:
    if not _is_key(outcome.outcome_id):
        raise InputError("outcome_id: give 1 to 256 printable characters.")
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
        if customer not in (None, owner):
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
    reward, ended = float(outcome.reward), int(bool(outcome.ended))
    return (
        outcome.outcome_id,
        outcome.decision_id,
        customer,
        time,
        received,
        reward,
        ended,
        position,
    )
