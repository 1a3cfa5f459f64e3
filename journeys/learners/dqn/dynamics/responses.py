"""How a customer responds to an action before the next decision: events, payment and leaving."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from journeys.decisions.encoder import blocks
from journeys.decisions.parts import Catalogue
from journeys.learners.dqn.dynamics.design import Columns
from journeys.learners.dqn.dynamics.part_rows import PartRows
from journeys.learners.dqn.dynamics.training_rows import TrainingRows
from journeys.learners.dqn.regression.candidates import CandidateActions
from journeys.learners.dqn.regression.glm import Regression, fit_regression
from journeys.learners.dqn.regression.rows import AMOUNT, PROBABILITY, Family, Rows, runs
from journeys.learners.dqn.regression.terms import Traits
from journeys.maths.samples import numbered, some_rows

MOST_CELLS = 100_000_000  # rows times columns, in one regression: 400 MB
FEW_VALUES = 32
_MOST_EVENTS, _MOST_BRANCHING = 4, 2
_ASCENTS = 2  # rounds of improving every part at once
_OPEN = 0.2  # the least share of an event's variance that the action and paying leave
# Of the commoner outcome, so many rows for each of the rarer tell nearly all, or so many in all.
_CONTROLS, _LEAST_CONTROLS = 8, 100_000


class Forecast(NamedTuple):
    """Each is [n, A, 1 + draws]."""

    reward: np.ndarray
    carry: list[np.ndarray]  # for each branch, its probability times the discount


class _Ceiling(NamedTuple):
    """The highest value from which a stage or a count was seen to rise. [0 or 1] twice"""

    column: np.ndarray
    height: np.ndarray

    def allows(self, heights: np.ndarray) -> np.ndarray:
        """[0 or 1, n] -> [n]"""
        return np.asarray((self.height + 1e-4 >= heights.T).all(1))


class _Event(NamedTuple):
    """It is neither fitted nor branched on above its ceiling.

    Its forecast still shows there what appeals to the customer, so payments read it unmasked.
    """

    regression: Regression
    ceiling: _Ceiling


@dataclass(frozen=True)
class Responses:
    """Events such as clicks are far commoner than payments, and show what appeals to whom.

    So their forecasts are columns in the regression of paying.
    """

    columns: Columns
    events: list[_Event]
    payments: dict[int, tuple[Regression, Regression]]  # by sign: whether, and how much
    metrics: list[dict[int, tuple[Regression, Regression]]]  # likewise, for each guardrail
    windfall: float  # per decision: what lone huge rewards add, beyond the part that was fitted
    ended: Regression  # given whether they paid, as is the next
    discount: Regression  # until the next decision
    happened: np.ndarray  # [N, K] paying, and each event that branches; branch b has b's bits

    @property
    def inputs(self) -> np.ndarray:
        """Those that any forecast reads. [I]"""
        fitted = [*sum(self.payments.values(), ()), self.ended, self.discount]
        fitted += [event.regression for event in self.events]
        fitted += [each for metric in self.metrics for each in sum(metric.values(), ())]
        width = len(self.columns.inputs) + 1 + len(self.columns.marks)
        used = np.any([each.evidence[:width] > 0.5 for each in fitted], 0)
        return self.columns.inputs_behind(used)

    def forecast(
        self, columns: np.ndarray, candidates: CandidateActions, draws: bool = False
    ) -> Forecast:
        def expected(regression: Regression, given: list[np.ndarray]) -> np.ndarray:
            return regression.forecast(columns, given, draws, candidates)

        repeats = self.columns.repeats(columns, candidates)
        events = [expected(each.regression, repeats) for each in self.events]
        reward, probability = np.full(1, self.windfall, np.float32), {}
        for sign, (whether, amount) in self.payments.items():
            probability[sign] = expected(whether, repeats + _stacked(events))
            reward = reward + sign * probability[sign] * expected(amount, repeats)
        carry = []
        for paid, share in enumerate((1 - probability[1], probability[1])):
            given = [*repeats, np.full((1, 1), paid, np.float32)]
            goes_on = share * (1 - expected(self.ended, given))
            carry.append(goes_on * expected(self.discount, given))
        for event, (_, ceiling) in zip(
            events[: self.happened.shape[1] - 1], self.events, strict=False
        ):
            event = event * ceiling.allows(columns[ceiling.column])[:, None, None]
            carry = [each * share for share in (1 - event, event) for each in carry]
        return Forecast(reward, carry)

    def candidates(
        self, columns: np.ndarray, allowed: np.ndarray, parts: PartRows
    ) -> CandidateActions:
        """Around each state's best options, were every next state worth the same."""
        catalogue = parts.catalogue
        tries = np.tile(np.append(np.zeros(catalogue.actions), parts.tries), (len(allowed), 1))
        reference = catalogue.best(tries, np.ones_like(allowed))
        for _ in range(_ASCENTS if catalogue.parts else 0):
            profit, carry = self.expected(
                columns, CandidateActions.around(reference, catalogue), catalogue
            )
            worth = profit.max(1).mean() / max(1 - carry.sum(0).mean(), 1e-3)
            best = catalogue.best(profit + carry.sum(0) * worth, allowed)
            reference = np.where(best < 0, reference, best)
        return CandidateActions.around(reference, catalogue)

    def expected(
        self, columns: np.ndarray, candidates: CandidateActions, catalogue: Catalogue
    ) -> tuple[np.ndarray, np.ndarray]:
        """The profit [n, K], and each branch's probability times the discount [B, n, K]."""
        some = blocks(columns.shape[1], catalogue.width)
        found = [self.forecast(columns[:, rows], candidates.at(rows)) for rows in some]
        reward = np.vstack([each.reward[..., 0] for each in found])
        carry = np.hstack([np.array(each.carry, np.float32)[..., 0] for each in found])
        return (reward - catalogue.cost_of(*candidates)).astype(np.float32), carry


