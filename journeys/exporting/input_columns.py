"""A graph's raw columns, encoded and checked for eligibility as `decisions` does."""

import math
from collections.abc import Iterable
from copy import copy
from functools import reduce
from operator import and_
from typing import Self

import numpy as np

from journeys.config import Config, Range
from journeys.decisions.eligibility import acceptance
from journeys.decisions.encoder import CategoryCode, Encoder, NumberCode
from journeys.decisions.parts import Catalogue
from journeys.errors import quoted
from journeys.exporting.graph import Graph, Tensor, free_name, joined
from journeys.exporting.text_matching import matched
from journeys.io.names import Lookup, loose_form, text_form
from journeys.io.numbers import BLANKS, FLAGS, parse_number

_LARGEST = float(np.finfo(np.float32).max)
_WHOLE_UP_TO = 2**24  # float32 holds every whole number
_COARSE = 0.01  # of a feature's spread


def _outputs(config: Config) -> set[str]:
    return {"q", "action", *config.part_columns}


def input_names(config: Config) -> dict[str, str]:
    """By column. An input cannot share its name with an output."""
    outputs = _outputs(config)
    columns = dict.fromkeys([*config.features.names, *config.state_columns])
    taken = {*outputs, *columns}
    return {name: free_name(name, taken, "_input") if name in outputs else name for name in columns}


