"""Tells customers and decisions apart across files, by hashes."""

from dataclasses import asdict, dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from journeys.decisions.table import Decisions
from journeys.maths.lags import position_within

_FEW_JOURNEYS = 50
_RUN, _KEPT_RUNS = 3, 1_000
_MOST_ALIKE = 0.8  # the same customers, a month on, may repeat half of their paying journeys
_STORED_FOLD_ACTION = "stand_in"  # the name of that tensor in model folders
_MOST_GROWTH = 3  # a much larger log holds many of a small one's journeys by chance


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


def _numbers(decisions: Decisions) -> list[np.ndarray]:
    """The reward and each feature, coarsely: saving a file again may change the last digits."""
    return [c.clip(-1e38, 1e38).astype(np.float32) for c in (decisions.reward, *decisions.values.T)]


def _so_far(decisions: Decisions) -> np.ndarray:
    """For each row, a hash of what its customer's rows say up to it, with no id and no time."""
    step = position_within(decisions.customer)
    rows = mixed(step, decisions.action, *_numbers(decisions))
    total = rows.cumsum()
    return total - (total - rows)[np.arange(len(rows)) - step]


def _telling_journeys(decisions: Decisions, so_far: np.ndarray, learned: np.ndarray) -> np.ndarray:
    """Unique ones with a reward and an unsure action. The same customers repeat the others."""
    first = np.flatnonzero(np.diff(decisions.customer, prepend=-1))
    last = np.append(first[1:], len(decisions)) - 1
    is_paid = np.logical_or.reduceat(decisions.reward != 0, first)
    is_sure = np.minimum.reduceat(decisions.propensity, first) > 0.5
    journeys, counts = np.unique(
        so_far[last[is_paid & ~is_sure & learned[last]]], return_counts=True
    )
    unique = journeys[counts == 1]
    return unique if len(unique) >= max(_FEW_JOURNEYS, 10 * (counts == 2).sum()) else unique[:0]


