"""What the dynamics model knows of a customer: the encoder's inputs, and a few columns more."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier

from journeys.config import Config
from journeys.decisions.encoder import Encoder, blocks
from journeys.learners.behaviour import significant_tree
from journeys.learners.dqn.dynamics.fading import Memory
from journeys.learners.dqn.dynamics.training_rows import TrainingRows
from journeys.learners.dqn.regression.candidates import CandidateActions
from journeys.learners.dqn.regression.rows import Layout
from journeys.maths.samples import some_rows

_MOST_INPUTS = 400  # the rarest levels of categories go first
_SAMPLE = 40_000  # rows
_BRIEF = 0.8  # a feature that keeps less of itself at each decision is a passing state


class _Mark(NamedTuple):
    """A feature that records the last action, or its channel or theme."""

    columns: np.ndarray  # [K]
    left: np.ndarray  # [the catalogue's columns, K] what each action or option leaves in them
    part: int  # the one whose option it records, or -1

    def left_by(self, candidates: CandidateActions) -> np.ndarray:
        return self.left[_recorded(candidates.action, candidates.options, self.part)]


@dataclass(frozen=True)
class Columns:
    """The last column is how likely the behaviour policy was to take its commonest action.

    A rule picks customers for a reason. A shrunk regression that lacked that reason would credit
    it to the action (Hahn, Murray and Carvalho, 2020).
    """

    encoder: Encoder
    inputs: np.ndarray  # [I] among the encoder's
    layout: Layout  # of those, and of the last column
    rule: DecisionTreeClassifier
    marks: list[_Mark]
    memory: Memory
    held: np.ndarray  # the features that planning holds still

    @classmethod
    def fit(cls, training: TrainingRows, encoder: Encoder, config: Config) -> Self:
        memory = Memory.of(config, encoder)
        some = some_rows(len(training.action), training.limit(_SAMPLE))
        inputs = np.flatnonzero(~memory.superseded[encoder.owners])
        sample = encoder.by_input(training.values[some], inputs)
        widest = np.argsort(-sample.std(1), kind="stable")[:_MOST_INPUTS]
        widest = np.sort(widest[sample.std(1)[widest] > 1e-6])
        inputs, sample = inputs[widest], np.pad(sample[widest], ((0, 1), (0, 0))).T
        rule = significant_tree(
            sample, training.action[some] == np.bincount(training.action).argmax()
        )

        rows = np.flatnonzero(training.next_row >= 0)
        rows = rows[some_rows(len(rows), _SAMPLE)]
        now, after = training.values[rows], training.values[training.next_row[rows]]
        kept, owner = _persistence(now, after), encoder.owners[inputs]
        bends = (training.levels == 0) & (kept < _BRIEF) & memory.is_total
        may_bend = (training.levels == 0) & (bends | ~memory.fades)
        layout = Layout(owner, may_bend[owner], bends[owner]).with_more(1, by_action=False)
        marks = []
        taken, catalogue = (
            (training.action[rows], training.parts.options[rows]),
            training.parts.catalogue,
        )
        for feature in np.unique(owner):
            for part in range(-1, len(catalogue.parts)):
                recorded = _recorded(*taken, part)
                left = _left_by(recorded, now[:, feature], after[:, feature], catalogue.width)
                if left is not None:
                    values = np.tile(np.nan_to_num(left)[:, None], len(training.levels))
                    encoded = encoder.by_input(values, inputs[owner == feature]).T
                    encoded[np.isnan(left)] = np.inf
                    marks.append(_Mark(np.flatnonzero(owner == feature), encoded, part))
                    break
        return cls(encoder, inputs, layout, rule, marks, memory, memory.lasting(kept))

    def of(self, values: np.ndarray, rows: np.ndarray, spare: int = 0) -> np.ndarray:
        """[N, features], [n] -> [I + 1 + spare, n]"""
        width = len(self.inputs)
        columns = np.zeros((width + 1 + spare, len(rows)), np.float32)
        for block in blocks(len(rows)):
            columns[:width, block] = self.encoder.by_input(values[rows[block]], self.inputs)
            columns[width, block] = self.rule.predict_proba(columns[: width + 1, block].T)[:, -1]
        return columns

    def inputs_of(self, values: np.ndarray) -> np.ndarray:
        """As the network takes them: with one of zeros if there is none. [n, features] -> [n, I]"""
        inputs = np.zeros((len(values), max(len(self.inputs), 1)), np.float32)
        for block in blocks(len(values)):
            inputs[block, : len(self.inputs)] = self.encoder.by_input(values[block], self.inputs).T
        return inputs

    def with_inputs(self, values: np.ndarray, which: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        """The features nearest to some changed inputs. [n, features], [K], [n, K]"""
        whole, owners = self.encoder.encode(values), self.encoder.owners
        whole[:, self.inputs[which]], values = inputs, values.copy()
        for feature in np.unique(owners[self.inputs[which]]):
            values[:, feature] = self.encoder.codes[feature].decode(whole[:, owners == feature].T)
        return values

    def repeats(self, columns: np.ndarray, candidates: CandidateActions) -> list[np.ndarray]:
        """For each mark, whether the action is like the last one, which often works less. [n, A]"""
        return [
            (np.abs(columns[mark.columns].T[:, None] - mark.left_by(candidates)) < 1e-4).all(2)
            for mark in self.marks
        ]

    def inputs_behind(self, used: np.ndarray) -> np.ndarray:
        """The inputs that some columns and repeats are made of, by whole features. -> [I]"""
        width, owner = len(self.inputs), self.layout.feature[:-1]
        behind = used[:width] | (used[width] & (self.rule.feature_importances_[:width] > 0.01))
        for mark, is_used in zip(self.marks, used[width + 1 :], strict=False):
            behind[mark.columns] |= is_used
        return np.isin(owner, owner[behind])


def _recorded(action: np.ndarray, options: np.ndarray, part: int) -> np.ndarray:
    """The part's option, or else the action."""
    return action if part < 0 else np.where(options[..., part] < 0, action, options[..., part])


def _persistence(now: np.ndarray, after: np.ndarray) -> np.ndarray:
    """The slope of each feature's next value on its present one; 1 where nothing shows it."""
    now, after = np.nan_to_num(now), np.nan_to_num(after)
    now -= now.sum(0) / max(len(now), 1)
    spread = (now**2).sum(0)
    return np.where(spread > 0, (now * after).sum(0) / (spread + 1e-300), 1)


def _left_by(
    action: np.ndarray, now: np.ndarray, after: np.ndarray, actions: int
) -> np.ndarray | None:
    """The value that each action leaves in a feature, if the action all but decides it. [A]"""
    action, after = action[now != after], after[now != after]
    left = pd.Series(after).groupby(action).quantile(interpolation="lower")
    table = left.reindex(range(actions)).to_numpy(float)
    return table if left.nunique() > 1 and (table[action] == after).mean() > 0.95 else None
