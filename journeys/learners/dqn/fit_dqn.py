"""The two DQNs as learners: from the replay buffer to a trained network."""

import hashlib
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from journeys.errors import InputError
from journeys.learners.dqn.double_dqn import DoubleDqn
from journeys.learners.dqn.dynamics.targets import expected_targets
from journeys.learners.dqn.dynamics.training_rows import TrainingRows
from journeys.learners.dqn.expected_dqn import ExpectedDqn, one_step_network
from journeys.learners.dqn.rounds import RoundTrained
from journeys.learners.dqn.trainer import fit
from journeys.learners.protocol import Fitted
from journeys.learners.replay_buffer import ReplayBuffer
from journeys.learners.workspace import Workspace
from journeys.model.trained import Model
from journeys.progress import Progress
from journeys.version import VERSION


def fit_dqn(
    model: Model,
    buffer: ReplayBuffer,
    workspace: Workspace,
    progress: Progress,
    make: Callable[..., ExpectedDqn] = ExpectedDqn,
) -> Fitted:
    """The default: a Q-network on the dynamics model's expected targets."""
    config, seed = model.config, model.seed
    training = TrainingRows.of(buffer, config, workspace.effort)
    expected = expected_targets(training, model.encoder, config, seed, progress)
    one_step = (
        one_step_network(expected, config.dqn, seed, progress) if config.discount > 0 else None
    )
    module = make(expected, buffer.value_bounds(config.costs), config.dqn, seed)
    return _trained(module, replace(model, one_step=one_step), buffer, workspace, progress)


def fit_double_dqn(
    model: Model, buffer: ReplayBuffer, workspace: Workspace, progress: Progress
) -> Fitted:
    """A Q-network on the logged transitions. The dynamics model serves only its explanations."""
    config, seed, one_step = model.config, model.seed, None
    level = buffer.without_date_effects(model.table.states)
    module = DoubleDqn(level, model.table, config, seed, workspace.folder)
    if config.discount > 0:
        training = replace(TrainingRows.of(buffer, config, workspace.effort), discount=0)
        expected = expected_targets(training, model.encoder, config, seed, progress)
        one_step = one_step_network(expected, config.dqn, seed, progress)
    return _trained(module, replace(model, one_step=one_step), buffer, workspace, progress)


def _trained(
    module: RoundTrained,
    model: Model,
    buffer: ReplayBuffer,
    workspace: Workspace,
    progress: Progress,
) -> Fitted:
    checkpoint = workspace.checkpoint(_run_name(model))
    resumed_at = fit(module, buffer, model.config, checkpoint, workspace.logs("dqn"), progress)
    network = module.finished()
    if not all(np.isfinite(tensor).all() for tensor in network.tensors().values()):
        checkpoint.unlink(missing_ok=True)
        raise InputError("The DQN diverged, so no model was written. Lower `dqn.learning_rate`.")
    return Fitted(replace(model, network=network), resumed_at)


def _run_name(model: Model) -> str:
    """Differs whenever a checkpoint would not fit."""
    parts = [model.config.model_dump_json(), model.fingerprint, model.seed, VERSION]
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]
