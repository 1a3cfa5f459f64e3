"""The commands that make live decisions."""

import os
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from journeys.cli.options import (
    Cluster,
    Decimal,
    Encoding,
    EventFiles,
    IdColumn,
    LedgerPlace,
    ModelFolder,
    OutTable,
    PolicyFile,
    reading,
)
from journeys.cli.terminal import say, say_notes
from journeys.data.output import check_destination
from journeys.decide.decider import Decider
from journeys.decide.identity import checked_id
from journeys.decide.ledger.ledger import PATIENCE, Ledger, file_of
from journeys.decide.plan import Summary, may_replace, moment_for
from journeys.decide.programme import Programme
from journeys.decide.rankings import Shelf
from journeys.decide.watch import Watch
from journeys.errors import amount, between, counted, listed, over, quoted
from journeys.model.folder import load_model
from journeys.model.ranker import RANKER, Ranker
from journeys.model.saved import kind_of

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
) -> None:
    """Decide for every customer, within the rules and budgets, and record it in the ledger."""
    check_destination(
        out, may_replace, [customers, *(events or ()), *filter(None, [file_of(ledger)])]
    )
    how = reading(encoding, decimal)
    with Decider(model, ledger, config, customer_column=customer) as decider:
        made = decider.plan_into(out, customers, at, events or None, how, cluster)
    print(f"Planned {counted(made.actions.total(), 'decision')} into {out}.")
    _print_plan(made)


@app.command()
def serve(
    model: ModelFolder,
    ledger: LedgerPlace,
    port: Annotated[int, Option(min=0, max=65_535, help="With 0, any free one.")] = 8000,
    host: Annotated[
        str, Option(help="Any address but loopback needs a token in JOURNEYS_TOKEN.")
    ] = "127.0.0.1",
    config: PolicyFile = None,
) -> None:
    """Answer decisions and take outcomes over HTTP. A changed MODEL is taken up as it runs."""
    from journeys.service.server import serve

    serve(model, ledger, config, host, port, os.environ.get("JOURNEYS_TOKEN"))


@app.command()
def cancel(ledger: LedgerPlace, at: Annotated[str, Option(help="The plan's own --at.")]) -> None:
    """Take back a plan that was never sent. It counts nowhere, and can be planned again."""
    with Ledger(ledger, create=False) as opened:
        decisions, outcomes = opened.cancel(moment_for(opened.last_config(), at))
    print(f"Cancelled {counted(decisions, 'decision')}.")
    if outcomes:
        say_notes([f"Kept, by customer and time: {counted(outcomes, 'outcome')} that named them."])


@app.command()
def approve(model: ModelFolder, ledger: LedgerPlace, config: PolicyFile = None) -> None:
    """Confirm what was refused as a likely slip: fewer rules, a shorter list, or another ledger."""
    load, with_rules = (Ranker.load, Shelf) if kind_of(model) == RANKER else (load_model, Programme)
    watch = Watch[Any](model, config, load, with_rules, ledger, PATIENCE, approve=True)
    watch.ledger.close()
    say(f"{watch.ledger.name} now accepts {model}, with its rules and lists as they are.")
    say_notes([f"Approved: {each}" for each in watch.approved])


@app.command()
def erase(
    customers: Annotated[list[str], Argument(help="The customers' ids.")],
    ledger: LedgerPlace,
    readmit: Annotated[
        bool, Option("--readmit", help="Instead, let erased ids be used again, as new customers.")
    ] = False,
) -> None:
    """Delete customers' decisions and outcomes from the ledger, and keep them out of it."""
    with Ledger(ledger, create=False) as opened:
        if readmit:
            opened.readmit(*customers)
            return print(f"Readmitted {counted(len(customers), 'id')}.")
        ids = opened.spelt([checked_id(customer) for customer in customers])
        with opened.writing() as transaction:
            known = transaction.known(ids)
        decisions, outcomes = opened.erase(*customers)
    print(f"Erased {counted(decisions, 'decision')} and {counted(outcomes, 'outcome')}.")
    if strangers := [each for each in ids if each not in known]:
        say_notes([f"No decision was for {listed(strangers)}. An id must match, zeros and all."])


def _print_plan(made: Summary) -> None:
    for column, counts in (("action", made.actions), ("pathway", made.pathways)):
        shown = ", ".join(f"{quoted(name)} {count:,}" for name, count in counts.most_common(12))
        if shown:
            print(f"By {column}: {shown}.")
    for budget, limit, planned, left, price, gain in made.budgets:
        what = "spend" if budget.sends is None else "sends"
        print(
            f"Budget of {limit:,.12g} {what} per {budget.per} on "
            f"{listed(budget.actions) or 'all actions'}: this run took {planned:,.12g}, and "
            f"{left:,.12g} is left."
        )
        if gain:
            print(
                f"  One more would have gained about {amount(gain.estimate)} "
                f"({between(gain.low, gain.high)}) {over(made.horizon)}, by held-out customers."
            )
        if price > budget.min_gain:
            print(f"  It ran out at `min_gain: {price:.3g}`, which is on the model's own scale.")
    say(made.verdict)
    say_notes(made.notes)
