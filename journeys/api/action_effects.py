"""`effects`."""

from collections.abc import Iterator
from itertools import groupby
from operator import attrgetter

import pandas as pd

from journeys.api.arguments import TableLike, TablesLike, as_config, as_name, whole_number
from journeys.api.display import Bar, BarChart, Grid, Part
from journeys.api.result import Result, command
from journeys.config.source import ConfigLike
from journeys.errors import amount, over, quoted
from journeys.evaluation.effects import Effect, Effects, PartEffect, effects as estimate_effects


class ActionEffects(Result, Effects):
    """What each action adds over the default one. `to_frame()` has a row for each effect.

    Attributes:
        effects: Each has an `action`, a `metric`, a `segment` (None for everyone), an `estimate`
            with its 95% interval `low` to `high`, the `decisions` that took the action, and the
            `share` of the segment in which the log tried both actions.
        parts: Likewise for each `value` of each `part`, `over` that part's first value.
        runs: For each action with a `duration`, how many decisions its figures cover.
        randomised: If False, these are differences between customers, and prove no effect.
        notes: What was left out, and what weakens the estimates.
    """

    def to_frame(self) -> pd.DataFrame:
        columns = list((PartEffect if self.parts else Effect).__dataclass_fields__)
        frame = pd.DataFrame(map(vars, [*self.effects, *self.parts]), columns=columns)
        return frame.astype(dict.fromkeys(["estimate", "low", "high"], float))

    def _label(self, effect: Effect) -> str:
        name = effect.action
        if isinstance(effect, PartEffect):
            name += f": {effect.part} {effect.value}, over {effect.over}"
        return name + ("" if effect.segment is None else f", {self.by} {effect.segment}")

    def _tables(self, metric: str, effects: list[Effect]) -> Iterator[Part]:
        bars = [Bar(self._label(e), e.estimate, e.low, e.high) for e in effects]
        yield BarChart(f"{'Effect on' if self.randomised else 'Difference in'} {metric}", bars)
        rows = [
            [
                bar.label,
                *(amount(end, "+") for end in bar[1:]),
                f"{e.decisions:,}",
                f"{e.share:.0%}",
            ]
            for bar, e in zip(bars, effects, strict=True)
        ]
        yield Grid(["Action", "Adds", "Low", "High", "Decisions", "Covers"], rows)

    def _parts(self) -> Iterator[Part]:
        if self.randomised:
            opening = f"The profit that each action adds over {self.default_action!r},"
        else:
            yield (
                "Nobody randomised this log, so these differences may come of whom each action "
                "went to, and prove no effect."
            )
            opening = f"How much more profit followed each action than {self.default_action!r},"
        span = over(self.horizon) + ", or for as long as it runs" * bool(self.runs)
        yield f"{opening}\nafter costs and {span}, with 95% intervals:"
        for metric, effects in groupby(self.effects, attrgetter("metric")):
            if metric != "profit":
                yield f"The same for {quoted(metric)}:"
            yield from self._tables(
                metric, [*effects, *(e for e in self.parts if e.metric == metric)]
            )
        if any(
            each.estimate is None or each.share < 0.995 for each in (*self.effects, *self.parts)
        ):
            yield (
                "A figure covers the decisions for which the log tried both actions on similar "
                "customers on the same date. It is blank where those are too few."
            )
        yield from self._note_lines()


@command
def effects(
    config: ConfigLike,
    by: str | None = None,
    horizon: int = 1,
    *,
    decisions: TableLike | None = None,
    events: TablesLike | None = None,
    customers: TableLike | None = None,
    database: str | None = None,
) -> ActionEffects:
    """Estimate what each action adds over the default action. It needs no model.

    Args:
        config: The YAML config. In Python, a path or a dict with the same keys.
        by: A feature, for each of whose values or bands the effects are also given.
        horizon: How many decisions to sum the profit over. Later ones stay as the log made them.
        decisions: In Python, a table in place of `data.decisions`.
        events: In Python, a table in place of `data.events`, or a list with one for each entry.
        customers: In Python, a table in place of `data.customers`.
        database: The URL of the database that .sql files query.
    """
    source = as_config(config, decisions, events, customers, database)
    found = estimate_effects(source, as_name(by), whole_number(horizon, "horizon"))
    return ActionEffects(**vars(found))
