"""`plan`, `cancel` and `approve`, which make live decisions and take them back."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from journeys.api.arguments import (
    PathLike,
    TableLike,
    TablesLike,
    as_destination,
    as_ledger,
    as_locator,
    as_path,
    as_reading,
    as_table,
    as_tables,
)
from journeys.api.display import Bar, BarChart, Part
from journeys.api.result import Result, command
from journeys.api.table_result import Output, into, written_or_kept
from journeys.config.source import ConfigLike
from journeys.errors import amount, between, counted, listed, over, quoted
from journeys.io.output import check_destination
from journeys.io.times import Moment
from journeys.model.folder import load_model
from journeys.model.ranker.ranker import RANKER, Ranker
from journeys.model.saved import kind_of
from journeys.serving.decider import Decider
from journeys.serving.decision_maker import Programme
from journeys.serving.ledger.ledger import PATIENCE, Ledger, file_of
from journeys.serving.plan import Spending, may_replace, moment_for
from journeys.serving.rankings import RankerProgramme
from journeys.serving.reload import Watch

_SHOWN_NAMES = 12


@dataclass(frozen=True, repr=False, eq=False)
class SendList(Output):
    """An `Output` with each one's `action`, any parts, `propensity`, `pathway` and `decision_id`.

    Attributes:
        actions: How many customers get each action, most first.
        pathways: How many were decided by each pathway, such as the holdout.
        budgets: For each `budget`, its `limit`, what this run `planned`, what is `left`, the
            `price` at which it ran out, and the `gain` that one more unit would bring.
        horizon: The number of decisions that such a gain is summed over.
        verdict: The model's verdict, in words.
    """

    actions: dict[str, int]
    pathways: dict[str, int]
    budgets: list[Spending]
    horizon: int
    verdict: str

    def _parts(self) -> Iterator[Part]:
        yield self._headline
        for column, counts in (("action", self.actions), ("pathway", self.pathways)):
            if shown := [f"{quoted(name)} {count:,}" for name, count in counts.items()]:
                yield f"By {column}: {', '.join(shown[:_SHOWN_NAMES])}."
        yield BarChart("Customers by action", [Bar(*each) for each in self.actions.items()])
        for budget, limit, planned, left, price, gain in self.budgets:
            values = "".join(f" with {part} {listed(some)}" for part, some in budget.parts.items())
            unit = "sends" if budget.spend is None else budget.only or "spend"
            yield (
                f"Budget of {limit:,.12g} {unit} per {budget.per} on "
                f"{listed(budget.actions) or 'all actions'}{values}: this run took "
                f"{planned:,.12g}, and {left:,.12g} is left."
            )
            if gain:
                yield (
                    f"  One more would have gained about {amount(gain.estimate)} "
                    f"({between(gain.low, gain.high)}) {over(self.horizon)}, by held-out customers."
                )
            if price > budget.min_gain:
                yield f"  It ran out at `min_gain: {price:.3g}`, which is on the model's own scale."
        yield self.verdict
        yield from self._note_lines()
        if self._frame is not None:
            yield self._frame


@command
def plan(
    model: PathLike,
    customers: TableLike,
    ledger: PathLike,
    at: Moment,
    out: PathLike | None = None,
    *,
    config: ConfigLike | None = None,
    events: TablesLike | None = None,
    keep: Sequence[str] | None = None,
    dry_run: bool = False,
    customer: str | None = None,
    encoding: str = "utf-8",
    decimal: str | None = None,
    cluster: str | None = None,
    out_table: str | None = None,
    database: str | None = None,
) -> SendList:
    """Decide for every customer, within the rules and budgets, and record it in the ledger.

    Args:
        model: The model folder.
        customers: A table with a row for each customer.
        ledger: The ledger: a file's path, or a postgresql:// URL.
        at: When the actions are sent, such as "2026-03-30T09:00". A rerun repeats the plan.
        out: A .csv, .csv.gz or .parquet file. The plan is then streamed, at any size.
        config: A config whose `policy` replaces the model's. It may hold that alone.
        events: Events to compute history from: a table for each of the config's files of events.
        keep: A column of the table to carry into the plan. May be repeated. In Python, a list.
        dry_run: Show what would be planned, and neither change the ledger nor make one.
        customer: The column of ids, where it is not the model's.
        encoding: The encoding of a file of customers.
        decimal: "point" or "comma", where that file leaves it in doubt.
        cluster: A Dask scheduler's address, or "local" for this machine's cores.
        out_table: In place of `out`: the name of a table in `database`.
        database: The URL of the database for .sql files and `out_table`.
    """
    locator = as_locator(database, config, folder := as_path(model, "model"))
    table, history = as_table(customers, "customers", locator), as_tables(events, "events", locator)
    if path := as_destination(out, out_table, locator):
        check_destination(path, may_replace, [table, *(history or ()), file_of(as_ledger(ledger))])
    reading = as_reading(encoding=encoding, decimal=decimal)
    with Decider(
        folder,
        as_ledger(ledger),
        config,
        customer_column=customer,
        database=database,
        dry_run=dry_run,
    ) as decider:
        made, frame = written_or_kept(
            path,
            lambda to: decider.plan_into(to, table, at, history, reading, cluster, keep or ()),
            table,
        )
    rows = made.actions.total()
    headline = f"Planned {counted(rows, 'decision')}{into(path)}"
    if dry_run:
        headline += " This was a dry run: the ledger has none of them, so do not send it."
    counts = dict(made.actions.most_common()), dict(made.pathways.most_common())
    return SendList(
        path,
        rows,
        made.notes,
        headline,
        frame,
        *counts,
        made.budgets,
        made.horizon,
        made.verdict,
    )


@dataclass(frozen=True, repr=False)
class Cancellation(Result):
    """What `cancel` took back.

    Attributes:
        decisions: How many decisions were cancelled.
        outcomes: How many outcomes named them. They are kept, by customer and time.
        withheld: With `unsent`: how many sends will now never be handed over.
    """

    decisions: int
    outcomes: int
    withheld: int

    def _notes(self) -> Iterator[str]:
        if self.outcomes:
            kept = counted(self.outcomes, "outcome")
            yield f"Kept, by customer and time: {kept} that named them."

    def _parts(self) -> Iterator[Part]:
        cancelled = f"Cancelled {counted(self.decisions, 'decision')}."
        yield cancelled if self.decisions else f"Withheld {counted(self.withheld, 'send')}."
        yield from self._note_lines()


@command
def cancel(ledger: PathLike, at: Moment, *, unsent: bool = False) -> Cancellation:
    """Take back a plan that was never sent. It counts nowhere, and can be planned again.

    Args:
        ledger: The ledger: a file's path, or a postgresql:// URL.
        at: The plan's own `at`.
        unsent: For a plan that `send` began: keep it, and withhold what was not handed over.
    """
    with Ledger(as_ledger(ledger), create=False) as opened:
        return Cancellation(*opened.cancel(moment_for(opened.last_config(), at), unsent))


@dataclass(frozen=True, repr=False)
class Approval(Result):
    """What a ledger now accepts.

    Attributes:
        ledger: The ledger's name, with no password.
        model: The model folder.
        approved: The changes that would have been refused, in words.
    """

    ledger: str
    model: Path
    approved: list[str]

    def _notes(self) -> Iterator[str]:
        return (f"Approved: {each}" for each in self.approved)

    def _parts(self) -> Iterator[Part]:
        yield f"{self.ledger} now accepts {self.model}, with its rules and lists as they are."
        yield from self._note_lines()


@command
def approve(
    model: PathLike,
    ledger: PathLike,
    *,
    config: ConfigLike | None = None,
    database: str | None = None,
) -> Approval:
    """Confirm what was refused as a likely mistake: fewer rules, a shorter list, another ledger.

    Args:
        model: The model folder.
        ledger: The ledger: a file's path, or a postgresql:// URL.
        config: A config whose `policy` replaces the model's. It may hold that alone.
        database: The URL of the database that .sql files query.
    """
    folder = as_path(model, "model")
    is_ranker = kind_of(folder) == RANKER
    load, with_rules = (Ranker.load, RankerProgramme) if is_ranker else (load_model, Programme)
    watch = Watch[Any](
        folder, config, load, with_rules, as_ledger(ledger), PATIENCE, database, approve=True
    )
    watch.ledger.close()
    return Approval(watch.ledger.name, folder, watch.approved)
