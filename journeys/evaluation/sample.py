"""The rows that a verdict rests on."""

import math
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from journeys.config import Config
from journeys.decisions.encoder import Encoder, Inputs, LazyInputs
from journeys.decisions.parts import Catalogue
from journeys.decisions.table import Decisions
from journeys.errors import InputError
from journeys.evaluation.estimates import Estimates
from journeys.evaluation.importance import Paths
from journeys.learners.behaviour import BehaviourPolicy, fit_behaviour
from journeys.learners.part_weights import part_propensities, reference_mix
from journeys.learners.propensity import for_trees, with_estimates
from journeys.learners.replay_buffer import change_rates
from journeys.maths.intervals import standard_error, telling_size, total_bounds
from journeys.maths.samples import numbered, some_rows
from journeys.model.estimate import Estimator

CERTAIN = 0.9999  # a logged propensity that leaves nothing for other actions
LEAST_EVIDENCE = 30  # customers, and effective decisions
_MATERIAL = 0.05  # of the mean reward
_FLUKE = 1e-7


@dataclass(frozen=True)
class Sample:
    config: Config
    encoder: Encoder
    decisions: Decisions
    fitted_behaviour: BehaviourPolicy | None = None  # else it is fitted where it is needed
    look_ahead: int = 0  # a horizon past the longest journey, which takes all steps to be alike
    is_copy: bool = False  # of the rows that a model learned from, under other ids or times
    split_once: bool = False  # each customer drew one action for their whole journey
    policy_state: np.ndarray | None = None  # [rows, K] more of the state, which policies act on
    _kept: dict[int, Estimates] = field(default_factory=dict, init=False, compare=False, repr=False)

    @classmethod
    def of(
        cls,
        decisions: Decisions,
        config: Config,
        encoder: Encoder,
        horizon: int | None = None,
        behaviour: BehaviourPolicy | None = None,
    ) -> Self:
        if config.discount == 0:  # every row counts alike
            alone = np.ones(len(decisions), bool)
            decisions = replace(decisions, ended=alone, next_row=np.full(len(decisions), -1))
        sample = cls(config, encoder, decisions, behaviour)
        if horizon is None or horizon == sample.horizon:
            return sample
        if horizon > sample.horizon:
            raise InputError(
                f"--horizon is {horizon}, but the longest journey has {sample.horizon} decisions "
                "that count. Give at most that."
            )
        return sample.take(sample.paths.step < horizon)

    def take(self, kept: np.ndarray) -> Self:
        behaviour = self.fitted_behaviour and self.fitted_behaviour.take(kept)
        decisions = self.decisions.take(kept)
        state = None if self.policy_state is None else self.policy_state[kept]
        return replace(
            self, decisions=decisions, fitted_behaviour=behaviour, look_ahead=0, policy_state=state
        )

    def with_state(self, columns: np.ndarray) -> Self:
        """With that `policy_state`. It shares all that is cached."""
        other = copy(self)
        vars(other)["policy_state"] = columns.astype(np.float32)
        return other

    def some_customers(self, rows: int) -> Self:
        """With about so many rows at most."""
        if len(self) <= rows:
            return self
        chosen = some_rows(self.customers, max(self.customers * rows // len(self), 1))
        return self.take(np.isin(self.customer, chosen))

    def __len__(self) -> int:
        return len(self.decisions)

    @cached_property
    def paths(self) -> Paths:
        decisions = self.decisions
        profit = decisions.reward - decisions.costs(self.config)
        periods = decisions.periods if np.ptp(decisions.periods) else decisions.periods[0]
        discount = np.broadcast_to(self.config.discount**periods, len(self))
        return Paths(decisions.first, decisions.ended, profit, discount)

    @cached_property
    def horizon(self) -> int:
        return self.look_ahead or int(self.paths.step.max()) + 1

    @cached_property
    def sight(self) -> int:
        """About how many decisions the discount looks ahead, at the log's usual gap between two."""
        discounts = self.paths.discount[self.paths.followed]
        discount = float(discounts.mean()) if len(discounts) else self.config.discount
        return math.ceil(1 / max(1 - discount, 1e-6) - 1e-6)

    @cached_property
    def customer(self) -> np.ndarray:
        """For each row, numbered from 0."""
        return numbered(self.decisions.customer)

    @property
    def customers(self) -> int:
        return int(self.customer[-1]) + 1

    @cached_property
    def inputs(self) -> LazyInputs:
        return self.decisions.inputs(self.encoder)

    def estimates(self, estimator: Estimator) -> Estimates:
        return self._kept.get(id(estimator)) or self.estimates_at(estimator, self.inputs)

    def estimates_at(self, estimator: Estimator, inputs: Inputs, keeps: bool = False) -> Estimates:
        """For its rows as other inputs describe them."""
        return Estimates(estimator, inputs, self.catalogue, self.open_columns, keeps)

    def keep_estimates(self, estimator: Estimator) -> None:
        """For an estimator that will be asked about each row several times."""
        if id(estimator) not in self._kept:
            self._kept[id(estimator)] = self.estimates_at(estimator, self.inputs, keeps=True)

    @cached_property
    def catalogue(self) -> Catalogue:
        return Catalogue(self.config)

    @cached_property
    def open_columns(self) -> np.ndarray:
        """The allowed actions, and then the allowed options. [rows, K]"""
        return self.decisions.allowed(self.catalogue.width)

    @property
    def allowed(self) -> np.ndarray:
        return self.open_columns[:, : len(self.config.actions)]

    @cached_property
    def behaviour(self) -> BehaviourPolicy:
        actions = len(self.config.actions)
        return self.fitted_behaviour or fit_behaviour(self.decisions, self.encoder, actions)

    @cached_property
    def propensity(self) -> np.ndarray:
        if not np.isnan(
            self.decisions.propensity
        ).any():  # and so no behaviour policy need be fitted
            return self.decisions.propensity
        return with_estimates(self.decisions, self.behaviour)

    @cached_property
    def part_propensity(self) -> np.ndarray:
        """Of each row's options, given its action."""
        return part_propensities(self.decisions, self.propensity, lambda: self.behaviour)

    @cached_property
    def reference(self) -> np.ndarray:
        return reference_mix(self.decisions, self.part_propensity).shares

    @cached_property
    def estimated(self) -> np.ndarray:
        return self.decisions.unlogged

    @cached_property
    def possible(self) -> np.ndarray:
        """The actions that had support. [rows, actions]"""
        if not len(rows := np.flatnonzero(self.decisions.propensity >= CERTAIN)):
            return self.behaviour.possible
        possible = self.behaviour.possible.copy()
        possible[rows] = False
        possible[rows, self.decisions.action[rows]] = True
        return possible

    @property
    def is_randomised(self) -> bool:
        return not self.why_unproven

    @cached_property
    def why_unproven(self) -> str:
        """Why this log cannot prove an effect, as the cure; or ""."""
        data, sent = self.config.data, self.decisions.action != self.config.default_index
        # A column of propensities vouches only for the sends that have one.
        has_gaps = isinstance(data.propensity, str) and (self.estimated & sent).any()
        if not data.is_randomised or (has_gaps and not data.randomised):
            return (
                "If actions really were drawn at random, given the date and the features, add "
                "`randomised: true` under `data`."
            )
        if self.estimated.any() and self._estimates_mislead():
            return (
                "The logged chances show that the rule knew more than the features, and rows where "
                "nothing was sent have none. Add the rule's inputs as features, or give a decision "
                "table with every row's chance."
            )
        return ""

    def _estimates_mislead(self) -> bool:
        """Whether, in the rows that have both, estimated propensities give another mean reward."""
        if (known := ~self.estimated).sum() < LEAST_EVIDENCE:
            return False
        reward = self.decisions.reward[known]
        weights = [1 / each[known] for each in (self.propensity, self.behaviour.propensity)]
        logged, estimated = (each / each.mean() for each in weights)
        terms = (logged - estimated) * (reward - logged @ reward / len(reward))
        noise = 4 * standard_error(terms, self.customer[known])
        return bool(abs(terms.mean()) > max(noise, _MATERIAL * np.abs(reward).mean()))

    @cached_property
    def change_rates(self) -> np.ndarray:
        return change_rates(self.decisions)

    @cached_property
    def value_bounds(self) -> tuple[float, float]:
        """What the logged rewards could add up to within the horizon."""
        discount = self.paths.discount[self.paths.followed].max(initial=0)
        length = float((discount ** np.arange(self.horizon)).sum())
        return total_bounds(
            self.decisions.reward, self.decisions.cost_range(self.config.costs), length
        )

    @cached_property
    def reward_size(self) -> float:
        """How far a reward that matters lies from the usual one."""
        reward = self.decisions.reward
        return telling_size(reward - np.median(reward))


def in_holdout(decisions: Decisions, config: Config) -> np.ndarray:
    """Rows of customers who always got the default with propensity 1, though others were allowed.

    That propensity is within their group, and says nothing of how often similar customers got it.
    Where the features identify them, they are no holdout but a segment that was never explored.
    """
    certain = decisions.propensity >= CERTAIN
    fixed = certain & (decisions.action == config.default_index)
    if not fixed.any():
        return fixed
    had_choice = decisions.allowed(len(config.actions)).sum(1) > 1
    customer = numbered(decisions.customer)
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
