"""What each decision added to each of `data.metrics`."""

import numpy as np

from journeys.config import Config
from journeys.io.raw_table import RawTable

LARGEST_METRIC = 1e15  # a larger value is refused as bad input
_CURE = "A metric is a count, an amount, or true and false. Leave it blank where nothing happened."


def read_metric(raw: RawTable, column: str) -> np.ndarray:
    """True is 1, and a blank is 0."""
    return np.nan_to_num(raw.numbers(column, LARGEST_METRIC, _CURE))


def read_metrics(raw: RawTable, config: Config) -> np.ndarray:
    """[rows, metrics]"""
    columns = [read_metric(raw, column) for column in config.data.metric_columns.values()]
    return np.reshape(columns, (len(columns), raw.rows)).T
