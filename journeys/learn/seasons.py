"""What a date adds to every customer's profit, whatever was done."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

# Each is too slight to shrink anything. They only settle who gets what the log cannot tell apart:
# the state before the date, and the date before the action.
_RIDGES = (1e-9, 1e-6, 1e-3)


def date_effects(
    profit: np.ndarray, state: np.ndarray, action: np.ndarray, date: np.ndarray, weight: np.ndarray
) -> np.ndarray:
    """Fixed effects by weighted least squares, beside one for each state and action. [rows]

    They average 0, so profit less its date's effect is that of an average date.
    """
    if not np.ptp(date):
        return np.zeros(len(profit))
    cell = state * (action.max() + 1) + action
    codes = [np.unique(each, return_inverse=True)[1] for each in (state, date, cell)]
    starts = np.cumsum([0, *(code.max() + 1 for code in codes)])
    columns = (np.column_stack(codes) + starts[:3]).ravel()
    root = np.sqrt(weight / weight.mean())
    design = sparse.csr_array((root.repeat(3), columns, np.arange(0, len(columns) + 1, 3)))
    normal = design.T @ design + sparse.diags_array(np.repeat(_RIDGES, np.diff(starts)))
    centred = profit - np.average(profit, weights=weight)
    fitted = spsolve(normal.tocsc(), design.T @ (root * centred), permc_spec="MMD_AT_PLUS_A")
    effects = fitted[starts[1] + codes[1]]
    return np.asarray(effects - np.average(effects, weights=weight))
