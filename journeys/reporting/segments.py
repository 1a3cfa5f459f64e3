"""Customers in words: who gets what, and what a state of the table stands for."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from journeys.decisions.encoder import CategoryCode, Encoder, NumberCode

_MOST_SEGMENTS = 8
_LEVELS = 12  # of a category, that may name a segment


class Segment(NamedTuple):
    conditions: list[str]
    share: float
    mix: np.ndarray  # of the actions chosen


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:z.3g}"


def segments(
    encoder: Encoder, values: np.ndarray, action: np.ndarray, actions: int
) -> list[Segment]:
    """The few splits of the features that best tell the model's choices apart."""
    tests = list(_tests(encoder, values))
    answers = np.column_stack([np.zeros(len(values)), *(test.passes for test in tests)])
    tree = DecisionTreeClassifier(
        max_leaf_nodes=_MOST_SEGMENTS,
        min_samples_leaf=0.02,
        min_impurity_decrease=0.005,
        random_state=0,
    ).fit(answers, action)
    leaf = tree.apply(answers)

    def below(node: int, said: dict[Any, str]) -> Iterator[Segment]:
        if (no := tree.tree_.children_left[node]) < 0:
            mix = np.bincount(action[leaf == node], minlength=actions)
            yield Segment(
                list(said.values()) or ["everyone"], mix.sum() / len(leaf), mix / mix.sum()
            )
            return
        test = tests[tree.tree_.feature[node] - 1]
        # A later bound on the same side of a number is the tighter one, and replaces the earlier.
        yield from below(tree.tree_.children_right[node], said | {(test.about, 1): test.yes})
        yield from below(no, said | {(test.about, 0): test.no})

    return sorted(below(0, {}), key=lambda segment: -segment.share)


class _Test(NamedTuple):
    about: object
    passes: np.ndarray
    yes: str
    no: str


def _tests(encoder: Encoder, values: np.ndarray) -> Iterator[_Test]:
    for code, column in zip(encoder.codes, values.T, strict=True):
        name = code.name
        if isinstance(code, CategoryCode):
            for position, level in enumerate(code.levels[:_LEVELS]):
                words = (f"{name} is {word}{level or 'blank'}" for word in ("", "not "))
                yield _Test((name, level), column == position, *words)
            continue
        blank = np.isnan(column)
        yield _Test((name, None), blank, f"{name} is blank", f"{name} is known")
        cuts = (
            np.quantile(column[~blank], np.arange(1, 20) / 20, method="lower")
            if (~blank).any()
            else []
        )
        for cut in sorted({float(number(cut).replace(",", "")) for cut in cuts}):
            lower = f"{name} ≤ {number(cut)}" + " or blank" * bool(blank.any())
            yield _Test(name, column > cut, f"{name} > {number(cut)}", lower)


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
    return f"{code.name} {number(0 if abs(value) < 1e-5 * code.spread else value)}"
