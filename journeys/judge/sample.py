"""The rows that a verdict rests on."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from journeys.config import Config
from journeys.data.decisions import Decisions
from journeys.data.encoder import Encoder, LazyInputs
from journeys.errors import InputError
from journeys.learn.propensity import for_trees, with_estimates
from journeys.maths.importance import Paths
from journeys.maths.intervals import telling_size
from journeys.maths.samples import some_rows

CERTAIN = 0.9999  # a logged propensity that leaves nothing for other actions
LEAST_EVIDENCE = 30  # customers, and effective decisions
_FLUKE = 1e-7


@dataclass(frozen=True)
class Sample:
    config: Config
    encoder: Encoder
    decisions: Decisions

    @classmethod
    def of(
        cls, decisions: Decisions, config: Config, encoder: Encoder, horizon: int | None = None
    ) -> Self:
        if config.discount == 0:  # every row counts alike
            alone = np.ones(len(decisions), bool)
            decisions = replace(decisions, ended=alone, next_row=np.full(len(decisions), -1))
        sample = cls(config, encoder, decisions)
        if horizon is None or horizon == sample.horizon:
            return sample
        if horizon > sample.horizon:
            raise InputError(
                f"--horizon is {horizon}, but the longest journey has {sample.horizon} decisions "
                "that count. Give at most that."
            )
        return cls(config, encoder, decisions.take(sample.paths.step < horizon))

    def __len__(self) -> int:
        return len(self.decisions)

    @cached_property
    def paths(self) -> Paths:
        decisions = self.decisions
        profit = decisions.reward - np.array(self.config.costs)[decisions.action]
        discount = self.config.discount**decisions.periods
        return Paths(decisions.first, decisions.ended, profit, discount)

    @cached_property
    def horizon(self) -> int:
        return int(self.paths.step.max()) + 1

    @cached_property
    def customer(self) -> np.ndarray:
        """For each row, numbered from 0."""
        return np.unique(self.decisions.customer, return_inverse=True)[1]

    @property
    def customers(self) -> int:
        return int(self.customer[-1]) + 1

    @cached_property
    def inputs(self) -> LazyInputs:
        return LazyInputs(self.encoder, self.decisions.values)

    @cached_property
    def allowed(self) -> np.ndarray:
        return self.decisions.allowed(len(self.config.actions))

    @cached_property
    def propensity(self) -> np.ndarray:
        return with_estimates(self.decisions, self.inputs, len(self.config.actions))

    @cached_property
    def estimated(self) -> np.ndarray:
        return np.isnan(self.decisions.propensity)

    @cached_property
    def tree_features(self) -> np.ndarray:
        return for_trees(self.decisions.values)

    @cached_property
    def reward_size(self) -> float:
        """How far a reward that matters lies from the usual one."""
        reward = self.decisions.reward
        return telling_size(reward - np.median(reward))


def in_holdout(decisions: Decisions, config: Config) -> np.ndarray:
    """Rows of customers who always got the default action with chance 1, though others were open.

    That chance is within their group, and says nothing of how often like customers got it. Where
    the features tell who they are, they are no holdout but a segment that was never explored.
    """
    certain = decisions.propensity >= CERTAIN
    fixed = certain & (decisions.action == config.default_index)
    had_choice = decisions.allowed(len(config.actions)).sum(1) > 1
    customer = np.unique(decisions.customer, return_inverse=True)[1]
    held = (np.bincount(customer, ~fixed) == 0) & (np.bincount(customer, had_choice) > 0)
    if held.any():
        rows = np.random.default_rng(0).permutation(np.flatnonzero(had_choice))
        rows = rows[np.unique(customer[rows], return_index=True)[1]]  # one for each customer
        rows = rows[some_rows(len(rows), 50_000)]
        # So many would hardly lie side by side if they had been drawn at random.
        least = np.log(_FLUKE) / np.log(np.clip(certain[rows].mean(), 0.01, 0.6))
        tree = DecisionTreeRegressor(min_samples_leaf=int(least), max_leaf_nodes=32, random_state=0)
        tree.fit(for_trees(decisions.values[rows]), certain[rows])
        theirs = np.flatnonzero(held[customer] & had_choice)
        others_explored = tree.predict(for_trees(decisions.values[theirs])) < 0.98
        held &= np.bincount(customer[theirs], others_explored, len(held)) > 0
    return held[customer]
