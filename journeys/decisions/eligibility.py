"""Which actions each row allows."""

from __future__ import annotations

import difflib
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from journeys.config import Config, Range
from journeys.decisions.encoder import zeros_if_absent
from journeys.decisions.parts import Catalogue
from journeys.errors import InputError, quoted, suggestion
from journeys.io.names import Lookup, loose_form, plain_form, text_form

if TYPE_CHECKING:
    from journeys.io.raw_table import RawTable


def read_limits(raw: RawTable, config: Config) -> list[np.ndarray]:
    """A mask for each column that limits the choice: of the actions, and perhaps of options too."""
    masks: dict[str, np.ndarray] = {}
    catalogue = Catalogue(config) if config.part_columns else None
    settings = catalogue.settings if catalogue else list(config.actions.values())
    for position, each in enumerate(settings):
        for column, rule in each.eligible.items():
            if column not in masks:
                masks[column] = np.ones((raw.rows, len(settings)), bool)
            masks[column][:, position] = passes(raw, column, rule, config)
    limits = [*masks.values()]
    if catalogue and limits:
        limits.append(catalogue.open_actions(combined(limits, raw.rows, catalogue.width)))
    if config.features.running:
        limits.append(open_while_running(raw, config))
    return limits + ([read_allowed(raw, config)] if config.data.allowed in raw.columns else [])


def open_while_running(raw: RawTable, config: Config) -> np.ndarray:
    """The actions that no running action blocks. [rows, actions]"""
    is_open = np.ones((raw.rows, len(config.actions)), bool)
    for name, running in config.running.items():
        closed = np.isin(list(config.actions), running.blocks)
        is_open[np.ix_(zeros_if_absent(raw, name) > 0, closed)] = False
    return is_open


def allowed_actions(raw: RawTable, config: Config, width: int = 0) -> np.ndarray:
    """[rows, actions]; or, given the catalogue's `width`, with the options after them."""
    return combined(read_limits(raw, config), raw.rows, width or len(config.actions))


def combined(limits: list[np.ndarray], rows: int, width: int) -> np.ndarray:
    allowed = np.ones((rows, width), bool)
    for limit in limits:
        allowed[:, : limit.shape[1]] &= limit[:, :width]
    return allowed


def read_allowed(raw: RawTable, config: Config) -> np.ndarray:
    """The `a|b` column. A blank leaves only the default action."""
    name = config.data.roles["allowed"]
    column, lookup = raw.coded(name), Lookup(list(config.actions))
    masks = np.zeros((len(column.categories), len(config.actions)), bool)
    for code, text in enumerate(column.categories):
        for action in filter(None, map(text_form, text.split("|"))):
            if (position := lookup.find(action)) < 0:
                raw.refuse(
                    column.codes == code,
                    name,
                    f"holds {quoted(action)}, which is not under `actions`. Separate actions "
                    f"with |. {suggestion(action, config.actions)}",
                )
            masks[code, position] = True
    masks[:, config.default_index] = True
    return masks[column.codes]


def passes(raw: RawTable, column: str, rule: Range | tuple[str, ...], config: Config) -> np.ndarray:
    """A missing value never passes."""
    if isinstance(rule, Range):
        values, (low, high) = raw.numbers(column), rule.bounds
        return (values >= low) & (values <= high)
    texts, accepts = raw.coded(column), acceptance(column, rule, config)
    return np.array([accepts(text) for text in texts.categories], bool)[texts.codes]


def acceptance(column: str, rule: tuple[str, ...], config: Config) -> Callable[[str], bool]:
    """Whether a value, in text form, is one of the rule's."""
    # As a category, version 4.10 is not version 4.1.
    form = loose_form if column in config.features.all_numbers else plain_form
    accepted = {form(text_form(value)) for value in rule}
    return lambda text: bool(text) and form(text) in accepted


def refuse_misspelt_rules(
    raw: RawTable, config: Config, action: np.ndarray, options: np.ndarray
) -> None:
    """A value that no row has, beside a like one that was sent the action against the rule."""
    catalogue = Catalogue(config)
    for position, (name, *option) in enumerate(catalogue.keys):
        for column, rule in catalogue.settings[position].eligible.items():
            if isinstance(rule, Range):
                continue
            taken = (action == position) | (options == position).any(1)
            against = taken & ~passes(raw, column, rule, config)
            got_it = [text for text in raw.texts(column)[against].unique() if not text.isdigit()]
            for value in rule:
                near = difflib.get_close_matches(value, got_it[:1000], n=1)
                if near and not passes(raw, column, (value,), config).any():
                    key = ".".join(["actions", name, *["parts"] * bool(option), *option])
                    raise InputError(
                        f"{key}.eligible.{column}: no row of {raw.source} has "
                        f"{quoted(value)}. Did you mean {quoted(near[0])}? If not, remove it."
                    )
