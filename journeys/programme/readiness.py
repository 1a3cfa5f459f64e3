"""How settled the table is: how far Q still moves, and which states cannot be trusted yet."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from journeys.config import Config
from journeys.decisions.parts import Catalogue
from journeys.model.estimate import Estimate, choose, with_best_parts
from journeys.model.q_table import THIN_CELL, Table
from journeys.model.trained import Model
from journeys.reporting.segments import state_names


def _with_best_options(table: Table, config: Config) -> Table:
    """Each action's values with its best parts, which are what a choice rests on."""
    if not table.options:
        return table
    estimate = table.options.after(Estimate(table.q, table.penalty), np.arange(len(table.q)))
    q, penalty = with_best_parts(estimate, np.ones(estimate.q.shape, bool), Catalogue(config))[0]
    return Table(table.states, np.where(np.isnan(q), table.q, q), penalty, table.visits)


def q_moves(models: Sequence[Model]) -> list[float]:
    """From each table to the next: the mean change in Q by visits, as a share of its mean size."""
    moves, tables = [], (_with_best_options(each.table, each.config) for each in models)
    for before, after in pairwise(tables):
        visited = after.visits > 0
        change = np.abs(after.q - np.nan_to_num(before.q))[visited] @ after.visits[visited]
        size = np.abs(after.q[visited]) @ after.visits[visited]
        moves.append(float(change / size) if size else float(change > 0))
    return moves


def held_states(
    model: Model, earlier: Sequence[Table], is_open: np.ndarray
) -> list[dict[str, Any]]:
    """Thin: few decisions stand behind the choice. Unstable: it has lately changed, and is not
    surely better than the default. What replaces the table is not bound by its changes of mind.

    A pooled table has values even for actions that a state never allows, so it needs `is_open`.
    """
    table, *earlier = (_with_best_options(each, model.config) for each in (model.table, *earlier))
    default = model.config.default_index
    each = np.arange(len(table.q))
    action, *before = (
        choose(Estimate(some.q, some.penalty), is_open, default).action
        for some in (table, *earlier)
    )
    visits = table.visits.sum(1)
    if model.estimator is model.table:
        gain = table.q[each, action] - table.q[:, default]
        is_sure = (gain > 2 * (table.penalty[each, action] + table.penalty[:, default])) | (
            action == default
        )
        thin = table.visits[each, action] < THIN_CELL
        unstable = np.any([action != other for other in before], axis=0) & ~is_sure
    else:
        thin, unstable = visits < THIN_CELL * table.q.shape[1], np.zeros(len(each), bool)
    held = np.flatnonzero(thin | unstable)
    held = held[np.argsort(-visits[held], kind="stable")]
    names = state_names(model.encoder, table.states.inputs, table.states.centres[held])
    return [
        {
            "state": state,
            "name": name,
            "why": "thin" if thin[state] else "unstable",
            "share": float(visits[state] / max(visits.sum(), 1)),
        }
        for state, name in zip(held.tolist(), names, strict=True)
    ]
