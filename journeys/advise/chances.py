"""Whether a column can hold the chance of the action that each row took."""

import numpy as np

_SURE = 4  # standard errors


def too_common(action: np.ndarray, propensity: np.ndarray) -> int | None:
    """An action's inverse propensities add up to the rows at most, if they are true."""
    for taken in np.unique(action).tolist():
        weight = (action == taken) / propensity
        if weight.mean() > 1.05 + _SURE * weight.std() / np.sqrt(len(weight)):
            return taken
    return None


def too_high(action: np.ndarray, propensity: np.ndarray) -> bool:
    """A chance below 1 leaves room for a second action, so its inverse averages 2 or more.

    This finds one arm's chance written on the other arm's rows too.
    """
    weight = 1 / propensity[propensity < 1]
    # An action with a tiny chance may never have come up, and its large inverse with it.
    if len(np.unique(action)) < 2 or (1 - 1 / weight).sum() < 100:
        return False
    return bool(weight.mean() < 1.9 - _SURE * weight.std() / np.sqrt(len(weight)))
