"""The logged parts as the dynamics model reads them. With no parts, its arrays are empty."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from journeys.config import Config
from journeys.decisions.parts import Catalogue
from journeys.learners.dqn.dynamics.attributes import attribute_table
from journeys.learners.dqn.regression.terms import Traits
from journeys.learners.penalties import is_thin
from journeys.learners.propensity import choice_groups
from journeys.learners.replay_buffer import ReplayBuffer

_MOST_GROUPS = 64


@dataclass(frozen=True)
class PartRows:
    """N decisions, P parts and O options."""

    catalogue: Catalogue
    options: np.ndarray  # [N, P]
    allowed: np.ndarray  # [N, O]
    thin: np.ndarray  # [N, O] the log seldom tried the option there
    tries: np.ndarray  # [O] by weight
    group: np.ndarray | None = None  # [N] by the open options, if the features do not tell those

    @classmethod
    def of(cls, buffer: ReplayBuffer, config: Config) -> Self:
        catalogue, decisions = Catalogue(config), buffer.decisions
        if not decisions.parts:
            nothing = np.empty((len(buffer), 0), bool)
            return cls(catalogue, nothing.astype(np.int16), nothing, nothing, np.empty(0))
        options, first = decisions.parts.options, catalogue.actions
        tries, thin = np.zeros(catalogue.width), np.zeros((len(buffer), catalogue.width), bool)
        for part, option in zip(catalogue.parts, options.T, strict=True):
            tries += np.bincount(option[option >= 0], decisions.weight[option >= 0], len(tries))
            own = tries[part.columns]
            thin[:, part.columns] = is_thin(own, own.sum(), len(own))
        if buffer.behaviour:
            thin |= ~np.asarray(buffer.behaviour.possible_options)
        allowed, group = decisions.allowed(catalogue.width)[:, first:], None
        read = {column for option in catalogue.settings[first:] for column in option.eligible}
        if config.data.is_programme or read - set(config.features.names):
            group = choice_groups(allowed, _MOST_GROUPS)
        return cls(catalogue, options, allowed, thin[:, first:], tries[first:], group)

    @property
    def traits(self) -> tuple[tuple[int, Traits], ...]:
        """Each part's first column, and the traits of its options: their values."""
        found, first = [], self.catalogue.actions
        for _, name, values, columns in self.catalogue.parts:
            tries = self.tries[columns.start - first : columns.stop - first]
            logged = (tries > 0) | (not tries.any())
            table, _ = attribute_table([{name: value} for value in values], logged)
            found.append((columns.start, Traits.of(table, 0, tries)))
        return tuple(found)

    def behaviour(self, of_actions: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        """The log's policy, as weights on the candidates' values. [n, A], [n, K] -> [n, K]"""
        weights = np.hstack([of_actions, allowed[:, self.catalogue.actions :] * self.tries])
        for action, *_, columns in self.catalogue.parts:
            total = weights[:, columns].sum(1, keepdims=True).clip(min=1e-30)
            weights[:, columns] *= of_actions[:, [action]] / total
            weights[:, action] -= weights[:, columns].sum(1)
        return weights.astype(np.float32)
