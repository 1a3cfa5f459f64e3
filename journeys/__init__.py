"""Learn from customer logs which marketing action to take next."""

from journeys.api import prepare, train
from journeys.errors import InputError
from journeys.model.scorer import Scorer

__all__ = ["InputError", "Scorer", "prepare", "train"]
