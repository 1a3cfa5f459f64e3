"""A trained model: what it learned, and the estimator that those parts make up."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from journeys.config import Config
from journeys.decisions.encoder import Encoder
from journeys.decisions.parts import Catalogue
from journeys.model.calibration import Calibration
from journeys.model.estimate import Estimator
from journeys.model.guard import Guard
from journeys.model.network import Network
from journeys.model.one_step_models import OneStep, one_step_from
from journeys.model.pooled import Pooled
from journeys.model.q_table import Table, WithTableOptions


class PriorModel(NamedTuple):
    """The model from `train` that a programme began with, as it was."""

    model: "Model"
    since: int  # the programme's first moment
    weights: dict[str, list[float]] | None = None  # by action: the ledger's decisions, and its own
    in_ledger: dict[str, float] | None = None  # by action: its own that the ledger holds too


class RunnerUp(NamedTuple):
    """A second model, which serves the customers whose lot is from `low` up to `high`."""

    model: "Model"
    low: float
    high: float


@dataclass(frozen=True)
class Model:
    config: Config
    encoder: Encoder
    table: Table
    network: Network | None
    fingerprint: str  # of the data that it learned from
    seed: int
    metrics: dict[str, float]
    one_step: Network | Table | None = None  # values the next decision alone, where that differs
    bounds: tuple[float, float] | None = None  # of any value: what the rewards could add up to
    verdict: dict[str, Any] | None = None  # from training, or from a programme's gate
    notes: tuple[str, ...] = ()  # what training said of the data
    from_ledger: bool = False  # all that it learned is in its programme's ledger, or in `prior`
    ledger: str = ""  # the id of the one that `learn` read
    held_states: Sequence[int] = ()  # of the table: too thin or unstable to roll out
    held_beyond: float = 1.0  # the pilot share outside which those keep the usual action
    bandit: OneStep | None = None  # what `bandit` or `contextual` learned
    calibration: Calibration | None = None  # of the gains that it forecasts
    guard: Guard | None = None  # where the config has guardrails
    prior: PriorModel | None = None
    runner_up: RunnerUp | None = None
    no_effect: float | None = None  # the default's share for the chance that no action matters
    version: str = ""  # of a saved model: the start of its checksum

    @cached_property
    def estimator(self) -> Estimator:
        """It gives a column for each action, and then for each option of their parts."""
        learner, table = self.network or self.bandit, self.table
        learned_options = self.network and len(self.network.supported) > len(self.config.actions)
        if learner and table.options and not learned_options:
            return self._pooled(WithTableOptions(learner, table.states, table.options), "estimator")
        return self._pooled(learner or table, "estimator")

    def _pooled(self, own: Estimator, kind: str) -> Estimator:
        """With the prior's estimator of that kind, where that has any weight."""
        if not (self.prior and (weights := self.prior.weights)):
            return own
        past = self.prior.model
        return Pooled.of(
            (own, getattr(past, kind)),
            (self.encoder, past.encoder),
            (Catalogue(self.config), Catalogue(past.config)),
            np.transpose([weights.get(name, [0, 0]) for name in self.config.actions]),
        )

    @cached_property
    def in_profit(self) -> "Model":
        """With values that no guardrail's price has lowered: to show, and not to choose by."""
        if not (self.guard and (self.guard.in_profit or self.prior)):
            return self
        prior = self.prior and self.prior._replace(model=self.prior.model.in_profit)
        return replace(self, guard=None, prior=prior, **self.guard.in_profit)  # type: ignore[arg-type]

    @property
    def is_pooled(self) -> bool:
        return bool(self.prior and self.prior.weights)

    @property
    def learner(self) -> str:
        """Whose values it serves."""
        return "dqn" if self.network else self.config.learner if self.bandit else "table"

    def learned_tensors(self) -> dict[str, np.ndarray]:
        """What its `estimator` is made of."""
        parts = {name: getattr(self, name) for name in ("table", "network", "bandit")}
        return flattened({name: part.tensors() for name, part in parts.items() if part})

    def estimator_from(self, tensors: dict[str, np.ndarray]) -> Estimator:
        """Another's of the same config, such as a fold model's, from its `learned_tensors`."""
        parts = nested(tensors)
        return replace(
            self,
            table=Table.from_tensors(parts["table"]),
            network=Network.from_tensors(parts["network"]) if "network" in parts else None,
            bandit=one_step_from(parts["bandit"]) if "bandit" in parts else None,
        ).estimator

    def bounded(self, q: np.ndarray) -> np.ndarray:
        """Values as they are shown. Choices are made before this, so that it makes no ties."""
        return q.clip(*self.bounds) if self.bounds else q

    @property
    def short_sighted(self) -> Estimator:
        own = self.one_step
        return self._pooled(own, "short_sighted") if own else self.in_profit.estimator


def flattened(parts: Mapping[str, Mapping[str, np.ndarray]]) -> dict[str, np.ndarray]:
    return {
        f"{part}.{name}": np.ascontiguousarray(tensor)
        for part, tensors in parts.items()
        for name, tensor in tensors.items()
    }


def nested(tensors: Mapping[str, np.ndarray]) -> dict[str, dict[str, np.ndarray]]:
    parts: dict[str, dict[str, np.ndarray]] = {}
    for key, tensor in tensors.items():
        part, name = key.split(".", 1)
        parts.setdefault(part, {})[name] = tensor
    return parts
