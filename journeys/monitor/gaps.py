"""Periods whose outcomes seem not to have been recorded.

Counted as zeros, they would pass for a collapse in response, and wipe out what was learned.
"""

import numpy as np

_SURELY_SOME = 20  # outcomes: enough to show a rate, and for their absence to be no accident
_STRAGGLERS, _STRAGGLING_SHARE = 2, 0.01  # may come by another way
_COMPARED = 4  # periods. Their median is 0 where outcomes come only monthly


def overdue_from(decisions: np.ndarray, answered: np.ndarray) -> int:
    """The first of the last periods that all lack their outcomes, or else the number of periods.

    By period: how many decisions there were, and how many of them have an outcome.
    """
    rates = answered / decisions
    for first in range(1, len(decisions)):
        before = slice(max(first - _COMPARED, 0), first)
        expected = np.median(rates[before]) * decisions[first:]
        if (
            min(answered[before].sum(), expected.sum()) >= _SURELY_SOME
            and _are_stragglers(answered[first], expected[0])
            and _are_stragglers(answered[first:].sum(), expected.sum())
        ):
            return first
    return len(decisions)


def gaps(decisions: np.ndarray, answered: np.ndarray) -> np.ndarray:
    """The periods that lack their outcomes, beside the usual one."""
    expected = np.quantile(answered / decisions, 0.5, method="higher") * decisions
    return np.flatnonzero((expected >= _SURELY_SOME) & _are_stragglers(answered, expected))


def _are_stragglers(answered: np.ndarray, expected: np.ndarray) -> np.ndarray:
    return answered <= _STRAGGLERS + _STRAGGLING_SHARE * expected
