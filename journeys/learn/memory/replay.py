"""Expected targets from the memory's dynamics: each action has two branches, by payment."""

import numpy as np
import pandas as pd

from journeys.config import Config
from journeys.data.encoder import Encoder
from journeys.learn.expected_replay import ExpectedReplay, encoded, usual_and_thin
from journeys.learn.memory.dynamics import Dynamics, fit_dynamics
from journeys.learn.response.neighbourhoods import fit_neighbourhoods
from journeys.learn.response.past import Past

_MOST_STATES, _MOST_BRANCHES = 24_000, 400_000
_WANDER = 6  # decisions, at most, from a logged state to an imagined one


def memory_replay(
    past: Past, encoder: Encoder, config: Config, bounds: tuple[float, float], seed: int
) -> ExpectedReplay:
    rng, actions, valued = np.random.default_rng(seed), len(past.costs), past.valued
    dynamics, neighbourhoods = fit_dynamics(past, encoder, config, rng), fit_neighbourhoods(past)
    most = min(_MOST_STATES, _MOST_BRANCHES // (2 * actions), 2 * len(past.action))
    rows = np.resize(rng.permutation(len(past.action)), most)
    states, allowed = past.values[rows], _with_values(past.allowed[rows], valued)
    if past.discount:
        states[most // 2 :] = _wander(dynamics, states[most // 2 :], allowed[most // 2 :], rng)
    features = sorted({*dynamics.features, *neighbourhoods.features})
    inputs, columns = np.flatnonzero(np.isin(encoder.owners, features)), dynamics.columns.of(states)

    went_on = past.next_row >= 0
    discount = (
        float(np.mean(past.discount ** past.periods[went_on])) if went_on.any() else past.discount
    )
    later_allowed = _with_values(past.allowed[_next_rows(past, rows, rng)], valued)
    rewards, carries, afters = [], [], []
    for action in range(actions):
        paid, reward, ended = dynamics.forecast(columns, action)
        rewards.append(reward - past.costs[action])
        for has_paid, chance in enumerate((1 - paid, paid)):
            carries.append(discount * chance * (1 - ended[has_paid]))
            afters.append(encoded(dynamics.moves.after(states, action, has_paid), encoder, inputs))
    source = (np.arange(actions).repeat(2)[:, None] + actions * np.arange(most)).ravel()
    usual, thin = usual_and_thin(past, states, features, neighbourhoods)
    replay = ExpectedReplay(
        inputs=inputs,
        width=max(len(encoder.owners), 1),
        valued=valued,
        states=encoded(states, encoder, inputs),
        weight=np.ones(most, np.float32),
        usual=usual,
        allowed=allowed,
        thin=thin,
        profit=np.stack(rewards, 1).astype(np.float32),
        source=source,
        target=np.arange(len(source)),
        carry=np.vstack(carries).astype(np.float32),
        next_states=np.vstack(afters),
        next_allowed=later_allowed.repeat(2, 0).reshape(-1, actions),
        decisions=len(past.action),
        bounds=bounds,
    )
    return replay if past.discount else replay.one_step()


def _with_values(allowed: np.ndarray, valued: np.ndarray) -> np.ndarray:
    allowed = allowed & valued
    allowed[~allowed.any(-1)] = valued
    return allowed


def _next_rows(past: Past, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """What may be chosen next is as after a logged row with the same choices and action.

    Where there is none, it is as now. -> [A, rows]
    """
    actions = len(past.costs)
    choices = pd.factorize(np.packbits(past.allowed, 1) @ rng.random(-(-actions // 8)))[0]
    donors = rng.permutation(np.flatnonzero(past.next_row >= 0))
    keys = choices[donors] * actions + past.action[donors]
    donors, keys = donors[np.argsort(keys, kind="stable")], np.sort(keys)
    wanted = choices[rows] * actions + np.arange(actions)[:, None]
    first, end = np.searchsorted(keys, wanted), np.searchsorted(keys, wanted, "right")
    drawn = first + (rng.random(len(rows)) * (end - first)).astype(int)
    return np.where(end > first, np.append(past.next_row[donors], 0)[drawn], rows)


def _wander(
    dynamics: Dynamics, states: np.ndarray, allowed: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Where other policies lead: each customer gets mostly one action, for a few decisions."""
    taste, length = rng.gumbel(size=allowed.shape), rng.integers(1, _WANDER + 1, len(states))
    for step in range(_WANDER):
        choice = np.where(allowed, 3 * taste + rng.gumbel(size=taste.shape), -np.inf).argmax(1)
        for action in np.unique(choice[length > step]):
            who = np.flatnonzero((choice == action) & (length > step))
            chance = dynamics.forecast(dynamics.columns.of(states[who]), action, draws=False).paid
            paid = (rng.random(len(who)) < chance[:, 0]) * 1
            states[who] = dynamics.moves.after(states[who], action, paid)
    return states
