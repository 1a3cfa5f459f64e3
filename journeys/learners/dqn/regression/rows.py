"""What a regression reads: logged decisions, their columns, and the kind of outcome."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

_BLOCK = 4_096  # rows: fits the processor's cache


class Family(NamedTuple):
    """A likelihood with its canonical link, under which forecasts add up to what happened."""

    link: Callable[[float], float]
    mean: Callable[[np.ndarray], np.ndarray]
    variance: Callable[[np.ndarray], np.ndarray]  # at a mean, up to a factor
    cumulant: Callable[[np.ndarray], np.ndarray]  # the loss is this, less outcome * linear
    objective: str  # LightGBM's name


def _exp(linear: np.ndarray) -> np.ndarray:
    return np.exp(linear.clip(-30, 30))


def _softplus(linear: np.ndarray) -> np.ndarray:
    return np.asarray(linear.clip(min=0) + np.log1p(np.exp(-np.abs(linear))))


def _bernoulli(mean: np.ndarray) -> np.ndarray:
    return np.asarray(mean * (1 - mean))


def _half_square(linear: np.ndarray) -> np.ndarray:
    return linear**2 / 2


PROBABILITY = Family(logit, expit, _bernoulli, _softplus, "binary")
AMOUNT = Family(np.log, _exp, np.asarray, _exp, "poisson")
NUMBER = Family(float, np.asarray, np.ones_like, _half_square, "l2")


class Layout(NamedTuple):
    """Of D columns. The last `by_action` differ by action, as whether it repeats the last does."""

    feature: np.ndarray  # [D] shared by the levels of one category
    may_bend: np.ndarray  # [D] its effect may bend, if the data show that
    bends: np.ndarray  # [D] its effect is a curve from the start
    by_action: int = 0

    def with_more(self, count: int, by_action: bool = True) -> "Layout":
        feature = np.append(self.feature, self.feature.max(initial=0) + 1 + np.arange(count))
        may_bend, bends = (np.pad(each, (0, count)) for each in (self.may_bend, self.bends))
        return Layout(feature, may_bend, bends, self.by_action + count * by_action)


class Rows(NamedTuple):
    """N decisions, sorted by action, and for speed then by date."""

    columns: np.ndarray  # [D, N]
    layout: Layout
    action: np.ndarray
    customer: np.ndarray
    date: np.ndarray  # numbered from 0; each has a free effect
    weight: np.ndarray
    options: np.ndarray  # [N, parts]
    group: np.ndarray | None = None  # options are compared only within one


def runs(action: np.ndarray) -> Iterator[tuple[int, slice]]:
    """Blocks of rows that share an action."""
    for first, end in pairwise([*np.flatnonzero(np.diff(action, prepend=-1)), len(action)]):
        for start in range(first, end, _BLOCK):
            yield int(action[first]), slice(start, min(start + _BLOCK, end))
