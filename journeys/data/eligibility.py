"""Which actions each row allows."""

import numpy as np

from journeys.config import Config, Range
from journeys.data.names import Lookup, loose_form, text_form
from journeys.data.sheet import Sheet
from journeys.errors import quoted, suggestion


def read_limits(sheet: Sheet, config: Config) -> list[np.ndarray]:
    """A [rows, actions] mask for each column that limits the choice."""
    masks: dict[str, np.ndarray] = {}
    for position, action in enumerate(config.actions.values()):
        for column, rule in action.eligible.items():
            if column not in masks:
                masks[column] = np.ones((sheet.rows, len(config.actions)), bool)
            masks[column][:, position] = _passes(sheet, column, rule)
    logged = [read_allowed(sheet, config)] if config.data.allowed in sheet.columns else []
    return [*masks.values(), *logged]


def combined(limits: list[np.ndarray], rows: int, actions: int) -> np.ndarray:
    allowed = np.ones((rows, actions), bool)
    for limit in limits:
        allowed &= limit
    return allowed


def read_allowed(sheet: Sheet, config: Config) -> np.ndarray:
    """The `a|b` column. A blank leaves only the default action."""
    name = config.data.roles["allowed"]
    column, lookup = sheet.texts(name), Lookup(list(config.actions))
    masks = np.zeros((len(column.categories), len(config.actions)), bool)
    for code, text in enumerate(column.categories):
        for action in filter(None, map(text_form, text.split("|"))):
            if (position := lookup.find(action)) < 0:
                sheet.refuse(
                    column.codes == code,
                    name,
                    f"holds {quoted(action)}, which is not under `actions`. Separate actions "
                    f"with |. {suggestion(action, config.actions)}",
                )
            masks[code, position] = True
    masks[:, config.default_index] = True
    return masks[column.codes]


def _passes(sheet: Sheet, column: str, rule: Range | tuple[str, ...]) -> np.ndarray:
    """A missing value never passes."""
    if isinstance(rule, Range):
        values = sheet.numbers(column)
        low = -np.inf if rule.min is None else rule.min
        high = np.inf if rule.max is None else rule.max
        return (values >= low) & (values <= high)
    texts, accepted = sheet.texts(column), {loose_form(text_form(value)) for value in rule}
    passes = [bool(text) and loose_form(text) in accepted for text in texts.categories]
    return np.array(passes, bool)[texts.codes]
