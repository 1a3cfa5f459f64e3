"""The replay buffer and the catalogue, as the dynamics model reads them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from journeys.config import Config
from journeys.learners.behaviour import fit_behaviour
from journeys.learners.dqn.dynamics.attributes import attribute_table
from journeys.learners.dqn.dynamics.part_rows import PartRows
from journeys.learners.replay_buffer import ReplayBuffer


@dataclass(frozen=True)
class TrainingRows:
    """N decisions, F features, A actions and K columns of attributes."""

    values: np.ndarray  # [N, F], as `Encoder.read` gives them
    levels: np.ndarray  # [F] how many a category has; 0 for a number
    action: np.ndarray
    reward: np.ndarray  # before the action's cost
    metrics: np.ndarray  # [N, G] those that guardrails bound
    ended: np.ndarray
    next_row: np.ndarray  # -1 where the journey ended or was cut off
    periods: np.ndarray
    weight: np.ndarray
    is_current: np.ndarray  # a sample by weight, for fits that take none
    customer: np.ndarray
    date: np.ndarray | None  # None where it says nothing of the action
    allowed: np.ndarray  # [N, A]
    propensity: np.ndarray | None  # logged or estimated; None for our own policies
    costs: np.ndarray  # [A]
    attributes: np.ndarray  # [A, K]
    valued: np.ndarray  # [A] logged, or described by attributes that were
    default: int
    discount: float
    effort: float
    parts: PartRows

    @classmethod
    def of(cls, buffer: ReplayBuffer, config: Config, effort: float) -> Self:
        decisions, encoder = buffer.decisions, buffer.inputs.encoder
        attributes, valued = attribute_table(
            [action.attributes for action in config.actions.values()], buffer.action_counts > 0
        )
        # Our own policies, in a world or a programme, knew nothing but the features.
        return cls(
            values=decisions.values,
            levels=np.array(
                [0] * len(encoder.numbers) + [code.width for code in encoder.categories], int
            ),
            action=decisions.action,
            reward=decisions.reward,
            metrics=decisions.metrics[:, config.guarded_metrics],
            ended=decisions.ended,
            next_row=decisions.next_row,
            periods=decisions.periods,
            weight=decisions.weight,
            is_current=np.random.default_rng(0).random(len(buffer), np.float32) < decisions.weight,
            customer=decisions.customer,
            # Fading counts grow as the log goes on, so they need dates' effects in any case.
            date=decisions.date if config.features.fading or _follows_dates(buffer) else None,
            allowed=buffer.allowed[: len(buffer)],
            propensity=buffer.propensity if config.data.has_log else None,
            costs=np.array(config.costs),
            attributes=attributes,
            valued=valued,
            default=config.default_index,
            discount=config.discount,
            effort=effort,
            parts=PartRows.of(buffer, config),
        )

    def choices(self, rows: np.ndarray) -> np.ndarray:
        """The actions and options that may be chosen; where none may, any with a value. [n, K]"""
        catalogue = self.parts.catalogue
        allowed = np.hstack([self.allowed[rows], self.parts.allowed[rows]]) & self.valued_columns
        if catalogue.parts:
            allowed[:, : catalogue.actions] = catalogue.open_actions(allowed)
        allowed[~allowed[:, : catalogue.actions].any(1)] = self.valued_columns
        return np.asarray(allowed)

    @property
    def valued_columns(self) -> np.ndarray:
        return np.append(self.valued, self.parts.tries > 0)

    def limit(self, usual: int) -> int:
        """The size of a sample, or a number of steps, at this run's effort."""
        return int(usual * self.effort)


def _follows_dates(buffer: ReplayBuffer) -> bool:
    if not np.ptp(buffer.decisions.date):
        return False
    encoder, actions = buffer.inputs.encoder, buffer.allowed.shape[1]
    return (buffer.behaviour or fit_behaviour(buffer.decisions, encoder, actions)).follows_dates
