"""`evaluate` and `promote`, which judge a model."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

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
from journeys.config.source import ConfigLike, as_source
from journeys.errors import InputError, amount, listed
from journeys.evaluation.evaluate import Question, evaluate as evaluate_folder
from journeys.evaluation.metric_lifts import broken
from journeys.evaluation.promote import LIVE, promote as promote_folder, roll_back
from journeys.evaluation.verdict import Side, Verdict
from journeys.evaluation.verdict_text import ESTIMATORS, as_record
from journeys.maths.intervals import Interval


@dataclass(frozen=True, repr=False)
class Evaluation(Result, Verdict):
    """One policy against another. `to_frame()` has a row for each estimator.

    Attributes:
        verdict: "better", "worse", "inconclusive" or "not_identifiable".
        lift: The gain in discounted profit a customer, as `estimate`, and `low` and `high` for its
            95% interval. None where it is withheld.
        metrics: For each of `data.metrics`, its lift in the same form, with no discount.
        guardrails: For each, its bounds, the `ratio` to what the log's policy gets, a `verdict` of
            "kept", "broken" or "inconclusive", and the model's `price_per_unit`.
        price: The profit a customer that the model gives up for its guardrails, with its interval.
        horizon: The number of decisions that the lift is summed over.
        withheld: Why there is no lift: "copy", "unsupported", "impossible" or "forgetful".
        randomised: Whether the log's actions are known to have been drawn at random.
        headline: The estimator that gave the lift.
        segments: With `by`, each `segment`'s `share` of journeys, `lift` and `verdict`.
        in_words: The verdict and its reasons.
        notes: What was left out, and what weakens the verdict.
    """

    in_words: str = ""

    @classmethod
    def of(cls, record: dict[str, Any]) -> Self:
        """From what `as_record` gives."""
        kinds = {"lift": Interval, "policy": Side, "against": Side}
        typed = {key: record[key] and kinds[key](**record[key]) for key in kinds}
        lifts = record.get("metrics", {}).items()
        typed["metrics"] = {name: each and Interval(**each) for name, each in lifts}
        return cls(**record | typed)

    def to_frame(self) -> pd.DataFrame:
        names = pd.Index(self.estimators, name="estimator")
        rows = [list(each.values()) for each in self.estimators.values()]
        frame = pd.DataFrame(rows, names, ["value", "lift", "low", "high"], float)
        return frame.assign(headline=names == self.headline)

    def _chart(self) -> BarChart:
        if not self.lift:
            return BarChart("", [])
        title = f"{'Lift' if self.randomised else 'Apparent lift'}, with its 95% interval"
        return BarChart(title, [Bar(f"over {self.against.name}", *self.lift)])

    def _parts(self) -> Iterator[Part]:
        yield self.in_words
        yield self._chart()
        if self.segments:
            rows = [
                [
                    each["segment"],
                    f"{each['share']:.0%}",
                    *(
                        [amount(end, "+") for end in each["lift"].values()]
                        if each["lift"]
                        else [""] * 3
                    ),
                    each["verdict"].replace("_", " "),
                ]
                for each in self.segments
            ]
            yield f"By {self.by}, as it was at each journey's start:"
            yield Grid([str(self.by), "Share", "Lift", "Low", "High", "Verdict"], rows, words=1)
        if self.estimators:
            rows = [
                [title, *map(amount, self.estimators[key].values()), "<" * (key == self.headline)]
                for key, title in ESTIMATORS.items()
            ]
            yield Grid(["Estimator", "Value", "Lift", "Low", "High", ""], rows)
            yield (
                "The marked one gives the verdict. One with no interval cannot be trusted alone "
                "here."
            )
        if self.policy:  # a run that kept no customer aside has none
            rows = [
                [
                    side.name,
                    f"{side.effective_decisions:,.0f}",
                    ", ".join(f"{weight:.3g}" for weight in side.largest_weights[:3]),
                    f"{side.unsupported_share:.1%}",
                ]
                for side in (self.policy, self.against)
            ]
            yield Grid(["", "Effective decisions", "Largest weights", "Unsupported"], rows)


@command
def evaluate(
    model: PathLike,
    log: TableLike | ConfigLike,
    against: PathLike | None = None,
    policy: str | None = None,
    horizon: int | None = None,
    *,
    by: str | None = None,
    rules: bool = False,
    config: ConfigLike | None = None,
    events: TablesLike | None = None,
    customers: TableLike | None = None,
    database: str | None = None,
) -> Evaluation:
    """Estimate the lift over another policy, on decisions that the model did not learn from.

    Args:
        model: The model folder.
        log: A decision table, or a config whose `data` describes one or an event log.
        against: An action, "random" or another model's folder. By default the log's policy.
        policy: An action or "random", to judge in the model's place.
        horizon: How many decisions to count. By default as many as the longest journey has.
        by: A feature. Each of its values or bands at a journey's start gets its own lift.
        rules: Apply the caps, cool-downs and budgets of the model's config.
        config: Apply those of this config instead. It may hold the policy section alone.
        events: In Python, with a config as `log`: a table or a list in place of `data.events`.
        customers: In Python, with a config as `log`: a table in place of `data.customers`.
        database: The URL of the database that .sql files query.
    """
    question = Question(
        Path(against) if isinstance(against, os.PathLike) else as_name(against),
        as_name(policy),
        None if horizon is None else whole_number(horizon, "horizon"),
        as_name(by),
        bool(rules) if config is None else as_source(config),
    )
    folder = as_path(model, "model")
    verdict = evaluate_folder(folder, as_log(log, events, customers, database, folder), question)
    return Evaluation.of(as_record(verdict))


@dataclass(frozen=True, repr=False)
class Promotion(Result):
    """What `promote` did.

    Attributes:
        event: "promoted", "forced", "rolled_back" or "refused".
        promoted: Whether the live model changed.
        live: The live model's folder.
        version: The model's version, or after a rollback the one that is live again.
        verdict: As `Evaluation.to_dict()` gives it, or None where the model was not judged.
    """

    event: str
    promoted: bool
    live: Path
    version: str
    verdict: dict[str, Any] | None

    def _notes(self) -> list[str]:
        return self.verdict["notes"] if self.verdict else []

    def _is_negative(self) -> bool:
        return not self.promoted

    def _parts(self) -> Iterator[Part]:
        if self.event == "rolled_back":
            yield f"Rolled back: {self.live} is version {self.version} again."
            return
        yield self.verdict["in_words"] if self.verdict else "The model has not been judged."
        if self.promoted:
            yield f"{self.event.capitalize()}: {self.live} is now version {self.version}."
        elif names := broken(self.verdict and self.verdict.get("guardrails")):
            yield f"Not promoted: it breaks the guardrail on {listed(names)}. To overrule, --force."
        else:
            yield (
                "Not promoted: it is not shown to be better. Give a LOG that shows it, or --force."
            )


@command
def promote(
    model: PathLike | None = None,
    log: TableLike | ConfigLike | None = None,
    *,
    models: PathLike = "models",
    force: bool = False,
    rollback: bool = False,
    reason: str = "",
    database: str | None = None,
) -> Promotion:
    """Make a model the live one if it is surely better. A refusal is a result, and no error.

    Args:
        model: The model folder.
        log: A decision table or a config, as for `evaluate`. Needed once a model is live.
        models: The folder that holds `live`.
        force: Promote whatever the verdict. This is recorded.
        rollback: Undo the last promotion, in place of promoting a model.
        reason: A remark for the record.
        database: The URL of the database that .sql files query.
    """
    folder = as_path(models, "models")
    if rollback == (model is not None):
        raise InputError("Give either a model to promote, or --rollback.")
    if model is None:
        promoted, entry = True, roll_back(folder, reason)
    else:
        candidate = as_path(model, "model")
        given = None if log is None else as_log(log, database=database, model=candidate)
        promoted, entry = promote_folder(candidate, given, folder, force, reason)
    event = entry["event"] if promoted else "refused"
    return Promotion(event, promoted, folder / LIVE, entry["version"], entry.get("verdict"))