def _runs(decisions: Decisions, length: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Hashes of each paying run of a customer's decisions: without and with the features. [2, runs]

    Also each run's last row, and the probability of drawing its actions again.
    """
    reward, *values = _numbers(decisions)
    rows = np.array([plain := mixed(decisions.action, reward), mixed(plain, *values)])
    last = np.flatnonzero(position_within(decisions.customer) >= length - 1)
    members = last - np.arange(length)[:, None]
    members = members[:, (reward[members] != 0).any(0)]
    shares = np.bincount(decisions.action)[decisions.action] / len(decisions)
    propensity = np.where(np.isnan(decisions.propensity), shares, decisions.propensity)
    return (
        np.array([mixed(*kind[members]) for kind in rows]),
        members[0],
        propensity[members].prod(0),
    )


def _telling_runs(decisions: Decisions, learned: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Some of each kind that are one of a kind [2, runs], and their `run_facts`."""
    length = int(np.clip(position_within(decisions.customer).max() - 1, 1, _RUN))
    hashes, last, propensity = _runs(decisions, length)
    kept, facts = np.zeros((2, _KEPT_RUNS), np.uint64), np.zeros((2, 3))
    for kind, runs in enumerate(hashes[:, learned[last]]):
        distinct, first, counts = np.unique(runs, return_index=True, return_counts=True)
        facts[kind, 0] = length
        if len(once := np.flatnonzero(counts == 1)) >= _FEW_JOURNEYS:
            kept[kind, : len(once)] = distinct[once[:_KEPT_RUNS]]
            same_draws = propensity[learned[last]][first[once]].mean()
            facts[kind, 1:] = same_draws, 2 * (counts == 2).sum() / len(once)
    return kept, facts


def lasting_draws(decisions: Decisions, has_customers: bool) -> np.ndarray:
    """From 0 to 1 for each row: the same for a customer in every log."""
    keys = decisions.who if has_customers else mixed(decisions.key, _ordinal(decisions.key))
    return mixed(keys) / 2.0**64


def halves(decisions: Decisions, has_customers: bool) -> np.ndarray:
    """For each row, 0 or 1: the fold model that does not learn from it."""
    return (lasting_draws(decisions, has_customers) < 0.5).astype(np.int8)


@dataclass(frozen=True)
class TrainingIndex:
    """The decisions of a model's log, and which of them it learned from."""

    key: np.ndarray
    action: np.ndarray
    learned: np.ndarray
    # Hashes of the whole journeys that it learned from, and that would not recur by chance.
    journeys: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint64))
    # One hash of all that the log says, with no id and no time.
    content: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint64))
    # If it was cross-fitted: each row's choice by a fold model that never saw the customer, or -1.
    fold_action: np.ndarray = field(default_factory=lambda: np.empty(0, np.int16))
    instability: np.ndarray = field(default_factory=lambda: np.zeros(1))  # of those choices
    # Hashes of short runs of decisions, which a moved window or other columns leave as they were.
    runs: np.ndarray = field(default_factory=lambda: np.empty((0, 0), np.uint64))
    # For each kind: their length, the probability of the same draws, and Good and Turing's rate.
    run_facts: np.ndarray = field(default_factory=lambda: np.empty((0, 3)))
    # The options that go with `fold_action`. [rows, parts]
    fold_options: np.ndarray = field(default_factory=lambda: np.empty((0, 0), np.int16))
    # The fold models' tensors, from which other policies can be built, such as budgeted ones.
    fold_models: list[dict[str, np.ndarray]] = field(default_factory=list)

    @classmethod
    def of(
        cls,
        decisions: Decisions,
        learned: np.ndarray,
        fold_action: np.ndarray | None = None,
        instability: float = 0.0,
        fold_options: np.ndarray | None = None,
    ) -> Self:
        order, so_far = np.argsort(decisions.key, kind="stable"), _so_far(decisions)
        return cls(
            decisions.key[order],
            decisions.action[order].astype(np.uint16),
            learned[order],
            _telling_journeys(decisions, so_far, learned),
            so_far.sum(keepdims=True),
            (order[:0] if fold_action is None else fold_action[order]).astype(np.int16),
            np.array([instability]),
            *_telling_runs(decisions, learned),
            fold_options=np.empty((0, 0), np.int16)
            if fold_options is None
            else fold_options[order],
        )

    @classmethod
    def nothing(cls) -> Self:
        return cls(np.empty(0, np.uint64), np.empty(0, np.uint16), np.empty(0, bool))

    def after(self, earlier: Self) -> Self:
        """With the rows of an earlier log too, whose fold models no longer speak for the model."""
        others = ~np.isin(earlier.key, self.key)
        own = replace(self, learned=self.learned | earlier.has_learned(self.key))
        key, action, learned = (
            np.append(getattr(earlier, name)[others], getattr(own, name))
            for name in ("key", "action", "learned")
        )
        order = np.argsort(key, kind="stable")
        journeys = np.union1d(earlier.journeys, self.journeys)
        content = np.union1d(earlier.content, self.content)
        rows = key[order], action[order], learned[order], journeys, content
        return type(self)(*rows, runs=earlier.runs, run_facts=earlier.run_facts)

    def has_learned(self, keys: np.ndarray) -> np.ndarray:
        """For a ledger's decisions, whose keys leave no doubt. `among` is for anyone's log."""
        return np.isin(keys, self.key[self.learned])

    def tensors(self) -> dict[str, np.ndarray]:
        tensors = asdict(self)
        tensors[_STORED_FOLD_ACTION] = tensors.pop("fold_action")
        for number, model in enumerate(tensors.pop("fold_models")):
            tensors |= {f"{number}.{name}": each for name, each in model.items()}
        return tensors

    @classmethod
    def from_tensors(cls, tensors: dict[str, np.ndarray]) -> Self:
        names = {_STORED_FOLD_ACTION: "fold_action"}
        own = {names.get(name, name): each for name, each in tensors.items() if "." not in name}
        models = [
            {name[2:]: each for name, each in tensors.items() if name.startswith(f"{number}.")}
            for number in range(2)
        ]
        return cls(**own, fold_models=list(filter(None, models)))

    def among(self, decisions: Decisions, named: bool) -> np.ndarray:
        """Which of these decisions it learned from. `named` keys are of a customer and a time."""
        keys = self.key[self.learned]
        first, last = (np.searchsorted(keys, decisions.key, side) for side in ("left", "right"))
        if not (found := last > first).any():
            return found
        if named:
            step = position_within(decisions.customer)[found]
            then = self.action[self.learned][first[found]].astype(decisions.action.dtype)
            return found & (not _are_strangers(then, decisions.action[found], step))
        return (_ordinal(decisions.key) < last - first) & self._overlaps(decisions.key)

    def fold_choices(self, decisions: Decisions, learned: np.ndarray) -> np.ndarray:
        """The fold models' action and then its options, in rows that it `learned` from; else -1."""
        if not len(self.fold_action):
            return np.full((len(decisions), 1), -1)
        first, last = (np.searchsorted(self.key, decisions.key, side) for side in ("left", "right"))
        at = np.minimum(first + _ordinal(decisions.key), last - 1)
        options = [self.fold_options[at]] if len(self.fold_options) else []
        return np.where(learned[:, None], np.column_stack([self.fold_action[at], *options]), -1)

    def recur_in(self, decisions: Decisions) -> bool:
        """Whether these are its log, most of it or mostly a part of it, under any ids and times."""
        if not len(decisions) or len(decisions) > _MOST_GROWTH * len(self.key):
            return False
        so_far = _so_far(decisions)
        theirs = _telling_journeys(decisions, so_far, np.ones(len(decisions), bool))
        shares = [
            np.isin(some, among).sum() / max(len(some) * scale, 1)
            for some, among, scale in (
                (self.journeys, so_far, 1),
                (theirs, self.journeys, self.learned.mean()),
            )
        ]
        is_alike = max(shares) > _MOST_ALIKE or so_far.sum() in self.content
        return bool(is_alike or (len(self.runs) and self._runs_recur(decisions)))

    def _runs_recur(self, decisions: Decisions) -> bool:
        """More often than if the same customers, who pay as they did, were drawn for again."""
        found = _runs(decisions, int(self.run_facts[0, 0]))[0]
        for ours, theirs, (_, same_draws, rate) in zip(
            self.runs, found, self.run_facts, strict=True
        ):
            if len(ours := ours[ours > 0]):
                growth = max(len(decisions) / self.learned.sum(), 1)
                by_chance = growth * (same_draws + rate) + 0.1 + 1.5 / np.sqrt(len(ours))
                if np.isin(ours, theirs).mean() > by_chance:
                    return True
        return False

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
