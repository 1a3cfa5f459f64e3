"""What a model does: who gets what, what sways it, and where it waits for more."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from journeys.decisions.encoder import blocks
from journeys.decisions.parts import Part
from journeys.evaluation.estimates import Estimates
from journeys.evaluation.sample import Sample
from journeys.maths.samples import some_rows
from journeys.model.estimate import choose
from journeys.model.trained import Model
from journeys.reporting.segments import Segment, Segmenter

_SHOWN = 8
_SHUFFLED_CELLS = 120_000  # rows times features
_SEGMENTS, _PART_SEGMENTS = 6, 4


class ChoiceSummary(NamedTuple):
    """Among the actions, or among one part's values. Mixes span all the catalogue's columns."""

    part: Part | None
    columns: list[int]  # those that are used, the commonest first
    today: np.ndarray
    model: np.ndarray
    segments: list[Segment]


class Investment(NamedTuple):
    action: int
    instead_of: int
    share: float  # of decisions
    now: float  # the mean difference in profit until the next decision
    later: float


def choices(model: Model, sample: Sample) -> list[ChoiceSummary]:
    """Of the action, and then of each part of an action that the model takes."""
    rows, catalogue, logged = some_rows(len(sample), 20_000), sample.catalogue, sample.decisions
    estimates = Estimates(
        model.estimator, sample.inputs[rows], catalogue, sample.open_columns[rows]
    )
    segmenter, found = Segmenter(model.config, model.encoder, logged.values[rows]), []
    action, options = estimates.choices()
    before, after = [logged.action, *logged.options.T], [action, *options.T]
    for part, theirs, ours in zip([None, *catalogue.parts], before, after, strict=True):
        counts = [
            np.bincount(each[each >= 0], minlength=catalogue.width) for each in (theirs, ours)
        ]
        if all(each.any() for each in counts):
            today, mix = (each / each.sum() for each in counts)
            order = np.argsort(-(mix + today / 2), kind="stable")[: np.count_nonzero(mix + today)]
            most = _PART_SEGMENTS if part else _SEGMENTS
            segments = segmenter.segments(ours, catalogue.width, most)
            found.append(ChoiceSummary(part, order.tolist(), today, mix, segments))
    return found


def drivers(model: Model, sample: Sample) -> list[tuple[str, float]]:
    """For each feature, the share of choices that change when it is shuffled among customers."""
    encoder, rng = model.encoder, np.random.default_rng(0)
    rows = some_rows(
        len(sample), int(np.clip(_SHUFFLED_CELLS / (len(encoder.codes) + 1), 300, 3000))
    )
    inputs, allowed, changes = sample.inputs[rows], sample.open_columns[rows], {}

    def chosen(inputs: np.ndarray) -> np.ndarray:
        estimates = Estimates(model.estimator, inputs, sample.catalogue, allowed)
        return np.column_stack(estimates.choices())

    usual = chosen(inputs)
    for feature, code in enumerate(encoder.codes):
        shuffled, own = inputs.copy(), np.flatnonzero(encoder.owners == feature)
        shuffled[:, own] = rng.permutation(inputs[:, own])
        changes[code.name] = np.mean((chosen(shuffled) != usual).any(1))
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
    far = sample.estimates(model.in_profit.estimator)[rows] if model.guard else far
    whole, now = (estimate.q[each, chosen] - estimate.q[each, hasty] for estimate in (far, near))
    return np.column_stack([chosen, hasty, now, whole - now])
