"""A model with its rules: the one path from raw customers to decisions in the ledger."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np
import pandas as pd
from pydantic_core import to_json

from journeys.config import Config
from journeys.config.policy import Column
from journeys.decisions.encoder import LazyInputs, blocks
from journeys.errors import InputError
from journeys.io.locator import Locator
from journeys.io.names import Lookup, text_form
from journeys.io.raw_table import RawTable
from journeys.io.spill import InMemory
from journeys.model.estimate import Estimate
from journeys.model.event_features import SENDS
from journeys.model.folder import Model
from journeys.model.one_step_models import Boosted
from journeys.model.scorer import Scorer
from journeys.serving.allocation import Drawn, allocate
from journeys.serving.assignment import MODEL, PATHWAYS, groups_of
from journeys.serving.budgets import Budgets
from journeys.serving.hashing import lots_of, uniform_draws
from journeys.serving.ledger import Decision, Entries, Setting, Transaction
from journeys.serving.preference import Preference
from journeys.serving.probabilities import UnconstrainedPolicy
from journeys.serving.rules import Rules

_USUAL_ID_COLUMNS = ("customer_id", "customer")


@dataclass(frozen=True)
class Candidates:
    """All that can be known of some decisions before the ledger is held."""

    ids: np.ndarray
    customers: np.ndarray
    features: np.ndarray  # as JSON
    values: np.ndarray  # as the encoder read them
    q: np.ndarray
    penalty: np.ndarray
    eligible: np.ndarray
    consented: np.ndarray  # by consent, suppression lists, and endings among the events
    sent: np.ndarray  # each one's recent sends among the events, or None
    zones: np.ndarray
    group: np.ndarray
    usual: np.ndarray

    def __getitem__(self, rows: list[int]) -> "Candidates":
        if len(rows) == len(self.ids):
            return self
        return Candidates(*(getattr(self, field.name)[rows] for field in fields(self)))


class Decided(NamedTuple):
    decisions: list[Decision]  # one for each candidate
    new: list[Decision]


class Programme:
    def __init__(
        self,
        model: Model,
        config: Config,
        locator: Locator | None = None,
        id_column: str | None = None,
    ) -> None:
        """`config` is the model's, perhaps with another policy."""
        self.model, self.config, policy = model, config, config.policy
        locator = locator or Locator(stored=config.data.database)
        known = [*Scorer(model).ids, *_USUAL_ID_COLUMNS]
        self.scorer = Scorer(model, [id_column] if id_column else list(dict.fromkeys(known)))
        self.rules = Rules(config, list(dict.fromkeys([*self.scorer.ids, *known])), locator)
        # For requests that bring their events, which then share one run of a query.
        listed = config.data.campaigns
        self.campaigns = [locator.table(listed.file)] if listed else []
        self.budgets = Budgets(config)
        self.columns = policy.columns | config.state_columns
        self.setting = Setting(
            model.version,
            tuple(config.actions),
            tuple(config.costs),
            config.default_action,
            config.model_dump_json(exclude_none=True),
        )
        self._default, self._lookup = config.default_index, Lookup(list(config.actions))
        self._numbers = config.number_columns - {*config.features.all_categories}
        # Where a model has no value for anything, all actions tie.
        is_blank = model.network is None and np.isnan(model.table.q).all()
        self._epsilon = 1.0 if is_blank else policy.explore.epsilon_after(model.table.visits.sum())
        if (
            policy.explore.method in ("ucb", "thompson")
            and not is_blank
            and not _has_penalty(model)
        ):
            raise InputError(
                f"policy.explore.method: {policy.explore.method} needs a model that knows how "
                "unsure it is, and this one does not. Use epsilon_greedy or softmax."
            )

    def read(self, raw: RawTable, customers: Sequence[str], ids: Sequence[str]) -> Candidates:
        """Raises InputError for a bad row. It touches no ledger."""
        values = self.model.encoder.read(raw)
        inputs, usual = LazyInputs(self.model.encoder, values), self._usual_actions(raw)
        estimate = self._held_back(self.model.estimator.estimate(inputs), inputs, customers, usual)
        return Candidates(
            np.array(ids, object),
            np.array(customers, object),
            np.fromiter(self._as_json(raw, values), object, raw.rows),
            values,
            estimate.q,
            estimate.penalty,
            self.rules.by_eligibility(raw),
            self.rules.by_consent(raw, customers),
            raw.columns[SENDS].to_numpy() if SENDS in raw.columns else np.full(raw.rows, None),
            self.rules.zones(raw),
            groups_of(customers, self.config.policy),
            usual,
        )

    def decide(
        self,
        candidates: Candidates,
        at: int,
        ledger: Transaction,
        known: dict[str, Decision],
        most: np.ndarray | None = None,
    ) -> Decided:
        """Adds to the ledger those that are not `known`. They may take `most` of the budgets."""
        ids, made = candidates.ids.tolist(), dict[str, Decision]()
        for rows in self._waves(ids, candidates.customers.tolist(), known):
            some, left = candidates[rows], self.budgets.left(ledger, at)
            left = left if most is None else np.minimum(left, most)
            capped = self.rules.by_history(some.customers.tolist(), at, ledger, some.sent)
            [drawn] = allocate(
                InMemory([self.unconstrained(some, at, left, capped)]), self.budgets, left
            )
            entries = self.entries(some, at, drawn)
            ledger.add(entries)
            made.update(zip(entries.ids, entries.decisions, strict=True))
        known = self.repeatable(candidates, known, at, ledger)
        return Decided([made.get(each) or known[each] for each in ids], [*made.values()])

    def repeatable(
        self, candidates: Candidates, known: dict[str, Decision], at: int, ledger: Transaction
    ) -> dict[str, Decision]:
        """Earlier decisions, with the default action for those who have opted out since.

        The ledger keeps what was drawn, since it may have been sent.
        """
        if not known:
            return known
        allowed = candidates.consented & self.rules.by_leaving(
            candidates.customers.tolist(), at, ledger, before=at
        )
        positions, known = self.rules.positions, dict(known)
        for row in np.flatnonzero(~allowed.all(1)):
            if earlier := known.get(candidates.ids[row]):
                position = positions.get(earlier.action)  # a retired action is closed too
                if position is None or not allowed[row, position]:
                    known[earlier.decision_id] = earlier._replace(
                        action=self.config.default_action, propensity=1.0
                    )
        return known

    def _waves(
        self, ids: list[str], customers: list[str], known: dict[str, Decision]
    ) -> list[list[int]]:
        """The rows to decide. A customer's second waits for their first, which may cap it."""
        rows = sorted({each: row for row, each in enumerate(ids) if each not in known}.values())
        if not self.rules.look_back:
            return [rows] if rows else []
        waves: dict[int, list[int]] = {}
        turns: dict[str, int] = {}
        for row in rows:
            turn = turns[customers[row]] = turns.get(customers[row], 0) + 1
            waves.setdefault(turn, []).append(row)
        return list(waves.values())

    def unconstrained(
        self, some: Candidates, at: int, left: np.ndarray, capped: np.ndarray
    ) -> UnconstrainedPolicy:
        """`capped` is what caps and cool-downs allow, and `left` is what the budgets have."""
        allowed = some.eligible & some.consented & capped & self.budgets.affordable(left)
        allowed &= self.rules.by_time(some.zones, at)
        estimate, explore = Estimate(some.q, some.penalty), self.config.policy.explore
        preference = Preference.of(explore, estimate, allowed, self._default)
        uniform = uniform_draws(some.ids.tolist())
        return UnconstrainedPolicy(
            some.group, allowed, some.usual, preference, uniform, self._epsilon, self._default
        )

    def entries(self, some: Candidates, at: int, drawn: Drawn) -> Entries:
        ids, customers, features = (
            some.ids.tolist(),
            some.customers.tolist(),
            some.features.tolist(),
        )
        pathways = PATHWAYS[some.group].tolist()
        return Entries(self.setting, at, ids, customers, features, pathways, *drawn)

    def _held_back(
        self, estimate: Estimate, inputs: LazyInputs, customers: Sequence[str], usual: np.ndarray
    ) -> Estimate:
        """In a thin or unstable state, those who joined as the pilot grew keep the usual action."""
        model, policy = self.model, self.config.policy
        if not model.held_states or policy.pilot <= model.held_beyond:
            return estimate
        held = np.isin(model.table.states.of(inputs), model.held_states)
        held &= lots_of(customers, policy.salt)[:, MODEL] >= model.held_beyond
        only_usual = np.where(usual[:, None] == np.arange(estimate.q.shape[1]), 0.0, np.nan)
        q = np.where(held[:, None], only_usual, estimate.q)
        return Estimate(q, np.where(held[:, None], 0, estimate.penalty))

    def _usual_actions(self, raw: RawTable) -> np.ndarray:
        source = self.config.policy.usual_action
        if not isinstance(source, Column):
            return np.full(
                raw.rows, self.setting.actions.index(source or self.config.default_action)
            )
        texts = raw.coded(source.column)
        found = [self._lookup.find(text) if text else self._default for text in texts.categories]
        positions = np.array(found, int)[texts.codes]
        problem = "is not under `actions`. Correct it, or leave it blank for the default."
        raw.refuse(positions < 0, source.column, problem)
        return positions

    def _as_json(self, raw: RawTable, values: np.ndarray) -> Iterator[str]:
        """Only what the decision read. Numbers go as numbers, which no decimal mark can blur."""
        read = dict(zip(self.config.features.all_numbers, values.T, strict=False))
        read |= {name: raw.numbers(name) for name in self._numbers - read.keys()}
        columns = [read.get(name, raw.columns[name]) for name in self.columns]
        for rows in blocks(raw.rows):
            cells = [_as_list(column, rows) for column in columns]
            for row in zip(*cells, strict=True) if cells else [()] * len(values[rows]):
                record = dict(zip(self.columns, row, strict=True))
                yield to_json(record, inf_nan_mode="null", fallback=_plain).decode()


def _as_list(column: pd.Series | np.ndarray | list[object], rows: slice) -> list[object]:
    if isinstance(column, np.ndarray):
        return column[rows].tolist()
    cells = column.iloc[rows].tolist() if isinstance(column, pd.Series) else column[rows]
    return [None if cell is pd.NaT else cell for cell in cells]


def _plain(value: object) -> object:
    """NumPy's and pandas' scalars, as JSON knows them."""
    if isinstance(value, np.generic):
        return value.item()
    return text_form(value) or None


def _has_penalty(model: Model) -> bool:
    if model.bandit:
        return not isinstance(model.bandit, Boosted)  # its penalty is the same for every customer
    if not (network := model.network):
        return bool(np.nan_to_num(model.table.penalty).any())
    penalties = slice(len(network.supported), None)
    return bool(
        network.weights[-1][:, penalties].any() or (network.biases[-1][penalties] > 0).any()
    )
