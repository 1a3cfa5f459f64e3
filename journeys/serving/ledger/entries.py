"""What goes into the ledger."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

import numpy as np


class Decision(NamedTuple):
    decision_id: str
    action: str
    propensity: float
    pathway: str


class Placing(NamedTuple):
    """One item in a ranking."""

    decision_id: str
    position: int  # from 1
    item: str
    propensity: float | None  # None where a draw from the posterior placed it
    pathway: str


class Outcome(NamedTuple):
    """What followed one decision, or what a customer did.

    Attributes:
        outcome_id: A unique id, so that a repeat counts once.
        reward: What was earned, before the action's cost.
        decision_id: The decision that it follows. Without one, give `customer`.
        customer: The customer's id.
        time: When it happened; in UTC, if it has no offset.
        ended: Whether the customer's journey finished.
        position: In a ranking: the place that it belongs to, from 1.
        delivered: Whether the send arrived. False frees its cap, its budget and its cost.
        metrics: What it adds to each of `data.metrics`, by name.
    """

    outcome_id: str
    reward: float = 0.0
    decision_id: str | None = None
    customer: str | None = None
    time: datetime | str | None = None
    ended: bool = False
    position: int | None = None
    delivered: bool | None = None
    metrics: Mapping[str, float] | None = None


@dataclass(frozen=True)
class Setting:
    """The model and the rules that a run of decisions shares."""

    model_version: str
    actions: tuple[str, ...]
    costs: tuple[float, ...]
    default_action: str
    config: str  # JSON, with the policy in force

    @cached_property
    def row(self) -> tuple[str, ...]:
        stored = (self.model_version, json.dumps(self.actions), self.default_action, self.config)
        return hashlib.sha256(json.dumps(stored).encode()).hexdigest()[:16], *stored


@dataclass(frozen=True)
class Entries:
    """Decisions made at one time, by column."""

    setting: Setting
    time: int
    ids: Sequence[str]
    customers: Sequence[str]
    features: Sequence[str]  # JSON objects
    pathways: Sequence[str]
    allowed: np.ndarray  # [decisions, actions]
    probabilities: np.ndarray  # [decisions, actions]
    action: np.ndarray  # positions among the setting's actions

    @cached_property
    def decisions(self) -> list[Decision]:
        names = [self.setting.actions[position] for position in self.action.tolist()]
        propensities = self.probabilities[np.arange(len(names)), self.action].tolist()
        return list(map(Decision, self.ids, names, propensities, self.pathways))
