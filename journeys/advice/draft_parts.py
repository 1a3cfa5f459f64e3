"""The columns that plainly hold parts of an action, such as its channel and its subject line."""

import math
from collections.abc import Iterable

import pandas as pd

from journeys.advice import guess, vocabulary
from journeys.advice.draft_file import File
from journeys.config.actions import MAX_ACTIONS, MAX_COMBINATIONS, MAX_PARTS

_MOST_VALUES = 100  # more are free text, or each customer's own


def part_columns(file: File, taken: Iterable[str | None], rows: int) -> pd.DataFrame:
    """Those that are named like a part, in all the file's `rows`."""
    names = vocabulary.ranked(vocabulary.PARTS, file.sample.columns.keys() - set(taken))
    raw = file.whole(*names)
    columns = {name: guess.as_names(raw, name) for name in file.sample.columns if name in names}
    return pd.DataFrame(columns, range(rows), dtype=str)


def parts_by_action(actions: pd.Series, columns: pd.DataFrame) -> dict[str, dict[str, list[str]]]:
    """A part is filled in at every send of its action, and varies among them."""
    found = {}
    for action, rows in columns.groupby(actions.astype(str).to_numpy()):
        values = {str(name): sorted(set(each.fillna(""))) for name, each in rows.items()}
        parts = {
            name: each
            for name, each in values.items()
            if all(each) and 1 < len(each) <= min(_MOST_VALUES, len(rows) / 2)
        }
        if 0 < len(parts) <= MAX_PARTS and math.prod(map(len, parts.values())) <= MAX_COMBINATIONS:
            found[str(action)] = parts
    options = sum(len(each) for parts in found.values() for each in parts.values())
    return found if options <= MAX_ACTIONS else {}
