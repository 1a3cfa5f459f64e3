"""After the table, the config's learner. `train` and `learn` both go through here."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from threadpoolctl import threadpool_limits

from journeys.learners.bandits.one_step import fit_bandit
from journeys.learners.dqn.fit_dqn import fit_double_dqn, fit_dqn
from journeys.learners.protocol import Fitted, Learner
from journeys.learners.replay_buffer import ReplayBuffer
from journeys.learners.workspace import Workspace
from journeys.model.trained import Model
from journeys.pipeline.guarding.guarded_dqn import fit_guarded_dqn
from journeys.pipeline.guarding.refitted import fit_guarded_bandit
from journeys.progress import Progress

LEARNERS: dict[str, Learner] = {
    "dqn": fit_dqn,
    "double_dqn": fit_double_dqn,
    "bandit": fit_bandit,
    "contextual": fit_bandit,
    "table": lambda model, *_: Fitted(model),
}
_GUARDED: dict[str, Learner] = LEARNERS | {
    "dqn": fit_guarded_dqn,
    "bandit": fit_guarded_bandit,
    "contextual": fit_guarded_bandit,
}


def with_learner(
    model: Model, buffer: ReplayBuffer, workspace: Workspace, progress: Progress
) -> Fitted:
    learners = _GUARDED if model.guard else LEARNERS
    return learners[model.config.learner](model, buffer, workspace, progress)


@contextmanager
def reproducibly(seed: int) -> Iterator[None]:
    """Sums round differently on each count of threads, and arrays this small gain little."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with threadpool_limits(1), torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            yield
    finally:
        torch.set_num_threads(threads)