def fit_responses(
    training: TrainingRows,
    columns: Columns,
    traits: Traits,
    rng: np.random.Generator,
    advance: Callable[[], None],
) -> Responses:
    """`advance` is called four times."""
    reward, went_on = without_windfalls(training.reward), training.next_row >= 0
    paid, everyone = reward > 0, np.ones(len(reward), bool)

    def fit(
        family: Family,
        among: np.ndarray,
        y: np.ndarray,
        events: Sequence[_Event] = (),
        given: Sequence[np.ndarray] = (),
    ) -> Regression:
        rows, offset = np.flatnonzero(among) if among.any() else np.zeros(1, int), 0.0
        if family == PROBABILITY:
            rows, offset = _cases_and_controls(rows, y[rows], training.limit(_LEAST_CONTROLS), rng)
        if not np.ptp(y[rows] * 1.0):
            rows = rows[:1]
        extra = len(columns.marks) + 2 * len(events) + len(given)
        most = training.limit(MOST_CELLS) // (
            len(columns.inputs) * (1 + len(traits.parts)) + extra + 8
        )
        rows = by_action_and_date(training, rows[some_rows(len(rows), most)])
        data = rows_of(training, columns, rows, extra)
        for action, some in runs(data.action) if extra else ():
            own, only = (
                data.columns[:-extra, some],
                CandidateActions.taken(action, data.options[some]),
            )
            repeats = columns.repeats(own, only)
            stacked = _stacked(
                [each.regression.forecast(own, repeats, False, only) for each in events]
            )
            known = [*repeats, *stacked, *(each[rows[some], None] for each in given)]
            data.columns[-extra:, some] = np.hstack(known).T
        return fit_regression(family, data, y[rows] * 1.0, traits, rng, offset=offset)

    counts, events = columns.memory.event_counts, []
    rises = _open_rises(training, paid, counts)
    for feature, rose in rises.items():
        own = np.flatnonzero(columns.layout.feature[:-1] == feature)[: 0 if counts else 1]
        heights = columns.encoder.by_input(training.values, columns.inputs[own])
        ceiling = _Ceiling(own, heights[:, rose].max(1))
        events.append(_Event(fit(PROBABILITY, went_on & ceiling.allows(heights), rose), ceiling))
    advance()

    def fit_amounts(y: np.ndarray) -> dict[int, tuple[Regression, Regression]]:
        return {
            sign: (
                fit(PROBABILITY, everyone, sign * y > 0, events),
                fit(AMOUNT, sign * y > 0, np.abs(y)),
            )
            for sign in ((1, -1) if (y < 0).any() else (1,))  # refunds have a model of their own
        }

    payments = fit_amounts(reward)
    metrics = [fit_amounts(without_windfalls(each)) for each in training.metrics.T]
    advance()
    ended = fit(PROBABILITY, everyone, training.ended | (training.discount == 0), given=[paid])
    advance()
    discount = fit(AMOUNT, went_on, training.discount**training.periods, given=[paid])
    advance()
    # A count takes an event in by its average, but a stage is either reached or not.
    happened = np.column_stack([paid, *list(rises.values())[: 0 if counts else _MOST_BRANCHING]])
    windfall = float((training.reward - reward).mean())
    return Responses(columns, events, payments, metrics, windfall, ended, discount, happened)


