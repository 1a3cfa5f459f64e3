"""The commands. Each imports its own heavy libraries, so that `score` never loads torch."""

import json
import os
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from journeys.cli import advice, effects, judging, live, loop, ranking
from journeys.cli.options import (
    AsJson,
    AsOf,
    Cluster,
    ConfigFile,
    CustomersFile,
    Decimal,
    Encoding,
    EventFiles,
    IdColumn,
    ModelFolder,
    OutTable,
    Seed,
    reading,
)
from journeys.cli.terminal import say_notes
from journeys.config import load_config, save_config
from journeys.data.output import check_destination, ends_with, write_table
from journeys.data.workplace import folder_beside, workplace
from journeys.errors import InputError, counted
from journeys.model.batch import score_into
from journeys.model.folder import load_model
from journeys.model.scorer import Scorer
from journeys.version import VERSION

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)

app.add_typer(advice.app)
app.add_typer(effects.app)
app.add_typer(judging.app)
app.add_typer(live.app)
app.add_typer(ranking.app)
app.add_typer(loop.app)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"journeys {VERSION}")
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
    config: ConfigFile,
    out: Annotated[Path | None, Option(help="The model folder; by default under models/.")] = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Train the config's learner, and write a model folder. An interrupted run resumes."""
    load_config(config)  # a slip in it should not wait for torch to load
    from journeys.cli.display import as_dict, print_summary, progress_bars
    from journeys.training import train

    try:
        with progress_bars() as progress:
            summary = train(config, out, seed, progress)
    except KeyboardInterrupt:
        typer.echo("Stopped. Run the same command again to resume.", err=True)
        raise typer.Exit(130) from None
    if as_json:
        print(json.dumps(as_dict(summary), indent=2))
    else:
        print_summary(summary)


@app.command()
def score(
    model: ModelFolder,
    customers: CustomersFile,
    out: OutTable,
    events: EventFiles = None,
    at: AsOf = None,
    customer: IdColumn = None,
    encoding: Encoding = "utf-8",
    decimal: Decimal = None,
    cluster: Cluster = None,
) -> None:
    """Write each customer's action values and best action."""
    scorer = Scorer(load_model(model), [customer] if customer else ())
    inputs = [customers, *(events or ()), *scorer.model.config.policy.files]
    check_destination(out, ends_with("action", "cautious"), inputs)
    how = reading(encoding, decimal)
    rows, notes = score_into(out, scorer, customers, how, events or None, at, cluster, customer)
    print(f"Scored {counted(rows, 'row')} into {out}.")
    say_notes(notes)


@app.command()
def prepare(config: ConfigFile, out: OutTable, cluster: Cluster = None) -> None:
    """Turn an event log into a decision table."""
    from journeys.data.events.prepare import prepare

    settings = load_config(config)
    sources = filter(None, [*settings.data.events, settings.data.customers])
    inputs = [config.parent / source.file for source in sources]
    first = ["customer", "time", "action", "reward", "ended"]
    check_destination(out, lambda header: header[:5] == first, [*inputs, *settings.policy.files])
    with workplace(out, cluster) as place:
        preparation = prepare(settings, config, place)
        write_table(preparation.tables(), out)
        account = preparation.account
    print(f"{account.headline()} The table is in {out}.")
    say_notes([*account.remarks(), *account.warnings()])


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
    from journeys.worlds.catalogue import BUILT_IN, find_world, log_config
    from journeys.worlds.simulate import simulate

    if config and (config.exists() or config == out):
        raise InputError(f"{config} would be overwritten. Remove it, or choose another --config.")
    folder = Path.cwd()
    if world.endswith((".yaml", ".yml")):
        path = Path(world)
        if not (named := load_config(path).data.world):
            raise InputError(f"{path} has no `data.world`. Add it, or give a world's name.")
        world, folder = named, path.parent
    found = find_world(world, folder)
    worlds = [found, *(each() for each in BUILT_IN.values())]
    last = ["action", "propensity", "reward", "ended"]
    headers = [["customer", "time", *each.features.names, *last] for each in worlds]
    check_destination(out, headers.__contains__)
    table = simulate(found, customers, seed)
    write_table([table], out)
    if config:
        save_config(log_config(found, os.path.relpath(out, config.parent)), config)
    print(f"Simulated {len(table):,} decisions of {customers:,} customers into {out}.")


@app.command()
def examples(folder: Annotated[Path, Argument(help="A new folder.")]) -> None:
    """Copy the example configs, and the example of a whole programme, into a folder."""
    from importlib.resources import files

    if folder.exists():
        raise InputError(f"{folder} exists. Give a new folder.")
    with folder_beside(folder) as beside:
        (draft := beside / "examples").mkdir()
        for example in files("journeys_examples").iterdir():
            if example.is_file():
                (draft / example.name).write_bytes(example.read_bytes())
        draft.rename(folder)
    print(f"The examples are in {folder}. Try `journeys train {folder / 'quickstart.yaml'}`.")
