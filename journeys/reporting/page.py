"""One HTML page that needs nothing else: no script, no font, no request."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from threadpoolctl import threadpool_limits

from journeys.errors import InputError, amount, over
from journeys.evaluation import policies, verdict_text as wording
from journeys.evaluation.logs import Candidate, LogSource, fair_sample
from journeys.evaluation.sample import Sample
from journeys.evaluation.verdict import Verdict
from journeys.learners.time_series import TimeSeries
from journeys.maths.intervals import Interval
from journeys.maths.samples import some_rows
from journeys.model.folder import REPORT, Model
from journeys.model.q_table import THIN_CELL
from journeys.monitoring import status_text as status_wording
from journeys.monitoring.status import Status
from journeys.progress import Progress, silent, stepper
from journeys.reporting import policy_summary
from journeys.reporting.charts import COLOURS, GREY, Chart, chart
from journeys.reporting.review import ONE_STEP, main_effects, review
from journeys.reporting.segments import segments, state_names

THIN_ACTION = 100  # decisions
_SHOWN_ROWS = 1_000_000
_HEAT_STATES, _HEAT_ACTIONS = 24, 10


def page_for(folder: Path, log: LogSource | None) -> str:
    """On a log, or else the page that training wrote."""
    candidate = Candidate.load(folder)
    if log is not None:
        with threadpool_limits(1):
            model, read = candidate.model, candidate.read(log)
            sample, notes = fair_sample(read, model.encoder)
            one_step = None
            if (
                model.one_step and (read.fold_choice[:, 0] < 0).all()
            ):  # it has no fold models of its own
                one_step = policies.of_model(model.one_step, sample, ONE_STEP)
            verdicts = review(model, [candidate.policy(read, sample)], one_step, sample, notes)[0]
            return render(model, folder.resolve().name, sample, verdicts)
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
) -> str:
    """With no verdicts, the sample only shows what the model does, and `unjudged` says why.

    A programme's `status` then leads in the verdict's place. The actions' effects come from all
    that was `logged`, where that is more than the sample.
    """
    step, is_all = stepper(progress, "Writing the report", 4), logged is sample
    sample = sample.some_customers(_SHOWN_ROWS)
    logged = sample if is_all or logged is None else logged.some_customers(_SHOWN_ROWS)
    names, policy = list(model.config.actions), policies.of_model(model.estimator, sample)
    step()
    chosen, rows = np.asarray(policy.action), some_rows(len(sample), 20_000)
    mixes = {
        "The log": np.bincount(sample.decisions.action, minlength=len(names)) / len(sample),
        "The model": np.bincount(chosen, minlength=len(names)) / len(sample),
    }
    by_use = np.argsort(-(mixes["The model"] + 0.5 * mixes["The log"]), kind="stable").tolist()
    paths, drivers = {}, policy_summary.drivers(model, sample)
    features = [*(name for name, _ in drivers), *model.config.features.names]
    step()
    if sample.horizon > 1:
        paths["In the log"] = policy_summary.logged_paths(sample)
        paths["Under the model (estimated)"] = policy_summary.model_paths(model, sample, policy)
    step()
    effects = main_effects(logged, next(iter(features), None))
    step()
    return (
        environment()
        .get_template("page.html")
        .render(
            name=name,
            model=model,
            names=names,
            colours=[
                dict(zip(by_use, COLOURS, strict=False)).get(at, GREY) for at in range(len(names))
            ],
            by_use=by_use,
            verdicts=verdicts,
            unjudged=unjudged,
            wording=wording,
            status=status,
            status_wording=status_wording,
            status_charts=_status_charts(status) if status else [],
            all_series=[_series_chart(each, [names[at] for at in by_use]) for each in all_series],
            place=_axis(verdicts),
            mixes=mixes,
            segments=segments(
                model.encoder, sample.decisions.values[rows], chosen[rows], len(names)
            ),
            paths=paths,
            drivers=drivers,
            effects=effects,
            over=over,
            has_one_step=any(each.against.name == ONE_STEP for each in verdicts),
            investments=policy_summary.investments(model, sample),
            heat=_heat_map(model),
            visits=model.table.visits.sum(0),
            thin_cell=THIN_CELL,
            thin_action=THIN_ACTION,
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
    templates.filters |= {"amount": amount, "percent": _percent, "count": "{:,.0f}".format}
    return templates


def _series_chart(measure: TimeSeries, by_use: list[str]) -> Chart:
    """In the page's order, so that an action keeps its colour."""
    series = {name: measure.series[name] for name in by_use if name in measure.series}
    return chart(measure.title, measure.labels, series | measure.series)


def _status_charts(status: Status) -> list[Chart]:
    by_use = sorted(
        status.share_by_action, key=lambda name: -(status.share_by_action[name][-1] or 0)
    )
    titles = {
        "Profit a decision, by group": status.profit_by_group,
        "Each action's share of the model's decisions": {
            name: status.share_by_action[name] for name in by_use
        },
        "Profit a decision, by action (of those who got it)": {
            name: status.profit_by_action[name] for name in by_use
        },
    }
    return [chart(title, status.periods, series) for title, series in titles.items()]


def _percent(share: float) -> str:
    return "<1%" if 0 < share < 0.005 else f"{share:.0%}"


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
