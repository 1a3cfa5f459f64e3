"""The typed config, and the YAML file that holds it."""

from journeys.config.file import load_config, save_config, validated
from journeys.config.schema import (
    Action,
    Config,
    Data,
    DqnSettings,
    Features,
    Range,
    Reading,
    TableSettings,
)

__all__ = [
    "Action",
    "Config",
    "Data",
    "DqnSettings",
    "Features",
    "Range",
    "Reading",
    "TableSettings",
    "load_config",
    "save_config",
    "validated",
]
