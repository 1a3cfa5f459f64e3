"""Which model serves next: the table, a new DQN, or the one that serves now."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from journeys.config import Config
from journeys.decisions.encoder import LazyInputs
from journeys.decisions.fingerprints import lasting_draws
from journeys.decisions.parts import Catalogue
from journeys.decisions.table import Decisions
from journeys.evaluation import policies
from journeys.evaluation.fallbacks import judge
from journeys.evaluation.held_out import HeldOut
from journeys.evaluation.metric_lifts import broken, with_metrics, with_prices
from journeys.evaluation.policies import TargetPolicy
from journeys.evaluation.sample import Sample
from journeys.evaluation.verdict import Verdict
from journeys.evaluation.verdict_text import as_record
from journeys.model.folder import Model
from journeys.model.network import Network
from journeys.model.q_table import Table
from journeys.pipeline.experience import LEAST_TO_SPLIT
from journeys.programme.ledger_table import LedgerLog

DEEP = ("dqn", "double_dqn")
_LEAST_DECISIONS = 2_000  # for a DQN to be worth a try
_GATE_SHARE = 0.5  # of customers: judging a policy takes more of them than learning it
_RETRAINING_SHARE = 0.2  # of customers, kept aside unless `keep_aside` is set
_FURTHEST = 500  # decisions that the gate looks ahead
_RECENT = 0.25  # the weight of the oldest decisions that the gate heeds


class NextChampion(NamedTuple):
    model: Model
    learned: np.ndarray  # the rows that it learned from
    why: str
    verdict: Verdict | None = None  # of the challenger against what it would replace


@dataclass(frozen=True)
class ChampionChallenger:
    champion: Model  # with the ledger's catalogue of actions
    ledger_log: LedgerLog
    decisions: Decisions
    table_from: Callable[[np.ndarray], Model]  # a table of some rows
    learner_from: Callable[[np.ndarray], Model]  # the config's learner, likewise

    def next_champion(self, table: Model) -> NextChampion:
        """A DQN replaces the table, or anything a model from a log, only if it is surely better.

        The programme's own DQN is replaced by whatever is judged, and not found worse. A
        model that surely breaks a guardrail replaces none, and gives way to one that does not.
        """
        config, champion = self.ledger_log.config, self.champion
        everything, is_deep = np.ones(len(self.decisions), bool), config.learner in DEEP
        if champion.from_ledger and not (is_deep or champion.network):
            return NextChampion(self.learner_from(everything), everything, f"the {config.learner}")

        retrains = champion.from_ledger and champion.network is not None
        keeps_table = champion.from_ledger and not retrains
        stays = NextChampion(table, everything, "the table") if keeps_table else self._kept()
        share = config.keep_aside or _RETRAINING_SHARE
        share = share if retrains else max(share, _GATE_SHARE)
        aside = lasting_draws(self.decisions, has_customers=True) < share
        judged = aside & (self.decisions.weight >= _RECENT * self.decisions.weight.max())
        if not (judged.any() and not aside.all() and (retrains or self._is_worth_a_try())):
            return stays
        challenger = self.learner_from(~aside)
        name = "the DQN" if is_deep else f"the {config.learner}"
        rival = self.table_from(~aside) if keeps_table else champion
        sample = Sample.of(self.decisions.take(judged), config, challenger.encoder)
        sample = sample.take(sample.paths.step < 2 * sample.sight)
        ours, theirs = self._policies(challenger, name, rival, sample)
        guide, rates = challenger.estimator, usual_rates_of(champion)
        verdict = judge(ours, theirs, sample, guide)
        if retrains and verdict.verdict == "worse" and sample.horizon < sample.sight:
            # Over a few decisions a short-sighted model always wins, and would never be replaced.
            further = replace(sample, look_ahead=min(2 * sample.sight, _FURTHEST))
            appeal = judge(ours, theirs, further, guide)
            if appeal.lift and verdict.lift and appeal.lift.estimate > -verdict.lift.estimate:
                verdict = appeal
        passes = _is_no_worse(verdict) if retrains else verdict.verdict == "better"
        if config.guardrails and not passes:
            passes = bool(
                broken(with_metrics(verdict, theirs, ours, sample, guide, rates).guardrails)
            )
        verdict = with_prices(
            with_metrics(verdict, ours, theirs, sample, guide, rates), challenger.guard
        )
        if not passes or broken(verdict.guardrails):
            return stays._replace(verdict=verdict)
        calibration = HeldOut(challenger, [], sample).calibration()
        challenger = replace(challenger, verdict=as_record(verdict), calibration=calibration)
        why = f"{name}, {'retrained' if retrains else 'which passed the gate'}"
        return NextChampion(challenger, ~aside, why, verdict)

    def _kept(self) -> NextChampion:
        return NextChampion(
            self.champion, np.zeros(len(self.decisions), bool), "the model as it was"
        )

    def _is_worth_a_try(self) -> bool:
        decisions = self.decisions
        has_moves = self.ledger_log.config.discount == 0 or bool((decisions.next_row >= 0).any())
        is_large = len(np.unique(decisions.customer)) >= LEAST_TO_SPLIT
        return is_large and len(decisions) >= _LEAST_DECISIONS and has_moves

    def _policies(
        self, challenger: Model, name: str, rival: Model, sample: Sample
    ) -> tuple[TargetPolicy, TargetPolicy]:
        values = rival.encoder.read(self.ledger_log.raw)[sample.decisions.source_row]
        estimates = sample.estimates_at(rival.estimator, LazyInputs(rival.encoder, values))
        ours = policies.of_model(challenger.estimator, sample, f"{name} as just trained")
        its_name = "the table" if rival.estimator is rival.table else "the model before"
        return ours, policies.by_estimates(estimates, sample, its_name)


def usual_rates_of(champion: Model) -> dict[str, float]:
    """Bounds keep to what they first referred to, or each model would tighten them for the next."""
    return champion.guard.usual_rates if champion.guard else {}


def _is_no_worse(verdict: Verdict) -> bool:
    """By the lift or, where that is withheld, by changing one decision. Unjudged is not enough."""
    if verdict.lift:
        return verdict.lift.high >= 0
    return bool(verdict.one_decision and verdict.one_decision["high"] >= 0)


def with_catalogue(model: Model, config: Config) -> Model:
    """The same values, by the actions' names. An action that is new to the model has none.

    Nor has a new value of a part. A whole new part adds nothing, so that its action is still sent.
    """
    old, new = Catalogue(model.config), Catalogue(config)
    if old.keys == new.keys:
        return replace(model, config=config)
    positions = new.moved_from(old)
    for part in new.parts:
        if (positions[part.columns] < 0).all():
            positions[part.columns] = positions[part.action]
    actions, owner = positions[: new.actions], new.owner[new.actions :]

    def moved(learner: Any) -> Any:
        if isinstance(learner, Table):
            return learner.for_actions(positions, owner)
        has_options = isinstance(learner, Network) and (
            len(learner.supported) > old.actions or learner is model.one_step
        )
        return learner and learner.for_actions(positions if has_options else actions)

    learners = ("table", "network", "bandit", "one_step")
    if guard := model.guard:
        in_profit = {key: moved(each) for key, each in guard.in_profit.items()}
        model = replace(model, guard=replace(guard, in_profit=in_profit))
    return replace(model, config=config, **{key: moved(getattr(model, key)) for key in learners})
