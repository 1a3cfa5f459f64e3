"""`journeys status`: a programme's health, from its ledger alone."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from journeys.config import Config, microseconds
from journeys.decisions.encoder import Encoder
from journeys.errors import InputError, counted, listed
from journeys.io.times import Moment
from journeys.maths.intervals import Interval, word_for
from journeys.monitoring.drift import FeatureDrift, ResponseDrift, feature_drift, response_drift
from journeys.monitoring.groups import GroupSize, effect_has_levelled, group_sizes, lifts
from journeys.monitoring.matured import Matured, metric_in, outcome_window, read_matured
from journeys.serving.ledger import Ledger
from journeys.serving.ledger.deliveries import Delivery
from journeys.serving.plan import moment_for

LEVEL_Q = 0.05  # the most that Q may move in a period, as a share of its size
_SETTLING = 3  # periods after a change in response


@dataclass(frozen=True)
class Status:
    at: str
    decisions: int  # whose window has closed; nothing else counts
    waiting: int
    customers: int = 0
    verdict: str = "inconclusive"
    lift: Interval | None = None  # profit a customer so far, over the holdout
    lift_over_usual: Interval | None = None
    metrics: dict[str, Interval | None] = field(default_factory=dict)  # each as `lift` is
    metrics_over_usual: dict[str, Interval | None] = field(default_factory=dict)
    ready: bool = False
    not_ready_because: list[str] = field(default_factory=list)
    periods: list[str] = field(default_factory=list)
    profit_by_group: dict[str, list[float | None]] = field(default_factory=dict)  # a decision
    profit_by_action: dict[str, list[float | None]] = field(default_factory=dict)
    share_by_action: dict[str, list[float | None]] = field(default_factory=dict)
    share_by_part: dict[str, dict[str, list[float | None]]] = field(default_factory=dict)
    groups: list[GroupSize] = field(default_factory=list)
    feature_drift: list[FeatureDrift] = field(default_factory=list)
    response_drift: list[ResponseDrift] = field(default_factory=list)
    serving: str | None = None  # what the last `learn` gave
    held_states: list[dict[str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    delivery: Delivery | None = None  # of all sends so far, matured or not
    since: str | None = None  # where the ledger was pruned: when its figures start

    def as_dict(self) -> dict[str, Any]:
        def plain(value: Any) -> Any:
            if isinstance(value, ResponseDrift):
                return value._asdict() | {"moment": shown(value.moment)}
            if isinstance(value, dict):
                return {key: plain(each) for key, each in value.items()}
            if isinstance(value, list):
                return list(map(plain, value))
            return value._asdict() if isinstance(value, tuple) else value  # type: ignore[attr-defined]

        return {name: plain(value) for name, value in vars(self).items()}


def shown(moment: int) -> str:
    return str(np.datetime64(moment, "us").astype("datetime64[s]")) + "Z"


def read_status(ledger: Ledger, at: Moment, window: str | None = None) -> Status:
    configs = ledger.configs()
    latest = list(configs.values())[-1]
    moment, ledger_log = moment_for(latest, at), ledger.lessons()
    ledger_log = [lesson for lesson in ledger_log if lesson["at"] <= moment]
    try:
        length = microseconds(window) if window else None
    except ValueError as error:
        raise InputError(f"--window: {error}.") from None
    length = length or (ledger_log[-1]["window"] if ledger_log else None)
    length = length or outcome_window(latest, "Give --window, such as 7d.")
    with threadpool_limits(1):
        if latest.learner == "ranker":
            return _of_rankings(
                read_matured(ledger, moment, length, rankings=True), moment, configs
            )
        matured = read_matured(ledger, moment, length)
        lesson = ledger_log[-1] if ledger_log else {}
        changes = find_changes(matured, latest, lesson)
        status = assess(matured, moment, configs, lesson, changes)
    return with_totals(status, ledger, moment)


def with_totals(status: Status, ledger: Ledger, at: int) -> Status:
    """Adds what the ledger knows beyond its matured decisions."""
    pruned = ledger.pruned_before()
    return replace(
        status, delivery=ledger.delivery(at), since=None if pruned is None else shown(pruned)
    )


def _of_rankings(matured: Matured, at: int, configs: dict[str, Config]) -> Status:
    """Only what holds for whole rankings: the groups and their lift."""
    return replace(
        assess(matured, at, configs, {}, []),
        not_ready_because=["That is not judged for a ranker: go by the lift."],
        profit_by_action={},
        share_by_action={},
        feature_drift=[],
    )


def find_changes(matured: Matured, config: Config, lesson: dict[str, Any]) -> list[ResponseDrift]:
    """Those that `learn` has recorded, and any since. A model that has adapted hides an old one."""
    known = [ResponseDrift(*each) for each in lesson.get("response_drift", ())]
    if not len(matured):
        return known
    matured = matured.in_journeys
    config = _with_rules_as_features(config, matured)
    encoder = Encoder.fit(config.features, raw := matured.raw(config))
    since = known[-1].moment if known else None
    return known + response_drift(matured, encoder, encoder.read(raw), since)


def _with_rules_as_features(config: Config, matured: Matured) -> Config:
    """Rules sort who gets an action, so a new mix of its takers must not pass for a new response.

    A column that came later is left out, since it would tell the time and hide a real change.
    """
    features, recorded = config.features, matured.features[matured.period == 0].notna().any()
    read = config.state_columns | config.policy.columns
    more = [name for name in read if name not in features.names and recorded.get(name)]
    numbers = [name for name in more if name in config.number_columns]
    wider = {
        "numbers": (*features.numbers, *numbers),
        "categories": (*features.categories, *(name for name in more if name not in numbers)),
    }
    return config.model_copy(update={"features": features.model_copy(update=wider)})


def assess(
    matured: Matured,
    at: int,
    configs: dict[str, Config],
    lesson: dict[str, Any],
    changes: list[ResponseDrift],
) -> Status:
    """`lesson` is what the last `learn` recorded."""
    if not len(matured):
        return Status(shown(at), 0, matured.waiting, not_ready_because=["No decision has matured."])
    rows, config = matured.rows, list(configs.values())[-1]
    policies = {setting: each.policy for setting, each in configs.items()}
    lift = lifts(matured, policies)
    lately = lifts(matured, policies, lately=True)["holdout"]  # what exploring cost is past
    metrics = {name: metric_in(rows, config.data, name) for name in config.data.metrics}
    unseen = [name for name, each in metrics.items() if not each.any()]
    by_metric = {
        name: {} if name in unseen else lifts(matured, policies, metric=each)
        for name, each in metrics.items()
    }
    sizes = list(group_sizes(matured, policies))
    encoder = Encoder.fit(config.features, raw := matured.raw(config))
    obstacles = list(_obstacles(matured, lately, lesson, changes, sizes))
    table = rows.assign(period=matured.period, profit=matured.profit)
    chosen = table[table.pathway.isin(["model", "random"])]
    counts = chosen.groupby(["period", "action"]).size()
    return Status(
        shown(at),
        len(matured),
        matured.waiting,
        customers=rows.who.nunique(),
        verdict=word_for(lift["holdout"] if matured.has_outcomes else None),
        lift=lift["holdout"],
        lift_over_usual=lift["usual"],
        metrics={name: each.get("holdout") for name, each in by_metric.items()},
        metrics_over_usual={name: each.get("usual") for name, each in by_metric.items()},
        ready=not obstacles,
        not_ready_because=obstacles,
        periods=[shown(start)[:10] for start in matured.starts.tolist()],
        profit_by_group=_by_period(table.groupby(["period", "pathway"]).profit.mean(), matured),
        profit_by_action=_by_period(chosen.groupby(["period", "action"]).profit.mean(), matured),
        share_by_action=_by_period(counts / counts.groupby("period").transform("sum"), matured),
        share_by_part=dict(_shares_by_part(chosen, matured)),
        groups=sizes,
        feature_drift=list(feature_drift(matured, encoder, encoder.read(raw))),
        response_drift=changes,
        serving=lesson.get("serving"),
        held_states=lesson.get("held_states", []),
        notes=list(_notes(matured, unseen)),
    )


def _shares_by_part(chosen: pd.DataFrame, matured: Matured) -> Iterator[tuple[str, dict]]:
    """Each value's share of the sends that had its part."""
    for part, values in matured.parts.loc[chosen.index].items():
        if len(counts := values.groupby([chosen.period, values]).size()):
            yield part, _by_period(counts / counts.groupby("period").transform("sum"), matured)


