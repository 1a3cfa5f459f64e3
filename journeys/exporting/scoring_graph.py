"""`Scorer` as a graph: raw columns in; values, the action and its parts out."""

from functools import reduce
from operator import add
from typing import NamedTuple

import numpy as np

from journeys.decisions.parts import NO_OPTION, Catalogue
from journeys.exporting.estimators import at_least_zero, estimated
from journeys.exporting.graph import Graph, Tensor, joined
from journeys.exporting.input_columns import InputColumns
from journeys.model.trained import Model

SCORING = "scoring"


class ScoringGraph(NamedTuple):
    graph: Graph
    notes: list[str]


def scoring_graph(model: Model) -> ScoringGraph:
    graph, catalogue = Graph(SCORING), Catalogue(model.config)
    columns = InputColumns(graph, model.config, model.encoder)
    allowed, actions = columns.allowed(catalogue), np.arange(catalogue.actions)
    q, penalty = estimated(model.estimator, columns)
    options = _best_options(catalogue, _ranked(q - penalty, allowed))
    if options:
        q, penalty = _total(catalogue, q, options), _total(catalogue, penalty, options)
        penalty = at_least_zero(penalty)
    is_open = allowed.columns(actions) & ~q.is_nan()
    # The default comes first, so that it wins a tie, also where no action has a value.
    order = np.append(catalogue.default, np.delete(actions, catalogue.default))
    best = _ranked(q - penalty, is_open).columns(order).argmax(1)
    action = graph.constant(order, np.int64).take(best)

    if model.in_profit is not model:
        q = _total(catalogue, estimated(model.in_profit.estimator, columns).q, options)
    is_shown = is_open & ~q.is_nan()
    q = (q.op("Clip", *model.bounds) if model.bounds else q).where(is_shown, np.nan)
    graph.output("q", q.cast(np.float32), ["N", len(actions)])
    names = graph.constant([*(key[-1] for key in catalogue.keys), ""], object)
    graph.output("action", names.take(action), ["N"])
    for name in catalogue.part_names:
        chosen = graph.constant(NO_OPTION, np.int64)
        for part, option in zip(catalogue.parts, options, strict=True):
            if part.name == name:
                chosen = option.columns(0).where(action.equals(part.action), chosen)
        graph.output(name, names.take(chosen), ["N"])
    return ScoringGraph(graph, [*columns.notes])


def _ranked(values: Tensor, allowed: Tensor) -> Tensor:
    return values.where(allowed & ~values.is_nan(), -np.inf)


def _best_options(catalogue: Catalogue, scores: Tensor) -> list[Tensor]:
    """As `Catalogue.best`. [N, K] -> [N, 1] for each part"""
    options = []
    for action in np.unique(catalogue.part_owner):
        variants, best = catalogue.variants[catalogue.variants[:, action]], []
        for part in (part for part in catalogue.parts if part.action == action):
            sets, of_variant = np.unique(variants[:, part.columns], axis=0, return_inverse=True)
            within = [part.columns.start + np.flatnonzero(each) for each in sets]
            firsts = [
                scores.graph.constant(each, np.int64).take(
                    scores.columns(each).argmax(1, keep=True)
                )
                for each in within
            ]
            best.append(joined(firsts).columns(of_variant.ravel()))
        totals = reduce(add, map(scores.along_rows, best))  # [N, variants]
        variant = totals.argmax(1, keep=True)
        has_one = totals.along_rows(variant) > -np.inf
        options += [each.along_rows(variant).where(has_one, NO_OPTION) for each in best]
    return options


def _total(catalogue: Catalogue, values: Tensor, options: list[Tensor]) -> Tensor:
    """As `Catalogue.total`. [N, K] -> [N, A]"""
    if not options:
        return values
    totals = [values.columns([action]) for action in range(catalogue.actions)]
    for part, option in zip(catalogue.parts, options, strict=True):
        own = values.along_rows(option).where(option > NO_OPTION, np.nan)
        totals[part.action] += own - values.columns([part.action])
    return joined(totals)
