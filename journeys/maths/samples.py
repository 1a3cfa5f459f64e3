"""Samples of rows, for work whose cost must not grow with the log."""

import numpy as np


def some_rows(count: int, most: int) -> np.ndarray:
    """Up to `most` of `count` rows, in order, and always the same ones."""
    if count <= most:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, most, replace=False))


def folds_of(customer: np.ndarray, folds: int) -> np.ndarray:
    """Each row's fold, which is the same for all of a customer's rows."""
    numbered = np.unique(customer, return_inverse=True)[1]
    return np.random.default_rng(0).permutation(numbered.max() + 1)[numbered] % folds
