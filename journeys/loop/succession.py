"""Which model serves next: the table, a new DQN, or the one that serves now."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from journeys.config import Config
from journeys.data.decisions import Decisions
from journeys.data.encoder import LazyInputs
from journeys.data.identity import lasting_draws
from journeys.judge import policies
from journeys.judge.sample import Sample
from journeys.judge.valuation import value_policies
from journeys.judge.verdict import Verdict, compare
from journeys.learn.experience import LEAST_TO_SPLIT
from journeys.loop.experience import Lessons
from journeys.model.folder import Model

DEEP = ("dqn", "double_dqn")
_LEAST_DECISIONS = 2_000  # for a DQN to be worth a try
_GATE_SHARE = 0.5  # of customers: judging a policy takes more of them than learning it
_RECENT = 0.25  # the weight of the oldest decisions that the gate heeds


class Successor(NamedTuple):
    model: Model
    learned: np.ndarray  # the rows that it learned from
    why: str
    verdict: Verdict | None = None  # of the challenger against what it would replace


@dataclass(frozen=True)
class Contest:
    incumbent: Model  # with the lessons' catalogue
    lessons: Lessons
    decisions: Decisions
    table_from: Callable[[np.ndarray], Model]  # a table of some rows
    learner_from: Callable[[np.ndarray], Model]  # the config's learner, likewise

    def successor(self, table: Model) -> Successor:
        """A model of another kind, or from a log, is replaced only by one that is surely better.

        The programme's own DQN is replaced by its retrained self unless that is surely worse.
        """
        config, incumbent = self.lessons.config, self.incumbent
        everything, is_deep = np.ones(len(self.decisions), bool), config.learner in DEEP
        if incumbent.from_ledger and not is_deep:
            return Successor(self.learner_from(everything), everything, f"the {config.learner}")

        retrains = incumbent.from_ledger and incumbent.network is not None
        keeps_table = incumbent.from_ledger and not retrains
        stays = Successor(table, everything, "the table") if keeps_table else self._kept()
        share = config.keep_aside if retrains else max(config.keep_aside, _GATE_SHARE)
        aside = lasting_draws(self.decisions, has_customers=True) < share
        judged = aside & (self.decisions.weight >= _RECENT * self.decisions.weight.max())
        if not retrains and not self._is_worth_a_try(judged):
            return stays
        challenger = self.learner_from(~aside)
        name = "the DQN" if is_deep else f"the {config.learner}"
        if retrains and not self._sees_far_enough(judged):
            return Successor(challenger, ~aside, f"{name}, retrained")
        rival = self.table_from(~aside) if keeps_table else incumbent
        verdict = self._judge(challenger, name, rival, judged)
        if retrains and verdict.verdict != "worse":
            return Successor(challenger, ~aside, f"{name}, retrained", verdict)
        if verdict.verdict == "better":
            return Successor(challenger, ~aside, f"{name}, which passed the gate", verdict)
        return stays._replace(verdict=verdict)

    def _kept(self) -> Successor:
        return Successor(self.incumbent, np.zeros(len(self.decisions), bool), "the model as it was")

    def _is_worth_a_try(self, judged: np.ndarray) -> bool:
        decisions = self.decisions
        has_moves = self.lessons.config.discount == 0 or bool((decisions.next_row >= 0).any())
        is_large = len(np.unique(decisions.customer)) >= LEAST_TO_SPLIT
        return is_large and len(decisions) >= _LEAST_DECISIONS and has_moves and bool(judged.any())

    def _sees_far_enough(self, judged: np.ndarray) -> bool:
        """Over a few decisions a short-sighted model always wins, and would never be replaced."""
        longest = np.bincount(self.decisions.customer[judged]).max(initial=0)
        return bool(longest * (1 - self.lessons.config.discount) >= 1 - 1e-9)

    def _judge(self, challenger: Model, name: str, rival: Model, rows: np.ndarray) -> Verdict:
        config = self.lessons.config
        sample = Sample.of(self.decisions.take(rows), config, challenger.encoder)
        horizon = min(sample.horizon, math.ceil(2 / (1 - config.discount)))
        sample = Sample.of(sample.decisions, config, challenger.encoder, horizon)
        values = rival.encoder.read(self.lessons.sheet)[sample.decisions.source_row]
        action = policies.choices(
            rival.estimator, LazyInputs(rival.encoder, values), sample.allowed, config
        )
        contenders = [
            policies.of_model(challenger.estimator, sample, f"{name} as just trained"),
            policies.taking(
                "the table" if rival.estimator is rival.table else "the model before",
                action,
                sample,
            ),
        ]
        ours, theirs = value_policies(contenders, sample, challenger.estimator)
        return compare(ours, theirs, sample)


def with_catalogue(model: Model, config: Config) -> Model:
    """The same values, by the actions' names. An action that is new to the model has none."""
    old = list(model.config.actions)
    if old == list(config.actions):
        return replace(model, config=config)
    positions = np.array([old.index(name) if name in old else -1 for name in config.actions])
    return replace(
        model,
        config=config,
        table=model.table.for_actions(positions),
        network=model.network and model.network.for_actions(positions),
        bandit=model.bandit and model.bandit.for_actions(positions),
        one_step=model.one_step and model.one_step.for_actions(positions),
    )
