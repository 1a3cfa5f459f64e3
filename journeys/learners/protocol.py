"""What a learner is. To add one, write such a function and list it in `pipeline/phases.py`."""

from typing import NamedTuple, Protocol

from journeys.learners.replay_buffer import ReplayBuffer
from journeys.learners.workspace import Workspace
from journeys.model.trained import Model
from journeys.progress import Progress


class Fitted(NamedTuple):
    model: Model
    resumed_at: int = 0  # the step, if training went on from a checkpoint


class Learner(Protocol):
    def __call__(
        self, model: Model, buffer: ReplayBuffer, workspace: Workspace, progress: Progress, /
    ) -> Fitted:
        """Takes the table's model, and returns it with what replaces the table."""
