"""Learn from customer logs which marketing action to take next."""

from journeys.api import evaluate, explain, prepare, train
from journeys.decide.decider import Decider
from journeys.decide.ledger import Ledger, Outcome
from journeys.errors import InputError
from journeys.model.ranker import Ranker
from journeys.model.scorer import Scorer
from journeys.online.bandit import Bandit
from journeys.online.contextual import ContextualBandit

__all__ = [
    "Bandit",
    "ContextualBandit",
    "Decider",
    "InputError",
    "Ledger",
    "Outcome",
    "Ranker",
    "Scorer",
    "evaluate",
    "explain",
    "prepare",
    "train",
]
