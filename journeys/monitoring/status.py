"""`journeys status`: a programme's health, from its ledger alone."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from journeys.config import DAY, Config, microseconds
from journeys.decisions.encoder import Encoder
from journeys.errors import InputError, counted, listed
from journeys.io.times import Moment
from journeys.maths.intervals import Interval, word_for
from journeys.monitoring.drift import (
    MOST_COMPARED,
    FeatureDrift,
    ResponseDrift,
    feature_drift,
    response_drift,
)
from journeys.monitoring.forecast import (
    DEFAULT_LIFT,
    LiftForecast,
    LiftSize,
    ProfitSpread,
    Standing,
    forecast,
)
from journeys.monitoring.groups import LEVEL_PERIODS, GroupSize, effect_has_levelled, group_sizes
from journeys.monitoring.lifts import Comparison, Measured, covariates_of, send_effect
from journeys.monitoring.matured import Matured, outcome_window
from journeys.monitoring.scan import read_matured
from journeys.monitoring.sums import EXPLORING, METRIC, LedgerSums
from journeys.serving.assignment import HOLDOUT, MODEL, PATHWAYS, USUAL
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
    send_effect: Interval | None = None  # within its own window, over the default action
    forecast: LiftForecast | None = None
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
            return plain(value._asdict()) if isinstance(value, tuple) else value  # type: ignore[attr-defined]

        return {name: plain(value) for name, value in vars(self).items()}


def shown(moment: int) -> str:
    return str(np.datetime64(moment, "us").astype("datetime64[s]")) + "Z"


def read_status(ledger: Ledger, at: Moment, window: str | None, lift: LiftSize) -> Status:
    """`lift` is the one to forecast for."""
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
        matured = read_matured(ledger, moment, length, latest, MOST_COMPARED)
        if latest.learner == "ranker":
            return _of_rankings(assess(matured, moment, configs, {}, [], lift))
        lesson = ledger_log[-1] if ledger_log else {}
        changes = find_changes(matured, latest, lesson)
        status = assess(matured, moment, configs, lesson, changes, lift)
    return with_totals(status, ledger, moment)


def with_totals(status: Status, ledger: Ledger, at: int) -> Status:
    """Adds what the ledger knows beyond its matured decisions."""
    pruned = ledger.pruned_before()
    return replace(
        status, delivery=ledger.delivery(at), since=None if pruned is None else shown(pruned)
    )


def _of_rankings(status: Status) -> Status:
    """Only what holds for whole rankings: the groups and their lift."""
    return replace(
        status,
        not_ready_because=["That is not judged for a ranker: go by the lift."],
        profit_by_action={},
        share_by_action={},
        feature_drift=[],
    )


def find_changes(matured: Matured, config: Config, lesson: dict[str, Any]) -> list[ResponseDrift]:
    """Those that `learn` has recorded, and any since. A model that has adapted hides an old one."""
    known = [ResponseDrift(*each) for each in lesson.get("response_drift", ())]
    if not len(matured := matured.in_journeys):
        return known
    config = _with_rules_as_features(config, matured)
    encoder = Encoder.fit(config.features, raw := matured.raw(config))
    since = known[-1].moment if known else None
    return known + response_drift(matured, encoder, encoder.read(raw), since)


def _with_rules_as_features(config: Config, matured: Matured) -> Config:
    """Rules sort who gets an action, so a new mix of its takers must not pass for a new response.

    A column that came later is left out, since it would tell the time and hide a real change.
    """
    features = config.features
    recorded = matured.features[matured.period == matured.period.min()].notna().any()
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
    lift: LiftSize | None = None,
) -> Status:
    """`lesson` is what the last `learn` recorded, and `lift` is the one to forecast for."""
    sums, config = matured.sums, list(configs.values())[-1]
    if not sums.decisions:
        return Status(shown(at), 0, matured.waiting, not_ready_because=["No decision has matured."])
    # The programme has had a hand in a pruned ledger's first features, and in a ranking's items.
    are_effects = matured.is_pruned or config.learner == "ranker"
    covariates = None if are_effects else covariates_of(sums, config)
    profit = Comparison(sums, covariates, "profit")
    measured, over_usual = (
        profit.so_far(group) if sums.has_earned("profit", group) else None
        for group in (HOLDOUT, USUAL)
    )
    lately = profit.lately(HOLDOUT, 2 * LEVEL_PERIODS)  # what exploring cost is past
    metrics: dict[int, dict[str, Interval | None]] = {HOLDOUT: {}, USUAL: {}}
    unseen = []
    for name in config.data.metrics:
        is_seen = METRIC + name in sums.cells and sums.cells[METRIC + name].any()
        comparison = Comparison(sums, covariates, METRIC + name) if is_seen else None
        unseen += [] if is_seen else [name]
        for group, found in metrics.items():
            found[name] = None
            if comparison and sums.has_earned(METRIC + name, group):
                found[name] = _lift_of(comparison.so_far(group))
    sizes = list(group_sizes(sums))
    encoder = Encoder.fit(config.features, raw := matured.raw(config))
    obstacles = list(_obstacles(sums, lately, lesson, changes, sizes))
    chosen = sums.by_action[sums.by_action.pathway.isin(EXPLORING)]
    expected = config.drifting_features
    return Status(
        shown(at),
        sums.decisions,
        matured.waiting,
        customers=int((sums.customers.latest >= 0).sum()),
        verdict=word_for(_lift_of(measured)),
        lift=_lift_of(measured),
        lift_over_usual=_lift_of(over_usual),
        metrics=metrics[HOLDOUT],
        metrics_over_usual=metrics[USUAL],
        send_effect=send_effect(sums),
        forecast=_forecast(matured, measured, lift or LiftSize.of(DEFAULT_LIFT)),
        ready=not obstacles,
        not_ready_because=obstacles,
        periods=[shown(start)[:10] for start in sums.starts.tolist()],
        profit_by_group=_mean_profit(sums.by_action, "pathway", sums),
        profit_by_action=_mean_profit(chosen, "action", sums),
        share_by_action=_shares(chosen.groupby(["elapsed", "action"]).decisions.sum(), sums),
        share_by_part={
            part: _shares(sends.set_index(["elapsed", "value"]).sends, sums)
            for part, sends in sums.by_part.groupby("part")
        },
        groups=sizes,
        feature_drift=list(feature_drift(matured, encoder, encoder.read(raw), expected)),
        response_drift=changes,
        serving=lesson.get("serving"),
        held_states=lesson.get("held_states", []),
        notes=list(_notes(matured, unseen, profit.differed_before)),
    )


def _lift_of(measured: Measured | None) -> Interval | None:
    return measured.lift if measured else None


def _forecast(matured: Matured, measured: Measured | None, lift: LiftSize) -> LiftForecast | None:
    sums = matured.sums
    if not measured:
        return None
    mean = float(sums.by_action.profit.sum() / sums.periods_in.sum())
    spread = ProfitSpread.of_looks(mean, measured.spreads, measured.latest.residual)
    sizes = np.bincount(sums.groups[:, sums.latest_split], minlength=len(PATHWAYS))
    steps = np.diff(sums.starts)
    now = Standing(
        sums.splits.policies[sums.latest_split],
        sizes[MODEL],
        sizes[HOLDOUT],
        max(round(float(np.median(steps) if len(steps) else matured.window) / DAY, 1), 1),
        len(sums.periods),
        float(sums.periods_in.mean()),
        measured.latest.uncertainty,
    )
    return forecast(lift, spread, now, "the same customers go on as they have so far")


def _mean_profit(table: pd.DataFrame, by: str, sums: LedgerSums) -> dict[str, list[float | None]]:
    totals = table.groupby(["elapsed", by])[["profit", "decisions"]].sum()
    return _by_period(totals.profit / totals.decisions, sums)


def _shares(counts: pd.Series, sums: LedgerSums) -> dict[str, list[float | None]]:
    return _by_period(counts / counts.groupby("elapsed").transform("sum"), sums)


def _by_period(values: pd.Series, sums: LedgerSums) -> dict[str, list[float | None]]:
    wide = values.unstack().reindex(sums.periods)
    return {
        name: [None if pd.isna(each) else each for each in wide[name].tolist()] for name in wide
    }


def _obstacles(
    sums: LedgerSums,
    lift: Interval | None,
    lesson: dict[str, Any],
    changes: list[ResponseDrift],
    sizes: list[GroupSize],
) -> Iterator[str]:
    if not lift:
        yield "There is no holdout to measure a lift against."
    elif lift.low <= 0:
        yield "In the last six periods, the lift over the holdout was not surely above zero."
    if lift and not effect_has_levelled(sums):
        yield "The lift has not yet levelled off over six periods."
    moves = lesson.get("q_moves", [])
    if "q_moves" not in lesson:
        yield "Nothing has been learned yet."
    elif len(moves) < 2 or max(moves) > LEVEL_Q:
        by = f": they moved by {max(moves):.0%} in a period" if moves else ""
        yield f"The Q values have not levelled off{by}."
    if changes and (sums.starts >= changes[-1].moment).sum() <= _SETTLING:
        yield "Customers' response has just changed."
    if any(size.is_off for size in sizes):
        yield "A group's size is not what was asked, so customers are being lost unevenly."


def _notes(matured: Matured, unseen_metrics: list[str], differed: set[int]) -> Iterator[str]:
    for group in sorted(differed):
        yield (
            f"The {PATHWAYS[group]} group and the model's already differed at their first "
            "decisions, by more than chance, and the lift includes that difference. Check that the "
            "list is not filtered by group, and that no earlier programme had the same `salt`."
        )
    if unseen_metrics:
        yield f"No outcome has added to {listed(unseen_metrics)}, so no lift is given for that."
    if overdue := matured.unrecorded.overdue:
        yield (
            f"The last {counted(overdue, 'decision')} have next to no outcome, unlike "
            "those before, so they still wait. Record theirs, as 0 if they really earned nothing."
        )
    if days := [shown(start)[:10] for start in matured.unrecorded.starts]:
        yield (
            f"The periods from {listed(days)} have next to no outcome, so their decisions count "
            "nowhere. Record theirs, as 0 if they really earned nothing."
        )
    if matured.stray:
        yield f"In no decision's window, and so not counted: {counted(matured.stray, 'outcome')}."
    if returned := int(matured.sums.customers.returned.sum()):
        yield (
            "Made after the customer had ended, and so taken to start a new journey: "
            f"{counted(returned, 'decision')}."
        )
    table = matured.sums.by_action
    paid, held = table.paid, table.pathway == "holdout"
    if not matured.sums.has_earned("profit", HOLDOUT):
        where = " in the model's group or the holdout" if paid.any() else ""
        yield f"No decision has earned anything{where}, so no lift is given. Are outcomes recorded?"
    elif (
        not paid[held].any()
        and table.decisions[held].sum() * paid.sum() > 10 * table.decisions.sum()
    ):
        yield "The holdout earned nothing. If its outcomes are not recorded, the lift is false."
