"""What may follow an action, by the response model: the expected reward and the next states.

Likely branches are all listed with their chances. What must be drawn uses the same luck for every
action in a state, so that luck cancels out of the differences between actions.
"""

from dataclasses import dataclass, replace

import numpy as np

from journeys.learn.regression.shapes import Input
from journeys.learn.response.chain import GAP, Response, inputs_after, inputs_before
from journeys.learn.response.moves import PAID, REWARD, Change, distinct_moves

_THINNEST = 0.02  # a less likely branch is kept only now and then, at this chance
_FEW_CHANGES = 6
_IMPOSSIBLE = 5e-3  # of the thinnest


@dataclass(frozen=True)
class Futures:
    """For n decisions; the last axis holds the best estimate and then the posterior's draws."""

    reward: np.ndarray  # [n, 1 + draws] before the action's cost
    source: np.ndarray  # [branches] the decision that each follows
    chance: np.ndarray  # [branches, 1 + draws]; a decision's add up to its chance of going on
    periods: np.ndarray  # [branches] until the next decision
    states: np.ndarray  # [branches, columns of the state]


@dataclass(frozen=True)
class _Branches:
    source: np.ndarray
    chance: np.ndarray
    columns: dict[Input, np.ndarray]

    def take(self, rows: np.ndarray) -> "_Branches":
        columns = {name: column[rows] for name, column in self.columns.items()}
        return _Branches(self.source[rows], self.chance[rows], columns)


def futures(
    response: Response,
    states: np.ndarray,
    action: np.ndarray,
    twin: np.ndarray,
    draws: int,
    rng: np.random.Generator,
) -> Futures:
    """Decisions with the same `twin` number share their luck."""
    count, twins = len(states), int(twin.max()) + 1
    columns = inputs_before(states, action, response.matters, response.marks)
    paid = response.paid.forecast(columns, action, draws)
    amount = response.amount.forecast(columns, action, draws)
    basket = response.draw_amount(amount[:, 0], rng.random(twins)[twin])

    source = np.tile(np.arange(count), 2)
    columns = {name: column[source] for name, column in columns.items()}
    columns |= {PAID: np.repeat([0.0, 1.0], count), REWARD: np.append(np.zeros(count), basket)}
    columns[Input("now", GAP)] = np.zeros(2 * count)
    ended = response.ended.forecast(columns, action[source], draws)
    chance = np.vstack([1 - paid, paid]) * (1 - ended)
    goes_on = chance[:count] + chance[count:]
    branches = _Branches(source, chance, columns).take(np.flatnonzero(chance[:, 0] > 0))
    # A branch costs about the square of the changes, so with many, states get fewer branches.
    thinnest = min(_THINNEST * max(len(response.changes) / _FEW_CHANGES, 1) ** 2, 0.5)
    for change in filter(None, [response.gap, *response.changes]):
        branches = _split(branches, change, action, twin, thinnest * goes_on[:, 0], rng)

    kept = np.stack([np.bincount(branches.source, c, count) for c in branches.chance.T], 1)
    chance = branches.chance * (goes_on / kept.clip(min=1e-30)).astype(np.float32)[branches.source]
    after = states[branches.source]
    for change in response.changes:
        after[:, change.feature] = branches.columns[Input("next", change.feature)]
    periods = branches.columns.get(Input("next", GAP), np.ones(len(after)))
    return Futures(paid * amount + response.windfall, branches.source, chance, periods, after)


def _split(
    branches: _Branches,
    change: Change,
    action: np.ndarray,
    twin: np.ndarray,
    thinnest: np.ndarray,
    rng: np.random.Generator,
) -> _Branches:
    """Each branch becomes one for each way in which the feature may change."""
    columns, source = branches.columns, branches.source
    now, taken = columns[Input("now", change.feature)], action[source]
    afters = [move.apply(now, taken, change.bounds) for move in change.moves]
    rest, chances = branches.chance, []
    for regression, distinct in zip(change.chances, distinct_moves(afters), strict=True):
        made = regression.forecast(columns, taken, rest.shape[1] - 1) * distinct[:, None]
        chances.append(rest * made)
        rest = rest * (1 - made)
    if change.drifts:
        chances.append(rest)
        afters.append(change.drift(columns, taken, rng.random(twin.max() + 1)[twin[source]]))

    # Thinning keeps the expectation, and bounds the branches however many features change.
    best = np.array([chance[:, 0] for chance in chances])
    survival = (best / thinnest[source]).clip(max=1)
    survival[survival <= _IMPOSSIBLE] = 0
    survival[best.argmax(0), np.arange(len(source))] += _is_likeliest(source, best.max(0))
    luck = rng.random((len(chances), twin.max() + 1))[:, twin[source]]
    way, row = np.nonzero(luck < survival)
    chance = np.concatenate([each[row[way == index]] for index, each in enumerate(chances)])
    chance /= survival[way, row, None].clip(max=1)
    kept = branches.take(row)
    known = inputs_after(kept.columns, change.feature, np.array(afters)[way, row])
    return replace(kept, chance=chance, columns=kept.columns | known)


def _is_likeliest(source: np.ndarray, chance: np.ndarray) -> np.ndarray:
    """1 for each decision's likeliest branch, which always survives so that some branch does."""
    top = np.zeros(source.max(initial=0) + 1, chance.dtype)
    np.maximum.at(top, source, chance)
    return np.asarray((chance == top[source]) * 1.0)
