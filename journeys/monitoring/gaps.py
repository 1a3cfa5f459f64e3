"""Periods whose outcomes seem not to have been recorded.

Counted as zeros, they would pass for a collapse in response, and wipe out what was learned.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

_SURELY_SOME = 20  # outcomes: enough to show a rate, and for their absence to be no accident
_STRAGGLERS, _STRAGGLING_SHARE = 2, 0.01  # may come by another way
_COMPARED = 4  # periods. Their median is 0 where outcomes come only monthly
_STRETCH = 0.8  # of a period: the days at its ends get outcomes from the exports beside it


class Unrecorded(NamedTuple):
    slots: Sequence[int] = ()  # whose decisions go on waiting
    overdue: int = 0  # how many of those decisions are the latest
    starts: Sequence[int] = ()  # of the earlier periods among them


def find_unrecorded(calendar: pd.DataFrame, days_a_period: float) -> Unrecorded:
    """From `LedgerSums.calendar`."""

    def counts(by: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.bincount(by, calendar.decisions), np.bincount(by, calendar.answered)

    period = np.unique(calendar.elapsed, return_inverse=True)[1]
    first_overdue = overdue_from(*counts(period))
    late = period >= first_overdue
    missing = np.isin(period, gaps(*(each[:first_overdue] for each in counts(period))))
    days, day = np.unique(calendar.day, return_inverse=True)
    earlier = (missing | silent_days(days, *counts(day), days_a_period)[day]) & ~late
    return Unrecorded(
        calendar.slot[late | earlier].tolist(),
        int(calendar.decisions[late].sum()),
        calendar.start[earlier].groupby(period[earlier]).min().tolist(),
    )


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
    return np.flatnonzero(_are_missing(answered, _usual(decisions, answered)))


def silent_days(
    days: np.ndarray, decisions: np.ndarray, answered: np.ndarray, period: float
) -> np.ndarray:
    """Which of the sorted `days` lie in a stretch of about `period` days that lacks its outcomes.

    With daily decisions, an export that was missed need not start where a period does.
    """
    length, expected = math.ceil(_STRETCH * period), _usual(decisions, answered)
    silent = np.zeros(len(days), bool)
    for first in np.flatnonzero(np.isin(days + length - 1, days)):
        stretch = slice(first, np.searchsorted(days, days[first] + length))
        silent[stretch] |= _are_missing(answered[stretch].sum(), expected[stretch].sum())
    return silent


def _usual(decisions: np.ndarray, answered: np.ndarray) -> np.ndarray:
    return np.quantile(answered / decisions, 0.5, method="higher") * decisions


def _are_missing(answered: np.ndarray, expected: np.ndarray) -> np.ndarray:
    return (expected >= _SURELY_SOME) & _are_stragglers(answered, expected)


def _are_stragglers(answered: np.ndarray, expected: np.ndarray) -> np.ndarray:
    return answered <= _STRAGGLERS + _STRAGGLING_SHARE * expected
