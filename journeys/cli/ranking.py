"""The commands of a ranker."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from journeys.cli.options import (
    Decimal,
    Encoding,
    IdColumn,
    ModelFolder,
    OutTable,
    PolicyFile,
    Seed,
    reading,
)
from journeys.cli.terminal import say
from journeys.data.output import check_destination, write_table
from journeys.decide.ledger.ledger import Ledger, file_of
from journeys.decide.moments import Moment
from journeys.decide.ranking_table import plan_rankings, rank_table
from journeys.decide.rankings import Rankings
from journeys.errors import InputError, counted
from journeys.model.ranker import SCORE, Ranker

app = typer.Typer()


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
) -> None:
    """Write each customer's best k candidates, best first."""
    inputs = [candidates, *filter(None, [file_of(ledger) if ledger else None])]
    check_destination(out, _is_ranking, inputs)
    how = reading(encoding, decimal)
    if ledger and at:
        with Rankings(model, ledger, config) as rankings:
            check_destination(out, _is_ranking, rankings.watch.programme.config.policy.files)
            ranked = plan_rankings(rankings, candidates, k, at, customer, how)
    elif ledger or at or config:
        raise InputError("Live rankings need both --ledger and --at. Give both.")
    else:
        ranked = rank_table(Ranker.load(model), candidates, k, seed, customer, how)
    write_table([ranked], out)
    say(f"Wrote {counted((ranked.position == 1).sum(), 'ranking')} into {out}.")


def _is_ranking(header: list[str]) -> bool:
    return "position" in header[:2] and header[-1] in (SCORE, "decision_id")


def learn_clicks(model: Path, ledger: str, at: Moment, out: Path, config: Path | None) -> None:
    """What `journeys learn` does with a ranker."""
    from journeys.loop.clicks import learn_from_clicks

    with Ledger(ledger, create=False) as opened:
        impressions, clicks = learn_from_clicks(model, opened, at, out, config)
    found = f"{counted(impressions, 'new impression')} and {counted(clicks, 'click')}"
    say(f"Learned from {found}, into {out}.")
