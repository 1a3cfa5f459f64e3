"""The replay buffer: a few whole arrays, from which a batch is one gather."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from sklearn.metrics import pairwise_distances_argmin

from journeys.config import Config
from journeys.decisions.dates import mix_varies
from journeys.decisions.eligibility import combined
from journeys.decisions.encoder import Encoder, LazyInputs, blocks
from journeys.decisions.parts import Catalogue
from journeys.decisions.table import Decisions
from journeys.learners.behaviour import BehaviourPolicy, fit_behaviour
from journeys.learners.date_effects import date_effects
from journeys.learners.part_weights import part_propensities
from journeys.learners.propensity import with_estimates
from journeys.maths.intervals import total_bounds
from journeys.model.estimate import Choice, Estimator, choose, choose_with_parts
from journeys.model.q_table import States

_MAX_DONORS = 4_000  # an action; keeps the search linear in the log's size
_FIXED_FEATURE_WEIGHT = 0.1  # of a feature that never changes, against 1 for the others


class LoggedStates(NamedTuple):
    """A copy of a few, since Lightning's callbacks outlive training and must hold no buffer."""

    inputs: np.ndarray
    allowed: np.ndarray
    catalogue: Catalogue

    def choice(self, estimator: Estimator) -> Choice:
        estimate, catalogue = estimator.estimate(self.inputs), self.catalogue
        if estimate.q.shape[1] == catalogue.actions:  # it leaves any parts to the table
            return choose(estimate, self.allowed[:, : catalogue.actions], catalogue.default)
        return choose_with_parts(estimate, self.allowed, catalogue)[0]


@dataclass(frozen=True)
class ReplayBuffer:
    """Transition i leaves state i. Any further states are the next states of cut-off rows."""

    decisions: Decisions
    inputs: LazyInputs  # [states]
    allowed: np.ndarray  # [states, actions]
    profit: np.ndarray  # [transitions]: the reward less the action's cost
    discount: np.ndarray  # [transitions]: 0 where the journey ended
    propensity: np.ndarray  # [transitions]: estimated where `decisions` has none
    part_propensity: np.ndarray  # [transitions]: of the options, given the action
    next_state: np.ndarray  # [transitions]
    next_action: np.ndarray  # [transitions]
    behaviour: BehaviourPolicy | None  # where it has been fitted

    def __len__(self) -> int:
        return len(self.decisions)

    @property
    def action(self) -> np.ndarray:
        return self.decisions.action

    def some_states(self, rows: np.ndarray, config: Config) -> LoggedStates:
        catalogue, limits = Catalogue(config), [each[rows] for each in self.decisions.limits]
        allowed = combined(limits, len(rows), catalogue.width)
        return LoggedStates(self.inputs[rows], allowed, catalogue)

    @property
    def action_counts(self) -> np.ndarray:
        return np.bincount(self.action, minlength=self.allowed.shape[1])

    def value_bounds(self, costs: list[float]) -> tuple[float, float]:
        """What the logged rewards could add up to, over a journey of any length."""
        with np.errstate(divide="ignore"):
            longest = float(1 / (1 - self.discount.max()))
        return total_bounds(self.decisions.reward, self.decisions.cost_range(costs), longest)

    def without_date_effects(self, states: States | np.ndarray) -> Self:
        """With each profit as on an average date, so that no action gets a busy week's credit.

        It takes the table's states, or else each of the buffer's states as one of those.
        """
        decisions, sent = self.decisions, self.action
        # A part whose values come and go, as in a programme that learns, tells sends apart too.
        for option in decisions.options.T:
            has = np.flatnonzero(option >= 0)
            if len(has) and mix_varies(option[has].astype(int), decisions.date[has], 0 * has):
                sent = np.unique(sent * (int(option.max()) + 2) + option, return_inverse=True)[1]
        if not mix_varies(sent, decisions.date, np.broadcast_to(0, len(self))):
            return self  # the dates' effects would only add noise
        state = states.of(self.inputs) if isinstance(states, States) else states
        rows = decisions.reward, state[: len(self)], sent, decisions.date
        effects = date_effects(*rows, decisions.weight, self.propensity)
        return replace(self, profit=self.profit - effects)

    def returns(self, discount: float) -> np.ndarray:
        """Each journey's discounted profit, as far as the log goes."""
        first = self.decisions.first
        journey = np.cumsum(first) - 1
        elapsed = np.cumsum(self.decisions.periods) - self.decisions.periods
        elapsed -= elapsed[first][journey]
        return np.bincount(journey, discount**elapsed * self.profit)


