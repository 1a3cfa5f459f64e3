"""The replay buffer with the noise taken out: for a sample of states, what each action leads to.

Q(s, a) = profit + the sum over branches of carry * (V(the branch's next state) + correction).
The correction is what the logged transitions show that the model's next states miss.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from journeys.config import Config
from journeys.decisions.encoder import Encoder, blocks
from journeys.decisions.parts import Catalogue
from journeys.learners.behaviour import significant_tree
from journeys.learners.dqn.dynamics.behaviour_weights import balancing_weights
from journeys.learners.dqn.dynamics.design import Columns
from journeys.learners.dqn.dynamics.neighbourhoods import fit_neighbourhoods
from journeys.learners.dqn.dynamics.next_states import (
    LoggedTransitions,
    StateBatch,
    fit_next_state_model,
)
from journeys.learners.dqn.dynamics.responses import Responses, fit_responses
from journeys.learners.dqn.dynamics.training_rows import TrainingRows
from journeys.learners.dqn.regression.candidates import CandidateActions
from journeys.learners.dqn.regression.glm import DRAWS, Regression, fit_regression
from journeys.learners.dqn.regression.rows import NUMBER
from journeys.learners.dqn.regression.terms import Traits
from journeys.learners.penalties import gain_draws, penalty_from_draws, penalty_where_thin
from journeys.learners.propensity import choice_groups, for_trees
from journeys.progress import Progress, stepper

_MOST_STATES, _MOST_PAIRS = 24_000, 1_200_000  # the pairs are of a state and an action
_MOST_CHOICES = 32  # sets of allowed actions that are told apart


@dataclass(frozen=True)
class ExpectedTargets:
    """S states, A actions, B branches, and M distinct next states.

    Where actions have parts, A counts their options too: each is a candidate with that option.
    """

    catalogue: Catalogue
    candidates: CandidateActions
    responses: Responses
    traits: Traits
    read: np.ndarray  # [I] the inputs that matter
    valued: np.ndarray  # [A] the actions about which the log says something
    columns: np.ndarray  # [I + 1, S]
    states: StateBatch
    behaviour: np.ndarray  # [S, A] the behaviour policy's probabilities
    thin: np.ndarray  # [S, A] the log seldom took the action in such a state
    profit: np.ndarray  # [S, A]
    carry: np.ndarray  # [B, S, A] probability times discount
    target: np.ndarray  # [B, S, A] among the next states
    next_states: StateBatch
    logged: LoggedTransitions | None
    decisions: int  # in the log
    effort: float

    def one_step(self) -> Self:
        """With nothing after the decision."""
        return replace(self, carry=self.carry[:0], target=self.target[:0], logged=None)

    def future(self, value: np.ndarray, correction: Regression | None = None) -> np.ndarray:
        """The discounted value of what follows each action. [M] -> [S, A]"""
        misses = _by_branch(correction, self.columns, self.candidates, len(self.carry), draws=False)
        return np.asarray((self.carry * (value[self.target] + np.array(misses)[..., 0])).sum(0))

    def under(self, policy: np.ndarray) -> sparse.csr_array:
        """The discounted probability of each next state. [S, A] -> [S, M]"""
        branch, state, action = np.nonzero(np.broadcast_to(policy, self.carry.shape))
        entries = (self.carry * policy)[branch, state, action]
        shape = len(policy), len(self.next_states.inputs)
        return sparse.csr_array((entries, (state, self.target[branch, state, action])), shape)

    @cached_property
    def under_behaviour(self) -> sparse.csr_array:
        return self.under(self.behaviour)

    def where_thin(self, q: np.ndarray) -> np.ndarray:
        """The penalty on what the log seldom tried. [S, A]"""
        return self.catalogue.within_choices(penalty_where_thin, q, self.thin, self.states.allowed)

    def correction(
        self, value_of: Callable[[StateBatch], np.ndarray], negligible: float
    ) -> Regression | None:
        """How far the value of real next states lies above that of the expected ones."""
        if not self.logged:
            return None
        miss = value_of(self.logged.actual) - value_of(self.logged.expected)
        if np.sqrt(np.mean(miss**2)) <= negligible:
            return None
        rng = np.random.default_rng(0)
        return fit_regression(NUMBER, self.logged.rows, miss, self.traits, rng, searches=False)

    def penalty(
        self, q: np.ndarray, value: np.ndarray, correction: Regression | None
    ) -> np.ndarray:
        """For the uncertainty of each Q, by the regressions' posteriors. [S, A], [M] -> [S, A]"""
        draws = self.draws(q, value, correction)
        gains = (gain_draws(drawn, self.behaviour[some]) for some, drawn in draws)
        return penalty_from_draws(gains, self.states.allowed)

    def draws(
        self, q: np.ndarray, value: np.ndarray, correction: Regression | None
    ) -> Iterator[tuple[slice, np.ndarray]]:
        """For runs of the states: `q`, and then draws around it. [n, A, 1 + DRAWS]"""
        for some in blocks(len(q), DRAWS * q.shape[1]):
            columns, candidates = self.columns[:, some], self.candidates.at(some)
            drawn, carry = self.responses.forecast(columns, candidates, draws=True)
            misses = _by_branch(correction, columns, candidates, len(self.carry), draws=True)
            for each, target, miss in zip(carry, self.target, misses, strict=False):
                drawn = drawn + each * (value[target[some], None] + miss)
            yield some, drawn + (q[some] - drawn[..., 0])[..., None]


