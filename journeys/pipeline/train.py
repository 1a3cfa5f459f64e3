"""`journeys train`: a config in; both phases and a verdict; a model folder out."""

import math
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from journeys.config import Config, load_config
from journeys.config.source import ConfigSource, InMemoryConfig
from journeys.decisions.fingerprints import TrainingIndex
from journeys.errors import errors_in
from journeys.evaluation.held_out import HeldOut
from journeys.evaluation.logs import as_drawn
from journeys.evaluation.metric_lifts import standing, with_prices
from journeys.evaluation.sample import Sample
from journeys.evaluation.verdict import SIMULATED, Verdict
from journeys.evaluation.verdict_text import as_record
from journeys.events.log import load_log
from journeys.learners.dqn.trainer import pick_accelerator
from journeys.learners.table.fit_table import table_model
from journeys.learners.tensorboard import TensorBoardLogger
from journeys.learners.time_series import TimeSeries
from journeys.learners.workspace import workspace_for
from journeys.maths.intervals import Interval, word_for
from journeys.model.folder import REPORT, publish, save_model
from journeys.model.origin import refuse_learned
from journeys.model.trained import Model
from journeys.pipeline.action_series import action_time_series
from journeys.pipeline.cross_fitting import fitting_fold_models
from journeys.pipeline.experience import (
    LEAST_TO_SPLIT,
    READING,
    READING_STEPS,
    Observed,
    fresh_log,
    from_log,
    from_world,
    usual_rates,
)
from journeys.pipeline.guarding.refitted import guarded_table
from journeys.pipeline.guarding.unmet import refuse_impossible, refuse_unmeasured
from journeys.pipeline.phases import reproducibly, with_learner
from journeys.pipeline.ranker.train_ranker import RankerSummary, train_ranker
from journeys.pipeline.summary import TRIAL_CUSTOMERS, Summary, as_table, summarise
from journeys.progress import Progress, silent, stepper
from journeys.reporting.page import render
from journeys.reporting.review import ONE_STEP, main_curve, review
from journeys.worlds.catalogue import find_world, with_world
from journeys.worlds.world import World

_TABLE_SERVES = (
    "The DQN did surely worse than the table, so the table makes the choices. If the config sets "
    "anything under `dqn`, try without it."
)


class _Judged(NamedTuple):
    summary: Summary
    page: str
    training_index: TrainingIndex
    is_beaten: bool  # surely, by the run's own table


