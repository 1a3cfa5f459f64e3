"""A model with its rules: the one path from raw customers to decisions in the ledger."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd
from pydantic_core import to_json

from journeys.config import Config
from journeys.config.policy import Column
from journeys.decisions.encoder import LazyInputs, blocks
from journeys.io.locator import Locator
from journeys.io.names import Lookup, text_form
from journeys.io.raw_table import RawTable
from journeys.io.spill import InMemory
from journeys.model.estimate import Estimate
from journeys.model.event_features import SENDS
from journeys.model.scorer import Scorer
from journeys.model.trained import Model
from journeys.serving.allocation import Drawn, allocate
from journeys.serving.assignment import MODEL, PATHWAYS, USUAL, groups_of
from journeys.serving.budgets import Budgets
from journeys.serving.combinations import as_sent, draw_options, send_times, usual_options
from journeys.serving.exploring import Exploration
from journeys.serving.hashing import challenger_lots, lots_of, second_draws, uniform_draws
from journeys.serving.ledger import Decision, Entries, Setting, Transaction
from journeys.serving.ledger.entries import DrawnParts
from journeys.serving.option_posterior import option_spreads, with_untried_options
from journeys.serving.preference import Preference, ranked_by
from journeys.serving.probabilities import UnconstrainedPolicy, explored
from journeys.serving.rules import Rules
from journeys.serving.running_offers import leaves_a_choice

_USUAL_ID_COLUMNS = ("customer_id", "customer")


@dataclass(frozen=True)
class Candidates:
    """All that can be known of some decisions before the ledger is held."""

    ids: np.ndarray
    customers: np.ndarray
    features: np.ndarray  # as JSON
    values: np.ndarray  # as the encoder read them
    q: np.ndarray  # by the catalogue's columns
    penalty: np.ndarray
    eligible: np.ndarray  # by slots
    consented: np.ndarray  # by consent, suppression lists, and endings among the events
    sent: np.ndarray  # each one's recent sends among the events, or None
    zones: np.ndarray
    group: np.ndarray
    usual: np.ndarray
    held: np.ndarray  # to the usual action, whatever the model has found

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
        self.variants = self.rules.variants
        self.budgets = Budgets(config, self.variants)
        self.follows_offers = leaves_a_choice(config)
        self.columns = policy.columns | config.state_columns
        self.setting = Setting(
            model.version,
            tuple(config.actions),
            config.default_action,
            config.model_dump_json(exclude_none=True),
        )
        self._default, self._lookup = config.default_index, Lookup(list(config.actions))
        self._whole_actions = [as_sent(name, {}, config) for name in config.actions]
        self._no_parts = dict.fromkeys(config.part_columns) or None
        self._numbers = config.number_columns - {*config.features.all_categories}
        self._exploration = Exploration.of(model, policy.explore)
        self._samples_parts = self._exploration.explore.method == "adaptive"

    def read(self, raw: RawTable, customers: Sequence[str], ids: Sequence[str]) -> Candidates:
        """Raises InputError for a bad row. It touches no ledger."""
        values = self.model.encoder.read(raw)
        inputs, usual = LazyInputs(self.model.encoder, values), self._usual_actions(raw)
        estimate = self._with_runner_up(self.model.estimator.estimate(inputs), raw, customers)
        if self._samples_parts:
            estimate = with_untried_options(estimate, self.variants.catalogue)
        group, held = groups_of(customers, self.config.policy), self._held_back(inputs, customers)
        if self.variants.has_parts:
            held |= group == USUAL  # their values are then what gives them the usual parts
        if self.variants.has_parts or held.any():
            estimate = self._only_usual(estimate, held, raw, usual)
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
            self.rules.timetable.zones(raw),
            group,
            usual,
            held,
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
            entries = self.entries(some, at, drawn, capped)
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
        known = dict(known)
        if blanks := self._no_parts:
            known = {k: d._replace(parts=blanks | dict(d.parts or {})) for k, d in known.items()}
        rows = [row for row in np.flatnonzero(~allowed.all(1)) if candidates.ids[row] in known]
        earlier = [known[each] for each in candidates.ids[rows]]
        sends = ((each.action, each.parts or {}) for each in earlier)
        for each in compress(earlier, ~self.rules.allow(allowed[rows], sends)):
            default = self.config.default_action
            known[each.decision_id] = Decision(each.decision_id, default, 1.0, each.pathway, blanks)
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
        allowed, variants = self._slots(some, at, capped), self.variants
        estimate, usual, within = Estimate(some.q, some.penalty), some.usual, None
        allowed[:, : variants.count] &= self.budgets.affordable(left)
        if variants.has_parts:
            estimate = variants.valued(estimate, variants.best(self._scores(some), allowed))
            within = variants.evenly(variants.sizes(allowed))
            allowed = within > 0
            is_valued = allowed & ~np.isnan(estimate.q)
            usual = np.where(is_valued.any(1), is_valued.argmax(1), variants.default)
        explore, no_effect = self._exploration.explore, self._exploration.no_effect * ~some.held
        preference = Preference.of(explore, estimate, allowed, variants.default, no_effect)
        uniform = uniform_draws(some.ids.tolist())
        return UnconstrainedPolicy(
            some.group,
            allowed,
            usual,
            preference,
            uniform,
            self._exploration.epsilon,
            variants.default,
            within,
        )

    def entries(self, some: Candidates, at: int, drawn: Drawn, capped: np.ndarray) -> Entries:
        ids, customers = some.ids.tolist(), some.customers.tolist()
        columns = ids, customers, some.features.tolist(), PATHWAYS[some.group].tolist()
        allowed, probabilities, variant = drawn
        if not (variants := self.variants).has_parts:
            chosen = allowed, probabilities, self._whole_actions, variant
            return Entries(self.setting, at, *columns, *chosen)
        slots, own = self._slots(some, at, capped), (np.arange(len(ids)), variant)
        within = variants.evenly(variants.sizes(slots) * allowed)
        shares = probabilities[own], explored(some.group, self._exploration.epsilon, within)[own]
        spreads = option_spreads(some.penalty, variants.catalogue) if self._samples_parts else None
        options, propensity = draw_options(
            variants, variant, slots, self._scores(some), spreads, shares, second_draws(ids)
        )
        kind, kinds = _distinct(np.column_stack([variants.action[variant], options]))
        named = [(self.setting.actions[action], variants.named(rest)) for action, *rest in kinds]
        clocks = [parts.get(variants.send_times[action] or "") for action, parts in named]
        send_at: list[int | None] = [None] * len(ids)
        if any(clocks):
            send_at = send_times([clocks[each] for each in kind], some.zones[:, -1].tolist(), at)
        values = [{**(self._no_parts or {}), **parts} for _, parts in named]
        return Entries(
            self.setting,
            at,
            *columns,
            variants.by_action(allowed) > 0,
            variants.by_action(probabilities).round(12),
            [as_sent(*each, self.config) for each in named],
            kind,
            DrawnParts(values, propensity, send_at, variants.open_options(slots, allowed)),
        )

    def _slots(self, some: Candidates, at: int, capped: np.ndarray) -> np.ndarray:
        """What all the rules but budgets allow."""
        timely = self.rules.timetable.allowed(some.zones, at)
        return np.asarray(some.eligible & some.consented & capped & timely)

    def _scores(self, some: Candidates) -> np.ndarray:
        return ranked_by(self._exploration.explore, Estimate(some.q, some.penalty))

    def _with_runner_up(
        self, estimate: Estimate, raw: RawTable, customers: Sequence[str]
    ) -> Estimate:
        """Its values for its own customers, who stay the same as far as its share does."""
        if not self.model.runner_up:
            return estimate
        model, low, high = self.model.runner_up
        lots = challenger_lots(customers, self.config.policy.salt)
        if (rows := (low <= lots) & (lots < high)).any():
            theirs = LazyInputs(model.encoder, model.encoder.read(raw)[rows])
            estimate.q[rows], estimate.penalty[rows] = model.estimator.estimate(theirs)
        return estimate

    def _held_back(self, inputs: LazyInputs, customers: Sequence[str]) -> np.ndarray:
        """In a thin or unstable state, those who joined as the pilot grew keep the usual action."""
        model, policy = self.model, self.config.policy
        if not model.held_states or policy.pilot <= model.held_beyond:
            return np.zeros(len(customers), bool)
        held = np.isin(model.table.states.of(inputs), model.held_states)
        return held & (lots_of(customers, policy.salt)[:, MODEL] >= model.held_beyond)

    def _only_usual(
        self, estimate: Estimate, rows: np.ndarray, raw: RawTable, usual: np.ndarray
    ) -> Estimate:
        """In those rows, nothing but the usual action and its parts has a value."""
        catalogue = self.variants.catalogue
        options = usual_options(raw, self.config, catalogue, usual)
        only_usual = np.where(catalogue.marked(usual, options), 0.0, np.nan)
        q = np.where(rows[:, None], only_usual, estimate.q)
        return Estimate(q, np.where(rows[:, None], 0, estimate.penalty))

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


def _distinct(rows: np.ndarray) -> tuple[np.ndarray, list[tuple[int, ...]]]:
    """Each row's place among the distinct ones, and those."""
    places: dict[tuple[int, ...], int] = {}
    found = [places.setdefault(row, len(places)) for row in zip(*rows.T.tolist(), strict=True)]
    return np.array(found, int), list(places)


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
