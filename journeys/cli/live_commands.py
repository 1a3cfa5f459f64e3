"""The commands that make live decisions."""

import json
import os
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import journeys
from journeys.cli.options import (
    AsJson,
    Cluster,
    Decimal,
    Encoding,
    EventFiles,
    IdColumn,
    LedgerPlace,
    ModelFolder,
    OutTable,
    PolicyFile,
    Seed,
    show,
)

app = typer.Typer()


@app.command()
def plan(
    model: ModelFolder,
    customers: Annotated[Path, Argument(help="A table with a row for each customer.")],
    ledger: LedgerPlace,
    at: Annotated[str, Option(help="When the actions are sent, such as 2026-03-30T09:00.")],
    out: OutTable,
    config: PolicyFile = None,
    events: EventFiles = None,
    customer: IdColumn = None,
    encoding: Encoding = "utf-8",
    decimal: Decimal = None,
    cluster: Cluster = None,
    as_json: AsJson = False,
) -> None:
    """Decide for every customer, within the rules and budgets, and record it in the ledger."""
    made = journeys.plan(
        model,
        customers,
        ledger,
        at,
        out,
        config=config,
        events=events,
        customer=customer,
        encoding=encoding,
        decimal=decimal,
        cluster=cluster,
    )
    show(made, as_json)


@app.command()
def rank(
    model: ModelFolder,
    candidates: Annotated[Path, Argument(help="A table with a row for each customer and item.")],
    out: OutTable,
    k: Annotated[int, Option("--k", "-k", min=1, help="How many items a customer gets.")] = 5,
    ledger: Annotated[
        str | None, Option(help="Apply the rules and groups, and record the rankings here.")
    ] = None,
    at: Annotated[str | None, Option(help="With --ledger: when they are shown.")] = None,
    config: PolicyFile = None,
    customer: IdColumn = None,
    seed: Seed = 0,
    encoding: Encoding = "utf-8",
    decimal: Decimal = None,
    as_json: AsJson = False,
) -> None:
    """Write each customer's best k candidates, best first."""
    ranked = journeys.rank(
        model,
        candidates,
        out,
        k=k,
        ledger=ledger,
        at=at,
        config=config,
        customer=customer,
        seed=seed,
        encoding=encoding,
        decimal=decimal,
    )
    show(ranked, as_json)


@app.command()
def serve(
    model: ModelFolder,
    ledger: LedgerPlace,
    port: Annotated[int, Option(min=0, max=65_535, help="With 0, any free one.")] = 8000,
    host: Annotated[
        str, Option(help="Any address but loopback needs a token in JOURNEYS_TOKEN.")
    ] = "127.0.0.1",
    config: PolicyFile = None,
    as_json: Annotated[
        bool, Option("--json", help="Print the address as JSON, once it listens.")
    ] = False,
) -> None:
    """Answer decisions and take outcomes over HTTP. A changed MODEL is taken up as it runs."""
    from journeys.serving.http.server import serve

    def announce(url: str, version: str) -> None:
        if as_json:
            print(json.dumps({"url": url, "version": version}), flush=True)

    serve(model, ledger, config, host, port, os.environ.get("JOURNEYS_TOKEN"), announce)


@app.command()
def cancel(
    ledger: LedgerPlace,
    at: Annotated[str, Option(help="The plan's own --at.")],
    as_json: AsJson = False,
) -> None:
    """Take back a plan that was never sent. It counts nowhere, and can be planned again."""
    show(journeys.cancel(ledger, at), as_json)


@app.command()
def approve(
    model: ModelFolder, ledger: LedgerPlace, config: PolicyFile = None, as_json: AsJson = False
) -> None:
    """Confirm what was refused as a likely mistake: fewer rules, a shorter list, another ledger."""
    show(journeys.approve(model, ledger, config=config), as_json)


@app.command()
def erase(
    customers: Annotated[list[str], Argument(help="The customers' ids.")],
    ledger: LedgerPlace,
    readmit: Annotated[
        bool, Option("--readmit", help="Instead, let erased ids be used again, as new customers.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Delete customers' decisions and outcomes from the ledger, and keep them out of it."""
    show(journeys.erase(customers, ledger, readmit=readmit), as_json)
