"""Stand-ins for a model that learned from everyone, so that every customer can judge it."""

from functools import partial

import numpy as np

from journeys.learn.buffer import fill_buffer
from journeys.learn.experience import Experience
from journeys.learn.phases import table_model, with_learner
from journeys.learn.progress import Progress
from journeys.learn.workspace import Workspace
from journeys.model.folder import Model


def fit_stand_ins(
    model: Model, experience: Experience, workspace: Workspace, progress: Progress
) -> tuple[list[Model], list[Model]]:
    """One for each half of the customers, fitted as the model was to the other half.

    They come as they were after each phase: the tables, and then the learners.
    """
    if experience.half is None:
        return [], []
    config, behaviour, tables, stand_ins = model.config, experience.behaviour, [], []
    for half in range(2):
        others, rng = experience.half != half, np.random.default_rng(model.seed)
        decisions = experience.logged.take(others)
        buffer = fill_buffer(
            decisions, config, model.encoder, rng, behaviour and behaviour.take(others)
        )
        own = Workspace(workspace.folder / f"half-{half}")
        own.folder.mkdir(exist_ok=True)
        table = table_model(buffer, experience.states, config, model.seed)
        tables.append(table)
        stand_ins.append(with_learner(table, buffer, own, partial(_report, progress, half))[0])
    return tables, stand_ins


def _report(progress: Progress, half: int, stage: str, done: int, total: int) -> None:
    progress(f"{stage}, on half {half + 1} for the verdict", done, total)
