"""The LightningModule that the DQNs share: seeded batches, in rounds of gradient steps."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple, Self

import lightning
import numpy as np
import torch
from torch import Tensor

from journeys.config.schema import DqnSettings
from journeys.model.network import Network

STEPS_A_ROUND = 25  # gradient steps in one Lightning step


class Hyperparameters(NamedTuple):
    steps: int
    batch_size: int
    learning_rate: float
    weight_decay: float

    def unless(self, settings: DqnSettings) -> Self:
        """A learner's own choices, but for those that the config makes."""
        return self._replace(**settings.model_dump(include=set(self._fields), exclude_none=True))


class RoundTrained(lightning.LightningModule, ABC):
    """One Lightning step is a round, since its overhead would outweigh so small a network's step.

    A round's batches and learning rate depend only on the seed and its number, so a resumed run
    repeats an unbroken one.
    """

    rounds_done: Tensor

    def __init__(self, hyperparameters: Hyperparameters, rows: int, seed: int) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.hyperparameters, self.rounds = (
            hyperparameters,
            math.ceil(hyperparameters.steps / STEPS_A_ROUND),
        )
        self._rows, self._seed = rows, seed
        self.progress = 0.0
        self.register_buffer("rounds_done", torch.tensor(0))

    @abstractmethod
    def begin_round(self) -> None:
        """Brings the target network up to date."""

    @abstractmethod
    def losses(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The loss to descend, and the TD errors in the reward's units."""

    @abstractmethod
    def export(self) -> Network:
        """The network as it stands."""

    def finished(self) -> Network:
        """The network to serve."""
        return self.export()

    def hold(self, **arrays: np.ndarray) -> None:
        """Arrays that move to the training device, and stay out of checkpoints."""
        for name, array in arrays.items():
            array = array.astype(np.float32, copy=False) if array.dtype.kind == "f" else array
            self.register_buffer(name, torch.from_numpy(array), persistent=False)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        trained = [parameter for parameter in self.parameters() if parameter.requires_grad]
        return torch.optim.AdamW(
            trained, betas=(0.9, 0.99), weight_decay=self.hyperparameters.weight_decay, fused=True
        )

    def training_step(self, _: int) -> dict[str, Tensor]:
        return self._round(self.trainer.optimizers[0])

    def trained_unwatched(self, advance: Callable[[], None]) -> Network:
        """For a side job of a few seconds, with nothing to resume or to chart."""
        optimizer = self.configure_optimizers()
        for _ in range(self.rounds):
            self._round(optimizer)
            advance()
        return self.finished()

    def _round(self, optimizer: torch.optim.Optimizer) -> dict[str, Tensor]:
        number = int(self.rounds_done)
        self.progress = number / self.rounds
        for group in optimizer.param_groups:
            group["lr"] = (
                self.hyperparameters.learning_rate * (1 + math.cos(math.pi * self.progress)) / 2
            )
        rng = np.random.default_rng([self._seed, number])
        batches = rng.integers(self._rows, size=(STEPS_A_ROUND, self.hyperparameters.batch_size))
        self.begin_round()
        losses, errors = [], []
        for rows in torch.from_numpy(batches).to(self.device):
            loss, error = self.losses(rows)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.detach())
            errors.append(error.detach())
        self.rounds_done += 1
        return {"loss": torch.stack(losses).mean(), "td_error": torch.cat(errors).abs().mean()}
