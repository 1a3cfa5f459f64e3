"""`report` and `explain`, which show what a model does."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

import pandas as pd

from journeys.api.arguments import (
    PathLike,
    TableLike,
    TablesLike,
    as_events,
    as_log,
    as_path,
    as_reading,
    as_table,
    whole_number,
)
from journeys.api.display import Bar, BarChart, Grid, Part
from journeys.api.result import Result, command, plain
from journeys.config.file import write_text
from journeys.config.source import ConfigLike
from journeys.errors import InputError, amount, over
from journeys.io.files import read_raw_table
from journeys.io.locator import Locator
from journeys.io.times import Moment
from journeys.model.scorer import Scorer
from journeys.reporting.explain import Explanation, explain as explain_row, one_row


@dataclass(frozen=True, repr=False)
class Report(Result):
    """One HTML page, which a notebook shows whole.

    Attributes:
        path: The file, or None where no `out` was given.
        html: The page.
    """

    path: Path | None
    html: str

    def to_dict(self) -> dict[str, Any]:
        return {"path": plain(self.path)}

    def _parts(self) -> Iterator[Part]:
        yield f"The report is in {self.path}." if self.path else "The report is in `html`."

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles out of the notebook, and its sandbox runs no script.
        return (
            f'<div><iframe sandbox title="The report" srcdoc="{escape(self.html)}" '
            'style="width:100%;height:48em;border:0"></iframe></div>'
        )


@command
def report(
    model: PathLike,
    log: TableLike | ConfigLike | None = None,
    out: PathLike | None = None,
    *,
    database: str | None = None,
) -> Report:
    """Make one HTML page on what a model does, and what that is worth.

    Args:
        model: The model folder.
        log: A decision table or a config, as for `evaluate`. Without one, the page is the one that
            training wrote.
        out: An .html file to write.
        database: The URL of the database that .sql files query.
    """
    from journeys.reporting.page import page_for

    path = None if out is None else as_path(out, "out")
    if path and (path.suffix.lower() not in (".html", ".htm") or path.is_dir()):
        raise InputError(f"{path}: --out takes a file that ends in .html.")
    folder = as_path(model, "model")
    page = page_for(folder, None if log is None else as_log(log, database=database, model=folder))
    if path:
        write_text(path, page)
    return Report(path, page)


class ExplainedAction(Result, Explanation):
    """Why one customer gets their action. `to_frame()` has a row for each action.

    Attributes:
        action: The chosen action.
        cautious: Whether uncertainty about another action changed the choice.
        runner_up: The next best action.
        options: For each `action`, the model's `value`, split into `now` and `later`, the rules
            that it is `excluded_by`, and the `gain` that like held-out customers had from it.
        parts: For each `value` of each `part` of the chosen action, whether it is `chosen`, the
            `margin` that it would add in the chosen one's place, and what it is `excluded_by`.
        influences: For each `feature` that matters, its `value`, the `margin` that it adds to the
            lead over the runner-up, and the action that a typical value would `otherwise` give.
    """

    def to_frame(self) -> pd.DataFrame:
        ends = ["gain", "gain_low", "gain_high"]
        rows = (vars(o) | dict(zip(ends, o.gain or [None] * 3, strict=True)) for o in self.options)
        return pd.DataFrame(rows).astype(dict.fromkeys(["value", "now", "later", *ends], float))

    def _parts(self) -> Iterator[Part]:
        caution = " The evidence for any other is too weak to leave what the log did."
        chosen = ", ".join(f"{each.part} {each.value!r}" for each in self.parts if each.chosen)
        chosen = chosen and f", with {chosen}"
        yield f"The action is {self.action!r}{chosen}.{caution * self.cautious}"
        options = sorted(self.options, key=lambda o: (o.value is None, -(o.value or 0)))
        if horizon := self.gain_horizon:
            yield (
                f"What each action added over the default, {over(horizon)}, for held-out customers "
                "whom the model rated alike (95% intervals):"
            )
            rows = [[o.action, *(amount(end, "+") for end in o.gain)] for o in options if o.gain]
            yield Grid(["Action", "Gain", "Low", "High"], rows)
        else:
            yield (
                "No gain is quoted, since no held-out customers of a randomised log have checked "
                "it."
            )
        yield "The model's own estimates, which are no measurements:"
        yield BarChart("Estimated value", [Bar(o.action, o.value) for o in options])
        rows = [
            [o.action, *map(amount, (o.value, o.now, o.later)), "; ".join(o.excluded_by)]
            for o in options
        ]
        yield Grid(["Action", "Value", "Now", "Later", "Excluded because"], rows, words=1)
        if self.parts:
            yield "What another value of a part would add, in the chosen one's place:"
            rows = [
                [
                    p.part,
                    p.value,
                    "chosen" if p.chosen else amount(p.margin, "+"),
                    "; ".join(p.excluded_by),
                ]
                for p in self.parts
            ]
            yield Grid(["Part", "Value", "Adds", "Excluded because"], rows, words=1)
        if self.influences:
            yield f"What each feature adds to its estimated lead over {self.runner_up!r}:"
            rows = [
                [i.feature, i.value or "blank", amount(i.margin, "+"), i.otherwise or ""]
                for i in self.influences
            ]
            yield Grid(["Feature", "Value", "Adds", "With a typical value"], rows, words=1)


@command
def explain(
    scorer: Scorer | PathLike,
    record: Mapping[str, object] | TableLike,
    events: TablesLike | None = None,
    at: Moment | None = None,
    *,
    id: object = None,
    row: int | None = None,
    encoding: str = "utf-8",
    decimal: str | None = None,
    database: str | None = None,
) -> ExplainedAction:
    """Say why one customer gets their action.

    Args:
        scorer: The model folder. In Python, also a `Scorer`.
        record: A table of customers. In Python, also one customer's features as a dict or a Series.
        events: Events to compute history from: a table for each of the config's files of events.
        at: The time that history is computed as of.
        id: The customer to pick from a table.
        row: Or their row in it, counted from 1.
        encoding: The encoding of a file of customers.
        decimal: "point" or "comma", where that file leaves it in doubt.
        database: The URL of the database that .sql files query.
    """
    if not isinstance(scorer, Scorer):
        scorer = Scorer.load(as_path(scorer, "scorer"))
    locator = Locator(database, stored=scorer.model.config.data.database)
    history = as_events(events, scorer.model.config, locator)
    if isinstance(record, Mapping | pd.Series):
        raw = scorer.as_raw_table(dict(record), history, at)
    else:
        table = as_table(record, "record", locator)
        reading = as_reading(encoding=encoding, decimal=decimal)
        raw = read_raw_table(table, scorer.column_spec(history, at), reading, keep_empty=True)
    row = None if row is None else whole_number(row, "row")
    raw = one_row(scorer, raw, None if id is None else str(id), row)
    return ExplainedAction(**vars(explain_row(scorer, raw, history, at)))
