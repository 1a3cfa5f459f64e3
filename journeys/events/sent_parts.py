"""The actions and parts that stored events name."""

import numpy as np
import pandas as pd

from journeys.config import Config
from journeys.config.actions import Selection, part_values
from journeys.decisions.logged_parts import positions_in
from journeys.decisions.parts import NO_OPTION, Catalogue
from journeys.events.columns import PART


def selected(config: Config, events: pd.DataFrame, selection: Selection) -> np.ndarray:
    if not isinstance(selection, dict):
        return np.isin(events.action, [list(config.actions).index(name) for name in selection])
    chosen = np.ones(len(events), bool)
    for number, (part, values) in enumerate(part_values(config.actions).items()):
        if part in selection:
            chosen &= np.isin(events[f"{PART}{number}"], positions_in(values, selection[part]))
    return chosen


def options_of(config: Config, events: pd.DataFrame) -> np.ndarray:
    """As the catalogue's columns; none for a value that the action lacks. [events, P]"""
    catalogue, values = Catalogue(config), part_values(config.actions)
    options = np.full((len(events), len(catalogue.parts)), NO_OPTION, np.int16)
    for number, part in enumerate(catalogue.parts):
        stored = events[f"{PART}{list(values).index(part.name)}"].to_numpy()
        place = np.array([*positions_in(part.values, values[part.name]), -1])[stored]
        known = (events.action.to_numpy() == part.action) & (place >= 0)
        options[known, number] = part.columns.start + place[known]
    return options
