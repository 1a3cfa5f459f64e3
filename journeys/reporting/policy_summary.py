"""What a model does: what sways it, where it waits for more, and the paths that it leads to."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import pandas as pd

from journeys.decisions.encoder import blocks
from journeys.evaluation.estimates import Estimates
from journeys.evaluation.policies import TargetPolicy
from journeys.evaluation.sample import Sample
from journeys.maths.samples import some_rows
from journeys.model.estimate import choose
from journeys.model.folder import Model

_SHOWN = 8
_SHUFFLED_CELLS = 120_000  # rows times features
_STEPS, _WALKS = 4, 5_000
ENDS = -1  # in a path of actions: the journey ended


class Investment(NamedTuple):
    action: int
    instead_of: int
    share: float  # of decisions
    now: float  # the mean difference in profit until the next decision
    later: float


def drivers(model: Model, sample: Sample) -> list[tuple[str, float]]:
    """For each feature, the share of choices that change when it is shuffled among customers."""
    encoder, rng = model.encoder, np.random.default_rng(0)
    rows = some_rows(
        len(sample), int(np.clip(_SHUFFLED_CELLS / (len(encoder.codes) + 1), 300, 3000))
    )
    inputs, allowed, changes = sample.inputs[rows], sample.open_columns[rows], {}

    def choices(inputs: np.ndarray) -> np.ndarray:
        estimates = Estimates(model.estimator, inputs, sample.catalogue, allowed)
        return np.column_stack(estimates.choices())

    usual = choices(inputs)
    for feature, code in enumerate(encoder.codes):
        shuffled, own = inputs.copy(), np.flatnonzero(encoder.owners == feature)
        shuffled[:, own] = rng.permutation(inputs[:, own])
        changes[code.name] = np.mean((choices(shuffled) != usual).any(1))
    ranked = sorted(changes.items(), key=lambda pair: -pair[1])
    return [(name, float(share)) for name, share in ranked[: 2 * _SHOWN] if share > 0]


def investments(model: Model, sample: Sample) -> list[Investment]:
    """Where the model passes over the action that earns most now, for one that earns more later."""
    rows = some_rows(len(sample), 20_000)
    parts = blocks(len(rows), len(model.config.actions))
    given = pd.DataFrame(np.vstack([_trade_offs(model, sample, rows[block]) for block in parts]))
    given.columns = pd.Index(["action", "instead_of", "now", "later"])
    given = given.astype({"action": int, "instead_of": int})
    groups = given[(given.now < 0) & (given.later > -given.now)].groupby(["action", "instead_of"])
    found = [
        Investment(taken, passed, len(part) / len(rows), part.now.mean(), part.later.mean())
        for (taken, passed), part in groups
    ]
    return sorted(found, key=lambda investment: -investment.share)[:_SHOWN]


def _trade_offs(model: Model, sample: Sample, rows: np.ndarray) -> np.ndarray:
    """The model's choice, the hasty one, and the first's lead now and later. [rows, 4]"""
    far, near = (sample.estimates(each)[rows] for each in (model.estimator, model.short_sighted))
    allowed, default, each = sample.allowed[rows], sample.config.default_index, np.arange(len(rows))
    chosen, hasty = (choose(estimate, allowed, default).action for estimate in (far, near))
    whole, now = (estimate.q[each, chosen] - estimate.q[each, hasty] for estimate in (far, near))
    return np.column_stack([chosen, hasty, now, whole - now])


def logged_paths(sample: Sample) -> list[tuple[tuple[int, ...], float]]:
    return _commonest(sample, np.flatnonzero(sample.paths.first), sample.decisions.action)


def model_paths(
    model: Model, sample: Sample, policy: TargetPolicy
) -> list[tuple[tuple[int, ...], float]]:
    """Stitched from the log: a walker goes on as did a like customer who got the model's action."""
    action, rng = np.asarray(policy.action), np.random.default_rng(0)
    kind = model.table.states.of(sample.inputs) * len(model.config.actions) + action
    pool = np.flatnonzero((policy.ratio > 0) & ~sample.decisions.cut_off)
    pool = pool[np.argsort(kind[pool], kind="stable")]
    reached = np.append(0, policy.ratio[pool].cumsum())
    low, high = (reached[np.searchsorted(kind[pool], kind, side)] for side in ("left", "right"))
    drawn = np.searchsorted(reached, low + (high - low) * rng.random(len(kind)), "right") - 1
    substitute = np.where(high > low, np.append(pool, -1)[drawn], -1)
    return _commonest(sample, np.flatnonzero(sample.paths.first), action, substitute)


def _commonest(
    sample: Sample, starts: np.ndarray, action: np.ndarray, substitute: np.ndarray | None = None
) -> list[tuple[tuple[int, ...], float]]:
    """The first few actions of walks. One that is lost on the way is not counted."""
    decisions, length, paths = sample.decisions, min(_STEPS, sample.horizon), []
    for row in starts[some_rows(len(starts), _WALKS)].tolist():
        path = [int(action[row])]
        while len(path) < length and path[-1] != ENDS:
            row = row if substitute is None else substitute[row]
            if row < 0 or not (decisions.ended[row] or decisions.next_row[row] >= 0):
                break
            row = decisions.next_row[row]
            path.append(ENDS if row < 0 else int(action[row]))
        else:
            paths.append(tuple(path))
    return [(path, count / len(paths)) for path, count in Counter(paths).most_common(_SHOWN)]
