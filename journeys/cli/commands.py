"""The commands. Each imports its own heavy libraries, so that `score` never loads torch."""

import os
from enum import StrEnum
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer
from pydantic import ValidationError
from typer import Argument, Option

from journeys.config import Reading, load_config, save_config
from journeys.data.output import check_destination, write_table
from journeys.errors import InputError
from journeys.model.scorer import Scorer

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)

Seed = Annotated[int, Option(min=0, max=2**32 - 1, help="The same seed gives the same result.")]
OutTable = Annotated[Path, Option(help="The file to write: .csv, .csv.gz or .parquet.")]


class DecimalMark(StrEnum):
    point = "point"
    comma = "comma"


def _print_version(asked: bool) -> None:
    if asked:
        print(f"journeys {version('journeys')}")
        raise typer.Exit


@app.callback()
def journeys(
    _: Annotated[
        bool, Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Learn from customer logs which marketing action to take next."""


@app.command()
def train(
    config: Annotated[Path, Argument(help="The YAML config.")],
    out: Annotated[Path | None, Option(help="The model folder; by default under models/.")] = None,
    seed: Seed = 0,
) -> None:
    """Fill the table, train the DQN, and write a model folder. An interrupted run resumes."""
    load_config(config)  # a slip in it should not wait for torch to load
    from journeys.cli.display import print_summary, progress_bars
    from journeys.learn.train import train

    try:
        with progress_bars() as progress:
            summary = train(config, out, seed, progress)
    except KeyboardInterrupt:
        typer.echo("Stopped. Run the same command again to resume.", err=True)
        raise typer.Exit(130) from None
    print_summary(summary)


@app.command()
def score(
    model: Annotated[Path, Argument(help="The model folder.")],
    customers: Annotated[Path, Argument(help="A table with the model's features.")],
    out: OutTable,
    encoding: Annotated[str, Option(help="The encoding of CUSTOMERS.")] = "utf-8",
    decimal: Annotated[
        DecimalMark | None, Option(help="The decimal mark, where CUSTOMERS leaves it in doubt.")
    ] = None,
) -> None:
    """Write each customer's action values and best action."""
    check_destination(out, [customers])
    try:
        reading = Reading.model_validate({"encoding": encoding, "decimal": decimal})
    except ValidationError as error:
        raise InputError(f"--encoding: {error.errors()[0]['msg']}.") from None
    scores = Scorer.load(model).score_file(customers, reading)
    write_table(scores, out)
    print(f"Scored {len(scores):,} rows into {out}.")


@app.command()
def simulate(
    world: Annotated[str, Argument(help="A built-in world, module:Class, or a config with one.")],
    out: OutTable,
    customers: Annotated[int, Option(min=1, max=10_000_000, help="How many journeys.")] = 10_000,
    seed: Seed = 0,
    config: Annotated[
        Path | None, Option(help="Also write a new config that trains on the table.")
    ] = None,
) -> None:
    """Write the decision table that a world's usual policy leaves behind."""
    from journeys.worlds.catalogue import find_world, log_config
    from journeys.worlds.simulate import simulate

    check_destination(out)
    if config and (config.exists() or config == out):
        raise InputError(f"{config} would be overwritten. Remove it, or choose another --config.")
    folder = Path.cwd()
    if world.endswith((".yaml", ".yml")):
        path = Path(world)
        if not (named := load_config(path).data.world):
            raise InputError(f"{path} has no `data.world`. Add it, or give a world's name.")
        world, folder = named, path.parent
    found = find_world(world, folder)
    table = simulate(found, customers, seed)
    write_table(table, out)
    if config:
        save_config(log_config(found, os.path.relpath(out, config.parent)), config)
    print(f"Simulated {len(table):,} decisions of {customers:,} customers into {out}.")
