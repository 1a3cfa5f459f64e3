"""`curve`."""

from collections.abc import Iterator, Sequence
from typing import cast

import pandas as pd

from journeys.api.arguments import (
    PathLike,
    TableLike,
    TablesLike,
    as_log,
    as_name,
    as_path,
    whole_number,
)
from journeys.api.display import Bar, BarChart, Grid, Part
from journeys.api.result import Result, command
from journeys.config.source import ConfigLike
from journeys.errors import InputError, amount, listed
from journeys.evaluation.budget_curve import Curve, Unit
from journeys.evaluation.evaluate import curve as estimate_curve
from journeys.evaluation.verdict_text import WHY_WITHHELD
from journeys.maths.intervals import Interval


class BudgetCurve(Result, Curve):
    """Added profit against budget. `to_frame()` has a row for each point.

    Attributes:
        points: From no budget up to no limit. Each has the `budget` that its policy uses for a
            customer over the horizon, not discounted, and its `lift`, both with 95% intervals;
            a `verdict` and `withheld`, as in `evaluate`; and the `min_gain` that gives the policy.
        of: What the budget counts: "spend" or "contacts".
        logged_budget: What the log's policy used.
        horizon: The number of decisions that both are summed over.
        randomised: If False, the lifts are only apparent.
        notes: What was left out, and what weakens the estimates.
    """

    def to_frame(self) -> pd.DataFrame:
        rows = [
            [each.min_gain, *(each.budget or [None] * 3), *(each.lift or [None] * 3)]
            for each in self.points
        ]
        names = ["min_gain", "budget", "budget_low", "budget_high", "lift", "low", "high"]
        frame = pd.DataFrame(rows, columns=names, dtype=float)
        return frame.assign(verdict=[each.verdict for each in self.points])

    def _parts(self) -> Iterator[Part]:
        is_long, unit = self.horizon > 1, self.of.capitalize()
        span = f"a customer over {self.horizon} decisions" if is_long else "a decision"
        which = listed(self.actions) or "all actions but the default"
        what = (
            f"the cost, with any expected redemptions, of {which}"
            if self.of == "spend"
            else f"the sends of {which}"
        )
        if not self.randomised:
            yield "Nobody randomised this log, so these lifts are only apparent, and prove nothing."
        yield (
            f"What the model earns at each budget, {span}, with 95% intervals.\n"
            f"{unit}: {what}{', not discounted' * is_long}. The log's policy used "
            f"{amount(self.logged_budget)}.\n"
            f"Lift: {'discounted ' * is_long}profit after costs, over {self.against}."
        )
        known = [(each.budget, each.lift) for each in self.points if each.budget and each.lift]
        yield BarChart("Lift", [Bar(f"{unit} {amount(b.estimate)}", *lift) for b, lift in known])
        rows = [
            [
                *_cells(each.budget, ""),
                *_cells(each.lift, "+"),
                "" if each.min_gain is None else f"{each.min_gain:g}",
                each.verdict.replace("_", " "),
            ]
            for each in self.points
        ]
        yield Grid([unit, "Interval", "Lift", "Interval", "min_gain", "Verdict"], rows, words=1)
        yield "The last row has no limit, so the model would not use a larger budget."
        for reason in dict.fromkeys(each.withheld for each in self.points):
            if reason:
                yield f"A blank lift is withheld, since {WHY_WITHHELD[reason]}."
        yield from self._note_lines()


def _cells(interval: Interval | None, sign: str) -> list[str]:
    if not interval:
        return ["", ""]
    estimate, low, high = (amount(end, sign) for end in interval)
    return [estimate, f"{low} to {high}"]


@command
def curve(
    model: PathLike,
    log: TableLike | ConfigLike,
    of: str | None = None,
    *,
    action: Sequence[str] | str | None = None,
    against: str | None = None,
    horizon: int | None = None,
    events: TablesLike | None = None,
    customers: TableLike | None = None,
    database: str | None = None,
) -> BudgetCurve:
    """Estimate the model's lift at each budget, on customers that it did not learn from.

    Args:
        model: The model folder.
        log: A decision table or a config, as for `evaluate`. It may be the training log.
        of: What the budget counts: "spend" or "contacts". By default spend, if any.
        action: One that draws on the budget, or several. By default all but the default action.
        against: An action or "random", to measure the lift from. By default the log's policy.
        horizon: How many decisions to count. By default as many as the longest journey has.
        events: In Python, with a config as `log`: a table or a list in place of `data.events`.
        customers: In Python, with a config as `log`: a table in place of `data.customers`.
        database: The URL of the database that .sql files query.
    """
    if of not in (None, "spend", "contacts"):
        raise InputError(f"--of: give spend or contacts, not {of!r}.")
    found = estimate_curve(
        folder := as_path(model, "model"),
        as_log(log, events, customers, database, folder),
        cast(Unit | None, of),
        [action] if isinstance(action, str) else list(action or ()),
        as_name(against),
        None if horizon is None else whole_number(horizon, "horizon"),
    )
    return BudgetCurve(**vars(found))
