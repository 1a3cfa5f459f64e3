"""How customers respond to an action: a chain of regressions, each given those before it.

Paid or not, the amount, ended or not, the gap until the next decision, then each feature that
matters and changes. A state is the features followed by gates: the distinct columns of `allowed`
that are not the same in every row.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from journeys.learn.regression.fit import Evidence, Regression, fit_regression
from journeys.learn.regression.shapes import Columns, Input
from journeys.learn.response.habits import balancing_weights, trial_weights
from journeys.learn.response.moves import (
    PAID,
    REWARD,
    Change,
    Move,
    commonest_by,
    fit_change,
    noise_points,
    same,
)
from journeys.learn.response.neighbourhoods import Neighbourhoods, fit_neighbourhoods
from journeys.learn.response.past import Past
from journeys.maths.samples import some_rows

GAP = -2  # moves like a feature, from 0 at every decision
_CHANGE_ROWS = 2_000_000  # shared among the features that change


@dataclass(frozen=True)
class Response:
    paid: Regression
    amount: Regression  # given paid
    baskets: np.ndarray  # quantiles of an amount over its forecast, or less it if some are negative
    windfall: float  # per decision: what lone huge rewards add, beyond the part that was fitted
    ended: Regression
    gap: Change | None  # periods until the next decision, where that varies
    changes: list[Change]
    marks: dict[int, np.ndarray]  # feature -> [A] the value that each action leaves in it
    gate_of: np.ndarray  # [A] the column of the state that allows the action; -1 if it never varies
    always: np.ndarray  # [A] allowed in every row
    matters: list[int]  # the columns of the state that the future depends on
    neighbourhoods: Neighbourhoods

    def allowed(self, states: np.ndarray) -> np.ndarray:
        allowed = np.tile(self.always, (len(states), 1))
        gated = self.gate_of >= 0
        allowed[:, gated] = states[:, self.gate_of[gated]] > 0
        return allowed

    def draw_amount(self, mean: np.ndarray, luck: np.ndarray) -> np.ndarray:
        basket = self.baskets[(luck * len(self.baskets)).astype(int)]
        return mean * basket if self.amount.kind == "amount" else mean + basket


def logged_states(past: Past) -> tuple[np.ndarray, np.ndarray]:
    """[N, F + gates], and each action's gate."""
    gates: dict[bytes, int] = {}
    gate_of = np.full(len(past.costs), -1)
    columns: list[np.ndarray] = []
    for action, column in enumerate(past.allowed.T):
        if column.any() and not column.all():
            if (key := column.tobytes()) not in gates:
                gates[key] = len(past.levels) + len(columns)
                columns.append(column)
            gate_of[action] = gates[key]
    return np.column_stack([past.values, *columns]) if columns else past.values, gate_of


def inputs_before(
    states: np.ndarray, action: np.ndarray, features: Iterable[int], marks: dict[int, np.ndarray]
) -> dict[Input, np.ndarray]:
    """What is known when the action is taken."""
    columns = {Input("now", feature): states[:, feature] for feature in features}
    for feature, mark in marks.items():
        columns[Input("repeat", feature)] = (states[:, feature] == mark[action]) * 1.0
    return columns


def inputs_after(columns: Columns, feature: int, after: np.ndarray) -> dict[Input, np.ndarray]:
    """What later links of the chain know once a feature has changed."""
    step = after - columns[Input("now", feature)]
    return {Input("next", feature): after, Input("step", feature): step}


def fit_response(past: Past, rng: np.random.Generator) -> Response:
    states, gate_of = logged_states(past)
    went_on = np.flatnonzero(past.next_row >= 0)
    marks = _marks(past, went_on)
    before = Evidence(
        inputs_before(np.asfortranarray(states), past.action, range(states.shape[1]), marks),
        {
            Input(role, feature): int(levels)
            for feature, levels in enumerate(past.levels)
            for role in ("now", "next")
        },
        past.action,
        np.unique(past.customer, return_inverse=True)[1],
        balancing_weights(past) * past.weight,
        trial_weights(past) * past.weight,
        past.attributes,
        past.date,
    )
    reward = without_windfalls(past.reward)
    paid = fit_regression("chance", before, (reward != 0) * 1.0, rng)
    amount, baskets = _fit_amount(before, reward, rng)
    given = replace(before, columns={**before.columns, PAID: (reward != 0) * 1.0})
    ended = fit_regression("chance", given, (past.ended | (past.discount == 0)) * 1.0, rng)

    matters = _features_read(
        [paid, amount, ended, *_fit_eligibility(before, len(past.levels), rng)]
    )
    neighbourhoods = fit_neighbourhoods(past)
    matters += neighbourhoods.features
    gap, changes = None, []
    if past.discount > 0 and len(went_on):
        given = replace(given, columns={**given.columns, REWARD: reward}).take(went_on)
        if (past.periods != 1).any():
            gap, given = _fit_gap(given, past.periods[went_on], rng)
            matters += _features_read(gap.regressions())
        changes = _fit_changes(
            given, states, past.next_row[went_on], len(past.levels), matters, rng
        )
    moving = [regression for change in changes for regression in change.regressions()]
    matters = sorted({*matters, *_features_read(moving), *range(len(past.levels), states.shape[1])})
    return Response(
        paid=paid,
        amount=amount,
        baskets=baskets,
        windfall=float((past.reward - reward).mean()),
        ended=ended,
        gap=gap,
        changes=changes,
        marks={feature: mark for feature, mark in marks.items() if feature in matters},
        gate_of=gate_of,
        always=np.asarray(past.allowed.all(0)),
        matters=matters,
        neighbourhoods=neighbourhoods,
    )


