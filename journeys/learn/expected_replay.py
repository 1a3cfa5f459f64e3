"""The replay buffer with its noise taken out: states, and what each action leads to on average."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from journeys.data.encoder import Encoder, blocks
from journeys.learn.regression.fit import DRAWS
from journeys.learn.response.chain import Response, fit_response, logged_states
from journeys.learn.response.futures import futures
from journeys.learn.response.habits import fit_usual
from journeys.learn.response.neighbourhoods import Neighbourhoods
from journeys.learn.response.past import Past
from journeys.maths.samples import some_rows

_LEAST_STATES, _MOST_STATES = 6_000, 24_000
_MOST_BRANCHES = 600_000
_DECISIONS_AT_ONCE = 12_000
_WANDER = 8  # decisions, at most, from a logged state to an imagined one


@dataclass(frozen=True)
class ExpectedReplay:
    """S states, M distinct next states, and B branches that lead from the former to the latter."""

    inputs: np.ndarray  # [D] the encoder's columns that matter
    width: int  # how many columns the encoder has
    valued: np.ndarray  # [A] the actions about which the log says something
    states: np.ndarray  # [S, D]
    weight: np.ndarray  # [S] how common each is; their mean is 1
    usual: np.ndarray  # [S, A] the logging rule's chances
    allowed: np.ndarray  # [S, A]
    thin: np.ndarray  # [S, A] the log seldom took the action in such a state
    profit: np.ndarray  # [S, A, 1 + DRAWS] the best estimate, then the posterior's draws
    source: np.ndarray  # [B] state * A + action
    target: np.ndarray  # [B] among the next states
    carry: np.ndarray  # [B, 1 + DRAWS] chance times discount
    next_states: np.ndarray  # [M, D]
    next_allowed: np.ndarray  # [M, A]
    decisions: int  # in the log
    bounds: tuple[float, float]  # of any value

    def one_step(self) -> Self:
        """With nothing after the decision."""
        return replace(self, source=self.source[:0], target=self.target[:0], carry=self.carry[:0])


def expected_replay(
    past: Past, encoder: Encoder, bounds: tuple[float, float], seed: int
) -> ExpectedReplay:
    """Fit the response model, and ask it about every action in a sample of states."""
    rng = np.random.default_rng(seed)
    response = fit_response(past, rng)
    valued, actions = past.valued, len(past.costs)
    states, counts = _sample_states(past, response, valued, rng)
    states = states[: _MOST_BRANCHES // actions]

    rewards, sources, targets, carries, afters = [], [], [], [], []
    done = branches = reached = 0
    size = max(1, _DECISIONS_AT_ONCE // actions)
    while done < len(states) and branches < _MOST_BRANCHES:
        some = states[done : done + size]
        twin, action = np.divmod(np.arange(len(some) * actions), actions)
        ahead = futures(response, some[twin], action, twin, DRAWS, rng)
        first, inverse = _distinct(ahead.states, response.matters)
        rewards.append(ahead.reward.reshape(len(some), actions, -1))
        sources.append(ahead.source + done * actions)
        targets.append(inverse + reached)
        carries.append(ahead.chance * (past.discount**ahead.periods).astype(np.float32)[:, None])
        afters.append(ahead.states[first])
        done, branches, reached = done + len(some), branches + len(inverse), reached + len(first)

    features = [feature for feature in response.matters if feature < len(past.levels)]
    inputs = np.flatnonzero(np.isin(encoder.owners, features))

    states, counts = states[:done], counts[:done]
    usual, thin = usual_and_thin(past, states, features, response.neighbourhoods)
    return ExpectedReplay(
        inputs=inputs,
        width=max(len(encoder.owners), 1),
        valued=valued,
        states=encoded(states, encoder, inputs),
        weight=(counts / counts.mean()).astype(np.float32),
        usual=usual,
        allowed=_choices(response, states, valued),
        thin=thin,
        profit=(np.concatenate(rewards) - past.costs[:, None]).astype(np.float32),
        source=np.concatenate(sources),
        target=np.concatenate(targets),
        carry=np.concatenate(carries),
        next_states=np.concatenate([encoded(after, encoder, inputs) for after in afters]),
        next_allowed=np.concatenate([_choices(response, after, valued) for after in afters]),
        decisions=len(past.action),
        bounds=bounds,
    )


def encoded(states: np.ndarray, encoder: Encoder, inputs: np.ndarray) -> np.ndarray:
    """Where no feature matters there is still one input, always 0."""
    out = np.zeros((len(states), max(len(inputs), 1)), np.float32)
    for rows in blocks(len(states)):
        out[rows, : len(inputs)] = encoder.by_input(states[rows], inputs).T
    return out


def usual_and_thin(
    past: Past, states: np.ndarray, features: list[int], neighbourhoods: Neighbourhoods
) -> tuple[np.ndarray, np.ndarray]:
    usual, thin = fit_usual(past, features)(states), neighbourhoods.thin(states)
    # Where the log compared nothing, its own common choices are still there to keep.
    thin &= ~(thin.all(1, keepdims=True) & (usual >= usual.max(1, keepdims=True) / 2))
    return usual, thin


def _choices(response: Response, states: np.ndarray, valued: np.ndarray) -> np.ndarray:
    """What may be chosen; where imagined gates leave nothing, any action with a value."""
    allowed = response.allowed(states) & valued
    allowed[~allowed.any(1)] = valued
    return allowed


def _distinct(states: np.ndarray, columns: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """One row for each kind of state, and each row's kind."""
    keys = np.ascontiguousarray(np.pad(states[:, columns], ((0, 0), (0, 1))))
    packed = keys.view(f"V{keys.shape[1] * keys.itemsize}")[:, 0]
    _, first, inverse = np.unique(packed, return_index=True, return_inverse=True)
    return first, inverse


def _sample_states(
    past: Past, response: Response, valued: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """States in random order, with their counts: half logged, half imagined."""
    logged = logged_states(past)[0]
    if response.changes:
        states = logged[some_rows(len(logged), _MOST_STATES // 2)]
        states = np.vstack([states, _wander(response, states, valued, rng)])
    else:
        states = logged[some_rows(len(logged), _MOST_STATES)]
    first, inverse = _distinct(states, response.matters)
    order = rng.permutation(len(first))
    if response.gap or response.changes:
        # What follows a state is partly drawn, so a few states need copies to average the luck out.
        order = np.tile(order, max(_LEAST_STATES // len(order), 1))
    return states[first[order]], np.bincount(inverse)[order]


def _wander(
    response: Response, states: np.ndarray, valued: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Where other policies lead: each customer gets mostly one action, for a few decisions."""
    states = states.copy()
    taste = rng.gumbel(size=(len(states), len(valued)))
    length = rng.integers(1, _WANDER + 1, len(states))
    for step in range(length.max()):
        who = np.flatnonzero(length > step)
        appeal = 3 * taste[who] + rng.gumbel(size=taste[who].shape)
        action = np.where(_choices(response, states[who], valued), appeal, -np.inf).argmax(1)
        ahead = futures(response, states[who], action, np.arange(len(who)), 0, rng)
        # The first of several exponential clocks rings in proportion to its rate.
        order = np.argsort(rng.exponential(size=len(ahead.source)) / ahead.chance[:, 0])
        moved, first = np.unique(ahead.source[order], return_index=True)
        states[who[moved]] = ahead.states[order[first]]
    return states
