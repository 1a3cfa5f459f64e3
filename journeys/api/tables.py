"""`prepare` and `simulate`, which make decision tables."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from journeys.api.arguments import (
    PathLike,
    TableLike,
    TablesLike,
    as_config,
    as_destination,
    as_locator,
    as_path,
    as_seed,
    whole_number,
)
from journeys.api.result import command, warn_of
from journeys.api.table_result import Output, into
from journeys.config import load_config, save_config
from journeys.config.source import ConfigLike
from journeys.errors import InputError
from journeys.events.log import prepare_in_memory
from journeys.events.prepare import prepare as prepare_events
from journeys.io.locator import file_at
from journeys.io.output import check_destination, write_table
from journeys.io.scratch import scratch_directory

if TYPE_CHECKING:
    from journeys.worlds.world import World

MAX_SIMULATED = 10_000_000  # customers


@command
def prepare(
    config: ConfigLike,
    events: TablesLike | None = None,
    customers: TableLike | None = None,
    *,
    out: PathLike | None = None,
    cluster: str | None = None,
    out_table: str | None = None,
    database: str | None = None,
) -> "pd.DataFrame | Output":
    """Turn an event log into a decision table.

    Args:
        config: The YAML config. In Python, a path or a dict with the same keys.
        events: In Python, a table in place of `data.events`, or a list with one for each entry.
        customers: In Python, a table in place of `data.customers`.
        out: A .csv, .csv.gz or .parquet file. The table is then streamed, and may be of any size.
        cluster: With `out`: a Dask scheduler's address, or "local" for this machine's cores.
        out_table: In place of `out`: the name of a table in `database`.
        database: The URL of the database for .sql files and `out_table`.

    Returns:
        The table as a DataFrame, or with `out` an `Output`.
    """
    source = as_config(config, None, events, customers, database)
    settings = load_config(source)
    if not (path := as_destination(out, out_table, source.locator)):
        if cluster:
            raise InputError("cluster: its workers write beside `out`. Give that too.")
        table, account = prepare_in_memory(settings, source)
        warn_of([*account.remarks(), *account.warnings()], callers=4)
        return table
    named = [each.file for each in (*settings.data.events, settings.data.customers) if each]
    inputs = [*source.tables.get("events", ()), source.tables.get("customers")]
    inputs += [file_at(each, source.parent) for each in (*named, *settings.policy.files)]
    first = ["customer", "time", "action", "reward", "ended"]
    check_destination(path, lambda header: header[:5] == first, inputs)
    with scratch_directory(path, cluster) as scratch:
        preparation = prepare_events(settings, source, scratch)
        rows = write_table(preparation.tables(), path)
        account = preparation.account
    texts = [*account.config.state_columns.keys() - account.config.number_columns, "allowed"]
    headline = f"{account.headline()} The table is in {path}."
    notes = [*account.remarks(), *account.warnings()]
    return Output(path, rows, notes, headline, None, _texts=texts)


@dataclass(frozen=True, repr=False, eq=False)
class Simulation(Output):
    """An `Output` that holds a simulated decision table.

    Attributes:
        config: A config that trains on the table, as a dict.
    """

    config: dict[str, Any]


@command
def simulate(
    world: "PathLike | World",
    out: PathLike | None = None,
    *,
    customers: int = 10_000,
    seed: int = 0,
    out_config: PathLike | None = None,
    out_table: str | None = None,
    database: str | None = None,
) -> Simulation:
    """Make the decision table that a simulated world's usual policy leaves behind.

    Args:
        world: A built-in world's name, "module:Class", or a YAML config that names one. In Python,
            also a `World`.
        out: A .csv, .csv.gz or .parquet file for the table.
        customers: How many customers to simulate.
        seed: The same seed gives the same table.
        out_config: With `out`: a new YAML file for a config that trains on the table.
        out_table: In place of `out`: the name of a table in `database`.
        database: The URL of the database for `out_table`.
    """
    from journeys.worlds.catalogue import BUILT_IN, log_config
    from journeys.worlds.simulate import simulate as simulate_log

    customers = whole_number(customers, "customers", 1, MAX_SIMULATED)
    path = as_destination(out, out_table, as_locator(database))
    config_path = None if out_config is None else as_path(out_config, "out_config")
    if config_path and out is None:
        raise InputError("out_config: the config names the table's file. Give `out` too.")
    if config_path and (config_path.exists() or config_path == path):
        raise InputError(
            f"{config_path} would be overwritten. Remove it, or choose another --out-config."
        )
    found = _world(world)
    if path:
        worlds = [found, *(each() for each in BUILT_IN.values())]
        last = ["action", "propensity", "reward", "ended"]
        headers = [
            ["customer", "time", *each.features.names, *last, *each.metrics] for each in worlds
        ]
        check_destination(path, headers.__contains__)
    table = simulate_log(found, customers, as_seed(seed))
    config = log_config(found, str(path)).model_dump(
        mode="json", exclude_unset=True, exclude_none=True
    )
    if out is None:
        del config["data"]["decisions"]
    if path:
        write_table([table], path)
    if config_path:
        file = os.path.relpath(path, config_path.parent) if isinstance(path, Path) else str(path)
        save_config(log_config(found, file), config_path)
    headline = f"Simulated {len(table):,} decisions of {customers:,} customers{into(path)}"
    return Simulation(path, len(table), [], headline, table, config)


def _world(world: "PathLike | World") -> "World":
    from journeys.worlds.catalogue import find_world
    from journeys.worlds.world import World

    if isinstance(world, World):
        return world
    if (path := as_path(world, "world")).suffix not in (".yaml", ".yml"):
        return find_world(os.fspath(world), Path.cwd())
    if not (named := load_config(path).data.world):
        raise InputError(f"{path} has no `data.world`. Add it, or give a world's name.")
    return find_world(named, path.parent)
