"""Learn from customer logs which marketing action to take next."""

from journeys.api import evaluate, explain, prepare, train
from journeys.errors import InputError
from journeys.model.scorer import Scorer

__all__ = ["InputError", "Scorer", "evaluate", "explain", "prepare", "train"]
