"""Matches text as `Scorer` does. Opset 17 cannot edit a string, so its spellings are listed."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping

import numpy as np

from journeys.exporting.graph import Tensor, joined
from journeys.io.names import loose_form, text_form

_MOST_DECIMALS = 9  # as BigQuery's NUMERIC has
_NUMBER = re.compile(r"(-?[0-9]+)(?:[.,]([0-9]+))?")
_FLAGS = {"1": "true", "0": "false"}
_MISSING = ("nan", "None", "<NA>")  # as ONNX Runtime writes what Python has in a string's place
_UNLISTED = -2


def matched(texts: Tensor, names: Iterable[str], find: Callable[[str], int]) -> Tensor:
    """What `find` gives for the text form of each spelling of these names; otherwise -1."""

    def found(text: str) -> int:
        return find(text_form(text))

    spelt = sorted({each for name in ("", *names) for each in _spellings(name)})
    exact = {text: found(text) for text in spelt}
    exact |= {text: found(text) if found(text) >= 0 else found("") for text in _MISSING}
    # Where two names differ only by case, those two answers differ too.
    caseless = {
        lower: position
        for text in spelt
        if (position := found(lower := _lower(text))) >= 0
        and position == found(text.encode().upper().decode())
    }
    exact = {text: at for text, at in exact.items() if at != caseless.get(_lower(text), -1)}
    positions = _looked_up(_lowered(texts), caseless, -1)
    if not exact:
        return positions
    as_written = _looked_up(texts, exact, _UNLISTED)
    return as_written.where(as_written > _UNLISTED, positions)


def _spellings(name: str) -> Iterator[str]:
    loose = loose_form(text := text_form(name))
    forms = {name, text, loose, _FLAGS.get(loose, loose)}
    if number := _NUMBER.fullmatch(loose):
        whole, decimals = number[1], number[2] or ""
        for length in range(1, _MOST_DECIMALS + 1):
            forms |= {whole + mark + decimals.ljust(length, "0") for mark in ".,"}
        yield from forms
        forms = {text, loose, _FLAGS.get(loose, loose)}
    for form in forms:
        for cased in (form, form.lower(), form.upper(), form.title(), form.capitalize()):
            yield from (cased, f" {cased}", f"{cased} ", f" {cased} ")
            yield unicodedata.normalize("NFD", cased)


def _lower(text: str) -> str:
    return text.encode().lower().decode()


def _lowered(texts: Tensor) -> Tensor:
    """A to Z alone: the C locale is the only one that every machine has."""
    # The operator takes one dimension, and no empty input.
    flat = joined([texts.reshaped(-1), texts.graph.constant(["x"], object)], 0)
    lower = flat.op("StringNormalizer", case_change_action="LOWER", is_case_sensitive=1, locale="C")
    ends = (texts.graph.constant([end], np.int64) for end in (0, -1))
    return lower.op("Slice", *ends).op("Reshape", texts.shape(), allowzero=1)


def _looked_up(texts: Tensor, table: Mapping[str, int], otherwise: int) -> Tensor:
    table = table or {"": otherwise}
    return texts.labelled([*table.values()], otherwise, keys_strings=[*table])
