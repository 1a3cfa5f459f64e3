"""One HTML page that needs nothing else: no script, no font, no request."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import jinja2
import numpy as np
from threadpoolctl import threadpool_limits

from journeys.errors import InputError, amount, over
from journeys.evaluation import policies, verdict_text as wording
from journeys.evaluation.budget_curve import Curve
from journeys.evaluation.logs import Candidate, LogSource, fair_sample
from journeys.evaluation.metric_lifts import broken
from journeys.evaluation.sample import Sample
from journeys.evaluation.verdict import Verdict
from journeys.learners.time_series import TimeSeries
from journeys.maths.intervals import Interval, word_for
from journeys.model.folder import REPORT
from journeys.model.q_table import THIN_CELL
from journeys.model.trained import Model
from journeys.monitoring import status_text as status_wording
from journeys.monitoring.status import Status
from journeys.progress import Progress, silent, stepper
from journeys.reporting import policy_summary, takeaways
from journeys.reporting.charts import COLOURS, GREY, PALE, Chart, budget_plot, chart
from journeys.reporting.conditions import plain_name
from journeys.reporting.figures import figure, percent, rounded
from journeys.reporting.review import ONE_STEP, main_curve, main_effects, review
from journeys.reporting.segments import state_names

THIN_ACTION = 100  # decisions
_SHOWN_ROWS = 1_000_000
_HEAT_STATES, _HEAT_ACTIONS = 24, 10

Series: TypeAlias = Sequence[float | None]


def page_for(folder: Path, log: LogSource | None) -> str:
    """On a log, or else the page that training wrote."""
    candidate = Candidate.load(folder)
    if log is not None:
        with threadpool_limits(1):
            model, read = candidate.model, candidate.read(log)
            sample, notes = fair_sample(read, model.encoder)
            one_step, has_learned = None, (read.fold_choice[:, 0] >= 0).any()
            if model.one_step and not has_learned:  # it has no fold models of its own
                one_step = policies.of_model(model.one_step, sample, ONE_STEP)
            verdicts = review(model, [candidate.policy(read, sample)], one_step, sample, notes)[0]
            curve = main_curve(model, sample, verdicts[0], partial(candidate.values, read))
            return render(model, folder.resolve().name, sample, verdicts, curve=curve)
    if not (folder / REPORT).is_file():
        raise InputError(f"{folder} has no {REPORT}. Give a LOG to make one from.")
    return (folder / REPORT).read_text("utf-8")


def render(
    model: Model,
    name: str,
    sample: Sample,
    verdicts: Sequence[Verdict],
    unjudged: str = "",
    status: Status | None = None,
    all_series: Sequence[TimeSeries] = (),
    logged: Sample | None = None,
    progress: Progress = silent,
    curve: Curve | None = None,
) -> str:
    """With no verdicts, the sample only shows what the model does, and `unjudged` says why.

    A programme's `status` then leads in the verdict's place. The actions' effects come from all
    that was `logged`, where that is more than the sample.
    """
    step, is_all = stepper(progress, "Writing the report", 3), logged is sample
    whole, catalogue = (logged or sample).decisions, sample.catalogue
    tries = np.bincount(whole.action, minlength=catalogue.width)
    tries += np.bincount(whole.options[whole.options >= 0], minlength=catalogue.width)
    sample = sample.some_customers(_SHOWN_ROWS)
    logged = sample if is_all or logged is None else logged.some_customers(_SHOWN_ROWS)
    choices = policy_summary.choices(model, sample)
    step()
    drivers = policy_summary.drivers(model, sample)
    features = [*(name for name, _ in drivers), *model.config.features.names]
    step()
    effects = main_effects(logged, next(iter(features), None))
    step()
    keys, labels = catalogue.keys, catalogue.labels
    colours = {catalogue.default: PALE}
    for choice in choices:
        colours |= zip([at for at in choice.columns if at not in colours], COLOURS, strict=False)
    order = sorted(choices[0].columns, key=lambda at: at == catalogue.default)
    by_use = {keys[at][0]: labels[at] for at in [*order, *range(catalogue.actions)]}
    return (
        environment()
        .get_template("page.html")
        .render(
            name=name,
            model=model,
            config=model.config,
            labels=labels,
            colours=[colours.get(at, GREY) for at in range(len(keys))],
            catalogue_keys=keys,
            columns={key: at for at, key in enumerate(keys)},
            parts=catalogue.parts,
            verdicts=verdicts,
            unjudged=unjudged,
            status=status,
            status_charts=_status_charts(status, by_use) if status else [],
            all_series=[_series_chart(each, by_use) for each in all_series],
            place=_axis(verdicts),
            choices=choices,
            curve=curve,
            plot=curve and budget_plot(curve, takeaways.CROWD),
            drivers=drivers,
            effects=effects,
            has_one_step=any(each.against.name == ONE_STEP for each in verdicts),
            investments=policy_summary.investments(model, sample),
            heat=_heat_map(model.in_profit),
            tries=tries,
            thin=np.flatnonzero(tries < THIN_ACTION).tolist(),
        )
    )


def environment() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("journeys.reporting", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"amount": amount, "count": "{:,.0f}".format, "plain": plain_name}
    templates.filters |= {"percent": percent, "figure": figure, "rounded": rounded}
    templates.globals |= {
        "wording": wording,
        "status_wording": status_wording,
        "takeaways": takeaways,
    }
    templates.globals |= {
        "Interval": Interval,
        "word_for": word_for,
        "broken": broken,
        "over": over,
    }
    templates.globals |= {"thin_cell": THIN_CELL, "thin_action": THIN_ACTION, "most_values": 12}
    return templates


def _series_chart(measure: TimeSeries, labels: dict[str, str]) -> Chart:
    """In the order of the actions' `labels`, so that each keeps its colour."""
    return chart(measure.title, measure.labels, _labelled(measure.series, labels))