def _by_period(values: pd.Series, matured: Matured) -> dict[str, list[float | None]]:
    wide = values.unstack().reindex(range(len(matured.starts)))
    return {
        name: [None if pd.isna(each) else each for each in wide[name].tolist()] for name in wide
    }


def _obstacles(
    matured: Matured,
    lift: Interval | None,
    lesson: dict[str, Any],
    changes: list[ResponseDrift],
    sizes: list[GroupSize],
) -> Iterator[str]:
    if not lift:
        yield "There is no holdout to measure a lift against."
    elif lift.low <= 0:
        yield "In the last six periods, the lift over the holdout was not surely above zero."
    if lift and not effect_has_levelled(matured):
        yield "The lift has not yet levelled off over six periods."
    moves = lesson.get("q_moves", [])
    if "q_moves" not in lesson:
        yield "Nothing has been learned yet."
    elif len(moves) < 2 or max(moves) > LEVEL_Q:
        by = f": they moved by {max(moves):.0%} in a period" if moves else ""
        yield f"The Q values have not levelled off{by}."
    if changes and (matured.starts >= changes[-1].moment).sum() <= _SETTLING:
        yield "Customers' response has just changed."
    if any(size.is_off for size in sizes):
        yield "A group's size is not what was asked, so customers are being lost unevenly."


def _notes(matured: Matured, unseen_metrics: list[str]) -> Iterator[str]:
    if unseen_metrics:
        yield f"No outcome has added to {listed(unseen_metrics)}, so no lift is given for that."
    if matured.overdue:
        yield (
            f"The last {counted(matured.overdue, 'decision')} have next to no outcome, unlike "
            "those before, so they still wait. Record theirs, as 0 if they really earned nothing."
        )
    if days := [shown(start)[:10] for start in matured.unrecorded]:
        yield (
            f"The periods from {listed(days)} have next to no outcome, so their decisions count "
            "nowhere. Record theirs, as 0 if they really earned nothing."
        )
    if matured.stray:
        yield f"In no decision's window, and so not counted: {counted(matured.stray, 'outcome')}."
    rows = matured.in_journeys.rows
    if returned := int((rows.ended & rows.who.duplicated(keep="last")).sum()):
        yield (
            "Made after the customer had ended, and so taken to start a new journey: "
            f"{counted(returned, 'decision')}."
        )
    paid, held = rows.reward != 0, rows.pathway == "holdout"
    if not paid.any():
        yield "No decision has earned anything, so a lift is only a cost. Are outcomes recorded?"
    elif not paid[held].any() and held.sum() * paid.mean() > 10:
        yield "The holdout earned nothing. If its outcomes are not recorded, the lift is false."
