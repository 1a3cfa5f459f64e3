"""What goes into the ledger."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from journeys.io.moments import as_text


class Decision(NamedTuple):
    """What one customer is to get.

    Attributes:
        decision_id: Its id, which an outcome may name.
        action: The action's name.
        propensity: The probability that it had, together with its parts' values.
        pathway: The customer's group.
        parts: Where actions have parts: each part's value, or None if this action lacks it.
        send_at: Where the action has a send time: when to send it, as ISO 8601 text in UTC.
    """

    decision_id: str
    action: str
    propensity: float
    pathway: str
    parts: Mapping[str, str | None] | None = None
    send_at: str | None = None

    def flat(self) -> dict[str, object]:
        """Its fields, with each part under its own name. Without parts, only the first four."""
        own: dict[str, object] = dict(zip(self._fields[:4], self, strict=False))
        return own if self.parts is None else own | {**self.parts, "send_at": self.send_at}


class Sent(NamedTuple):
    """What caps and budgets need to know of a decision. The fields are columns of the ledger."""

    action: str
    cost: float
    parts: str | None  # a JSON object
    redemption: float | None  # what it is expected to cost when it is used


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
    default_action: str
    config: str  # JSON, with the policy in force

    @cached_property
    def row(self) -> tuple[str, ...]:
        stored = (self.model_version, json.dumps(self.actions), self.default_action, self.config)
        return hashlib.sha256(json.dumps(stored).encode()).hexdigest()[:16], *stored


class DrawnParts(NamedTuple):
    values: Sequence[Mapping[str, str | None]]  # for each of the `kinds`
    propensity: np.ndarray  # of the whole combination
    send_at: Sequence[int | None]
    allowed: np.ndarray  # [decisions, the catalogue's options]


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
    kinds: Sequence[Sent]  # without parts, one for each of the setting's actions
    kind: np.ndarray  # positions among those
    parts: DrawnParts | None = None

    @cached_property
    def columns(self) -> tuple[Sequence[Any], ...]:
        """Those of `decisions`."""
        kinds, names = self.kind.tolist(), [each.action for each in self.kinds]
        actions = [names[kind] for kind in kinds]
        if not (parts := self.parts):
            propensities = self.probabilities[np.arange(len(kinds)), self.kind].tolist()
            return self.ids, actions, propensities, self.pathways
        texts = {each: None if each is None else as_text(each) for each in set(parts.send_at)}
        values, times = [parts.values[kind] for kind in kinds], [*map(texts.get, parts.send_at)]
        return self.ids, actions, parts.propensity.tolist(), self.pathways, values, times

    @cached_property
    def decisions(self) -> list[Decision]:
        return list(map(Decision, *self.columns))
