"""The states that the network learns on, and the next states that follow each action in them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from journeys.decisions.encoder import blocks
from journeys.learners.dqn.dynamics.responses import Responses, by_action_and_date, rows_of
from journeys.learners.dqn.dynamics.training_rows import TrainingRows
from journeys.learners.dqn.dynamics.transitions import Transitions
from journeys.learners.dqn.regression.candidates import CandidateActions
from journeys.learners.dqn.regression.rows import Rows
from journeys.learners.dqn.regression.terms import Traits
from journeys.maths.samples import some_rows

_MOST_TRANSITIONS, _MOST_PAIRS = 80_000, 10_000_000  # the pairs are of one and an action
_FITTED_TRANSITIONS = 30_000  # a measured change tells far more than a rare purchase does
_MOST_CELLS = 100_000_000  # of the next states: 400 MB
_ROLLOUT = 6  # decisions, at most, from a logged state to an imagined one


class StateBatch(NamedTuple):
    inputs: np.ndarray  # [n, I], and one of zeros if there is none
    allowed: np.ndarray  # [n, K]: the actions, and then any options


class LoggedTransitions(NamedTuple):
    """Transitions from the buffer, each with the next state that the model expected."""

    rows: Rows  # its last column is whether they paid
    expected: StateBatch
    actual: StateBatch


class SampledStates(NamedTuple):
    """S states with K candidates each, and their M distinct next states."""

    values: np.ndarray  # [S, F]
    columns: np.ndarray  # [I + 1, S]
    states: StateBatch
    thin_options: np.ndarray  # [S, O]
    candidates: CandidateActions
    next_states: StateBatch
    target: np.ndarray  # [B, S, K] each branch's next state


@dataclass(frozen=True)
class NextStateModel:
    training: TrainingRows
    responses: Responses
    transitions: Transitions
    traits: Traits
    # The actions that open and close within journeys. Expected states take them as open, and leave
    # it to the correction to say when they are not.
    reopens: np.ndarray

    def sample(self, rows: np.ndarray, rng: np.random.Generator) -> SampledStates:
        """Half are logged. The rest are imagined, as a better policy goes where the log did not."""
        training, columns, moving = self.training, self.responses.columns, self.transitions.moving
        rows = rows.repeat(2) if len(rows) == len(training.action) else rows
        inputs, allowed = columns.inputs_of(training.values[rows]), training.choices(rows)
        noise, values = self._noise(rows), training.values[rows]
        if len(moving):
            half = slice(1, None, 2)
            rolled = self._rolled_out(inputs[half][:, moving], allowed[half], noise[half], rng)
            values[half] = columns.with_inputs(values[half], moving, rolled)
            inputs = columns.inputs_of(values)
        most = training.limit(_MOST_CELLS) // (inputs.shape[1] + 64)  # with a hidden layer for each
        sample, thin = columns.of(values, np.arange(len(values))), training.parts.thin[rows]
        tried = allowed & ~np.pad(thin, ((0, 0), (len(training.costs), 0)))
        candidates = self.responses.candidates(sample, tried, training.parts)
        moved, source, target = self._branches(inputs[:, moving], noise, candidates, most)
        following, kept = inputs[source], slice(target.shape[1])
        following[:, moving] = moved
        return SampledStates(
            values[kept],
            sample[:, kept],
            StateBatch(inputs[kept], allowed[kept]),
            thin[kept],
            candidates.at(kept),
            StateBatch(following, (allowed | self.reopens)[source]),
            target,
        )

    def _noise(self, rows: np.ndarray) -> np.ndarray:
        """How far what no action moves really went from its average. It would under any action."""
        training, columns, model = self.training, self.responses.columns, self.transitions
        now, after = (
            columns.inputs_of(training.values[each])[:, model.moving]
            for each in (rows, training.next_row[rows])
        )
        noise = after - model.after(
            now,
            self.traits.with_options(training.action[rows], training.parts.options[rows]),
            self.responses.happened[rows],
        )
        return np.asarray(noise * model.is_exogenous * (training.next_row[rows, None] >= 0))

    def _rolled_out(
        self, now: np.ndarray, allowed: np.ndarray, noise: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Each customer gets mostly one action, for a few decisions."""
        taste, length = rng.gumbel(size=allowed.shape), rng.integers(_ROLLOUT, size=len(now))
        taken, catalogue = self.training.action, self.training.parts.catalogue
        actions = catalogue.actions
        counts = [np.bincount(taken, each, actions) for each in self.responses.happened.T]
        rates = (counts / np.bincount(taken, minlength=actions).clip(min=1)).T
        for step in range(_ROLLOUT):
            liking = np.where(allowed, 3 * taste + rng.gumbel(size=taste.shape), -np.inf)
            action = liking[:, :actions].argmax(1)
            options = catalogue.only(action, catalogue.best(liking, allowed))
            happened = rng.random(rates[action].shape) < rates[action]
            after = self.transitions.after(now, self.traits.with_options(action, options), happened)
            now = np.where(length[:, None] >= step, after + rng.permutation(noise), now)
        return now

    def _branches(
        self, now: np.ndarray, noise: np.ndarray, candidates: CandidateActions, most: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Many actions leave a customer in the same state, which is then listed once.

        Once there are `most` next states, the remaining states are left out.
        """
        actions, bits = len(candidates.action), np.arange(self.responses.happened.shape[1])
        branches, key = 2 ** len(bits), np.random.default_rng(0).random(now.shape[1])
        moved, sources, targets, count = [], [], [], 0
        for some in blocks(len(now), 4 * branches * actions):
            branch, state, action = np.indices((branches, len(now[some]), actions)).reshape(3, -1)
            taken = candidates.action[action], candidates.options[some][state, action]
            after = self.transitions.after(
                now[some][state], self.traits.with_options(*taken), branch[:, None] >> bits & 1
            )
            keys = after.round(3) @ key + 1e4 * state
            _, first, which = np.unique(keys, return_index=True, return_inverse=True)
            moved.append(after[first] + noise[some][state[first]])
            sources.append(some.start + state[first])
            targets.append((count + which).reshape(branches, -1, actions).astype(np.int32))
            if (count := count + len(first)) >= most:
                break
        return np.vstack(moved), np.concatenate(sources), np.hstack(targets)


def fit_next_state_model(
    training: TrainingRows,
    responses: Responses,
    traits: Traits,
    rng: np.random.Generator,
) -> tuple[NextStateModel, LoggedTransitions | None]:
    columns = responses.columns
    rows = np.flatnonzero((training.next_row >= 0) & (training.discount > 0))
    # The sample favours rare actions.
    commonness = np.sqrt(np.bincount(training.action))[training.action[rows]]
    most = training.limit(min(_MOST_TRANSITIONS, _MOST_PAIRS // training.parts.catalogue.width))
    rows = by_action_and_date(training, rows[np.argsort(rng.random(len(rows)) * commonness)[:most]])
    before, after = training.values[rows], training.values[training.next_row[rows]]
    after[:, columns.held] = before[:, columns.held]
    inputs, actual = columns.inputs_of(before), columns.inputs_of(after)
    taken = traits.with_options(training.action[rows], training.parts.options[rows])
    happened = responses.happened[rows]
    owner, some = columns.layout.feature[:-1], np.flatnonzero(training.is_current[rows])
    some, fades = some[some_rows(len(some), _FITTED_TRANSITIONS)], columns.memory.fades[owner]
    model = Transitions.fit(inputs[some], actual[some], owner, fades, taken[some], happened[some])
    allowed, next_allowed = training.choices(rows), training.choices(training.next_row[rows])
    next_state_model = NextStateModel(
        training, responses, model, traits, (allowed != next_allowed).any(0)
    )
    if not len(rows):
        return next_state_model, None
    expected = model.after(inputs[:, model.moving], taken, happened)
    inputs[:, model.moving] = np.where(model.is_exogenous, actual[:, model.moving], expected)
    states = (
        StateBatch(inputs, allowed | next_state_model.reopens),
        StateBatch(actual, next_allowed),
    )
    given = rows_of(training, columns, rows, by_action=1)
    given.columns[-1] = happened[:, 0]
    return next_state_model, LoggedTransitions(given, *states)
