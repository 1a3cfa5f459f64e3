"""A bandit's decisions, and those of them that still wait for their outcomes."""

import heapq
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

PATHWAYS = np.array(["control", "random", "model"], object)
CONTROL, RANDOM, MODEL = range(3)


class Pull(NamedTuple):
    """One decision of a bandit.

    Attributes:
        id: Its number, which `record` takes.
        action: The action's name.
        propensity: The probability that the action had, by all pathways together.
        pathway: "control", "random" or "model".
        chances: Each action's probability.
        scores: Each action's expected reward; for `ucb`, its upper bound.
        values: The customer's features, as they were read.
    """

    id: int
    action: str
    propensity: float
    pathway: str
    chances: dict[str, float]
    scores: dict[str, float]
    values: np.ndarray


@dataclass(frozen=True)
class Pulls:
    """Several of `Pull`, by column. `chances` and `scores` have a column for each of `actions`."""

    actions: tuple[str, ...]
    id: np.ndarray
    action: np.ndarray
    propensity: np.ndarray
    pathway: np.ndarray
    chances: np.ndarray
    scores: np.ndarray
    values: np.ndarray

    def __len__(self) -> int:
        return len(self.id)

    def __getitem__(self, row: int) -> Pull:
        chances, scores = (
            dict(zip(self.actions, each[row].tolist(), strict=True))
            for each in (self.chances, self.scores)
        )
        about = self.id.item(row), self.action[row], self.propensity.item(row), self.pathway[row]
        return Pull(*about, chances, scores, self.values[row])


class Feedback(NamedTuple):
    """Decisions whose rewards are final, in order."""

    action: np.ndarray  # names
    reward: np.ndarray
    propensity: np.ndarray
    is_random: np.ndarray
    values: np.ndarray


class Waiting:
    """Nothing is learned before a window closes, since yeses arrive sooner than noes."""

    def __init__(self) -> None:
        self._closing: list[tuple[int, int]] = []  # a heap of (time, id)
        self._rows: dict[int, Feedback] = {}

    def __len__(self) -> int:
        return len(self._rows)

    def add(self, id_: int, closes: int, row: Feedback) -> None:
        heapq.heappush(self._closing, (closes, id_))
        self._rows[id_] = row

    def credit(self, id_: int, reward: float) -> bool:
        if row := self._rows.get(id_):
            self._rows[id_] = row._replace(reward=row.reward + reward)
        return row is not None

    def closed_by(self, moment: int) -> Feedback | None:
        rows = []
        while self._closing and self._closing[0][0] <= moment:
            rows.append(self._rows.pop(heapq.heappop(self._closing)[1]))
        return Feedback._make(map(np.array, zip(*rows, strict=True))) if rows else None

    def contents(self) -> tuple[list[str], dict[str, np.ndarray]]:
        """The actions' names, and the rest."""
        rows = [self._rows[id_] for _, id_ in self._closing]
        columns = {name: [getattr(row, name) for row in rows] for name in Feedback._fields}
        names, closing = columns.pop("action"), np.array(self._closing, np.int64)
        return names, {"closing": closing} | {key: np.array(part) for key, part in columns.items()}

    def restore(self, names: list[str], tensors: dict[str, np.ndarray]) -> None:
        columns: list[Any] = [names, *(tensors[name] for name in Feedback._fields[1:])]
        for (closes, id_), *row in zip(tensors["closing"].tolist(), *columns, strict=True):
            self.add(id_, closes, Feedback(*row))
