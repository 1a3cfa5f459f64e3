"""A regression for each part, on what the others leave (Buja, Hastie and Tibshirani, 1989).

Each has its part's options in the actions' place, so the work grows with the sum of the options.
"""

import numpy as np

from journeys.learners.dqn.regression.basis import Basis
from journeys.learners.dqn.regression.newton import Newton
from journeys.learners.dqn.regression.rows import Layout, Rows
from journeys.learners.dqn.regression.search import lacking

_MOST_SWEEPS = 8
_SEARCHED_SWEEP = 1  # by then it is clear which columns matter to a part


def backfit(whole: Newton, searches: bool) -> dict[int, Newton]:
    """By the part's number. `whole` has the actions' own terms, and goes on being fitted."""
    plain = len(whole.rows.columns) - whole.rows.layout.by_action
    feature, may_bend, bends, _ = whole.rows.layout
    layout = Layout(feature[:plain], may_bend[:plain], bends[:plain])
    fits = {}
    for number, (first, traits) in enumerate(whole.traits.parts):
        option = whole.rows.options[:, number] - first
        rows = np.argsort(option, kind="stable")[np.count_nonzero(option < 0) :]
        if len(rows) and np.ptp(whole.y[rows]):
            columns = whole.rows.columns[:plain, rows]
            no_dates = np.zeros(len(rows), np.int8)
            theirs = whole.rows.customer[rows], no_dates, whole.rows.weight[rows]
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
    return {number: fit for number, (_, fit) in fits.items()}
