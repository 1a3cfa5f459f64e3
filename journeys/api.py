"""The commands as Python calls. Each loads its heavy libraries only when it is called."""

from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from journeys.config import load_config

if TYPE_CHECKING:
    from journeys.data.events.prepare import Events
    from journeys.learn.summary import Summary


def prepare(
    config: str | Path, events: "Events | None" = None, customers: pd.DataFrame | None = None
) -> pd.DataFrame:
    """The decision table. `events` and `customers` stand in for the files that the config names."""
    from journeys.data.log import prepare_in_memory

    return prepare_in_memory(load_config(Path(config)), Path(config), events, customers)[0]


def train(
    config: str | Path,
    out: str | Path | None = None,
    seed: int = 0,
    events: "Events | None" = None,
    customers: pd.DataFrame | None = None,
) -> "Summary":
    """Writes the model to `out`, by default under `models/`. An interrupted run resumes."""
    from journeys.learn.train import train

    return train(config, out, seed, events=events, customers=customers)
