"""Learn from customer logs which marketing action to take next."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from journeys.api.action_effects import effects as effects
    from journeys.api.advice import check as check, init as init
    from journeys.api.budget_lifts import curve as curve
    from journeys.api.bundled import examples as examples, schema as schema
    from journeys.api.evaluation import evaluate as evaluate, promote as promote
    from journeys.api.onnx_export import export as export
    from journeys.api.planning import approve as approve, cancel as cancel, plan as plan
    from journeys.api.programme import learn as learn, start as start, status as status
    from journeys.api.recording import erase as erase, prune as prune, record as record
    from journeys.api.reporting import explain as explain, report as report
    from journeys.api.scoring import rank as rank, score as score
    from journeys.api.send_plan import send as send
    from journeys.api.tables import prepare as prepare, simulate as simulate
    from journeys.api.training import train as train
    from journeys.errors import (
        InputError as InputError,
        JourneysWarning as JourneysWarning,
        PartialFailure as PartialFailure,
    )
    from journeys.learners.bandits.contextual import ContextualBandit as ContextualBandit
    from journeys.learners.bandits.multi_armed import Bandit as Bandit
    from journeys.model.ranker.ranker import Ranker as Ranker
    from journeys.model.scorer import Scorer as Scorer
    from journeys.serving.decider import Decider as Decider
    from journeys.serving.ledger import Ledger as Ledger, Outcome as Outcome

_EXPORTS = {
    "api.advice": ["check", "init"],
    "api.budget_lifts": ["curve"],
    "api.bundled": ["examples", "schema"],
    "api.action_effects": ["effects"],
    "api.evaluation": ["evaluate", "promote"],
    "api.onnx_export": ["export"],
    "api.recording": ["erase", "prune", "record"],
    "api.planning": ["approve", "cancel", "plan"],
    "api.programme": ["learn", "start", "status"],
    "api.reporting": ["explain", "report"],
    "api.scoring": ["rank", "score"],
    "api.send_plan": ["send"],
    "api.tables": ["prepare", "simulate"],
    "api.training": ["train"],
    "serving.decider": ["Decider"],
    "serving.ledger": ["Ledger", "Outcome"],
    "errors": ["InputError", "JourneysWarning", "PartialFailure"],
    "model.ranker.ranker": ["Ranker"],
    "model.scorer": ["Scorer"],
    "learners.bandits.multi_armed": ["Bandit"],
    "learners.bandits.contextual": ["ContextualBandit"],
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> object:
    """Each name loads on first use, so that serving code waits only for what it imports."""
    if name not in _MODULES:
        raise AttributeError(f"module 'journeys' has no attribute {name!r}")
    return getattr(import_module(f"journeys.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
