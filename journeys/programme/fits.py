"""What one `learn` fits to the ledger. Each is fitted once, and only if it is asked for."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from journeys.decisions.encoder import LazyInputs
from journeys.decisions.fingerprints import TrainingIndex, lasting_draws
from journeys.learners.replay_buffer import ReplayBuffer, fill_buffer
from journeys.learners.table.fit_table import table_model
from journeys.learners.table.q_learning import replay
from journeys.learners.workspace import Workspace
from journeys.model.q_table import States, Table
from journeys.model.trained import Model
from journeys.pipeline.experience import LEAST_TO_SPLIT
from journeys.pipeline.guarding.constraints import Constraints
from journeys.pipeline.guarding.refitted import guarded_table
from journeys.pipeline.phases import with_learner
from journeys.programme import growth, prior_model
from journeys.programme.ledger_table import LedgerLog
from journeys.progress import Progress

_LEAST_DECISIONS = 2_000  # for a challenger to be worth a try
_ASIDE = 0.2  # of customers, unless `keep_aside` is set
_RECENT = 0.25  # the weight of the oldest decisions that the gate heeds
_LEFT_OUT = 1e-9  # a weight that takes a row out of a fit
_UNSEEN_FUTURE = 2  # times the spread between the actions' values


class LedgerFits:
    def __init__(
        self,
        champion: Model,
        training_index: TrainingIndex,
        ledger_log: LedgerLog,
        workspace: Workspace,
        progress: Progress,
    ) -> None:
        """`training_index` is the champion's."""
        self.ledger_log, self._champion, self._config = ledger_log, champion, ledger_log.config
        self._workspace, self._progress = workspace, progress
        self.encoder = growth.widened(champion.encoder, ledger_log.raw)
        self.decisions = ledger_log.decisions(self.encoder)
        self.fingerprint = self.decisions.fingerprint()
        self.is_deep = self._config.learner in ("dqn", "double_dqn")
        self._period = ledger_log.period[self.decisions.source_row]
        self._aside = lasting_draws(self.decisions, True) < (self._config.keep_aside or _ASIDE)
        # A table of the ledger alone is simply fitted again. Any other model must be beaten.
        self.has_standing = bool(champion.network or champion.prior or not champion.from_ledger)
        self._seen = training_index.has_learned(self.decisions.key) & self.has_standing

    @cached_property
    def judged(self) -> np.ndarray:
        """Recent decisions that no model has learned from.

        The champion may know some of those kept aside: `keep_aside` can change, and a log that
        `train` read can hold the programme's own sends.
        """
        weight = self.decisions.weight
        return np.asarray(self._aside & ~self._seen & (weight >= _RECENT * weight.max()))

    @cached_property
    def is_contest(self) -> bool:
        """Whether there is a challenger, and enough to judge it by."""
        champion, decisions = self._champion, self.decisions
        is_large = len(np.unique(decisions.customer)) >= LEAST_TO_SPLIT
        is_large &= len(decisions) >= _LEAST_DECISIONS and not self._is_first_step
        if not self.judged.any() or self._aside.all():
            return False
        if champion.from_ledger and self.has_standing:
            return not self._is_first_step
        return is_large and (self.is_deep or not champion.from_ledger)

    @cached_property
    def learned(self) -> np.ndarray:
        """The same customers are kept aside every time, so that no challenger ever sees them."""
        return ~(self._aside & self.is_contest)

    @cached_property
    def table(self) -> Model:
        model = table_model(self._relative, self._states, self._config, self._champion.seed)
        model = guarded_table(model, self._relative, usual_rates_of(self._champion))
        # A guardrail's price was found with the penalty as it is.
        if self._is_first_step and not (model.guard and model.guard.has_bounds):
            return replace(model, table=_unsure_of_future(model.table))
        return model

    @cached_property
    def learner(self) -> Model:
        return with_learner(self.table, self._buffer, self._workspace, self._progress).model

    @cached_property
    def challenger(self) -> Model:
        """The config's learner, with what the programme knew before it began."""
        if not (prior := self._champion.prior):
            return self.learner
        own, log = self._buffer.decisions, self.ledger_log
        counts = np.bincount(own.action, own.weight, len(self._config.actions))
        if not self._champion.from_ledger:  # so its training index is still the prior's alone
            shared = np.bincount(self.decisions.action, self._seen, len(counts)).tolist()
            prior = prior._replace(in_ledger=dict(zip(self._config.actions, shared, strict=True)))
        pooled = prior_model.pooled_with(prior, self.learner, counts, log.latest, log.has_changed)
        if pooled.prior and not self._keeps_guardrails(pooled):
            return replace(self.learner, prior=prior._replace(weights=None))
        return pooled

    def earlier_tables(self) -> Iterator[Model]:
        """The table without the last two periods and without the last, from the same buffer."""
        period, state = self._period[self.learned], self._state
        buffer = self._relative.without_date_effects(state)
        for back in (2, 1):
            if (rows := period <= period.max() - back).any():
                weight = buffer.decisions.weight * np.where(rows, 1, _LEFT_OUT)
                some = replace(buffer, decisions=replace(buffer.decisions, weight=weight))
                table = replay(some, self._states, self._config, state=state)
                yield replace(self.table, table=table, guard=None)

    def open_actions(self) -> np.ndarray:
        """Those that the rules allowed anyone in each of the table's states. [states, actions]"""
        counts = (
            np.bincount(self._state, each, len(self._states)) for each in self._buffer.allowed.T
        )
        return np.column_stack(list(counts)) > 0

    def _keeps_guardrails(self, pooled: Model) -> bool:
        """As well as the learner does; or with a margin, where that had no need of a price.

        A price is only just high enough for the model that it was found for.
        """
        if not self._config.guardrails:
            return True
        own, rates = self.learner.estimator, usual_rates_of(self._champion)
        constraints = Constraints(self._buffer, self._config, rates, own)
        if not constraints.bounds:
            return True
        found, alone = constraints.excess(pooled.estimator), constraints.excess(own)
        is_priced = bool((guard := self.learner.guard) and any(guard.prices.values()))
        has_room = (found.shortfall(0) <= 0) & (not is_priced)
        return bool((has_room | (found.estimate <= alone.estimate)).all())

    @cached_property
    def _is_first_step(self) -> bool:
        """Journeys go on, but nobody's next decision has matured yet."""
        decisions = self.decisions
        is_open = self._config.discount > 0 and decisions.cut_off.any()
        return bool(is_open and not np.ptp(self._period) and (decisions.next_row < 0).all())

    @cached_property
    def _states(self) -> States:
        champion, inputs = self._champion, LazyInputs(self.encoder, self.decisions.values)
        rng = np.random.default_rng(champion.seed)
        return growth.grown(champion.table.states, champion.encoder, inputs, self._config, rng)

    @cached_property
    def _buffer(self) -> ReplayBuffer:
        rng = np.random.default_rng(self._champion.seed)
        return fill_buffer(self.decisions.take(self.learned), self._config, self.encoder, rng)

    @cached_property
    def _state(self) -> np.ndarray:
        """For each of the buffer's states, the table's."""
        return self._states.of(self._buffer.inputs)

    @cached_property
    def _relative(self) -> ReplayBuffer:
        """With propensities relative to those of the same state, action and period.

        A week in which an action was the choice then counts for its many rows, and is not
        outweighed by the few on which it was explored in another week.
        """
        buffer = self._buffer
        cells = [self._state[: len(buffer)], buffer.action]
        inverse = pd.Series(1 / buffer.propensity).groupby([*cells, self._period[self.learned]])
        return replace(buffer, propensity=buffer.propensity * inverse.transform("mean").to_numpy())


def usual_rates_of(champion: Model) -> dict[str, float]:
    """Bounds keep to what they first referred to, or each model would tighten them for the next."""
    return champion.guard.usual_rates if champion.guard else {}


def _unsure_of_future(table: Table) -> Table:
    """What an action does later may well undo what it was seen to do at once."""
    spread = np.ma.masked_invalid(table.q).std(1, keepdims=True).filled(0)
    return replace(table, penalty=np.hypot(table.penalty, _UNSEEN_FUTURE * spread))
