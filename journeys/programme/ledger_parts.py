"""The parts of a ledger's decisions, in a catalogue that may have changed since they were made."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from journeys.config import Action
from journeys.config.actions import Option
from journeys.decisions.logged_parts import LoggedParts
from journeys.decisions.parts import NO_OPTION, Catalogue
from journeys.decisions.table import Decisions

_ABSENT = "(none)"  # the value of a part that the action did not have at the time


def with_past_values(action: Action, values: pd.DataFrame) -> Action:
    """With the parts that its decisions had, and their values too. `values` are theirs, by part."""
    if not len(values):
        return action
    parts, had = {}, list(values.columns[values.notna().any()])
    for part in dict.fromkeys(each for each in (*action.parts, *had) if each in had):
        own = action.parts.get(part, {})
        past = set(values[part].astype(object).fillna(_ABSENT)) - own.keys()
        parts[part] = own | dict.fromkeys(sorted(past), Option())
    forbidden = tuple(rule for rule in action.forbidden if rule.keys() <= parts.keys())
    return action.model_copy(update={"parts": parts, "forbidden": forbidden})


def logged_parts(
    rows: pd.DataFrame, values: pd.DataFrame, action: np.ndarray, catalogue: Catalogue
) -> LoggedParts:
    options = np.full((len(rows), len(catalogue.parts)), NO_OPTION, np.int16)
    for number, part in enumerate(catalogue.parts):
        mine = action == part.action
        given = values.reindex(columns=[part.name])[part.name][mine].astype(object).fillna(_ABSENT)
        options[mine, number] = part.columns.start + pd.Index(part.values).get_indexer(given)
    joint = rows.get("joint", rows.propensity).fillna(rows.propensity).to_numpy(float)
    return LoggedParts(catalogue, options, np.where((options >= 0).any(1), joint, np.nan))


def open_values(
    rows: pd.DataFrame, catalogue: Catalogue, current: Mapping[str, Action]
) -> np.ndarray:
    """What each decision could have had, less the values that have been retired. [rows, K]"""
    lists = rows.get("allowed_values", pd.Series(None, rows.index, object)).to_numpy(object)
    _, first, which = np.unique(list(map(id, lists)), return_index=True, return_inverse=True)
    masks = np.ones((len(first), catalogue.width), bool)
    for mask, allowed in zip(masks, lists[first], strict=True):
        keys = set(allowed) if isinstance(allowed, tuple) else set()
        for part in catalogue.parts:
            name = catalogue.keys[part.action][0]
            kept = current[name].parts.get(part.name, part.values)
            was_open = [(name, part.name, value) in keys for value in part.values]
            mask[part.columns] = [
                (is_open and value in kept) or (value == _ABSENT and not any(was_open))
                for value, is_open in zip(part.values, was_open, strict=True)
            ]
    return np.asarray(masks[which])


def in_catalogue(decisions: Decisions, old: Catalogue, new: Catalogue) -> Decisions:
    """Those that a catalogue has, whose actions are the first of the old one's."""
    columns, kept = new.moved_from(old), decisions.action < new.actions
    limits = [
        each[:, columns if each.shape[1] > old.actions else columns[: new.actions]]
        for each in decisions.limits
    ]
    parts = None
    if new.parts:
        options = new.by_part(np.append(old.moved_from(new), NO_OPTION)[decisions.options])
        kept &= ((options >= 0) == (decisions.action[:, None] == new.part_owner)).all(1)
        joint = decisions.parts.joint if decisions.parts else np.full(len(decisions), np.nan)
        parts = LoggedParts(new, options, joint)
    return replace(decisions, limits=limits, parts=parts).take(kept)
