"""Raw columns to a network's inputs. Training and serving run this same code.

It takes two steps. `read` gives the *values*: one column a feature, numbers as they are and
categories as positions. `encode` spreads those into the *inputs*.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from journeys.config import Features
from journeys.io.names import Lookup, without_padding

if TYPE_CHECKING:
    from journeys.io.raw_table import RawTable

MAX_LEVELS = 256  # the commonest levels of a category that are kept
_BLOCK, _CACHED_CELLS = 8_192, 131_072  # the most rows, and cells, encoded at once
_KEPT_CELLS = 50_000_000  # 200 MB


def zeros_if_absent(raw: RawTable, name: str) -> np.ndarray:
    return np.nan_to_num(raw.numbers(name)) if name in raw.columns else np.zeros(raw.rows)


class NumberCode(BaseModel):
    """Near-linear for ordinary values and logarithmic in the tails, within the range seen."""

    model_config = ConfigDict(frozen=True, defer_build=True)
    name: str
    low: float
    high: float
    centre: float
    spread: float
    flags_missing: bool
    optional: bool = False  # it is 0 where it is absent or blank
    provisional: bool = False  # no state rests on it, and each `learn` fits its scale anew

    @classmethod
    def fit(cls, name: str, values: np.ndarray, fades: bool = False) -> Self:
        known = values[~np.isnan(values)]
        flags_missing = 0 < len(known) < len(values)
        known = known if len(known) else np.zeros(1)
        low, lower, centre, upper, high = np.quantile(known, [0, 0.25, 0.5, 0.75, 1])
        # A mostly-zero column has no interquartile range; its typical departure stands in.
        departures = np.abs(known[known != centre] - centre)
        spread = (upper - lower) / 1.349 or (np.median(departures) / 2 if len(departures) else 1)
        if fades:  # most values may be next to 0, and their differences must not be magnified
            known = np.sort(known)  # so that the order of the rows changes no digit
            centre, spread = known.mean(), known.std() or 1
        return cls(
            name=name, low=low, high=high, centre=centre, spread=spread, flags_missing=flags_missing
        )

    @classmethod
    def of_days_left(cls, name: str, raw: RawTable) -> Self:
        return cls.fit(name, zeros_if_absent(raw, name)).model_copy(update={"optional": True})

    @property
    def width(self) -> int:
        return 1 + self.flags_missing

    def read(self, raw: RawTable) -> np.ndarray:
        if self.optional:
            return zeros_if_absent(raw, self.name)
        return raw.numbers(self.name, are_amounts=self.low < 0 or self.high > 1)

    def unseen(self, values: np.ndarray) -> float:
        return float(np.count_nonzero((values < self.low) | (values > self.high)))

    def encode(self, values: np.ndarray, into: np.ndarray) -> None:
        """[rows] -> [width, rows]"""
        scaled = values.clip(self.low, self.high)
        scaled -= self.centre
        scaled *= 0.5 / self.spread
        np.multiply(np.arcsinh(scaled, out=scaled), 2, out=into[0])
        missing = np.isnan(values)
        into[0, missing] = 0
        into[1:] = missing

    def decode(self, inputs: np.ndarray) -> np.ndarray:
        """[width, rows] -> [rows]"""
        values = self.centre + 2 * self.spread * np.sinh(inputs[0].astype(float) / 2)
        return np.where((inputs[1:] > 0.5).any(0), np.nan, values)


class CategoryCode(BaseModel):
    """One-hot less each level's share, so that an unseen level is the average customer."""

    model_config = ConfigDict(frozen=True, defer_build=True)
    name: str
    levels: tuple[str, ...]
    shares: tuple[float, ...]

    @classmethod
    def fit(cls, name: str, raw: RawTable) -> Self:
        counts = raw.texts(name).value_counts().sort_index(key=lambda index: index.astype(str))
        common = counts.sort_values(ascending=False, kind="stable").head(MAX_LEVELS)
        return cls(name=name, levels=tuple(common.index), shares=tuple(common / raw.rows))

    @property
    def width(self) -> int:
        return len(self.levels)

    @cached_property
    def lookup(self) -> Lookup:
        return Lookup(self.levels)

    @cached_property
    def by_level(self) -> np.ndarray:
        """Each level's inputs as a column; the last is for an unseen one."""
        known = np.eye(self.width) - np.array(self.shares)[:, None]
        return np.pad(known, ((0, 0), (0, 1))).astype(np.float32)

    @cached_property
    def has_padded_levels(self) -> bool:
        return any(re.fullmatch("0[0-9]+", level) for level in self.levels)

    def read(self, raw: RawTable) -> np.ndarray:
        texts = raw.coded(self.name)
        positions = self.lookup.find_all(texts)
        if self.has_padded_levels and (positions < 0).any():
            # Text is taken as written, but a number has had no way to keep 02134's zero.
            column = raw.columns[self.name]
            is_text = np.array([isinstance(value, str) for value in column], bool)
            unpadded = Lookup([without_padding(level) for level in self.levels])
            positions = np.where((positions < 0) & ~is_text, unpadded.find_all(texts), positions)
        return positions

    def unseen(self, values: np.ndarray) -> float:
        return np.count_nonzero(values < 0) - (1 - sum(self.shares)) * len(values)

    def encode(self, values: np.ndarray, into: np.ndarray) -> None:
        """[rows] -> [width, rows]"""
        self.by_level.take(values.astype(int), axis=1, out=into, mode="wrap")

    def decode(self, inputs: np.ndarray) -> np.ndarray:
        """The likeliest level. [width, rows] -> [rows]"""
        return np.asarray((inputs.T + self.shares).argmax(1))


