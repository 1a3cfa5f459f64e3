"""The commands that look at data, or make it, before any training."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import journeys
from journeys.cli.options import AsJson, Cluster, ConfigFile, Encoding, OutTable, Seed, show

app = typer.Typer()


@app.command()
def init(
    files: Annotated[
        list[Path], Argument(help="A decision table, or exports of events and of customers.")
    ],
    out: Annotated[Path | None, Option(help="A new file; by default the draft is printed.")] = None,
    encoding: Encoding = "utf-8",
    as_json: AsJson = False,
) -> None:
    """Draft a commented config from one file or several."""
    show(journeys.init(files, out, encoding=encoding), as_json)


@app.command()
def check(config: ConfigFile, as_json: AsJson = False) -> None:
    """Say whether the data can support learning. Exits with 1 where it cannot."""
    show(found := journeys.check(config), as_json)
    raise typer.Exit(0 if found.can_learn else 1)


@app.command()
def effects(
    config: ConfigFile,
    by: Annotated[str | None, Option(help="Also by this feature's values or bands.")] = None,
    horizon: Annotated[int, Option(min=1, help="The decisions to sum the profit over.")] = 1,
    as_json: AsJson = False,
) -> None:
    """Estimate what each action adds over the default action. It needs no model."""
    show(journeys.effects(config, by, horizon), as_json)


@app.command()
def prepare(
    config: ConfigFile, out: OutTable, cluster: Cluster = None, as_json: AsJson = False
) -> None:
    """Turn an event log into a decision table."""
    show(journeys.prepare(config, out=out, cluster=cluster), as_json)


@app.command()
def simulate(
    world: Annotated[str, Argument(help="A built-in world, module:Class, or a config with one.")],
    out: OutTable,
    customers: Annotated[int, Option(min=1, help="How many journeys.")] = 10_000,
    seed: Seed = 0,
    out_config: Annotated[
        Path | None, Option(help="Also write a new config that trains on the table.")
    ] = None,
    config: Annotated[Path | None, Option(hidden=True)] = None,  # --out-config's name in 0.1.0
    as_json: AsJson = False,
) -> None:
    """Write the decision table that a world's usual policy leaves behind."""
    out_config = out_config or config
    made = journeys.simulate(world, out, customers=customers, seed=seed, out_config=out_config)
    show(made, as_json)


@app.command()
def examples(
    folder: Annotated[Path, Argument(help="A new folder.")], as_json: AsJson = False
) -> None:
    """Copy the example configs, scripts and notebook into a folder."""
    show(journeys.examples(folder), as_json)


@app.command()
def schema(
    out: Annotated[Path | None, Option(help="A .json file; by default it is printed.")] = None,
    as_json: AsJson = False,
) -> None:
    """Give the config's JSON Schema, with which an editor completes and checks keys."""
    show(journeys.schema(out), as_json)
