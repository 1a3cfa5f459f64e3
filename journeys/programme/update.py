"""`journeys learn`: the model that follows from a ledger.

It starts from the whole ledger every time, so a late outcome counts, and a second run or a run
after a kill gives the same model.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from journeys.config import Config, validated
from journeys.config.file import changed_config, with_counted_values
from journeys.config.source import ConfigSource
from journeys.decisions.encoder import LazyInputs
from journeys.decisions.fingerprints import TrainingIndex
from journeys.decisions.parts import Catalogue
from journeys.errors import InputError
from journeys.evaluation.sample import Sample
from journeys.evaluation.verdict_text import in_words
from journeys.io.times import Moment
from journeys.learners.replay_buffer import ReplayBuffer, fill_buffer
from journeys.learners.table.fit_table import table_model
from journeys.learners.tensorboard import TensorBoardLogger
from journeys.learners.workspace import Workspace, workspace_for
from journeys.model.folder import (
    REPORT,
    Model,
    load_model,
    load_training_index,
    publish,
    save_model,
)
from journeys.model.origin import origin_of
from journeys.model.q_table import States
from journeys.monitoring.matured import Matured, outcome_window, read_matured
from journeys.monitoring.status import Status, assess, find_changes, with_totals
from journeys.pipeline.guarding.refitted import guarded_table
from journeys.pipeline.guarding.unmet import guard_notes
from journeys.pipeline.phases import reproducibly, with_learner
from journeys.programme import growth, readiness
from journeys.programme.champion import ChampionChallenger, usual_rates_of, with_catalogue
from journeys.programme.ledger_parts import in_catalogue
from journeys.programme.ledger_table import LedgerLog
from journeys.progress import Progress, silent
from journeys.reporting.page import render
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
        if _catalogue(config) != _catalogue(champion.config):
            champion = replace(champion, verdict=None, calibration=None)  # of other choices
        moment = moment_for(config, at)
        window = outcome_window(config, "Give --config, with `outcome_window` under `data`.")
        with reproducibly(champion.seed):
            progress("Reading the ledger", 0, 1)
            matured = read_matured(ledger, moment, window)
            _refuse_other_features(matured, config, ledger)
            earlier = [lesson for lesson in ledger.lessons() if lesson["at"] <= moment]
            last = earlier[-1] if earlier else {}
            changes = find_changes(matured, config, last)
            ledger_log = LedgerLog.of(
                matured.in_journeys, config, [change.moment for change in changes]
            )
            progress("Reading the ledger", 1, 1)

            model, sample, found = with_catalogue(champion, config), None, {}
            # With no outcome, sending nothing would seem surely better than a model from a log.
            if len(ledger_log.rows) and (matured.has_outcomes or champion.from_ledger):
                run = _Run(champion, ledger_log, workspace, progress)
                if (
                    config == champion.config
                    and champion.fingerprint == run.fingerprint == last.get("data")
                ):
                    found = last  # nothing is new
                else:
                    model, training_index, found = run.outcome(config, training_index)
                    first_pilot = min(each.policy.pilot for each in configs.values())
                    model = replace(model, held_beyond=first_pilot)
                sample = run.sample(model)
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
    return Learned(len(ledger_log.rows), lesson.get("gate", ""), status)


class _Run:
    """The fits of one `learn`, all over the same states."""

    def __init__(
        self, champion: Model, ledger_log: LedgerLog, workspace: Workspace, progress: Progress
    ) -> None:
        self._champion, self._ledger_log = champion, ledger_log
        self._workspace, self._progress = workspace, progress
        self._encoder = growth.widened(champion.encoder, ledger_log.raw)
        self._decisions = ledger_log.decisions(self._encoder)
        self.fingerprint = self._decisions.fingerprint()
        self._period = ledger_log.period[self._decisions.source_row]
        inputs = LazyInputs(self._encoder, self._decisions.values)
        rng = np.random.default_rng(champion.seed)
        self._states = growth.grown(
            champion.table.states, champion.encoder, inputs, ledger_log.config, rng
        )

    def outcome(
        self, config: Config, training_index: TrainingIndex
    ) -> tuple[Model, TrainingIndex, dict[str, Any]]:
        """The next model, the rows that it has seen, and what the ledger is to keep of the run."""
        last = self._period.max()
        spans = [rows for back in (2, 1, 0) if (rows := self._period <= last - back).any()]
        *earlier, table = (self._table(rows) for rows in spans)
        champion = with_catalogue(self._champion, self._ledger_log.config)
        comparison = ChampionChallenger(
            champion, self._ledger_log, self._decisions, self._table, self._learner
        )
        model, learned, why, verdict = comparison.next_champion(table)
        if learned.any():
            model = replace(_with_table_of(table, model), from_ledger=True)
            training_index = TrainingIndex.of(self._decisions, learned)
        model, held = with_catalogue(model, config), []
        if learned.any():
            held = readiness.held_states(
                model, [with_catalogue(each, config).table for each in earlier]
            )
            states = [each["state"] for each in held]
            model = replace(model, held_states=states, fingerprint=self.fingerprint)
        return (
            model,
            training_index,
            {
                "data": self.fingerprint,
                "serving": why,
                "gate": "\n".join([*map(in_words, filter(None, [verdict])), *guard_notes(model)]),
                "q_moves": readiness.q_moves([each.in_profit for each in (*earlier, table)]),
                "held_states": held,
            },
        )

    def sample(self, model: Model) -> Sample | None:
        """Decisions for the report to show the model on."""
        decisions, config = self._decisions, self._ledger_log.config
        values = model.encoder.read(self._ledger_log.raw)[decisions.source_row]
        decisions = replace(decisions, values=values)
        decisions = in_catalogue(decisions, Catalogue(config), Catalogue(model.config))
        return Sample.of(decisions, model.config, model.encoder) if len(decisions) else None

    def _fitted(self, rows: np.ndarray) -> tuple[Model, ReplayBuffer]:
        config, seed = self._ledger_log.config, self._champion.seed
        buffer = fill_buffer(
            self._decisions.take(rows), config, self._encoder, np.random.default_rng(seed)
        )
        relative = replace(
            buffer, propensity=_within_cells(buffer, self._states, self._period[rows])
        )
        table = table_model(relative, self._states, config, seed)
        return guarded_table(table, relative, usual_rates_of(self._champion)), buffer

    def _table(self, rows: np.ndarray) -> Model:
        return self._fitted(rows)[0]

    def _learner(self, rows: np.ndarray) -> Model:
        return with_learner(*self._fitted(rows), self._workspace, self._progress)[0]


def _with_table_of(source: Model, model: Model) -> Model:
    if guard := model.guard:
        guard = replace(guard, in_profit=guard.in_profit | {"table": source.in_profit.table})
    return replace(model, table=source.table, guard=guard)


def _within_cells(buffer: ReplayBuffer, states: States, period: np.ndarray) -> np.ndarray:
    """Propensities relative to those of the same state, action and period.

    A week in which an action was the choice then counts for its many rows, and is not outweighed
    by the few on which it was explored in another week.
    """
    state = states.of(buffer.inputs)[: len(buffer)]
    inverse = pd.Series(1 / buffer.propensity).groupby([state, buffer.action, period])
    return buffer.propensity * inverse.transform("mean").to_numpy()


def _changed(config: Config, path: ConfigSource) -> Config:
    """The file's config, but for the features, on which the states rest."""
    given = changed_config(config, path)
    if given.data.world or given.derives_history:
        given = given.model_copy(update={"actions": with_counted_values(given.actions, config)})
        brought = config.model_dump(
            include={"features"} | ({"actions", "default_action"} if given.data.world else set())
        )
        given = validated(given.model_dump(exclude_unset=True) | brought, str(path))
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
