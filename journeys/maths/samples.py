"""Samples of rows, for work whose cost must not grow with the log."""

import numpy as np


def some_rows(count: int, most: int) -> np.ndarray:
    """Up to `most` of `count` rows, in order, and always the same ones."""
    if count <= most:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, most, replace=False))
