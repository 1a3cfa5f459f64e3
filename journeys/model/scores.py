"""The table that `score` returns."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import pandas as pd
from pandas.api.internals import create_dataframe_from_blocks

from journeys.errors import InputError, quoted
from journeys.io.raw_table import RawTable
from journeys.model.estimate import Choice


def scores_table(
    choice: Choice, actions: Sequence[str], raw: RawTable, id_column: str | None, index: pd.Index
) -> pd.DataFrame:
    """From whole blocks, since pandas' constructor takes as long as scoring hundreds of rows."""
    titles, names = _labels(tuple(actions), id_column)
    places = np.arange(len(titles))
    blocks = [
        (choice.q.T, places[-len(actions) - 2 : -2]),
        (names.take(choice.action), places[-2:-1]),
        (choice.cautious[None], places[-1:]),
    ]
    if id_column:
        ids = raw.columns[id_column]
        values = ids.values[None] if isinstance(ids.dtype, np.dtype) else ids.array
        blocks.append((values.copy(), places[:1]))
    return create_dataframe_from_blocks(blocks, index.view(), titles.view())


def is_scores(header: list[str]) -> bool:
    """Whether a table has the columns that `score` writes."""
    return header[-1:] == ["cautious"] and "action" in header


@lru_cache(64)
def _labels(
    actions: tuple[str, ...], id_column: str | None
) -> tuple[pd.Index, pd.api.extensions.ExtensionArray]:
    titles = [*(f"q_{name}" for name in actions), "action", "cautious"]
    if id_column in titles:
        raise InputError(f"Scores have their own column {quoted(id_column)}. Rename the ids.")
    return pd.Index([id_column, *titles] if id_column else titles), pd.array(actions, "str")
