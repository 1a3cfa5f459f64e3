"""A config's decision table, whether it is a file or comes from events."""

from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from journeys.config import Config
from journeys.config.source import ConfigSource, tables_of
from journeys.decisions.table import read_log, spec_for_training
from journeys.errors import InputError
from journeys.events.account import Account
from journeys.events.prepare import prepare
from journeys.io.locator import Locator
from journeys.io.raw_table import RawTable
from journeys.io.scratch import scratch_directory

MAX_PREPARED_DECISIONS = 50_000_000


class Log(NamedTuple):
    config: Config  # with any default history spelt out
    raw: RawTable
    account: Account | None


def load_log(config: Config, path: ConfigSource) -> Log:
    """`path` is the config's."""
    if config.data.is_programme:
        raise InputError(
            f"{path} names no log. Add `data.decisions` or `data.events`, or begin without one by "
            "`journeys start`."
        )
    if not config.data.events:
        if (table := tables_of(path).get("decisions")) is None:
            table = Locator.of(path).table(str(config.data.decisions), path.parent)
        return Log(config, read_log(table, config), None)
    table, account = prepare_in_memory(config, path)
    raw = RawTable.of(table, spec_for_training(account.config), "the event log")
    who, when = table.customer.copy(), table.time.copy()  # which outlive the table

    def locate(row: int) -> str:
        return f"customer {who[row]!r} at {when[row]}"

    return Log(account.config, replace(raw, locate=locate), account)


def prepare_in_memory(config: Config, path: ConfigSource) -> tuple[pd.DataFrame, Account]:
    with scratch_directory() as scratch:
        preparation, parts, rows = prepare(config, path, scratch), [], 0
        for part in preparation.tables():
            parts.append(part)
            if (rows := rows + len(part)) > MAX_PREPARED_DECISIONS:
                raise InputError(
                    f"{path} gives over {MAX_PREPARED_DECISIONS:,} decisions, too many to hold in "
                    "memory. Shorten the schedule, or export a sample of the customers."
                )
        filled = [part for part in parts if len(part)]
        return pd.concat(filled, ignore_index=True), preparation.account