def differs(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    return (before != after) & ~(np.isnan(before) & np.isnan(after))


def change_rates(decisions: Decisions) -> np.ndarray:
    """For each feature, the share of steps on which it changes."""
    rows = np.flatnonzero(decisions.next_row >= 0)
    values, changes = decisions.values, np.zeros(decisions.values.shape[1])
    for block in blocks(len(rows), values.shape[1] + 1):
        changes += differs(values[rows[block]], values[decisions.next_row[rows[block]]]).sum(0)
    return changes / max(len(rows), 1)


def fill_buffer(
    decisions: Decisions,
    config: Config,
    encoder: Encoder,
    rng: np.random.Generator,
    behaviour: BehaviourPolicy | None = None,
) -> ReplayBuffer:
    """A cut-off row makes the move that the most like row made.

    Ending it would teach that its future is worth 0, and dropping it would overstate the share of
    journeys that end.
    """
    rows, actions = np.arange(len(decisions)), len(config.actions)
    inputs = decisions.inputs(encoder)
    cut_off = rows[decisions.cut_off & (config.discount > 0)]
    donor = _like_rows(cut_off, decisions, inputs, rng)
    donor_next = np.where(decisions.next_row[donor] < 0, donor, decisions.next_row[donor])

    def moved(columns: np.ndarray) -> np.ndarray:
        changed = differs(columns[donor], columns[donor_next])
        return np.where(changed, columns[donor_next], columns[cut_off])

    future_allowed = combined([moved(limit) for limit in decisions.limits], len(cut_off), actions)
    next_state = np.where(decisions.next_row < 0, rows, decisions.next_row)
    next_action = decisions.action[next_state]
    next_state[cut_off] = len(rows) + np.arange(len(cut_off))
    next_action[cut_off] = decisions.action[donor_next]
    periods = decisions.periods.copy()
    periods[cut_off] = periods[donor]
    if not behaviour and np.isnan(decisions.propensity).any():
        behaviour = fit_behaviour(decisions, encoder, actions)
    propensity = with_estimates(decisions, behaviour) if behaviour else decisions.propensity
    of_parts = part_propensities(
        decisions, propensity, lambda: behaviour or fit_behaviour(decisions, encoder, actions)
    )
    inputs = inputs.extended(moved(decisions.values))
    return ReplayBuffer(
        decisions.with_inputs(inputs.take(slice(len(rows)))),  # so that the caller's can be freed
        inputs=inputs,
        allowed=np.vstack([decisions.allowed(actions), future_allowed]),
        profit=decisions.reward - decisions.costs(config),
        discount=np.where(decisions.ended | (config.discount == 0), 0.0, config.discount**periods),
        propensity=propensity,
        part_propensity=of_parts,
        next_state=next_state,
        next_action=next_action,
        behaviour=behaviour,
    )


def _like_rows(
    rows: np.ndarray,
    decisions: Decisions,
    inputs: LazyInputs,
    rng: np.random.Generator,
) -> np.ndarray:
    """For each row, the nearest with the same action and a next row; itself if the log has none."""
    followed = np.flatnonzero(decisions.next_row >= 0)
    if not len(rows) or not len(followed):
        return rows
    weights = np.where(change_rates(decisions) > 0, 1.0, _FIXED_FEATURE_WEIGHT)[
        inputs.encoder.owners
    ]

    def points(of: np.ndarray) -> np.ndarray:
        # A little noise spreads equal rows over their equally near donors.
        return np.column_stack(
            [inputs[of][:, : len(weights)] * weights, 1e-2 * rng.random(len(of))]
        )

    donor = rows.copy()
    for action in np.unique(decisions.action[rows]):
        theirs = np.flatnonzero(decisions.action[rows] == action)
        pool = followed[decisions.action[followed] == action]
        pool = rng.permutation(pool if len(pool) else followed)[:_MAX_DONORS]
        known = points(pool)
        for block in blocks(len(theirs)):
            some = theirs[block]
            donor[some] = pool[pairwise_distances_argmin(points(rows[some]), known)]
    return donor
