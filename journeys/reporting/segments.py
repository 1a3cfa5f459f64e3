"""Customers in words: who gets what, and what a state of the table stands for."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from journeys.config import Config
from journeys.decisions.encoder import CategoryCode, Encoder, NumberCode
from journeys.reporting.conditions import CategoryFeature, NumberFeature
from journeys.reporting.figures import number

_Feature = NumberFeature | CategoryFeature


class Segment(NamedTuple):
    conditions: list[str]
    share: float
    mix: np.ndarray  # of the choices


def feature_of(config: Config, code: NumberCode | CategoryCode, column: np.ndarray) -> _Feature:
    if isinstance(code, CategoryCode):
        return CategoryFeature(config, code, column)
    return NumberFeature(config, code, column)


class Segmenter:
    """Finds the few splits of the features that best tell choices apart."""

    def __init__(self, config: Config, encoder: Encoder, values: np.ndarray) -> None:
        features = (feature_of(config, *each) for each in zip(encoder.codes, values.T, strict=True))
        self._tests = [(feature, test) for feature in features for test in feature.tests()]
        self._answers = np.column_stack(
            [np.zeros(len(values), np.float32), *(test for _, test in self._tests)]
        )

    def segments(self, choice: np.ndarray, choices: int, most: int) -> list[Segment]:
        """Of the rows that have a choice, which is one of so many."""
        among = choice >= 0
        tree = DecisionTreeClassifier(
            max_leaf_nodes=most, min_samples_leaf=0.03, min_impurity_decrease=0.01, random_state=0
        )
        nodes = tree.fit(self._answers[among], choice[among]).tree_

        def favourites(node: int) -> set[int]:
            if (left := nodes.children_left[node]) < 0:
                return {int(nodes.value[node].argmax())}
            return favourites(left) | favourites(nodes.children_right[node])

        def below(node: int, met: dict[_Feature, np.ndarray]) -> Iterator[Segment]:
            if len(favourites(node)) == 1:  # a further split would tell a reader nothing
                mix = np.bincount(choice[np.all([among, *met.values()], 0)], minlength=choices)
                words = [feature.words(members) for feature, members in met.items()]
                yield Segment(words or ["everyone"], mix.sum() / among.sum(), mix / mix.sum())
                return
            feature, test = self._tests[nodes.feature[node] - 1]
            for child, side in ((nodes.children_right, test), (nodes.children_left, ~test)):
                yield from below(child[node], met | {feature: met.get(feature, True) & side})

        return sorted(below(0, {}), key=lambda segment: -segment.share)


def state_names(encoder: Encoder, inputs: np.ndarray, centres: np.ndarray) -> list[str]:
    """Each centre by the features in which it lies furthest from the average customer."""
    owners, names = encoder.owners[inputs], []
    for centre in centres:
        parts = {feature: centre[owners == feature] for feature in np.unique(owners)}
        telling = sorted(parts, key=lambda feature: -np.abs(parts[feature]).max())[:4]
        words = [_decoded(encoder.codes[feature], parts[feature]) for feature in sorted(telling)]
        names.append(", ".join(words) or "everyone")
    return names


def _decoded(code: NumberCode | CategoryCode, inputs: np.ndarray) -> str:
    value = code.decode(inputs[:, None]).item()
    if isinstance(code, CategoryCode):
        return f"{code.name} {code.levels[value] or 'blank'}"
    if np.isnan(value):
        return f"{code.name} blank"
    return f"{code.name} {number(0 if abs(value) < 1e-5 * code.spread else value, 3)}"
