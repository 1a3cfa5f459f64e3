"""What a writer may read and add while it holds the ledger."""

import json
from collections.abc import Iterable, Iterator, Sequence, Set
from functools import partial
from itertools import compress, repeat
from operator import itemgetter, not_
from typing import Any

import numpy as np
from pydantic_core import from_json, to_json

from journeys.config import DAY
from journeys.errors import InputError
from journeys.io.moments import as_text
from journeys.serving.hashing import customer_key
from journeys.serving.ledger.database import Database, Row, among
from journeys.serving.ledger.deliveries import COUNTS
from journeys.serving.ledger.entries import Decision, Entries, Outcome, Placing, Setting
from journeys.serving.ledger.erasures import Erasures
from journeys.serving.ledger.handovers import Handovers
from journeys.serving.ledger.outcomes import Receipt, add_outcomes
from journeys.serving.ledger.plans import Plans
from journeys.serving.ledger.pruning import pruned_before
from journeys.serving.ledger.send_counts import Sends, count_sends, sends_around, sent_actions
from journeys.serving.ledger.spellings import other_spellings, spellings

_ROWS_AT_ONCE = 50_000
_RECENT = 200  # decisions, which show how wide ids are padded
_DECISION = (
    *("decision_id", "action", "propensity", "pathway", "customer", "cost", "chances"),
    *("features", "customer_key", "time", "setting_id"),
)
_PLACING = ("decision_id", "position", "action", "propensity", "pathway")


