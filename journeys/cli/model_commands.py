"""The commands that train, judge and apply a model."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import journeys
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
    show,
)
from journeys.cli.progress_bars import progress_bars

app = typer.Typer()
_LOG = "A decision table, or a config whose `data` names one or an event log."


@app.command()
def train(
    config: ConfigFile,
    out: Annotated[Path | None, Option(help="The model folder; by default under models/.")] = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Train the config's learner, and write a model folder. An interrupted run resumes."""
    try:
        with progress_bars() as progress:
            run = journeys.train(config, out, seed, progress=progress)
    except KeyboardInterrupt:
        typer.echo("Stopped. Run the same command again to resume.", err=True)
        raise typer.Exit(130) from None
    show(run, as_json)


@app.command()
def evaluate(
    model: ModelFolder,
    log: Annotated[Path, Argument(help=_LOG)],
    against: Annotated[
        str | None, Option(help="An action, random, or a model; by default the log's policy.")
    ] = None,
    policy: Annotated[
        str | None, Option(help="Judge this action, or random, in the model's place.")
    ] = None,
    horizon: Annotated[
        int | None, Option(min=1, help="Decisions to count; by default the longest journey's.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Estimate the lift over another policy, on decisions that the model did not learn from."""
    show(journeys.evaluate(model, log, against, policy, horizon), as_json)


@app.command()
def promote(
    model: Annotated[Path | None, Argument(help="The model folder.")] = None,
    log: Annotated[Path | None, Argument(help=f"{_LOG} Needed once a model is live.")] = None,
    models: Annotated[Path, Option(help="The folder that holds `live`.")] = Path("models"),
    force: Annotated[bool, Option("--force", help="Whatever the verdict. Recorded.")] = False,
    rollback: Annotated[bool, Option("--rollback", help="Undo the last promotion.")] = False,
    reason: Annotated[str, Option(help="A remark for the record.")] = "",
    as_json: AsJson = False,
) -> None:
    """Make a model the live one if it is surely better. Exits with 1 where it is not."""
    done = journeys.promote(
        model, log, models=models, force=force, rollback=rollback, reason=reason
    )
    show(done, as_json)
    raise typer.Exit(0 if done.promoted else 1)


@app.command()
def report(
    model: ModelFolder,
    log: Annotated[
        Path | None, Argument(help=f"{_LOG} By default, the page that training wrote.")
    ] = None,
    out: Annotated[Path, Option(help="The page to write.")] = Path("report.html"),
    as_json: AsJson = False,
) -> None:
    """Write one HTML page on what a model does, and what that is worth."""
    show(journeys.report(model, log, out), as_json)


@app.command()
def explain(
    model: ModelFolder,
    customers: CustomersFile,
    id_: Annotated[str | None, Option("--id", help="The customer's id.")] = None,
    row: Annotated[int | None, Option(min=1, help="Or their row, from 1.")] = None,
    events: EventFiles = None,
    at: AsOf = None,
    encoding: Encoding = "utf-8",
    decimal: Decimal = None,
    as_json: AsJson = False,
) -> None:
    """Say why one customer gets their action."""
    why = journeys.explain(
        model, customers, events, at, id=id_, row=row, encoding=encoding, decimal=decimal
    )
    show(why, as_json)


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
    as_json: AsJson = False,
) -> None:
    """Write each customer's action values and best action."""
    scores = journeys.score(
        model,
        customers,
        out,
        events=events,
        at=at,
        customer=customer,
        encoding=encoding,
        decimal=decimal,
        cluster=cluster,
    )
    show(scores, as_json)