def _features_read(regressions: Iterable[Regression]) -> list[int]:
    read = (name.feature for regression in regressions for name in regression.shapes)
    return [feature for feature in dict.fromkeys(read) if feature >= 0]


def _fit_gap(
    evidence: Evidence, periods: np.ndarray, rng: np.random.Generator
) -> tuple[Change, Evidence]:
    columns = {**evidence.columns, Input("now", GAP): np.zeros(len(periods))}
    gap = fit_change(GAP, replace(evidence, columns=columns), periods, _CHANGE_ROWS, rng)
    return gap, replace(evidence, columns={**evidence.columns, Input("next", GAP): periods})


def _fit_changes(
    evidence: Evidence,
    states: np.ndarray,
    next_row: np.ndarray,
    features: int,
    matters: list[int],
    rng: np.random.Generator,
) -> list[Change]:
    """A change for each feature that matters, for those that it depends on, and for the gates."""
    waiting, done = set(matters) | set(range(features, states.shape[1])), set()
    columns = (evidence.columns[Input("now", feature)] for feature in range(features))
    moving = sum(
        not same(now, after[next_row]).all() for now, after in zip(columns, states.T, strict=False)
    )
    changes = []
    while waiting:
        feature = min(waiting)  # gates come last, since rules make them follow from the features
        done.add(feature)
        after = states[next_row, feature]
        if not same(evidence.columns[Input("now", feature)], after).all():
            if feature < features:
                changes.append(fit_change(feature, evidence, after, _CHANGE_ROWS // moving, rng))
            else:
                changes.append(_fit_gate(feature, evidence, after, rng))
            waiting.update(_features_read(changes[-1].regressions()))
            known = inputs_after(evidence.columns, feature, after)
            evidence = replace(evidence, columns={**evidence.columns, **known})
        waiting -= done
    return changes


def _fit_eligibility(
    evidence: Evidence, features: int, rng: np.random.Generator
) -> list[Regression]:
    """Each gate from the features. The network cannot see gates, so it needs what opens them."""
    some = evidence.take(some_rows(len(evidence.action), 10_000))
    now = {name: column for name, column in some.columns.items() if name.role == "now"}
    blind = replace(
        some,
        columns={name: column for name, column in now.items() if name.feature < features},
        action=np.zeros_like(some.action),
        attributes=np.empty((1, 0)),
        date=None,
    )
    gates = [column for name, column in now.items() if name.feature >= features]
    return [fit_regression("chance", blind, gate, rng) for gate in gates]


def _fit_gate(
    feature: int, evidence: Evidence, after: np.ndarray, rng: np.random.Generator
) -> Change:
    moves = [Move(False, np.ones(1)), Move(False, np.zeros(1))]
    chances = [fit_regression("chance", evidence, y, rng) for y in (after, np.ones(len(after)))]
    return Change(feature, (0.0, 1.0), True, moves, chances, {})


def _fit_amount(
    evidence: Evidence, reward: np.ndarray, rng: np.random.Generator
) -> tuple[Regression, np.ndarray]:
    rows = np.flatnonzero(reward) if reward.any() else np.arange(1)
    evidence, amounts = evidence.take(rows), reward[rows]
    amount = fit_regression("amount" if amounts.min() > 0 else "number", evidence, amounts, rng)
    mean = amount.forecast(evidence.columns, evidence.action, draws=0)[:, 0]
    return amount, noise_points(amounts / mean if amount.kind == "amount" else amounts - mean)


def without_windfalls(reward: np.ndarray) -> np.ndarray:
    """Up to four rewards far beyond all others say nothing about who earns them, or how."""
    sizes = np.abs(reward[reward != 0])
    if len(sizes) < 20:
        return reward
    cap = 10 * np.partition(sizes, -5)[-5]
    return np.asarray(reward.clip(-cap, cap))


def _marks(past: Past, went_on: np.ndarray) -> dict[int, np.ndarray]:
    """Features that record the last action, or its channel or theme: a repeat often works less."""
    rows = went_on[some_rows(len(went_on), 20_000)]
    marks = {}
    for feature, column in enumerate(past.values.T):
        changed = rows[~same(column[rows], column[past.next_row[rows]])]
        after, action = column[past.next_row[changed]], past.action[changed]
        if len(changed):
            mark = commonest_by(action, len(past.costs), after)
            if len(np.unique(mark)) > 1 and (mark[action] == after).mean() > 0.95:
                marks[feature] = mark
    return marks