class Encoder(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)
    numbers: tuple[NumberCode, ...]
    categories: tuple[CategoryCode, ...]

    @classmethod
    def fit(cls, features: Features, raw: RawTable) -> Self:
        fading = features.fading
        return cls(
            numbers=tuple(
                NumberCode.of_days_left(name, raw)
                if name in features.running
                else NumberCode.fit(name, raw.numbers(name), name in fading)
                for name in features.all_numbers
            ),
            categories=tuple(CategoryCode.fit(name, raw) for name in features.all_categories),
        )

    @property
    def codes(self) -> tuple[NumberCode | CategoryCode, ...]:
        return self.numbers + self.categories

    @property
    def owners(self) -> np.ndarray:
        """For each input, the position of its feature."""
        widths = np.array([code.width for code in self.codes], int)
        return np.repeat(np.arange(len(widths)), widths)

    def read(self, raw: RawTable, inputs: np.ndarray | None = None) -> np.ndarray:
        """NaN is a missing number, and -1 a category that is not a level. [rows, features]

        Given the `inputs` that will be needed, other features are only checked, and hold anything.
        """
        needed = range(len(self.codes)) if inputs is None else self.features_of(inputs)
        values = np.empty((raw.rows, len(self.codes)), order="F")
        for position, code in enumerate(self.codes):
            if position in needed:
                values[:, position] = code.read(raw)
            elif isinstance(code, NumberCode):
                code.read(raw)
        return values

    def features_of(self, inputs: np.ndarray) -> list[int]:
        return sorted(set(self.owners[inputs].tolist())) if self.codes else []

    def unseen(self, values: np.ndarray) -> dict[str, float]:
        """By feature, how many more rows than in training have a value that it cannot place."""
        return {code.name: code.unseen(row) for code, row in zip(self.codes, values.T, strict=True)}

    def encode(self, values: np.ndarray) -> np.ndarray:
        """[rows, features] -> [rows, inputs]. Without features there is one constant input."""
        return np.ascontiguousarray(self.by_input(values, np.arange(max(len(self.owners), 1))).T)

    def by_input(self, values: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        """Some of the inputs, in rising order. [rows, features] -> [inputs, rows]"""
        if not (features := self.features_of(inputs)):
            return np.zeros((len(inputs), len(values)), np.float32)
        codes = self.codes
        width = sum(codes[feature].width for feature in features)
        encoded, start = np.empty((width, len(values)), np.float32), 0
        for feature in features:
            code = codes[feature]
            code.encode(values[:, feature], encoded[start : start + code.width])
            start += code.width
        if width == len(inputs):
            return encoded
        return encoded[np.isin(np.flatnonzero(np.isin(self.owners, features)), inputs)]


@dataclass(frozen=True)
class LazyInputs:
    """Encodes rows as they are asked for: a whole log's one-hot columns may not fit in memory."""

    encoder: Encoder
    values: np.ndarray
    keeps: bool = False  # encodes them all once if they do fit, for many passes

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice | np.ndarray) -> np.ndarray:
        return self.encoder.encode(self.values[rows]) if self.whole is None else self.whole[rows]

    def take(self, rows: slice | np.ndarray) -> LazyInputs:
        """These rows, with what has been encoded of them."""
        return self._with(self.values[rows], None if self._kept is None else self._kept[rows])

    def extended(self, values: np.ndarray) -> LazyInputs:
        """With more rows after its own."""
        if not len(values):
            return self
        whole = None if self._kept is None else np.vstack([self._kept, self.encoder.encode(values)])
        return self._with(np.vstack([self.values, values]), whole)

    def _with(self, values: np.ndarray, whole: np.ndarray | None) -> LazyInputs:
        inputs = LazyInputs(self.encoder, values, self.keeps)
        if whole is not None:
            whole.flags.writeable = False
            vars(inputs)["whole"] = whole
        return inputs

    @property
    def _kept(self) -> np.ndarray | None:
        return vars(self).get("whole")

    @cached_property
    def whole(self) -> np.ndarray | None:
        width = max(len(self.encoder.owners), 1)
        if not self.keeps or len(self) * width > _KEPT_CELLS:
            return None
        whole = np.empty((len(self), width), np.float32)
        for rows in blocks(len(self)):
            whole[rows] = self.encoder.encode(self.values[rows])
        whole.flags.writeable = False
        return whole


Inputs = np.ndarray | LazyInputs


def by_input(inputs: Inputs, rows: slice, which: np.ndarray) -> np.ndarray:
    """[which, rows], with no work on the other inputs."""
    if isinstance(inputs, LazyInputs):
        return inputs.encoder.by_input(inputs.values[rows], which)
    return inputs[rows, which].T


def blocks(count: int, width: int = 1) -> Iterator[slice]:
    """Runs of rows that are small enough to encode at once, and to stay in cache at this width."""
    rows = min(_BLOCK, max(_CACHED_CELLS // width, 1))
    return (slice(start, start + rows) for start in range(0, count, rows))
