"""What each action earns, whether the journey ends, and how the customer's counts move on.

A fading count's next value follows from its present one and the period's events, so unlike a count
over a window it is a state that can be planned on.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from journeys.config import Config, History, microseconds
from journeys.data.encoder import Encoder
from journeys.data.events.columns import is_last_action
from journeys.learn.memory.design import CustomerColumns, terms_of
from journeys.learn.memory.regression import Regression, Rows, fit_regression
from journeys.learn.response.chain import without_windfalls
from journeys.learn.response.habits import balancing_weights
from journeys.learn.response.past import Past
from journeys.maths.samples import some_rows

MOST_ROWS = 3_000_000  # 1 to 3 GB of columns
_SAMPLE = 100_000  # rows, for the columns' scales and the counts' moves
_LASTING = 0.95  # a feature that keeps this much at each decision is a trait, and is held still
_BRIEF = 0.8  # one that keeps less may have a bent effect, as when only a long run of mail tires
_MOST_ANSWERS = 4
_OPEN = 0.2  # the least share of an answer's variance that the action and paying leave


def has_memory(config: Config) -> bool:
    return any(each.count and each.half_life for each in (config.features.history or {}).values())


class Forecast(NamedTuple):
    """Each is [N, 1 + draws]."""

    paid: np.ndarray
    reward: np.ndarray
    ended: tuple[np.ndarray, np.ndarray]  # given not paid, and paid


@dataclass(frozen=True)
class Moves:
    """next = kept * now + added[action, paid], for the features that move.

    Counts over the long run show what kind of customer this is. An action that brings a click does
    not make them a better one, so planning holds those still (as in QMDP; Littman et al., 1995).
    """

    features: np.ndarray  # [M]
    kept: np.ndarray  # [M]
    added: np.ndarray  # [A, 2, M]

    @classmethod
    def fit(cls, past: Past, candidates: np.ndarray) -> Self:
        rows = np.flatnonzero(past.next_row >= 0)
        rows, actions = rows[some_rows(len(rows), _SAMPLE)], len(past.costs)
        now, after = (past.values[each][:, candidates] for each in (rows, past.next_row[rows]))
        paid = (past.reward[rows] != 0) * 1
        group = 2 * past.action[rows] + paid
        gaps = [each - _means(each, group, 2 * actions)[group] for each in (now, after)]
        kept = (gaps[0] * gaps[1]).sum(0) / np.maximum((gaps[0] ** 2).sum(0), 1e-12)
        moves = (kept < _LASTING) & bool(len(rows))  # NaN, of a number with blanks, is not below
        kept = kept[moves].clip(min=0)
        added = after[:, moves] - kept * now[:, moves]
        # An action that was never seen with, or without, a payment moves as it does on the whole.
        by_group, by_action = _means(added, group, 2 * actions), _means(added, group // 2, actions)
        seen = np.bincount(group, minlength=2 * actions)[:, None] > 0
        added = np.where(seen, by_group, by_action.repeat(2, 0)).reshape(actions, 2, -1)
        return cls(candidates[moves], kept, added)

    def after(
        self, values: np.ndarray, action: np.ndarray | int, paid: np.ndarray | int
    ) -> np.ndarray:
        values = values.copy()
        values[:, self.features] = self.kept * values[:, self.features] + self.added[action, paid]
        return values


@dataclass(frozen=True)
class Dynamics:
    """Answers such as clicks are far commoner than payments, and show what appeals to whom.

    So their forecasts are columns in the regression of paying.
    """

    columns: CustomerColumns
    answers: list[Regression]
    paid: Regression
    amount: Regression  # given paid
    windfall: float
    ended: Regression  # its last column is whether they paid
    moves: Moves

    @property
    def features(self) -> list[int]:
        """Those that any forecast reads."""
        owners, width = self.columns.features, len(self.columns.features)
        stacked = (self.paid.terms.column[:, None] - width) // 2 == np.arange(len(self.answers))
        answers = [each for each, used in zip(self.answers, stacked.any(0), strict=True) if used]
        read = np.concatenate(
            [r.terms.column for r in (self.paid, self.amount, self.ended, *answers)]
        )
        return sorted(set(owners[read[read < width]].ravel().tolist()) - {-1})

    def forecast(self, columns: np.ndarray, action: int, draws: bool = True) -> Forecast:
        paid = self.paid.forecast(_stacked(self.answers, columns, action), action, draws)
        unpaid, with_payment = (
            self.ended.forecast(
                np.pad(columns, ((0, 0), (0, 1)), constant_values=flag), action, draws
            )
            for flag in (0, 1)
        )
        reward = paid * self.amount.forecast(columns, action, draws) + self.windfall
        return Forecast(paid, reward, (unpaid, with_payment))


def fit_dynamics(
    past: Past, encoder: Encoder, config: Config, rng: np.random.Generator
) -> Dynamics:
    history = [(config.features.history or {}).get(code.name) for code in encoder.codes]
    read = np.array([not _is_superseded(each, history, config) for each in history])
    moves = Moves.fit(past, np.flatnonzero(read & (past.levels == 0)))
    is_plain = np.array([not (each and each.half_life) for each in history])
    bent = is_plain & (past.levels == 0)
    brief = moves.features[moves.kept < _BRIEF]
    bent[brief] = [_is_total(history[feature]) for feature in brief]
    sample, reward = some_rows(len(past.action), _SAMPLE), without_windfalls(past.reward)
    columns = CustomerColumns.fit(encoder, past.values[sample], read, bent).with_products(
        past.values[sample], is_plain, past.action[sample], reward[sample]
    )

    some = some_rows(len(past.action), MOST_ROWS)
    some = some[np.argsort(past.action[some], kind="stable")]
    date = np.zeros(len(some), int) if past.date is None else past.date[some]
    weight = (balancing_weights(past) * past.weight)[some]
    rows = Rows(columns.of(past.values[some]), past.action[some], date, weight)

    def fit(rows: Rows, y: np.ndarray, is_chance: bool = True) -> Regression:
        width = len(columns.features)
        terms = terms_of(
            past.attributes, config.default_index, width, rows.columns.shape[1] - width
        )
        return fit_regression(rows, y, terms, is_chance, rng)

    went_on, answers = past.next_row[some] >= 0, list[Regression]()
    for feature in _slowest_counts(history) if went_on.any() else ():
        rose = (past.values[past.next_row[some], feature] > past.values[some, feature]) & went_on
        # Our own sends and the payments follow from the action and the reward, and add nothing.
        group = (2 * rows.action + (past.reward[some] != 0))[went_on]
        rates = np.bincount(group, rose[went_on])[group] / np.bincount(group)[group]
        if len(answers) < _MOST_ANSWERS and (rose[went_on] - rates).var() > _OPEN * rose.var():
            answers.append(fit(rows._replace(weight=weight * went_on), rose))
    paid, ended = reward[some] != 0, past.ended[some] | (past.discount == 0)
    by_action = np.split(rows.columns, np.searchsorted(rows.action, np.arange(1, len(past.costs))))
    stacked = np.vstack([_stacked(answers, each, action) for action, each in enumerate(by_action)])
    paying = fit(rows._replace(columns=stacked), paid)
    del stacked
    amounts = np.flatnonzero(paid) if paid.any() else np.arange(1)
    return Dynamics(
        columns,
        answers,
        paying,
        fit(rows.take(amounts), reward[some][amounts], is_chance=False),
        float((past.reward - reward).mean()),
        fit(rows._replace(columns=np.column_stack([rows.columns, paid])), ended),
        moves,
    )


def _stacked(answers: list[Regression], columns: np.ndarray, action: int) -> np.ndarray:
    """With each answer's chance, and its root, on about the scale of the other columns."""
    chances = [each.forecast(columns, action, draws=False) for each in answers]
    return np.hstack([columns, *(5 * chance**power for chance in chances for power in (1, 0.5))])


def _is_total(feature: History | None) -> bool:
    return not (feature and (feature.action or feature.after or feature.where))


def _is_superseded(feature: History | None, history: list[History | None], config: Config) -> bool:
    """It says when events of some kinds happened, as a fading count of them does too."""
    if not feature or feature.half_life:
        return False
    is_timing = feature.count or feature.days_since or (feature.sum and feature.over)
    counts = (each.count for each in history if each and each.half_life and _is_total(each))
    return bool(is_timing or is_last_action(config, feature)) and feature.kinds in counts


def _slowest_counts(history: list[History | None]) -> list[int]:
    """One for each kind of event. It rises in a period with such an event, and else falls."""
    slowest: dict[tuple[str, ...], tuple[int, int]] = {}
    for position, each in enumerate(history):
        if each and each.count and each.half_life and _is_total(each):
            this = microseconds(each.half_life), position
            slowest[each.count] = max(slowest.get(each.count, this), this)
    return [position for _, position in slowest.values()]


def _means(values: np.ndarray, group: np.ndarray, groups: int) -> np.ndarray:
    sums = np.zeros((groups, values.shape[1]))
    np.add.at(sums, group, values)
    return sums / np.maximum(np.bincount(group, minlength=groups), 1)[:, None]
