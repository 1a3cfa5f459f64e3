"""`journeys learn`: the model that follows from a ledger.

It fits afresh to all that the ledger has not forgotten, so a late outcome counts, and a second run
or a run after a kill gives the same model.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from journeys.config import Config, validated
from journeys.config.file import changed_config, with_counted_values
from journeys.config.source import ConfigSource
from journeys.decisions.fingerprints import TrainingIndex
from journeys.decisions.parts import Catalogue
from journeys.errors import InputError
from journeys.evaluation.sample import Sample
from journeys.evaluation.verdict_text import in_words
from journeys.io.times import Moment
from journeys.learners.tensorboard import TensorBoardLogger
from journeys.learners.workspace import Workspace, workspace_for
from journeys.model.folder import REPORT, load_model, load_training_index, publish, save_model
from journeys.model.origin import origin_of
from journeys.model.trained import Model
from journeys.monitoring.matured import Matured, outcome_window
from journeys.monitoring.scan import read_matured
from journeys.monitoring.status import Status, assess, find_changes, with_totals
from journeys.pipeline.guarding.unmet import guard_notes
from journeys.pipeline.phases import reproducibly
from journeys.programme import prior_model, readiness
from journeys.programme.catalogue_change import with_catalogue
from journeys.programme.champion import next_champion
from journeys.programme.fits import LedgerFits
from journeys.programme.ledger_parts import in_catalogue
from journeys.programme.ledger_table import LedgerLog
from journeys.programme.no_effect import chance_of_no_effect, share_for
from journeys.progress import Progress, silent
from journeys.reporting.page import render
from journeys.serving.exploring import samples_posterior
from journeys.serving.ledger import Ledger
from journeys.serving.ownership import refuse_another_ledger, refuse_another_model
from journeys.serving.plan import moment_for


class Learned(NamedTuple):
    decisions: int
    gate: str  # the verdict in words, where there was a challenger
    status: Status


def learn(
    folder: Path,
    ledger: Ledger,
    at: Moment,
    out: Path,
    config_path: ConfigSource | None = None,
    progress: Progress = silent,
) -> Learned:
    """`out` may be `folder`."""
    with workspace_for(out.resolve()) as workspace:
        champion, training_index, configs = (
            load_model(folder),
            load_training_index(folder),
            ledger.configs(),
        )
        refuse_another_ledger(origin_of(champion), folder, ledger)
        refuse_another_model(out, ledger)
        config = _changed(champion.config, config_path) if config_path else champion.config
        moment = moment_for(config, at)
        window = outcome_window(config, "Give --config, with `outcome_window` under `data`.")
        with reproducibly(champion.seed):
            progress("Reading the ledger", 0, 1)
            matured = read_matured(ledger, moment, window, config)
            _refuse_other_features(matured, config, ledger)
            earlier = [lesson for lesson in ledger.lessons() if lesson["at"] <= moment]
            last = earlier[-1] if earlier else {}
            changes = find_changes(matured, config, last)
            ledger_log = LedgerLog.of(
                matured.in_journeys, config, [change.moment for change in changes]
            )
            progress("Reading the ledger", 1, 1)

            since = int(matured.starts[0]) if len(matured) else moment
            champion, dropped = prior_model.with_prior(champion, config, since)
            if _catalogue(config) != _catalogue(champion.config):
                champion = replace(champion, verdict=None, calibration=None)  # of other choices
            model, sample, found = with_catalogue(champion, config), None, {}
            # With no outcome, sending nothing would seem surely better than a model from a log.
            if len(ledger_log.rows) and (matured.has_outcomes or champion.from_ledger):
                fits = LedgerFits(champion, training_index, ledger_log, workspace, progress)
                if (
                    config == champion.config
                    and champion.fingerprint == fits.fingerprint == last.get("data")
                ):
                    found = last  # nothing is new
                else:
                    model, training_index, found = _outcome(champion, fits, config, training_index)
                    # A model that stays as it was goes on holding the states that it held.
                    found = {"held_states": last.get("held_states", [])} | found
                    first_pilot = min(each.policy.pilot for each in configs.values())
                    model = replace(model, held_beyond=first_pilot)
                sample = _sample(model, fits)
            lesson: dict[str, Any] = found | {
                "at": moment,
                "window": window,
                "response_drift": changes,
            }
            status = assess(matured, moment, configs, lesson, changes)
            status = with_totals(status, ledger, moment)
            _chart(workspace, model, status)
            save_model(replace(model, ledger=ledger.id), workspace.draft, training_index)
            if sample:
                page = render(model, out.resolve().name, sample, [], lesson["gate"], status)
                (workspace.draft / REPORT).write_text(page, "utf-8")
        ledger.add_lesson(lesson)
        publish(workspace.draft, out.resolve())
    said = "\n".join(filter(None, [dropped, lesson.get("gate")]))
    return Learned(len(ledger_log.rows), said, status)


def _outcome(
    champion: Model, fits: LedgerFits, config: Config, training_index: TrainingIndex
) -> tuple[Model, TrainingIndex, dict[str, Any]]:
    """The next model, the rows that it has seen, and what the ledger is to keep of the run."""
    in_ledger = fits.ledger_log.config
    champion = with_catalogue(replace(champion, runner_up=None), in_ledger)
    model, learned, why, verdict = next_champion(champion, fits)
    earlier, found = list(fits.earlier_tables()), dict[str, Any]()
    if learned is not None or verdict:
        is_shown = prior_model.has_shown_a_gain(model.prior) and not fits.ledger_log.has_changed
        seen = fits.decisions, fits.encoder, fits.table.table.states
        doubt = 0.0 if is_shown else chance_of_no_effect(*seen, in_ledger)
        model = replace(model, no_effect=share_for(doubt, int(fits.ledger_log.period.max()) + 1))
    model = with_catalogue(model, config)
    if learned is not None:
        index = TrainingIndex.of(fits.decisions, learned)
        training_index = index.after(training_index) if model.prior else index
        tables = [with_catalogue(each, config).table for each in earlier]
        is_open = fits.open_actions()[:, : len(config.actions)]
        found["held_states"] = readiness.held_states(model, tables, is_open)
        states = [each["state"] for each in found["held_states"]]
        model = replace(model, from_ledger=True, held_states=states, fingerprint=fits.fingerprint)
    found |= {
        "data": fits.fingerprint,
        "serving": why,
        "gate": "\n".join([*map(in_words, filter(None, [verdict])), *_notes(model)]),
        "q_moves": readiness.q_moves([*earlier, fits.table.in_profit]),
    }
    return model, training_index, found


def _notes(model: Model) -> Iterator[str]:
    yield from guard_notes(model)
    if model.prior and (weights := model.prior.weights):
        own, prior = np.sum(list(weights.values()), 0)
        yield f"The model from `train` has {prior / (own + prior):.0%} of the weight."
    samples = model.config.policy.explore.method == "adaptive" and samples_posterior(model)
    if samples and (model.no_effect or 0) >= 0.5:
        yield (
            "No action has shown any effect, so the default action gets a further "
            f"{model.no_effect:.0%} of the model's decisions."
        )


def _sample(model: Model, fits: LedgerFits) -> Sample | None:
    """Decisions for the report to show the model on."""
    decisions, config = fits.decisions, fits.ledger_log.config
    values = model.encoder.read(fits.ledger_log.raw)[decisions.source_row]
    decisions = replace(decisions, values=values)
    decisions = in_catalogue(decisions, Catalogue(config), Catalogue(model.config))
    drawn = model.config.data.model_copy(update={"randomised": True})  # whatever its log was
    config = model.config.model_copy(update={"data": drawn})
    return Sample.of(decisions, config, model.encoder) if len(decisions) else None


def _changed(config: Config, path: ConfigSource) -> Config:
    """The file's config, but for the features, on which the states rest."""
    given = changed_config(config, path)
    if given.data.world or given.derives_history:
        given = given.model_copy(update={"actions": with_counted_values(given.actions, config)})
        keys = given.model_dump(exclude_unset=True) | config.model_dump(include={"features"})
        if given.data.world:  # what the world brought to the model's config stays
            data = config.data.model_dump(include={"metrics"}) | config.data.roles | keys["data"]
            catalogue = config.model_dump(include={"actions", "default_action"})
            keys = {"discount": config.discount} | keys | catalogue | {"data": data}
        given = validated(keys, str(path))
    for name in set(given.features.running) ^ set(config.features.running):
        raise InputError(
            f"{path}: the actions with a `duration`, or their parts, differ from the model's, "
            f"whose states rest on them (see {name!r}). Restore them, or train a new model."
        )
    if given.features != config.features:
        raise InputError(
            f"{path}: `features` differ from the model's, and its states rest on those. Restore "
            "them, or begin anew with `journeys start`."
        )
    return given


