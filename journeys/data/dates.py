"""Dates: the groups of decisions that share a season, within which actions are compared."""

import numpy as np

_LEAST_ROWS = (50, 4)  # of a date: usually, and where the mix of actions changes faster
_MOST_DATES = (1_000, 10_000)
_SURE = 3  # standard errors


def number_dates(day: np.ndarray, action: np.ndarray) -> np.ndarray:
    """Days in order. Thin ones are pooled, which spares noise, unless their actions differ."""
    _, which, counts = np.unique(day, return_inverse=True, return_counts=True)
    before = (counts.cumsum() - counts)[which]
    pooled, apart = (
        _numbered(before // max(least, len(day) // most))
        for least, most in zip(_LEAST_ROWS, _MOST_DATES, strict=True)
    )
    if np.array_equal(pooled, apart):
        return pooled
    apart = _numbered(pooled * (apart.max() + 1) + apart)
    return apart if mix_varies(action, apart, pooled) else pooled


def mix_varies(action: np.ndarray, date: np.ndarray, block: np.ndarray) -> bool:
    """Whether the mix of actions differs among the dates of a block, by Pearson's chi-squared."""
    date, block, actions = _numbered(date), _numbered(block), action.max() + 1
    cell, in_block = (_numbered(each * actions + action) for each in (date, block))
    sizes = [np.bincount(each)[each] for each in (cell, in_block, date, block)]
    chi_squared = (sizes[0] / sizes[1] * sizes[3] / sizes[2]).sum() - len(action)
    freedom = (np.bincount(block, 1 / sizes[1]) - 1) @ (np.bincount(block, 1 / sizes[2]) - 1)
    return bool(freedom > 0.5 and chi_squared > freedom + _SURE * np.sqrt(2 * freedom))


def _numbered(values: np.ndarray) -> np.ndarray:
    return np.unique(values, return_inverse=True)[1]
