"""How far to distrust an action that departs from what the log did."""

import numpy as np


def doubt(variance: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """The standard error of each action's gain over the logging policy.

    The gain is Q(a) - sum_b usual(b) Q(b), for independent estimates Q with these variances. It is
    surest for the action that the log mostly took, and equally sure for all where the log was
    uniform. [states, actions], [states, actions] -> [states, actions]
    """
    shared = usual**2 * variance
    others = shared.sum(1, keepdims=True) - shared
    return np.sqrt((1 - usual) ** 2 * variance + np.maximum(others, 0))
