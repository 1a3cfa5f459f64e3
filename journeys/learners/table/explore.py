"""Phase 1 in a simulated world: the table acts, learns at each step, and keeps what it saw."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from journeys.config import Config
from journeys.decisions.encoder import Encoder
from journeys.maths import exploration
from journeys.model.q_table import States, Table
from journeys.worlds.simulate import Step, View, as_rows, play
from journeys.worlds.world import World

EPISODES = 40  # each takes a new group of customers through their journeys together
_STEP_DECAY = 0.7  # below 1, so that early targets from an empty table are forgotten


class Episode(NamedTuple):
    rows: pd.DataFrame
    mean_return: float
    exploration_rate: float  # the probability of leaving the table's best action
    td_error: float


def td_update(
    q: np.ndarray, visits: np.ndarray, cells: tuple[np.ndarray, ...], targets: np.ndarray
) -> None:
    """Moves each visited cell toward the mean of its targets, by new visits / all visits ** 0.7."""
    count, total = np.zeros_like(visits), np.zeros_like(q)
    np.add.at(count, cells, 1)
    np.add.at(total, cells, targets)
    visits += count
    met = count > 0
    step = np.minimum(count[met] / visits[met] ** _STEP_DECAY, 1)
    q[met] += step * (total[met] / count[met] - q[met])


class Explorer:
    """A table that starts from zeros, or from one that was trained on history."""

    def __init__(self, config: Config, encoder: Encoder, start: States | Table) -> None:
        self._config, self._encoder = config, encoder
        if isinstance(start, Table):
            self._states, self.q = start.states, np.nan_to_num(start.q)
            self.visits = start.visits.copy()
        else:
            self._states, self.q = start, np.zeros((len(start), len(config.actions)))
            self.visits = np.zeros(self.q.shape, np.int64)
        # Customers act together, so UCB counts a cell's updates: one crowd must not end its turn.
        self._updates = np.minimum(self.visits, 1)
        self._epsilon = config.table.epsilon_start
        self._spreads: list[float] = []  # of each episode's targets

    def probabilities(self, view: View) -> np.ndarray:
        settings, state = self._config.table, self._state_of(view)
        q, unit = self.q[state], max(self._spreads, default=0) or 1.0
        if settings.exploration == "softmax":
            return exploration.softmax(q, view.allowed, settings.temperature * unit)
        if settings.exploration == "ucb":
            bonus = settings.ucb_bonus * unit
            return exploration.ucb(q, view.allowed, self._updates[state], bonus)
        return exploration.epsilon_greedy(q, view.allowed, self._epsilon)

    def explore(self, world: World, rng: np.random.Generator) -> Iterator[Episode]:
        settings, customers = self._config.table, self._config.data.explore_customers
        groups = np.array_split(np.arange(customers), min(EPISODES, customers))
        for number, group in enumerate(groups):
            progress = number / max(len(groups) - 1, 1)
            self._epsilon = exploration.decayed(
                settings.epsilon_start, settings.epsilon_end, progress
            )
            yield self._episode(world, group, rng)

    def _episode(self, world: World, group: np.ndarray, rng: np.random.Generator) -> Episode:
        rows, explored, all_targets, errors, total = [], [], [], [], 0.0
        for step in play(world, self.probabilities, len(group), rng):
            state = self._state_of(step.before)
            profit = step.profit
            targets = profit + self._config.discount * self._future(step, rng)
            is_best = exploration.greedy(self.q[state], step.before.allowed) > 0
            explored.append(~is_best[np.arange(len(state)), step.action])
            errors.append(np.abs(targets - self.q[state, step.action]))
            td_update(self.q, self.visits, (state, step.action), targets)
            self._updates[state, step.action] += 1
            all_targets.append(targets)
            total += self._config.discount**step.number * profit.sum()
            rows.append(as_rows(world, step._replace(who=group[step.who])))
        self._spreads.append(float(np.concatenate(all_targets).std()))
        rate, error = (float(np.concatenate(parts).mean()) for parts in (explored, errors))
        return Episode(pd.concat(rows), total / len(group), rate, error)

    def _future(self, step: Step, rng: np.random.Generator) -> np.ndarray:
        """The next state's value: of its best action, or for SARSA of one that the policy draws."""
        q = self.q[self._state_of(step.after)]
        if self._config.table.update == "sarsa":
            probabilities = self.probabilities(step.after)
        else:
            probabilities = exploration.greedy(q, step.after.allowed)
        future = np.zeros(len(step.who))
        future[~step.ended] = q[np.arange(len(q)), exploration.draw(probabilities, rng)]
        return future

    def _state_of(self, view: View) -> np.ndarray:
        return self._states.of(self._encoder.encode(self._encoder.read(view.raw)))
