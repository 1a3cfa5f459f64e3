"""Running counts of sends, from which budgets are read.

A send is counted under its action, and again under each value of its parts, so that any later
policy finds its counts. An expected redemption is counted beside it in the same way.
"""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Set
from decimal import Decimal
from functools import lru_cache
from itertools import chain, islice
from typing import NamedTuple

from journeys.serving.ledger.database import Database
from journeys.serving.ledger.entries import Sent

SENT = ", ".join(Sent._fields)  # in SQL
_MARK = "\x1f"  # starts the name of each tally but an action's own
_OF_VALUE, _OF_REDEMPTIONS = _MARK + "value", _MARK + "redemptions"
_TALLIES_AT_ONCE = 2_000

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
    ) e
    WHERE substr(c.action, 1, {len(_OF_VALUE)}) <> '{_OF_VALUE}'"""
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


class Tally(NamedTuple):
    """What one running count is of."""

    action: str
    is_redemption: bool = False
    part: str = ""
    value: str = ""

    @property
    def name(self) -> str:
        """As it stands in the tables' column `action`."""
        if self.part or self.is_redemption:
            return (_OF_VALUE if self.part else _OF_REDEMPTIONS) + json.dumps(self)
        return self.action


class Sends(NamedTuple):
    """How often something was sent, at one amount, in a window."""

    window_end: int
    tally: Tally
    amount: Decimal
    number: int


def sent_actions(database: Database) -> list[str]:
    query = f"SELECT DISTINCT action FROM journeys_costs WHERE substr(action, 1, 1) <> '{_MARK}'"
    return [name for (name,) in database.run(query)]


def sends_around(
    database: Database, at: int, per: int, values: Set[tuple[str, str]]
) -> list[Sends]:
    """For the window (at - per, at], and each later one that holds `at` and ends on a send.

    Of the tallies by a part's value, only those of these `values`.
    """
    query, marks = _WINDOWS, list[object]([per, at, at, at + per])
    if values:
        names = (name for (name,) in database.run("SELECT DISTINCT action FROM journeys_costs"))
        query += f" OR c.action {database.among}"
        marks.append(json.dumps([name for name in names if _tally(name)[2:] in values]))
    rows = database.run(query, marks)
    return [Sends(end, _tally(name), Decimal(repr(cost)), n) for end, name, cost, n in rows if n]


def count_sends(database: Database, sent: Mapping[Sent, int], time: int) -> None:
    """Adds so many of each to the running counts at that time, and at later ones."""
    counts = Counter[tuple[Tally, float]]()
    for each, number in sent.items():
        for key in _tallies(each):
            counts[key] += number
    rows = ((tally.name, amount, number) for (tally, amount), number in counts.items() if number)
    while some := list(islice(rows, _TALLIES_AT_ONCE)):
        run, values = database.run, list(chain.from_iterable(some))
        new = f"WITH n (action, cost, number) AS (VALUES {', '.join(['(?, ?, ?)'] * len(some))})"
        run(f"{new} {_ADD_COSTS}", values)
        run(f"{new} {_COUNT_NOW}", [*values, time, time])
        run(f"{new} {_COUNT_LATER}", [*values, time])


def _tallies(sent: Sent) -> Iterator[tuple[Tally, float]]:
    for value in [(), *(json.loads(sent.parts).items() if sent.parts else ())]:
        yield Tally(sent.action, False, *value), sent.cost
        if sent.redemption:
            yield Tally(sent.action, True, *value), sent.redemption


@lru_cache(8_192)
def _tally(name: str) -> Tally:
    return Tally(*json.loads(name[name.index("[") :])) if name.startswith(_MARK) else Tally(name)
