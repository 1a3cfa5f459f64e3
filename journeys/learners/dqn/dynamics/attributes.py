"""Actions' attributes as columns, through which like actions share what is learned."""

import numpy as np
import pandas as pd

_REACH = 0.5  # how far past its logged range a number may lie, as a share of that range


def attribute_table(
    attributes: list[dict[str, str]], logged: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The columns [A, K], and which actions can be valued [A].

    An action that was never logged can be, if each of its attributes has a precedent. A number
    is scaled so that its logged values lie from 0 to 1; an action without it has 0.
    """
    given = pd.DataFrame(attributes, dtype=object)
    valued = logged | given.notna().any(axis=1).to_numpy()
    columns = [np.empty((len(logged), 0))]
    for _, texts in given.items():
        numbers = pd.to_numeric(texts.fillna("0"), errors="coerce").to_numpy(float)
        if np.isfinite(numbers).all():
            numbers, span = numbers - numbers[logged].min(), np.ptp(numbers[logged])
            valued &= np.abs(numbers - span / 2) <= (0.5 + _REACH) * span * (1 + 1e-9)
            columns.append(numbers[:, None] / (span or 1))
        else:
            levels = pd.get_dummies(texts).to_numpy(float)
            valued &= ~levels[:, ~levels[logged].any(0)].any(1)
            columns.append(levels)
    table = np.hstack(columns)
    return table[:, np.ptp(table[logged], axis=0) > 0], valued