def by_action_and_date(training: TrainingRows, rows: np.ndarray) -> np.ndarray:
    """In the order that a regression takes."""
    keys = [each[rows] for each in (training.date, training.action) if each is not None]
    return rows[np.lexsort(keys)]


def rows_of(training: TrainingRows, columns: Columns, rows: np.ndarray, by_action: int = 0) -> Rows:
    """With room for so many columns that differ by action."""
    return Rows(
        columns.of(training.values, rows, by_action),
        columns.layout.with_more(by_action),
        training.action[rows],
        training.customer[rows],
        np.zeros(len(rows), np.int8) if training.date is None else numbered(training.date[rows]),
        training.weight[rows].astype(np.float32),
        training.parts.options[rows],
        None if training.parts.group is None else training.parts.group[rows],
    )


def _stacked(probabilities: list[np.ndarray]) -> list[np.ndarray]:
    return [each[..., 0] ** power for each in probabilities for power in (1, 0.5)]


def _cases_and_controls(
    rows: np.ndarray, y: np.ndarray, least: int, rng: np.random.Generator
) -> tuple[np.ndarray, float]:
    """Thinning out the commoner outcome only shifts the logits. -> the rows, and the shift back"""
    commoner = y.mean() > 0.5
    is_control = y == commoner
    share = min(1, max(_CONTROLS * (~is_control).sum(), least) / is_control.sum())
    kept = ~is_control | (rng.random(len(rows), np.float32) < share)
    return rows[kept], float(np.log(share)) * (-1 if commoner else 1)


def _open_rises(
    training: TrainingRows, paid: np.ndarray, event_counts: Sequence[int]
) -> dict[int, np.ndarray]:
    """Events: rises of a count or a stage that do not follow from the action and from paying.

    For each such feature, the rows at which it rose.
    """
    rows, found = np.flatnonzero(training.next_row >= 0), dict[int, np.ndarray]()
    rows = rows[some_rows(len(rows), 200_000)]
    for feature in (event_counts or np.flatnonzero(training.levels == 0)) if len(rows) else ():
        column, given = training.values[:, feature], paid[rows] * 1
        if not event_counts:
            values, value = np.unique(column[rows], return_inverse=True)
            if len(values) > FEW_VALUES:
                continue
            given = 2 * value + given
        rose = column[training.next_row[rows]] > column[rows]
        left = rose * 1.0
        for chosen in (training.action[rows], *training.parts.options[rows].T + 1):
            cell = 2 * FEW_VALUES * chosen.astype(int) + given
            left -= np.bincount(cell, left)[cell] / np.bincount(cell)[cell]
        if left.var() > _OPEN * rose.var() and len(found) < _MOST_EVENTS:
            found[int(feature)] = (column[training.next_row] > column) & (training.next_row >= 0)
    return found


def without_windfalls(reward: np.ndarray) -> np.ndarray:
    """Up to four rewards far beyond all others say nothing about who earns them, or how."""
    sizes = np.abs(reward[reward != 0])
    if len(sizes) < 20:
        return reward
    cap = 10 * np.partition(sizes, -5)[-5]
    return np.asarray(reward.clip(-cap, cap))
