"""The commands that run a programme from week to week."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import journeys
from journeys.cli.options import (
    AsJson,
    ConfigFile,
    CustomersFile,
    DateOrder,
    Decimal,
    Encoding,
    LedgerPlace,
    ModelFolder,
    Seed,
    show,
)
from journeys.cli.progress_bars import progress_bars

app = typer.Typer()
OutModel = Annotated[Path, Option(help="The model folder to write.")]
Until = Annotated[
    str | None, Option(help="Decisions count if their window had closed by then; by default now.")
]


@app.command()
def start(
    config: ConfigFile,
    customers: CustomersFile,
    out: OutModel,
    seed: Seed = 0,
    encoding: Annotated[str | None, Option(help="The encoding of CUSTOMERS.")] = None,
    decimal: Decimal = None,
    as_json: AsJson = False,
) -> None:
    """Begin with no log: an empty table over clusters of the customers."""
    model = journeys.start(config, customers, out, seed=seed, encoding=encoding, decimal=decimal)
    show(model, as_json)


@app.command()
def record(
    outcomes: Annotated[list[Path], Argument(help="A table of outcomes, or exports of events.")],
    ledger: LedgerPlace,
    config: Annotated[
        Path | None, Option(help="A config whose `data` says what events are worth.")
    ] = None,
    encoding: Encoding = "utf-8",
    decimal: Decimal = None,
    date_order: Annotated[
        DateOrder | None, Option(help="How to read 03/04/2026, where the table leaves it in doubt.")
    ] = None,
    time_format: Annotated[
        str | None, Option(help="A strptime pattern, or `excel`, for times in no standard form.")
    ] = None,
    replace: Annotated[
        bool, Option("--replace", help="Correct the ledger's outcomes that have these ids.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Add outcomes to the ledger. One that is there already changes nothing."""
    recorded = journeys.record(
        outcomes,
        ledger,
        config=config,
        replace=replace,
        encoding=encoding,
        decimal=decimal,
        date_order=date_order,
        time_format=time_format,
    )
    show(recorded, as_json)


@app.command()
def learn(
    model: ModelFolder,
    ledger: LedgerPlace,
    out: OutModel,
    at: Until = None,
    config: Annotated[
        Path | None, Option(help="A config that replaces the model's, as for a new action.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Learn from the decisions that have matured. --out may be MODEL itself."""
    with progress_bars() as progress:
        update = journeys.learn(model, ledger, out, at, config=config, progress=progress)
    show(update, as_json)


@app.command()
def status(
    ledger: LedgerPlace,
    at: Until = None,
    window: Annotated[
        str | None, Option(help="An outcome window, in place of the model's.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """The measured lift, what has changed, and whether the programme is ready to roll out."""
    show(journeys.status(ledger, at, window=window), as_json)