class InputColumns:
    def __init__(self, graph: Graph, config: Config, encoder: Encoder) -> None:
        self.graph, self._config, self._encoder = graph, config, encoder
        self.notes = dict[str, None]()
        rules = [each for rules in config.conditions.values() for each in rules.items()]
        ranged = {column for column, rule in rules if isinstance(rule, Range)}
        numbers = {*config.features.all_numbers, *ranged} - {*config.features.all_categories}
        self._raw = {
            column: graph.input(name, np.float32 if column in numbers else object, ["N"])
            for column, name in input_names(config).items()
        }
        rows = graph.constant([1], np.int64)
        if self._raw:
            rows = next(iter(self._raw.values())).shape()
        self.ones = graph.constant(1).op("Expand", rows).unsqueezed(1)  # [N, 1]

    def encoded(self, inputs: np.ndarray) -> Tensor:
        """Some of the encoder's inputs, in rising order, and then a 1. [N, len(inputs) + 1]"""
        encoder = self._encoder
        if not (features := encoder.features_of(inputs)):
            return self.ones * [*[0] * len(inputs), 1]
        blocks = [
            self._number(code) if isinstance(code, NumberCode) else self._category(code)
            for code in (encoder.codes[feature] for feature in features)
        ]
        places = np.searchsorted(np.flatnonzero(np.isin(encoder.owners, features)), inputs)
        return joined([joined(blocks).columns(places).cast(np.float32).cast(float), self.ones])

    def all_encoded(self) -> Tensor:
        return self.encoded(np.arange(max(len(self._encoder.owners), 1)))

    def with_encoder(self, encoder: Encoder) -> Self:
        """The same columns, for an estimator that has an encoder of its own."""
        other = copy(self)
        other._encoder = encoder
        return other

    def _number(self, code: NumberCode) -> Tensor:
        raw = self._raw[code.name].unsqueezed(1)
        raw = raw.where(~raw.is_nan(), 0) if code.optional else raw
        scaled = (raw.cast(float).op("Clip", code.low, code.high) - code.centre) * 0.5 / code.spread
        # Asinh takes no doubles.
        size = (scaled.op("Abs") + (scaled * scaled + 1).op("Sqrt")).op("Log") * 2
        # Trees split at exactly 0, so the centre must stay there although float32 has moved it.
        is_zero = raw.is_nan() | raw.equals(code.centre)
        value = size.where(scaled > 0, size * -1).where(~is_zero, 0)
        precision = np.spacing(np.float32(abs(code.centre)))
        if code.low < code.high and precision > _COARSE * code.spread:
            self._note(
                code.name,
                "varies too little beside its size for a 32-bit float, so scores may differ from "
                "`Scorer`'s. Subtract a constant from it, and train again.",
            )
        return joined([value, raw.is_nan().cast(float)]) if code.flags_missing else value

    def _category(self, code: CategoryCode) -> Tensor:
        position = matched(self._raw[code.name], code.levels, code.lookup.find).unsqueezed(1)
        if code.has_padded_levels:
            self._note(code.name, "has codes with leading zeros. Pass them with their zeros.")
        one_hot = position.equals(np.arange(code.width)).cast(float)
        return (one_hot - code.shares) * (position > -1).cast(float)

    def allowed(self, catalogue: Catalogue) -> Tensor:
        """An action with no allowed combination is not closed here: it gets no value. [N, K]"""
        config, everyone = self._config, self.ones > 0
        each_column = [
            reduce(and_, (self._passes(*rule) for rule in each.eligible.items()), everyone)
            for each in catalogue.settings
        ]
        allowed = joined(each_column)
        for name, running in config.running.items():
            is_blocked = [len(key) == 1 and key[0] in running.blocks for key in catalogue.keys]
            if any(is_blocked):
                allowed &= ~((self._raw[name].unsqueezed(1) > 0) & is_blocked)
        if config.data.allowed:
            name = free_name(config.data.allowed, {*self.graph.inputs, *_outputs(config)}, "_input")
            self._note(name, "is an optional input. Without it, it closes no action.")
            allowed &= self._listed_actions(name, catalogue)
        return allowed

    def _passes(self, column: str, rule: Range | tuple[str, ...]) -> Tensor:
        raw = self._raw[column].unsqueezed(1)
        if isinstance(rule, Range) and raw.dtype == object:
            values, (low, high) = _parsed(raw), rule.bounds
            return (values >= low) & (values <= high)
        if isinstance(rule, Range):
            low, high = rule.bounds
            return (raw >= self._rounded(column, low)) & (raw <= self._rounded(column, high))
        if raw.dtype == object:
            accepts = acceptance(column, rule, self._config)
            return matched(raw, rule, lambda text: accepts(text) - 1) > -1
        return raw.is_in(self._rounded(column, value) for value in _numbers_in(rule))

    def _rounded(self, column: str, value: float) -> np.float32:
        """As the inputs were, so that a value at the end of a range is still within it."""
        if _WHOLE_UP_TO <= abs(value) < math.inf:
            self._note(
                column,
                f"has a rule at {value:.15g}, which a 32-bit float cannot tell from the whole "
                "numbers next to it. If those matter, check that rule before scoring.",
            )
        return np.float32(np.clip(value, -_LARGEST, _LARGEST))

    def _listed_actions(self, name: str, catalogue: Catalogue) -> Tensor:
        """Opset 17 cannot split `a|b`, so the caller does. Without this input, all are open."""
        actions = list(self._config.actions)
        listed = self.graph.input(name, object, ["rows", "names"], default=[actions])
        positions = matched(listed, actions, Lookup(actions).find)
        shape = joined([listed.shape(end=1), self.graph.constant([1], np.int64)], 0)
        # The last column takes the blanks. Options are never closed by the list.
        is_open = np.arange(catalogue.width + 1) >= catalogue.actions
        is_open[catalogue.default] = True
        marks = self.graph.constant([is_open], bool).op("Expand", shape)
        marks = marks.op("ScatterElements", positions, positions > -2, axis=1)
        return marks.columns(np.arange(catalogue.width))

    def _note(self, column: str, text: str) -> None:
        self.notes[f"{quoted(column)} {text}"] = None


def _numbers_in(rule: Iterable[str]) -> list[float]:
    numbers = (parse_number(loose_form(text_form(value)), "point") for value in rule)
    return [number for number in numbers if math.isfinite(number)]


def _parsed(texts: Tensor) -> Tensor:
    """A category that a range also reads, as numbers."""
    words = {**dict.fromkeys(sorted(BLANKS), math.nan), **FLAGS}
    word = matched(texts, words, Lookup(list(words)).find)
    numbers = texts.where(word < 0, "0").cast(float)
    return numbers.where(word < 0, texts.graph.constant([*words.values()]).take(word))
