"""Learn from customer logs which marketing action to take next."""

from journeys.api import evaluate, explain, prepare, train
from journeys.decide.decider import Decider
from journeys.decide.ledger import Ledger, Outcome
from journeys.errors import InputError
from journeys.model.scorer import Scorer

__all__ = [
    "Decider",
    "InputError",
    "Ledger",
    "Outcome",
    "Scorer",
    "evaluate",
    "explain",
    "prepare",
    "train",
]
