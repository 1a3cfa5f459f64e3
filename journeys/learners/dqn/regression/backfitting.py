"""A regression for each part, on what the others leave (Buja, Hastie and Tibshirani, 1989).

Each has its part's options in the actions' place, so the work grows with the sum of the options.
"""

import numpy as np

from journeys.learners.dqn.regression.basis import Basis
from journeys.learners.dqn.regression.newton import Newton
from journeys.learners.dqn.regression.rows import Layout, Rows
from journeys.learners.dqn.regression.search import lacking
from journeys.maths.samples import numbered

_MOST_SWEEPS = 8
_SEARCHED_SWEEP = 1  # by then it is clear which columns matter to a part


def backfit(whole: Newton, searches: bool) -> dict[int, Newton]:
    """By the part's number. `whole` has the actions' own terms, and goes on being fitted."""
    plain = len(whole.rows.columns) - whole.rows.layout.by_action
    feature, may_bend, bends, _ = whole.rows.layout
    layout = Layout(feature[:plain], may_bend[:plain], bends[:plain])
    group = np.zeros(len(whole.y), np.int8) if whole.rows.group is None else whole.rows.group
    fits = {}
    for number, (first, traits) in enumerate(whole.traits.parts):
        option = whole.rows.options[:, number] - first
        rows = np.lexsort((group, option))[np.count_nonzero(option < 0) :]
        if len(rows) and np.ptp(whole.y[rows]):
            columns = whole.rows.columns[:plain, rows]
            # Groups take the dates' place, so that each has a free effect.
            theirs = whole.rows.customer[rows], numbered(group[rows]), whole.rows.weight[rows]
            own = Rows(columns, layout, option[rows], *theirs, whole.rows.options[rows, :0])
            basis = Basis.fit(columns[:, :: 1 + len(rows) // 10_000], layout.may_bend & searches)
            fits[number] = rows, Newton(whole.family, own, whole.y[rows], basis, traits, start=0)
    for sweep in range(_MOST_SWEEPS if fits else 0):
        is_settled = sweep > _SEARCHED_SWEEP * searches
        for rows, fit in fits.values():
            fit.linear = whole.linear[rows]
            is_settled &= fit.settles()
            if searches and sweep == _SEARCHED_SWEEP:
                fit.add(lacking(fit, any_pair=False))
            whole.linear[rows] = fit.linear
        if whole.settles() and is_settled:
            break
    if grouped := [(rows, fit) for rows, fit in fits.values() if len(fit.dates) > 1]:
        _without_groups(whole, grouped)
    return {number: fit for number, (_, fit) in fits.items()}


def _without_groups(whole: Newton, fits: list[tuple[np.ndarray, Newton]]) -> None:
    """A forecast does not know the group, so the actions' terms take over what they can of it."""
    for rows, fit in fits:
        effects = fit.dates[fit.rows.date]
        fit.dates[:] = mean = np.average(effects, weights=fit.rows.weight)
        whole.linear[rows] -= effects - mean
    for _ in range(_MOST_SWEEPS):
        if whole.settles():
            break