def train(
    path: ConfigSource,
    out: str | Path | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> Summary | RankerSummary:
    """Writes the model to `out`, by default under `models/`. An interrupted run resumes."""
    config, world = _load(path)
    folder = Path(out) if out else _default_folder(path)
    refuse_learned(folder)
    if config.learner == "ranker":
        return train_ranker(config, path, folder, seed, progress)
    rng = np.random.default_rng(seed)
    with workspace_for(folder.resolve()) as workspace, reproducibly(seed):
        with TensorBoardLogger(workspace.logs("table"), list(config.actions)) as tb_logger:
            if world:
                experience = from_world(world, config, path.parent, rng, tb_logger, progress)
            else:
                progress(READING, 0, READING_STEPS)
                experience = from_log(load_log(config, path), rng, progress)
            config, observed = experience.config, experience.without_buffer()
            refuse_unmeasured(observed)
            with fitting_fold_models(observed, seed, workspace, progress) as workers:
                report, buffer = workers.progress, experience.buffer
                report("Filling the table", 0, 1)
                table = table_model(buffer, experience.states, config, seed, tb_logger)
                if not world:
                    tb_logger.logged_returns(buffer.returns(config.discount))
                table = guarded_table(table, buffer, usual_rates(world, experience, seed))
                report("Filling the table", 1, 1)
                model, resumed_at = with_learner(table, buffer, workspace, report)
                refuse_impossible(model)
                summary = summarise(model, experience, world, folder, resumed_at)
                of_table = as_table(summary, table, experience)
                del experience, buffer
                fold_models = workers.results()
            all_series = action_time_series(model, observed) if model.bandit else []
            tb_logger.all_series(all_series)
            judge = partial(_judged, observed, world, all_series, progress)
            judged = judge(summary, [each.model for each in fold_models])
            if judged.is_beaten and model.network and not (table.guard and table.guard.unsure):
                summary = _with_caution(of_table, _TABLE_SERVES)
                judged = judge(summary, [each.table for each in fold_models])
            summary, page, training_index, _ = judged
            tb_logger.settings(config, seed, summary.model.metrics)
        save_model(summary.model, workspace.draft, training_index)
        (workspace.draft / REPORT).write_text(page, "utf-8")
        publish(workspace.draft, folder.resolve())
    return summary


def _load(path: ConfigSource) -> tuple[Config, World | None]:
    config = load_config(path)
    with errors_in(path):
        pick_accelerator(config)
        world = find_world(config.data.world, path.parent) if config.data.world else None
    return (with_world(config, world, str(path)) if world else config), world


def _default_folder(source: ConfigSource) -> Path:
    """Many files are called config.yaml, so their folder gives the name."""
    if (name := str(source)) == InMemoryConfig.name:
        return Path("models", "model")
    config_path = Path(name)
    generic = config_path.stem == "config"
    return Path("models", (generic and config_path.resolve().parent.name) or config_path.stem)


def _judged(
    observed: Observed,
    world: World | None,
    all_series: list[TimeSeries],
    progress: Progress,
    summary: Summary,
    fold_models: list[Model],
) -> _Judged:
    """With the verdict from customers that a model did not learn from."""
    model, name = summary.model, summary.folder.resolve().name
    config, encoder, notes = model.config, model.encoder, list(observed.notes)
    logged = fresh_log(world, config, encoder, model.seed) if world else observed.logged
    whole = Sample.of(logged, config, encoder, behaviour=observed.behaviour)
    whole = replace(whole, fitted_behaviour=whole.behaviour)  # once, for all its parts
    if not (world or fold_models) and observed.learned.all():
        why = (
            f"No customer was kept aside, which takes {LEAST_TO_SPLIT} or more and a `keep_aside` "
            "other than 0. Run `journeys evaluate` on later decisions."
        )
        page = render(
            model, name, as_drawn(whole, []), [], why, all_series=all_series, progress=progress
        )
        summary = replace(summary, verdict_text=f"Verdict: inconclusive. {why}")
        return _Judged(summary, page, observed.training_index(), is_beaten=False)

    sample = as_drawn(whole if world or fold_models else whole.take(~observed.learned), notes)
    rows = np.isin(logged.source_row, sample.decisions.source_row)
    step = stepper(progress, "Choosing for the verdict", 4)
    judging = HeldOut(
        model, fold_models, sample, None if observed.half is None else observed.half[rows]
    )
    step()
    calibration = judging.calibration()
    step()
    learners = dict.fromkeys([model.learner, "table"])
    judged = [judging.policy("table" if each == "table" else "estimator") for each in learners]
    step()
    one_step = judging.policy("one_step", ONE_STEP) if model.one_step else None
    step()
    verdicts, others, is_beaten = review(model, judged, one_step, sample, notes, progress)
    if world:
        verdicts[0] = with_prices(_as_tried(verdicts[0], summary, world), model.guard)
        is_beaten = _tried_lift(summary, "table").high < 0
    standings, metrics = dict(summary.standings), dict(model.metrics)
    for learner, verdict in zip(learners, [verdicts[0], *others], strict=True):
        if lift := verdict.lift:
            metrics[f"{learner}_lift"] = lift.estimate
            profit = standings[learner].profit or (lift.estimate, (lift.high - lift.low) / 2)
            standings[learner] = replace(standings[learner], profit=profit)
    record = as_record(verdicts[0])
    model = replace(model, metrics=metrics, verdict=record, calibration=calibration)
    summary = replace(summary, model=model, standings=standings, verdict_text=record["in_words"])
    drawn = sample if world or fold_models else as_drawn(whole, [])
    curve = main_curve(model, sample, verdicts[0], judging.values, is_quick=True)
    page = render(
        model,
        name,
        sample,
        verdicts,
        all_series=all_series,
        logged=drawn,
        progress=progress,
        curve=curve,
    )
    if not fold_models:
        return _Judged(summary, page, observed.training_index(), is_beaten)
    choice = np.full(len(logged), -1, np.int16)  # kept, so that `evaluate` can judge on this log
    choice[rows], instability = np.asarray(judged[0].action), judged[0].instability
    options = None
    if logged.parts:
        options = np.full_like(logged.parts.options, -1)
        options[rows] = judged[0].options
    del whole, sample, drawn, judging, judged, one_step  # hashing a large log needs the room
    index = observed.training_index(choice, instability, options)
    index = replace(index, fold_models=[each.learned_tensors() for each in fold_models])
    return _Judged(summary, page, index, is_beaten)


def _with_caution(summary: Summary, caution: str) -> Summary:
    cautions = [caution, *summary.cautions]
    return replace(summary, cautions=cautions, model=replace(summary.model, notes=tuple(cautions)))


def _tried_lift(summary: Summary, over: str) -> Interval:
    trials = [summary.standings[name].profit for name in (summary.model.learner, over)]
    (ours, our_margin), (theirs, their_margin) = filter(None, trials)
    margin = math.hypot(our_margin, their_margin) + 1e-9 * abs(ours)
    return Interval(ours - theirs, ours - theirs - margin, ours - theirs + margin)


def _as_tried(verdict: Verdict, summary: Summary, world: World) -> Verdict:
    """In a world both policies have been tried, which says more than any log can."""
    lift = _tried_lift(summary, "log")
    usual, _ = summary.standings["log"].profit or (0.0, 0.0)
    ours, theirs = (summary.standings[name].metrics for name in (summary.model.learner, "log"))
    metrics = {
        name: Interval.around(ours[name][0] - total, math.hypot(ours[name][1], error))
        for name, (total, error) in theirs.items()
    }
    return replace(
        verdict,
        verdict=word_for(lift),
        lift=lift,
        horizon=world.steps if summary.model.config.discount else 1,
        policy=replace(verdict.policy, value=usual + lift.estimate),
        against=replace(verdict.against, name="the usual policy", value=usual),
        headline=SIMULATED,
        withheld=None,
        pilot=None,
        randomisation=None,
        one_decision=None,
        shorter=None,
        metrics=dict(metrics),
        metric_baselines={name: total for name, (total, _) in theirs.items()},
        guardrails={
            name: standing(each, metrics[name], theirs[name][0], is_proof=True)
            for name, each in summary.model.config.guardrails.items()
        },
        notes=[f"Each policy was simulated on {TRIAL_CUSTOMERS:,} new customers."],
    )
