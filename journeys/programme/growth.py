"""Makes room for customers unlike any before, without moving the states that there are."""

from dataclasses import replace

import numpy as np

from journeys.config import Config
from journeys.decisions.encoder import (
    MAX_LEVELS,
    CategoryCode,
    Encoder,
    LazyInputs,
    NumberCode,
    blocks,
)
from journeys.decisions.narrowing import Narrowing
from journeys.io.raw_table import RawTable
from journeys.learners.table.clustering import find_states
from journeys.model.q_table import States

_NOVEL_SHARE = 0.01  # of decisions; fewer stay with the nearest cluster


def widened(encoder: Encoder, raw: RawTable) -> Encoder:
    """It encodes what it knew as before, with new inputs after each feature's old ones.

    Only a provisional number, on which no state rests, may change its scale.
    """
    return Encoder(
        numbers=tuple(_wider(code, raw) for code in encoder.numbers),
        categories=tuple(_with_new_levels(code, raw) for code in encoder.categories),
    )


def _wider(code: NumberCode, raw: RawTable) -> NumberCode:
    values = code.read(raw)
    bounds = np.append(values, [code.low, code.high])
    flags_missing = code.flags_missing or bool(np.isnan(values).any())
    low, high = float(np.nanmin(bounds)), float(np.nanmax(bounds))
    changes = {"low": low, "high": high, "flags_missing": flags_missing}
    if code.provisional:
        changes |= NumberCode.fit(code.name, values, True).model_dump(include={"centre", "spread"})
    elif code.low == code.high and low < high:  # nothing had shown how large a difference is
        departures = np.abs(values - code.centre)
        changes["spread"] = float(np.median(departures[departures > 0]))
    return code.model_copy(update=changes)


def _with_new_levels(code: CategoryCode, raw: RawTable) -> CategoryCode:
    unseen = raw.take(code.read(raw) < 0)
    new = (
        CategoryCode.fit(code.name, unseen).levels[: MAX_LEVELS - code.width] if unseen.rows else ()
    )
    return CategoryCode(
        name=code.name, levels=code.levels + new, shares=code.shares + (0.0,) * len(new)
    )


def grown(
    states: States, before: Encoder, inputs: LazyInputs, config: Config, rng: np.random.Generator
) -> States:
    """The same states under the widened encoder, and after them new ones for what is new."""
    owners = inputs.encoder.owners
    features = np.isin(np.arange(len(before.codes)), before.owners[states.inputs])
    used = np.flatnonzero(features[owners])
    centres = np.zeros((len(states), len(used)))
    centres[:, np.isin(used, Narrowing(inputs.encoder, before).positions)] = states.centres
    states = replace(states, inputs=used, centres=centres)

    nearest, off_centre = states.of(inputs), np.empty(len(inputs), bool)
    for rows in blocks(len(inputs)):
        off_centre[rows] = (np.abs(inputs[rows][:, used] - centres[nearest[rows]]) > 1e-6).any(1)
    if off_centre.mean() < 0.9:  # states are distinct values, and not clusters
        novel, least = off_centre, 1.0
    else:
        novel, least = _beyond(before, inputs.values, features, config), _NOVEL_SHARE * len(inputs)
    room = config.table.max_states - len(states)
    if novel.sum() < least or room <= 0:
        return states
    newcomers = LazyInputs(inputs.encoder, inputs.values[novel])
    table = config.table.model_copy(update={"max_states": room})
    more = find_states(
        newcomers, features, features, config.model_copy(update={"table": table}), rng
    )
    return replace(states, centres=np.vstack([centres, more.centres]))


def _beyond(
    encoder: Encoder, values: np.ndarray, features: np.ndarray, config: Config
) -> np.ndarray:
    """Rows with a value that the encoder could not have told from another."""
    beyond, history = np.zeros(len(values), bool), config.features.history or {}
    growing = {name for name, each in history.items() if each.grows_with_time}
    for feature in np.flatnonzero(features):
        code, column = encoder.codes[feature], values[:, feature]
        if isinstance(code, CategoryCode):
            beyond |= column >= code.width
        elif code.name not in growing or code.low == code.high:  # or each week would be novel
            beyond |= (column < code.low) | (column > code.high)
            beyond |= np.isnan(column) & (not code.flags_missing)
    return beyond