def expected_targets(
    training: TrainingRows, encoder: Encoder, config: Config, seed: int, progress: Progress
) -> ExpectedTargets:
    """Fits the dynamics model, and asks it about every action in a sample of states."""
    neighbourhoods = fit_neighbourhoods(training, progress)
    advance = stepper(progress, "Learning the response", 7)
    rng, actions = np.random.default_rng(seed), len(training.costs)
    columns = Columns.fit(training, encoder, config)
    counts = np.bincount(training.action, minlength=actions)
    traits = Traits.of(training.attributes, training.default, counts)
    traits, catalogue = traits._replace(parts=training.parts.traits), training.parts.catalogue
    weighted = replace(training, weight=balancing_weights(training) * training.weight)
    advance()
    responses = fit_responses(weighted, columns, traits, rng, advance)
    next_state_model, logged = fit_next_state_model(weighted, responses, traits, rng)
    advance()

    most = training.limit(min(_MOST_STATES, _MOST_PAIRS // catalogue.width))
    rows = rng.permutation(len(training.action))[:most].copy()
    sampled, owner = next_state_model.sample(rows, rng), columns.layout.feature[:-1]
    profit, carry = responses.expected(sampled.columns, sampled.candidates, catalogue)
    allowed = sampled.states.allowed
    read = responses.inputs | np.isin(owner, [*neighbourhoods.features, *_gates(training, rows)])
    read = next_state_model.transitions.with_causes(read)
    behaviour, thin = neighbourhoods.at(sampled.values, allowed[:, :actions])
    advance()
    targets = ExpectedTargets(
        catalogue=catalogue,
        candidates=sampled.candidates,
        responses=responses,
        traits=traits,
        read=read,
        valued=training.valued_columns,
        columns=sampled.columns,
        states=sampled.states,
        behaviour=training.parts.behaviour(behaviour, allowed),
        thin=np.hstack([thin, sampled.thin_options]),
        profit=profit,
        carry=carry,
        target=sampled.target,
        next_states=sampled.next_states,
        logged=logged,
        decisions=len(training.action),
        effort=training.effort,
    )
    return targets if training.discount else targets.one_step()


def _by_branch(
    correction: Regression | None,
    columns: np.ndarray,
    candidates: CandidateActions,
    branches: int,
    draws: bool,
) -> list[np.ndarray]:
    """Branches alternate between not paying and paying."""
    if not correction:
        return [np.zeros((1, 1, 1), np.float32)] * branches
    given = np.arange(2, dtype=np.float32).reshape(2, 1, 1)
    return [correction.forecast(columns, [paid], draws, candidates) for paid in given] * (
        branches // 2
    )


def _gates(training: TrainingRows, rows: np.ndarray) -> np.ndarray:
    """The features that open and close actions, since the network cannot see what is allowed."""
    options = training.parts.allowed[rows] & ~training.parts.thin[rows]
    is_open = np.hstack([training.allowed[rows], options])
    tree = significant_tree(for_trees(training.values[rows]), choice_groups(is_open, _MOST_CHOICES))
    return np.flatnonzero(tree.feature_importances_ > 0.01)
