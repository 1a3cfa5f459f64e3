"""`bandit` and `contextual` on the replay buffer, of which they read only the next profit."""

from dataclasses import replace

import numpy as np

from journeys.config import Config
from journeys.decisions.encoder import LazyInputs
from journeys.errors import InputError
from journeys.learners.bandits import regressors
from journeys.learners.bandits.arms import group_offsets
from journeys.learners.bandits.regressors import Labelled, fit_arms, fit_linear, fit_trees
from journeys.learners.part_weights import with_even_parts
from journeys.learners.propensity import choice_groups
from journeys.learners.protocol import Fitted
from journeys.learners.replay_buffer import ReplayBuffer
from journeys.maths.intervals import standard_error, total_bounds
from journeys.maths.samples import folds_of, some_rows
from journeys.model.one_step_models import Arms, Boosted, Linear, OneStep
from journeys.model.trained import Model

_HEAVIEST = 5  # times the weight of a uniform draw
_MOST_GROUPS = 5_000
_COMPARED_ROWS = 100_000  # the sample on which trees and a linear model are compared
_LEAST_TO_COMPARE = 200  # training rows needed for that comparison


def fit_bandit(model: Model, buffer: ReplayBuffer, *_: object) -> Fitted:
    bandit = fit_one_step(buffer.without_date_effects(model.table.states), model.config)
    bounds = total_bounds(
        buffer.decisions.reward, buffer.decisions.cost_range(model.config.costs), 1
    )
    return Fitted(replace(model, bandit=bandit, one_step=None, bounds=bounds))


def fit_one_step(buffer: ReplayBuffer, config: Config) -> OneStep:
    decisions, allowed = buffer.decisions, buffer.allowed[: len(buffer)]
    examples = Labelled(
        LazyInputs(buffer.inputs.encoder, decisions.values),
        buffer.action,
        buffer.profit + np.array(config.costs)[buffer.action],
        # The buffer's may be relative to a state's, which would leave who got what unweighed.
        1 / np.where(np.isnan(decisions.propensity), buffer.propensity, decisions.propensity),
        decisions.weight,
        decisions.customer,
        len(config.actions),
    )
    if config.learner == "bandit":
        fitted: OneStep = _on_like_customers(examples, allowed)
    else:
        # A model that sees the features needs weights only where it fits badly, so they are capped.
        importance = np.minimum(1 / buffer.propensity, _HEAVIEST * allowed.sum(1))
        examples = examples._replace(importance=importance)
        if config.contextual.learns_from == "random":
            logged = decisions.propensity
            logged = np.where(np.isnan(logged), with_even_parts(decisions), logged)
            examples = examples.take(_random_slice(logged, allowed))
        fitted = _contextual(examples, config)
    return _less(fitted, np.array(config.costs))


def _on_like_customers(examples: Labelled, allowed: np.ndarray) -> Arms:
    """An action that only the best customers may get must not get the credit for who they are."""
    group = choice_groups(allowed, _MOST_GROUPS)
    if group.any():
        weight = examples.importance * examples.fading
        offsets = group_offsets(examples.action, group, examples.reward, weight)
        examples = examples._replace(reward=examples.reward - offsets)
    return fit_arms(examples)


def _random_slice(propensity: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    if not (uniform := regressors.is_uniform(propensity, allowed.sum(1))).any():
        raise InputError(
            "contextual.learns_from: no logged propensity is that of a uniform draw from the "
            "allowed actions, so there is no random slice. Give `policy.random` a share, or learn "
            "from `everything`."
        )
    return uniform


def _contextual(examples: Labelled, config: Config) -> Linear | Boosted:
    kind = config.contextual.model
    if kind == "auto":
        needs_stderr = config.policy.explore.method in ("thompson", "ucb")
        kind = "trees" if not needs_stderr and _trees_are_better(examples) else "linear"
    return fit_trees(examples) if kind == "trees" else fit_linear(examples)


def _trees_are_better(examples: Labelled) -> bool:
    """By a standard error, on customers that neither model saw."""
    if not regressors.fits_linear(examples.actions, len(examples.inputs.encoder.owners)):
        return True
    examples = examples.take(some_rows(len(examples.action), _COMPARED_ROWS))
    held = folds_of(examples.customer, 4) == 0
    if (~held).sum() < _LEAST_TO_COMPARE:
        return False
    seen, unseen = examples.take(~held), examples.take(held)
    linear, trees = (
        fit(seen).estimate(unseen.inputs).q[np.arange(held.sum()), unseen.action] - unseen.reward
        for fit in (fit_linear, fit_trees)
    )
    gain = np.nan_to_num(linear**2 - trees**2) * unseen.weight
    return bool(gain.mean() > standard_error(gain, unseen.customer))


def _less(fitted: OneStep, costs: np.ndarray) -> OneStep:
    """Costs are known, so they come off after the fit and are not shrunk with the rewards."""
    if isinstance(fitted, Linear):
        return replace(fitted, mean=fitted.mean - np.outer(costs, np.eye(1, fitted.mean.shape[1])))
    if isinstance(fitted, Arms):
        return replace(fitted, q=fitted.q - costs)
    return replace(fitted, arms=replace(fitted.arms, q=fitted.arms.q - costs))