def _catalogue(config: Config) -> list[object]:
    return [config.default_action, *config.actions.items()]


def _refuse_other_features(matured: Matured, config: Config, ledger: Ledger) -> None:
    recorded = {*matured.features, *config.features.running}
    if len(matured) and (absent := set(config.features.names) - recorded):
        raise InputError(
            f"No decision in {ledger.name} has the model's {min(absent)!r}. Give the ledger that "
            "this model's decisions went to."
        )


def _chart(workspace: Workspace, model: Model, status: Status) -> None:
    figures = {
        "ready": status.ready,
        "features_drifting": len(status.feature_drift),
        "response_changes": len(status.response_drift),
        "held_states": len(status.held_states),
        "groups_of_wrong_size": sum(size.is_off for size in status.groups),
    }
    for name, lift in (("lift", status.lift), ("lift_over_usual", status.lift_over_usual)):
        figures |= {
            f"{name}_{end}": value for end, value in (lift._asdict() if lift else {}).items()
        }
    with TensorBoardLogger(workspace.logs("table"), list(model.config.actions)) as tb_logger:
        for name, value in figures.items():
            tb_logger.scalar(f"programme/{name}", value, max(len(status.periods) - 1, 0))
        for title in ("profit_by_group", "profit_by_action", "share_by_action"):
            for name, values in getattr(status, title).items():
                for period, value in enumerate(values):
                    if value is not None:
                        tb_logger.scalar(f"programme_{title}/{name}", value, period)
        if model.table.visits.any():
            tb_logger.heat_map(model.table)
