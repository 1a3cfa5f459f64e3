"""The stored format. Every release opens every earlier version.

To change it, add a step to `STEPS` and never edit one: a ledger's version is the number of steps
that it has taken. Times are microseconds since 1970, in UTC.
"""

import uuid
from collections.abc import Callable

from journeys.errors import InputError
from journeys.serving.ledger.database import Database
from journeys.serving.ledger.plans import find_plans
from journeys.serving.ledger.spellings import find_spellings


def _name_ledger(database: Database) -> None:
    database.run("INSERT INTO journeys_facts VALUES ('id', ?)", [uuid.uuid4().hex])


STEPS: tuple[tuple[str | Callable[[Database], None], ...], ...] = (
    (
        "CREATE TABLE journeys_schema (version INTEGER NOT NULL)",
        "INSERT INTO journeys_schema VALUES (0)",
        # What many decisions share. `actions` is a JSON list and `config` a JSON object.
        """CREATE TABLE journeys_settings (
            setting_id TEXT PRIMARY KEY,
            model_version TEXT NOT NULL,
            actions TEXT NOT NULL,
            default_action TEXT NOT NULL,
            config TEXT NOT NULL
        )""",
        # `chances` follows the setting's actions, with null where one was not allowed. A ranking
        # is one decision with a row for each position, and has no `chances`. `customer_key` is
        # three hex digits of a hash of the id, and then the id.
        """CREATE TABLE journeys_decisions (
            serial {serial},
            decision_id {key} NOT NULL,
            position INTEGER NOT NULL DEFAULT 0,
            customer {key} NOT NULL,
            customer_key {key} NOT NULL,
            time BIGINT NOT NULL,
            action TEXT NOT NULL,
            cost DOUBLE PRECISION NOT NULL,
            propensity DOUBLE PRECISION,
            pathway TEXT NOT NULL,
            chances TEXT,
            features TEXT NOT NULL,
            setting_id TEXT NOT NULL,
            UNIQUE (decision_id, position)
        )""",
        "CREATE INDEX journeys_decisions_by_customer ON journeys_decisions (customer_key, time)",
        "CREATE INDEX journeys_decisions_by_time ON journeys_decisions (time)",
        """CREATE TABLE journeys_outcomes (
            serial {serial},
            outcome_id {key} NOT NULL UNIQUE,
            decision_id {key},
            position INTEGER,
            customer {key} NOT NULL,
            time BIGINT,
            received BIGINT NOT NULL,
            reward DOUBLE PRECISION NOT NULL,
            ended INTEGER NOT NULL
        )""",
        "CREATE INDEX journeys_outcomes_by_customer ON journeys_outcomes (customer)",
        # What each `journeys learn` found, as JSON, for `status` and for the next one.
        "CREATE TABLE journeys_lessons (time BIGINT PRIMARY KEY, lesson TEXT NOT NULL)",
        # Running counts of sends, so that a budget reads two rows and not its whole window. They
        # name no customer, and so outlive an erasure.
        """CREATE TABLE journeys_costs (
            action TEXT NOT NULL,
            cost DOUBLE PRECISION NOT NULL,
            PRIMARY KEY (action, cost)
        )""",
        """CREATE TABLE journeys_sends (
            action TEXT NOT NULL,
            cost DOUBLE PRECISION NOT NULL,
            time BIGINT NOT NULL,
            so_far BIGINT NOT NULL,
            PRIMARY KEY (action, cost, time)
        )""",
    ),
    (
        # `id` names the ledger. The others are the rules and the suppression lists last in force.
        "CREATE TABLE journeys_facts (name {key} PRIMARY KEY, value TEXT NOT NULL)",
        _name_ledger,
        # `made` is by the clock, and tells a rehearsal of the past from a plan that has gone stale.
        "CREATE TABLE journeys_plans (time BIGINT PRIMARY KEY, made BIGINT NOT NULL)",
        find_plans,
        # Keyed hashes of erased customers' ids, and of their decisions' ids.
        "CREATE TABLE journeys_erased (digest {key} PRIMARY KEY)",
        """CREATE TABLE journeys_spellings (
            customer {key} NOT NULL,
            spelling {key} NOT NULL,
            kept INTEGER NOT NULL,
            PRIMARY KEY (customer, spelling)
        )""",
        find_spellings,
        "CREATE INDEX journeys_endings ON journeys_outcomes (customer) WHERE ended = 1",
        # `handovers.py` and `deliveries.py` describe these.
        "ALTER TABLE journeys_decisions ADD COLUMN handover TEXT",
        "ALTER TABLE journeys_decisions ADD COLUMN handover_time BIGINT",
        "ALTER TABLE journeys_decisions ADD COLUMN destination TEXT",
        "ALTER TABLE journeys_decisions ADD COLUMN delivered INTEGER",
        "ALTER TABLE journeys_outcomes ADD COLUMN delivered INTEGER",
        "CREATE INDEX journeys_deliveries ON journeys_outcomes (decision_id) "
        "WHERE delivered IS NOT NULL",
        # What the outcome adds to each metric, as a JSON object; null if nothing.
        "ALTER TABLE journeys_outcomes ADD COLUMN metrics TEXT",
        # The values of the action's parts, as a JSON object. `propensity` is then that of the
        # whole combination, and `chances` still has the actions' own. `open_values` has a bit for
        # each value in the setting's catalogue, in hex, which is set if it was allowed.
        "ALTER TABLE journeys_decisions ADD COLUMN parts TEXT",
        "ALTER TABLE journeys_decisions ADD COLUMN open_values TEXT",
        "ALTER TABLE journeys_decisions ADD COLUMN send_at BIGINT",
        # What budgets counted for its redemption. It is no part of `cost`.
        "ALTER TABLE journeys_decisions ADD COLUMN redemption DOUBLE PRECISION",
    ),
)


def bring_up_to_date(database: Database) -> None:
    if not is_up_to_date(database):
        with database.writing():
            migrate(database)


def is_up_to_date(database: Database) -> bool:
    return _version(database) == len(STEPS)


def migrate(database: Database) -> None:
    """Within `writing`."""
    for step in STEPS[_version(database) :]:  # another process may have been first
        for statement in step:
            if callable(statement):
                statement(database)
            else:
                database.run(statement.format(serial=database.serial, key=database.key))
    database.run("UPDATE journeys_schema SET version = ?", [len(STEPS)])


def _version(database: Database) -> int:
    if not database.has_table("journeys_schema"):
        return 0
    [(version,)] = database.run("SELECT version FROM journeys_schema")
    if version > len(STEPS):
        raise InputError(
            f"{database.name} has schema version {version}, and this release reads up to "
            f"{len(STEPS)}. Upgrade journeys."
        )
    return version
