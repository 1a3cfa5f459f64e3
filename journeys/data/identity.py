"""Tells customers and decisions apart across files, by hashes."""

from dataclasses import asdict, dataclass
from typing import Self

import numpy as np
import pandas as pd

from journeys.data.decisions import Decisions


def mixed(*columns: np.ndarray) -> np.ndarray:
    return pd.util.hash_pandas_object(
        pd.DataFrame(dict(enumerate(columns))), index=False
    ).to_numpy()


def _ordinal(keys: np.ndarray) -> np.ndarray:
    """0 for the first of equal keys, 1 for the second, and so on."""
    return pd.Series(keys).groupby(keys).cumcount().to_numpy()


def _are_strangers(then: np.ndarray, now: np.ndarray, step: np.ndarray) -> bool:
    """Whether ids went to other people: their actions differ as often as any two at that step."""
    ours, theirs = (pd.DataFrame({"step": step, "action": a}).value_counts() for a in (then, now))
    alike = (ours * theirs).dropna()
    by_chance = len(step) - (alike / np.bincount(step)[alike.index.get_level_values("step")]).sum()
    least = max(0.9 * by_chance - 3 * np.sqrt(by_chance), by_chance / 2)
    return bool((then != now).sum() > least)


def lasting_draws(decisions: Decisions, has_customers: bool) -> np.ndarray:
    """From 0 to 1 for each row: the same for a customer in every log."""
    keys = decisions.who if has_customers else mixed(decisions.key, _ordinal(decisions.key))
    return mixed(keys) / 2.0**64


@dataclass(frozen=True)
class Seen:
    """The decisions of a model's log, and which of them it learned from."""

    key: np.ndarray
    action: np.ndarray
    learned: np.ndarray

    @classmethod
    def of(cls, decisions: Decisions, learned: np.ndarray) -> Self:
        order = np.argsort(decisions.key, kind="stable")
        return cls(decisions.key[order], decisions.action[order].astype(np.uint16), learned[order])

    @classmethod
    def nothing(cls) -> Self:
        return cls(np.empty(0, np.uint64), np.empty(0, np.uint16), np.empty(0, bool))

    def tensors(self) -> dict[str, np.ndarray]:
        return asdict(self)

    def among(self, decisions: Decisions, named: bool) -> np.ndarray:
        """Which of these decisions it learned from. `named` keys are of a customer and a time."""
        keys = self.key[self.learned]
        first, last = (np.searchsorted(keys, decisions.key, side) for side in ("left", "right"))
        if not (found := last > first).any():
            return found
        if named:
            step = _ordinal(decisions.customer)[found]
            then = self.action[self.learned][first[found]].astype(decisions.action.dtype)
            return found & (not _are_strangers(then, decisions.action[found], step))
        return (_ordinal(decisions.key) < last - first) & self._overlaps(decisions.key)

    def _overlaps(self, keys: np.ndarray) -> bool:
        """Equal rows may be different customers, so more must recur than chance would have it.

        By Good and Turing, rows seen once recur about twice as often as there are rows seen twice.
        """
        if np.array_equal(np.sort(keys), self.key):
            return True
        distinct, counts = np.unique(self.key, return_counts=True)
        once = distinct[counts == 1]
        rate = 2 * ((counts == 2).sum() + 1) / max(len(once), 1) * len(keys) / len(self.key)
        by_chance = len(once) * -np.expm1(-rate)
        return bool(np.isin(once, keys).sum() > 1.2 * by_chance + 4 * np.sqrt(by_chance))