def _labelled(series: Mapping[str, Series], labels: dict[str, str]) -> dict[str, Series]:
    order = [*(name for name in labels if name in series), *series]
    shown = labels if len(set(labels.values())) == len(labels) else {}  # or lines would be lost
    return {shown.get(name, name): series[name] for name in order}


def _status_charts(status: Status, labels: dict[str, str]) -> list[Chart]:
    titles: dict[str, Mapping[str, Series]] = {
        "Profit a decision, by group": status.profit_by_group,
        "Each action's share of the model's decisions": _labelled(status.share_by_action, labels),
        "Profit a decision, by action (of those who got it)": _labelled(
            status.profit_by_action, labels
        ),
    }
    return [chart(title, status.periods, series) for title, series in titles.items()]


def _axis(verdicts: Sequence[Verdict]) -> Callable[[float], float]:
    """From a lift to a position in percent. One wild interval must not flatten the others."""
    lifts = np.array([verdict.lift for verdict in verdicts if verdict.lift] or [Interval(0, -1, 1)])
    reach = 2 * np.median(lifts[:, 2] - lifts[:, 1])
    low = min(0, np.maximum(lifts[:, 1], np.minimum(lifts[:, 0], 0) - reach).min())
    high = max(0, np.minimum(lifts[:, 2], np.maximum(lifts[:, 0], 0) + reach).max())
    return lambda lift: round(float(np.clip(3 + 94 * (lift - low) / (high - low or 1), 0, 100)), 2)


def _heat_map(model: Model) -> dict[str, Any]:
    """The most visited states and actions. Shades compare actions within a state."""
    table = model.table
    states = np.argsort(-table.visits.sum(1), kind="stable")[:_HEAT_STATES]
    actions = np.sort(np.argsort(-table.visits.sum(0), kind="stable")[:_HEAT_ACTIONS])
    states = states[np.argsort(-np.nan_to_num(table.q[states], nan=-np.inf).max(1), kind="stable")]
    q, visits = table.q[np.ix_(states, actions)], table.visits[np.ix_(states, actions)]
    low, high = np.fmin.reduce(q, 1, keepdims=True), np.fmax.reduce(q, 1, keepdims=True)
    shade = np.nan_to_num((q - low) / np.maximum(high - low, 1e-12))
    labels = state_names(model.encoder, table.states.inputs, table.states.centres[states])
    cells = np.stack([q, shade, visits], 2)
    return {
        "actions": actions.tolist(),
        "rows": list(zip(labels, cells.tolist(), strict=True)),
        "thin_share": float((table.visits < THIN_CELL).mean()),
    }
