"""Learn from customer logs which marketing action to take next."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from journeys.api import effects, evaluate, explain, prepare, train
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
    "effects",
    "evaluate",
    "explain",
    "prepare",
    "train",
]
_HOMES = {
    "Bandit": "online.bandit",
    "ContextualBandit": "online.contextual",
    "Decider": "decide.decider",
    "InputError": "errors",
    "Ledger": "decide.ledger",
    "Outcome": "decide.ledger",
    "Ranker": "model.ranker",
    "Scorer": "model.scorer",
}


def __getattr__(name: str) -> object:
    """Each name loads on first use, so that serving code waits only for what it imports."""
    if name not in __all__:
        raise AttributeError(f"module 'journeys' has no attribute {name!r}")
    return getattr(import_module(f"journeys.{_HOMES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return __all__
