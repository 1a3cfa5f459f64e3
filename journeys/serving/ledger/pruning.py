"""Deletes what is older than some time, a page at a time, so that a service is not held up."""

from journeys.serving.ledger.database import Database

PAGE = 20_000
PRUNED = "pruned before"  # the fact that holds that time
_DECISIONS = """
    DELETE FROM journeys_decisions WHERE serial IN (
        SELECT serial FROM journeys_decisions WHERE time < ? ORDER BY time LIMIT ?
    ) RETURNING 1"""
# An ending with no time has its decision's, which must outlast that decision.
_DATE_ENDINGS = """
    UPDATE journeys_outcomes AS o SET time = (
        SELECT max(d.time) FROM journeys_decisions d WHERE d.decision_id = o.decision_id
    ) WHERE ended = 1 AND time IS NULL AND EXISTS (
        SELECT 1 FROM journeys_decisions d WHERE d.decision_id = o.decision_id AND d.time < ?
    )"""
# One with no time stays: only its id shows that it is a repeat, should it be recorded again.
_OUTCOMES = """
    DELETE FROM journeys_outcomes AS o
    WHERE serial > ? AND serial <= ? AND time < ? AND ended = 0 AND NOT EXISTS (
        SELECT 1 FROM journeys_decisions d WHERE d.decision_id = o.decision_id
    ) RETURNING 1"""
# A budget reads the last running count before its window.
_SEND_COUNTS = """
    DELETE FROM journeys_sends AS s WHERE time < (
        SELECT max(time) FROM journeys_sends l
        WHERE l.action = s.action AND l.cost = s.cost AND l.time < ?
    )"""


def pruned_before(database: Database) -> int | None:
    rows = database.run("SELECT value FROM journeys_facts WHERE name = ?", [PRUNED])
    return int(rows[0][0]) if rows else None


def prepare(database: Database, before: int) -> range:
    """Returns where the pages of outcomes start."""
    database.run(_DATE_ENDINGS, [before])
    database.run(_SEND_COUNTS, [before])
    database.run("DELETE FROM journeys_plans WHERE time < ?", [before])
    [(first, last)] = database.run(
        "SELECT (SELECT min(serial) FROM journeys_outcomes), "
        "(SELECT max(serial) FROM journeys_outcomes)"
    )
    return range((first or 1) - 1, last or 0, PAGE)


def delete_decisions(database: Database, before: int) -> int:
    return len(database.run(_DECISIONS, [before, PAGE]))


def delete_outcomes(database: Database, before: int, page: int) -> int:
    return len(database.run(_OUTCOMES, [page, page + PAGE, before]))
