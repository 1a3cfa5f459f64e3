"""The typed config, and the YAML file that holds it."""

from journeys.config.actions import Action
from journeys.config.data import Data
from journeys.config.features import Features, History
from journeys.config.file import load_config, save_config, validated
from journeys.config.schema import Config
from journeys.config.section import DAY, Range, Reading, microseconds
from journeys.config.timing import Timing

__all__ = [
    "DAY",
    "Action",
    "Config",
    "Data",
    "Features",
    "History",
    "Range",
    "Reading",
    "Timing",
    "load_config",
    "microseconds",
    "save_config",
    "validated",
]