class Transaction:
    def __init__(self, database: Database, others: Sequence["Transaction"] = ()) -> None:
        self.others = others  # of the programmes that share a contact policy, only to be read
        self._database, self._among = database, partial(among, database)
        self.erasures, self.plans = Erasures(database), Plans(database)
        self.handovers = Handovers(database)

    def fact(self, name: str) -> str | None:
        rows = self._database.run("SELECT value FROM journeys_facts WHERE name = ?", [name])
        return rows[0][0] if rows else None

    def set_fact(self, name: str, value: str) -> None:
        if self.fact(name) != value:
            self._database.run(
                "INSERT INTO journeys_facts VALUES (?, ?) "
                "ON CONFLICT (name) DO UPDATE SET value = excluded.value",
                [name, value],
            )

    def pruned_before(self) -> int | None:
        return pruned_before(self._database)

    def last_policy(self) -> dict[str, Any]:
        """That of the last decision to be made."""
        rows = self._database.run(
            "SELECT * FROM journeys_settings WHERE setting_id = "
            "(SELECT setting_id FROM journeys_decisions ORDER BY serial DESC LIMIT 1)"
        )
        return json.loads(rows[0][-1]).get("policy", {}) if rows else {}

    def has_served(self, model_version: str) -> bool:
        query = "SELECT 1 FROM journeys_settings WHERE model_version = ? LIMIT 1"
        return bool(self._database.run(query, [model_version]))

    def latest(self) -> int | None:
        """A number that changes whenever a decision is added."""
        return self._database.run("SELECT max(serial) FROM journeys_decisions")[0][0]

    def latest_anywhere(self) -> list[int | None]:
        return [each.latest() for each in (self, *self.others)]

    def find(self, ids: Sequence[str]) -> dict[str, Decision]:
        """Those of the decisions that have been made."""
        query = (
            "SELECT decision_id, action, propensity, pathway, parts, send_at "
            "FROM journeys_decisions WHERE decision_id {among} AND position = 0"
        )
        return {
            row[0]: _with_parts(*row) if row[4] else Decision(*row)
            for row in self._among(query, ids)
        }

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

    def spellings(self, customers: Sequence[str]) -> dict[str, str]:
        return spellings(self._database, customers)

    def endings(self, customers: Sequence[str]) -> dict[str, int]:
        """For those who have ended, when they last did."""
        query = (
            "SELECT o.customer, max(COALESCE(o.time, d.time, o.received)) FROM journeys_outcomes o "
            "LEFT JOIN journeys_decisions d ON d.decision_id = o.decision_id "
            "WHERE o.customer {among} AND o.ended = 1 GROUP BY o.customer"
        )
        whose = other_spellings(self._database, customers)
        found = sorted(self._among(query, [*customers, *whose]), key=itemgetter(1))
        return {whose.get(each) or each: time for each, time in found}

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
        """(customer, time, action, parts, whether it counts) for each decision for those actions.

        A send that was not delivered does not count.
        """
        query = (
            f"SELECT substr(customer_key, 4), time, action, parts, {COUNTS} "
            "FROM journeys_decisions "
            # The sum keeps the planner off the index of times, which holds every customer.
            "WHERE customer_key {among} AND action {among} AND time + 0 BETWEEN ? AND ?"
        )
        keys, wanted = list(map(customer_key, customers)), to_json(actions).decode()
        return self._among(query, keys, wanted, after + 1, before - 1)

    def sent_actions(self) -> list[str]:
        """Every action that was ever sent, retired ones too."""
        return sent_actions(self._database)

    def sends(self, at: int, per: int, values: Set[tuple[str, str]] = frozenset()) -> list[Sends]:
        return sends_around(self._database, at, per, values)

    def add(self, entries: Entries) -> None:
        """Of an erased customer's decision, only that it was theirs is kept."""
        setting, database = entries.setting, self._database
        self._note(setting)
        more, keys = _further_columns(entries), map(customer_key, entries.customers)
        rows: Iterable[Row] = zip(
            *entries.columns[:4],
            *(entries.customers, _of_kinds(entries, "cost"), _as_lists(entries), entries.features),
            *(keys, repeat(entries.time), repeat(setting.row[0]), *more.values()),
            strict=False,
        )
        if erased := self.erasures.found(entries.customers):
            kept = [customer not in erased for customer in entries.customers]
            rows = compress(rows, kept)
            self.erasures.add([*compress(entries.ids, map(not_, kept))])
        database.insert("journeys_decisions", (*_DECISION, *more), rows)
        taken = zip(entries.kinds, np.bincount(entries.kind).tolist(), strict=False)
        sent = {each: n for each, n in taken if n and each.action != setting.default_action}
        count_sends(database, sent, entries.time)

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
        return add_outcomes(self._database, self.erasures, outcomes, replace)

    def _note(self, setting: Setting) -> None:
        self._database.run(
            "INSERT INTO journeys_settings VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
            setting.row,
        )


def _with_parts(
    id_: str, action: str, propensity: float, pathway: str, parts: str, send_at: int | None
) -> Decision:
    when = None if send_at is None else as_text(send_at)
    return Decision(id_, action, propensity, pathway, from_json(parts), when)


def _of_kinds(entries: Entries, field: str) -> list[object]:
    values = [getattr(each, field) for each in entries.kinds]
    return [values[kind] for kind in entries.kind.tolist()]


def _further_columns(entries: Entries) -> dict[str, Sequence[object]]:
    """Those that would be null in every row are left out."""
    columns: dict[str, Sequence[object]] = {}
    if any(each.redemption for each in entries.kinds):
        columns["redemption"] = _of_kinds(entries, "redemption")
    if parts := entries.parts:
        bits = [row.tobytes().hex() for row in np.packbits(parts.allowed, axis=1)]
        columns |= {"parts": _of_kinds(entries, "parts"), "send_at": parts.send_at}
        columns["open_values"] = bits
    return columns


def _as_lists(entries: Entries) -> Iterator[str]:
    """Each row's probabilities as JSON, with null where an action is not allowed."""
    for start in range(0, len(entries.kind), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        probabilities = np.where(
            entries.allowed[rows], entries.probabilities[rows], np.nan
        ).tolist()
        text = to_json(probabilities, inf_nan_mode="null").decode()
        yield from text[1:-1].replace("],[", "] [").split()
