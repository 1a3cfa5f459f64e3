"""Runs a DQN under Lightning: the device, checkpoints to resume from, and the logs."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import lightning
import numpy as np
import torch
from lightning.pytorch.plugins.environments import LightningEnvironment

from journeys.config import Config
from journeys.errors import InputError
from journeys.learners.dqn.rounds import STEPS_A_ROUND, RoundTrained
from journeys.learners.replay_buffer import ReplayBuffer
from journeys.learners.tensorboard import TensorBoardLogger
from journeys.progress import Progress

_ROUNDS_A_CHECKPOINT = 10
_WATCHED_STATES = 1_000


def pick_accelerator(config: Config) -> str:
    if config.dqn.device == "cpu":
        return "cpu"
    if (problem := _why_no_gpu()) and config.dqn.device == "gpu":
        raise InputError(f"dqn.device is gpu, but {problem}. Set it to auto.")
    return "cpu" if problem else "cuda"


def _why_no_gpu() -> str | None:
    """torch calls a GPU available even if it was built with no kernels for it, so one is run."""
    if not torch.cuda.is_available():
        return "torch finds no CUDA device"
    try:
        ones = torch.ones(2, 2, device="cuda")
        (ones @ ones).sum().item()
    except Exception as error:  # its type depends on the build and on the driver
        reason = str(error).strip().partition("\n")[0]
        return f"this build of torch cannot run on the GPU ({reason})"
    return None


def fit(
    module: RoundTrained,
    buffer: ReplayBuffer,
    config: Config,
    checkpoint: Path,
    logs: Path,
    progress: Progress,
) -> int:
    """Trains the module, from `checkpoint` if that exists. Returns the step that it began at."""
    done = _rounds_in(checkpoint)
    # Events from after the checkpoint are about to be written again.
    resume_at = done * STEPS_A_ROUND + 1 if done else None
    with _quietly(), TensorBoardLogger(logs, list(config.actions), resume_at) as tb_logger:
        trainer = lightning.Trainer(
            accelerator=pick_accelerator(config),
            devices=1,
            plugins=[LightningEnvironment()],  # one process, also under SLURM or MPI
            max_epochs=-1,
            logger=False,
            enable_checkpointing=False,
            enable_model_summary=False,
            enable_progress_bar=False,
            callbacks=[_Watcher(buffer, config, checkpoint, tb_logger, progress)],
        )
        if done < module.rounds:
            resume_from = checkpoint if done else None
            trainer.fit(module, range(module.rounds), ckpt_path=resume_from, weights_only=True)
    return done * STEPS_A_ROUND


def _rounds_in(checkpoint: Path) -> int:
    """0 where there is nothing to resume from. A damaged checkpoint only costs time."""
    try:
        return int(torch.load(checkpoint, "cpu", weights_only=True)["state_dict"]["rounds_done"])
    except Exception:
        return 0


class _Watcher(lightning.Callback):
    def __init__(
        self,
        buffer: ReplayBuffer,
        config: Config,
        checkpoint: Path,
        tb_logger: TensorBoardLogger,
        progress: Progress,
    ) -> None:
        rows = np.linspace(0, len(buffer) - 1, min(len(buffer), _WATCHED_STATES)).astype(int)
        self._states = buffer.some_states(rows, config)
        self._checkpoint, self._tb_logger, self._progress = checkpoint, tb_logger, progress

    def on_train_batch_end(
        self, trainer: lightning.Trainer, module: Any, outputs: Any, *_: Any
    ) -> None:
        done = int(module.rounds_done)
        step, is_last = done * STEPS_A_ROUND, done == module.rounds
        for name, value in outputs.items():
            self._tb_logger.scalar(f"dqn/{name}", float(value), step)
        if is_last or done % _ROUNDS_A_CHECKPOINT == 0:
            self._tb_logger.choices("dqn", self._states.choice(module.export()), step)
        if not is_last and done % _ROUNDS_A_CHECKPOINT == 0:
            trainer.save_checkpoint(self._checkpoint, weights_only=False)
        trainer.should_stop = is_last
        self._progress("Training the DQN", done, module.rounds)


@contextmanager
def _quietly() -> Iterator[None]:
    """Lightning's tips and notices speak to those who call it, and our users don't."""
    loggers = [logging.getLogger(f"lightning.{name}") for name in ("pytorch", "fabric")]
    levels = [logger.level for logger in loggers]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="lightning")
        for logger in loggers:
            logger.setLevel(logging.ERROR)
        try:
            yield
        except SystemExit as stop:
            # Lightning turns Ctrl-C into exit code 1, and SIGTERM into exit code 0.
            raise KeyboardInterrupt from stop
        finally:
            for logger, level in zip(loggers, levels, strict=True):
                logger.setLevel(level)
