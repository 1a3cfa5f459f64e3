"""Why one customer gets their action."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from journeys.config import Config, Range
from journeys.config.section import Rule
from journeys.decisions.eligibility import passes, read_allowed
from journeys.errors import InputError, counted, listed, quoted
from journeys.io.files import Events
from journeys.io.ids import id_column
from journeys.io.names import Lookup, id_form
from journeys.io.raw_table import RawTable
from journeys.io.times import Moment
from journeys.maths.intervals import Interval
from journeys.model.calibration import forecast_gains
from journeys.model.estimate import choose, with_best_parts
from journeys.model.scorer import Scorer

_SHOWN_FEATURES = 8


@dataclass(frozen=True)
class ActionValue:
    action: str
    value: float | None
    now: float | None  # profit until the next decision
    later: float | None  # the rest, discounted
    excluded_by: list[str]
    gain: Interval | None = None  # over the default action, for held-out customers who were alike


@dataclass(frozen=True)
class PartValue:
    """Of the chosen action."""

    part: str
    value: str
    chosen: bool
    margin: float | None  # what it would add, in the chosen value's place
    excluded_by: list[str]


@dataclass(frozen=True)
class Influence:
    feature: str
    value: str
    margin: float  # what it adds to the action's lead over the runner-up, beside a typical value
    otherwise: str | None  # the action with a typical value, where that is another


@dataclass(frozen=True)
class Explanation:
    action: str
    cautious: bool
    runner_up: str | None
    options: list[ActionValue]
    influences: list[Influence]
    gain_horizon: int | None = None  # the decisions that the options' gains are summed over
    parts: list[PartValue] = field(default_factory=list)


def one_row(scorer: Scorer, raw: RawTable, customer: str | None, row: int | None) -> RawTable:
    """By the customer's id, or by position from 1."""
    chosen = np.ones(raw.rows, bool)
    if customer is not None:
        if not (column := id_column(raw, scorer.ids)):
            raise InputError(f"{raw.source} has no column of customers' ids. Use --row N.")
        ids = raw.ids(column)
        code = Lookup(list(ids.categories)).find(id_form(customer))
        chosen &= ids.codes == code
    if row is not None:
        chosen &= np.arange(raw.rows) == row - 1
    if chosen.sum() != 1:
        whose = "" if customer is None else f" for {quoted(customer)}"
        at = "" if row is None else f" at position {row}"
        raise InputError(
            f"{raw.source} has {counted(chosen.sum(), 'row')}{whose}{at}. Pick one, with "
            "--id ID or --row N."
        )
    return raw.take(chosen)


def explain(
    scorer: Scorer, raw: RawTable, events: Events | None = None, at: Moment | None = None
) -> Explanation:
    """`raw` has one row."""
    raw, have_ended = scorer.with_history(raw, events, at)
    model, names, ended = scorer.model, scorer.actions, bool(have_ended[0])
    values, allowed = scorer.read(raw)
    allowed &= not ended
    inputs, owners = model.encoder.encode(values), model.encoder.owners
    # The first row is the customer; in each other, one feature is typical, which encodes as 0.
    variants = np.tile(inputs, (1 + len(model.encoder.codes), 1))
    variants[1 + owners, np.arange(len(owners))] = 0
    catalogue, allowed = scorer.catalogue, allowed.repeat(len(variants), 0)
    estimate, best = with_best_parts(model.estimator.estimate(variants), allowed, catalogue)
    choice = choose(estimate, allowed[:, : len(names)], catalogue.default)
    profit = catalogue.total(model.in_profit.estimator.estimate(variants).q, best)
    q, (shown, action, cautious) = choice.q, choice.showing(profit)
    soon = catalogue.total(model.short_sighted.estimate(inputs).q, best[:1])
    value, now = model.bounded(shown[0]), model.bounded(soon[0])
    calibration = model.calibration
    forecasts = forecast_gains(estimate, model.config.default_index)[0]
    horizon = int(calibration.horizon[0]) if calibration else None

    options = []
    for position, name in enumerate(names):
        reasons = ["the customer's journey has ended"] * ended
        reasons += _exclusions(model.config.actions[name].eligible, raw, model.config)
        if (column := model.config.data.allowed) in raw.columns and not read_allowed(
            raw, model.config
        )[0, position]:
            reasons.append(f"the column {column} does not list it")
        if np.isnan(value[position]):
            reasons = reasons or ["the log holds nothing to value it by"]
            options.append(ActionValue(name, None, None, None, reasons))
        else:
            one = np.array([position])
            gain = calibration.gain(one, forecasts[one], np.ones(1)) if calibration else None
            parts = value[position], now[position], value[position] - now[position]
            options.append(ActionValue(name, *parts, reasons, gain))

    by_part = list(_part_values(scorer, raw, inputs, action[0], best[0]))
    rivals = np.where(np.arange(len(names)) == action[0], np.nan, q[0])
    if np.isnan(rivals).all():
        return Explanation(
            names[action[0]], bool(cautious[0] and not ended), None, options, [], horizon, by_part
        )
    runner_up = int(np.nanargmax(rivals))
    lead = np.nan_to_num(q[:, action[0]] - q[:, runner_up])
    influences = [
        Influence(
            code.name,
            raw.texts(code.name)[0],
            float(lead[0] - lead[row]),
            None if action[row] == action[0] else names[action[row]],
        )
        for row, code in enumerate(model.encoder.codes, 1)
        if not np.isclose(lead[0], lead[row], rtol=1e-6, atol=0) or action[row] != action[0]
    ]
    influences.sort(key=lambda each: (each.otherwise is None, -abs(each.margin)))
    return Explanation(
        names[action[0]],
        bool(cautious[0]),
        names[runner_up],
        options,
        influences[:_SHOWN_FEATURES],
        horizon,
        by_part,
    )


def _part_values(
    scorer: Scorer, raw: RawTable, inputs: np.ndarray, action: int, best: np.ndarray
) -> Iterator[PartValue]:
    """`best` holds every action's best options."""
    catalogue, q = scorer.catalogue, scorer.model.estimator.estimate(inputs).q[0]
    for number in np.flatnonzero((catalogue.part_owner == action) & (best >= 0)):
        columns = catalogue.parts[number].columns
        for option in range(columns.start, columns.stop):
            reasons = list(
                _exclusions(catalogue.settings[option].eligible, raw, scorer.model.config)
            )
            swapped = np.where(np.arange(len(best)) == number, option, best)[None]
            taken = np.array([action])
            if catalogue.variant_of(taken, catalogue.only(taken, swapped))[0] < 0:
                reasons.append("it is forbidden beside the other parts")
            margin = float(q[option] - q[best[number]])
            _, part, value = catalogue.keys[option]
            is_chosen = bool(option == best[number])
            yield PartValue(part, value, is_chosen, None if np.isnan(margin) else margin, reasons)


def _exclusions(conditions: dict[str, Rule], raw: RawTable, config: Config) -> Iterator[str]:
    for column, rule in conditions.items():
        if passes(raw, column, rule, config)[0]:
            continue
        if isinstance(rule, Range):
            bounds = {"at least": rule.min, "at most": rule.max}
            need = " and ".join(
                f"{side} {at:,.12g}" for side, at in bounds.items() if at is not None
            )
        else:
            need = f"one of {listed(rule)}"
        has = raw.texts(column)[0]
        yield f"{column} must be {need}, and is {quoted(has) if has else 'blank'}"
