"""Learn from customer logs which marketing action to take next."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from journeys.api.action_effects import effects
    from journeys.api.advice import check, init
    from journeys.api.bundled import examples, schema
    from journeys.api.evaluation import evaluate, promote
    from journeys.api.planning import approve, cancel, plan
    from journeys.api.programme import learn, start, status
    from journeys.api.recording import erase, record
    from journeys.api.reporting import explain, report
    from journeys.api.scoring import rank, score
    from journeys.api.tables import prepare, simulate
    from journeys.api.training import train
    from journeys.errors import InputError, JourneysWarning
    from journeys.learners.bandits.contextual import ContextualBandit
    from journeys.learners.bandits.multi_armed import Bandit
    from journeys.model.ranker.ranker import Ranker
    from journeys.model.scorer import Scorer
    from journeys.serving.decider import Decider
    from journeys.serving.ledger import Ledger, Outcome

_EXPORTS = {
    "api.advice": ["check", "init"],
    "api.bundled": ["examples", "schema"],
    "api.action_effects": ["effects"],
    "api.evaluation": ["evaluate", "promote"],
    "api.recording": ["erase", "record"],
    "api.planning": ["approve", "cancel", "plan"],
    "api.programme": ["learn", "start", "status"],
    "api.reporting": ["explain", "report"],
    "api.scoring": ["rank", "score"],
    "api.tables": ["prepare", "simulate"],
    "api.training": ["train"],
    "serving.decider": ["Decider"],
    "serving.ledger": ["Ledger", "Outcome"],
    "errors": ["InputError", "JourneysWarning"],
    "model.ranker.ranker": ["Ranker"],
    "model.scorer": ["Scorer"],
    "learners.bandits.multi_armed": ["Bandit"],
    "learners.bandits.contextual": ["ContextualBandit"],
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = [
    "Bandit",
    "ContextualBandit",
    "Decider",
    "InputError",
    "JourneysWarning",
    "Ledger",
    "Outcome",
    "Ranker",
    "Scorer",
    "approve",
    "cancel",
    "check",
    "effects",
    "erase",
    "evaluate",
    "examples",
    "explain",
    "init",
    "learn",
    "plan",
    "prepare",
    "promote",
    "rank",
    "record",
    "report",
    "schema",
    "score",
    "simulate",
    "start",
    "status",
    "train",
]


def __getattr__(name: str) -> object:
    """Each name loads on first use, so that serving code waits only for what it imports."""
    if name not in _MODULES:
        raise AttributeError(f"module 'journeys' has no attribute {name!r}")
    return getattr(import_module(f"journeys.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
