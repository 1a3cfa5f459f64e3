"""Fold models for a model that learned from everyone, so that every customer can judge it."""

import gc
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from journeys.config import Config
from journeys.decisions.encoder import Encoder
from journeys.decisions.table import Decisions
from journeys.learners.behaviour import BehaviourPolicy
from journeys.learners.replay_buffer import fill_buffer
from journeys.learners.table.fit_table import table_model
from journeys.learners.threads import cores
from journeys.learners.workspace import Workspace
from journeys.model.q_table import States
from journeys.model.trained import Model
from journeys.pipeline.experience import Observed
from journeys.pipeline.guarding.refitted import guarded_table
from journeys.pipeline.phases import reproducibly, with_learner
from journeys.pipeline.processes import BackgroundWorkers
from journeys.progress import Progress

# A smaller log is fitted before a process has started, and a larger one needs the memory.
_LEAST_HELPED_ROWS, _MOST_HELPED_BYTES = 10_000, 400_000_000


class FoldModel(NamedTuple):
    """As it was after each phase."""

    table: Model
    model: Model


def fitting_fold_models(
    observed: Observed, seed: int, workspace: Workspace, progress: Progress
) -> BackgroundWorkers[FoldModel]:
    """One for each half of the customers, fitted as the model is to the other half."""
    logged, halves = observed.logged, range(0 if observed.half is None else 2)
    tasks = [partial(_Half.of, observed, half, seed, workspace) for half in halves]
    is_helped = len(logged) >= _LEAST_HELPED_ROWS and logged.size <= _MOST_HELPED_BYTES
    is_helped &= observed.config.learner != "table"
    return BackgroundWorkers(tasks, is_helped * min(cores() - 1, len(tasks)), __name__, progress)


@dataclass
class _Half:
    number: int
    decisions: Decisions
    behaviour: BehaviourPolicy | None
    config: Config
    encoder: Encoder
    states: States
    seed: int
    workspace: Workspace

    @classmethod
    def of(cls, observed: Observed, number: int, seed: int, workspace: Workspace) -> "_Half":
        gc.collect()  # Lightning leaves the last fit, with its data, in a reference cycle
        others, behaviour = np.asarray(observed.half != number), observed.behaviour
        return cls(
            number,
            observed.logged.take(others),
            behaviour and behaviour.take(others),
            observed.config,
            observed.encoder,
            observed.states,
            seed,
            Workspace(workspace.folder / f"half-{number}", effort=0.5),
        )

    def __call__(self, progress: Progress) -> FoldModel:
        half = self.number + 1  # Lightning keeps `report`, so it must not refer to `self`

        def report(stage: str, done: int, total: int) -> None:
            progress(f"{stage}, on half {half} for the verdict", done, total)

        self.workspace.folder.mkdir(exist_ok=True)
        with reproducibly(self.seed):  # afresh, so that it matters not what was fitted before
            rng = np.random.default_rng(self.seed)
            buffer = fill_buffer(self.decisions, self.config, self.encoder, rng, self.behaviour)
            self.decisions = buffer.decisions  # which frees a copy of the features
            table = table_model(buffer, self.states, self.config, self.seed)
            table = guarded_table(table, buffer, {})
            return FoldModel(table, with_learner(table, buffer, self.workspace, report)[0])
