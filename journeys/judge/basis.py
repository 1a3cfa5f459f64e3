"""The functions of a customer's state in which values and weights are fitted."""

from collections.abc import Iterator
from typing import cast

import numpy as np
from scipy import sparse

from journeys.data.encoder import blocks
from journeys.judge.sample import LEAST_EVIDENCE, Sample
from journeys.learn.buffer import change_rates
from journeys.learn.seasons import date_effects
from journeys.maths.history import fading_sum, position_within
from journeys.maths.intervals import telling_size
from journeys.maths.samples import some_rows
from journeys.model.estimate import Estimator, choose

_MOST_COLUMNS = 160
_ROWS_A_COLUMN = 60
_KNOTS = 16
_RIDGE = 0.5  # rows
_BINS = 8
_TRACED_ACTIONS = 12
_STRANGER = 4  # decisions' worth of the average customer, in a customer's own average
_FADES = (0.6, 0.9)  # what a trace keeps at each decision
_PATTERN = 4  # decisions, among which each pattern of contacts is told apart
_ROWS_A_DATE = 2_000  # for its means
_STEP, _SEASON, _DISTANT, _CONTACTS = 0, 1, 5, 8  # places among the groups of columns


class Basis:
    """The step, the season, the model's own view, the features, and traces of the journey so far.

    The traces stand in for what the features miss of the past, such as being tired of mail.
    Columns come in order of use, and a small sample gets only the first. The last are patterns of
    recent contacts, which may show fatigue, or only whom the log's rule favoured.
    """

    def __init__(self, sample: Sample, guide: Estimator | None, patterns: bool = False) -> None:
        self._sample, self._guide = sample, guide
        decisions, some = sample.decisions, some_rows(len(sample), 20_000)
        self._knots = _knots(sample)
        self._common = np.argsort(-np.bincount(decisions.action))[:_TRACED_ACTIONS]
        rates = change_rates(decisions)
        # The guide's values sum its memory up. The counts themselves would add noise, and bias.
        fading = sample.config.features.fading if guide else ()
        is_read = np.array([code.name not in fading for code in sample.encoder.codes], bool)
        moving = [feature for feature in np.argsort(-rates) if rates[feature] and is_read[feature]]
        self._fixed_inputs = np.flatnonzero(rates[sample.encoder.owners] == 0)
        numbers = len(sample.encoder.numbers)
        self._moving_inputs = np.flatnonzero(np.isin(sample.encoder.owners, moving))
        self._edges = {f: _edges(decisions.values[some, f]) for f in moving if f < numbers}
        # Past the log's last date there is no season to know.
        self._date = np.unique(decisions.date * (not sample.look_ahead), return_inverse=True)[1]
        self._seasons = _seasons(sample, self._date)

        position, paid = position_within(decisions.customer), (decisions.reward != 0)[:, None]
        self._recent, self._distant = _traces(paid, position)
        self._distant = np.hstack([self._distant, _own_averages(decisions.reward, position)])
        taken = decisions.action[:, None] == self._common
        recent, distant = _traces(taken, position)
        contact = decisions.action != sample.config.default_index
        self._pattern = _patterns(contact, position) if patterns else None
        known = np.hstack(list(self._groups(some))[:_CONTACTS], dtype=float)
        if not _tells_more(np.hstack([recent[some], distant[some]]), taken[some], known):
            self._recent = np.hstack([self._recent, recent])
            self._distant = np.hstack([self._distant, distant])

        groups = list(self._groups(some))
        columns = np.column_stack(groups).astype(float)
        kinds = np.repeat(np.arange(len(groups)), [group.shape[1] for group in groups])
        varies = columns.std(0) > 1e-9 * (np.abs(columns.mean(0)) + 1e-30)
        common = (columns != np.median(columns, 0)).sum(0) >= 5
        usable = np.flatnonzero(varies & common)
        main = usable[kinds[usable] != _CONTACTS][: len(self._knots) + _MOST_COLUMNS]
        room = len(self._knots) + len(sample) // _ROWS_A_COLUMN
        self._kept = np.append(main, usable[kinds[usable] == _CONTACTS])[:room]
        kinds, columns = kinds[self._kept], columns[:, self._kept]
        # A standard deviation would make a rare column huge, and so free it from the ridge.
        self._spread = np.array([telling_size(each) for each in (columns - columns.mean(0)).T])
        self._centres = np.where(kinds > _SEASON, self._means_by_date(), columns.mean(0))
        self.ridge = np.append(0, np.where(kinds == _STEP, 0.1, _RIDGE))
        self.is_pattern = np.append(False, kinds == _CONTACTS)
        self.of_customer = np.append(False, kinds > _SEASON) & ~self.is_pattern
        self.is_distant = np.append(False, kinds == _DISTANT)

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        scaled = (self._raw(rows)[:, self._kept] - self._centres[self._date[rows]]) / self._spread
        return np.column_stack([np.ones(len(rows)), scaled])

    def _means_by_date(self) -> np.ndarray:
        """A customer is described beside the others of the same date. Otherwise a state that is
        common in busy weeks would seem to bring them about.
        """
        sums = np.zeros((self._date.max() + 1, len(self._kept)))
        rows = some_rows(len(self._date), max(20_000, _ROWS_A_DATE * len(sums)))
        for block in blocks(len(rows)):
            date = self._date[rows[block]]
            member = np.ones(len(date)), date, np.arange(len(date) + 1)
            sums += (
                sparse.csc_array(member, (len(sums), len(date)))
                @ self._raw(rows[block])[:, self._kept]
            )
        counts = np.bincount(self._date[rows], minlength=len(sums))[:, None]
        return np.where(counts > 0, sums / np.maximum(counts, 1), sums.sum(0) / len(rows))

    def _raw(self, rows: np.ndarray) -> np.ndarray:
        return np.hstack(list(self._groups(rows)), dtype=float)

    def _groups(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        sample = self._sample
        step, inputs = sample.paths.step[rows], sample.inputs[rows]
        steps = np.arange(step.max() + 1)
        peaks = [np.interp(steps, self._knots, peak) for peak in np.eye(len(self._knots))]
        yield np.column_stack(peaks)[step]
        yield self._seasons[self._date[rows]]
        nothing = inputs[:, :0]
        view, sends = self._guides_view(inputs, rows) if self._guide else (nothing, None)
        yield view
        yield inputs[:, self._moving_inputs[: _MOST_COLUMNS // 4]]
        yield self._recent[rows]
        yield self._distant[rows]
        bins = [sample.decisions.values[rows, f, None] > edges for f, edges in self._edges.items()]
        yield np.hstack([nothing, *bins])[:, : _MOST_COLUMNS // 3]
        yield inputs[:, self._fixed_inputs[:_MOST_COLUMNS]]
        if self._pattern is not None:
            pattern = self._pattern[rows, None] == np.arange(1, 2**_PATTERN)
            yield pattern if sends is None else np.hstack([pattern, pattern & sends])

    def _guides_view(self, inputs: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Its values and its choice; and whether that is a contact."""
        estimate = cast(Estimator, self._guide).estimate(inputs)
        action = choose(
            estimate, self._sample.allowed[rows], self._sample.config.default_index
        ).action
        q = np.nan_to_num(estimate.q)
        value = q[np.arange(len(rows)), action, None]
        view = np.hstack([value, q[:, self._common] - value, action[:, None] == self._common])
        return view, action[:, None] != self._sample.config.default_index


def _patterns(contact: np.ndarray, position: np.ndarray) -> np.ndarray:
    """Which of the last few decisions were contacts, as the bits of a number."""
    return np.packbits(
        [np.roll(contact, lag + 1) & (position > lag) for lag in range(_PATTERN)], 0, "little"
    )[0]


def _traces(events: np.ndarray, position: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The last decision's events, and fading counts of those before. [rows, kinds of event]"""
    distant = [fading_sum(events, position, fade) for fade in _FADES]
    return fading_sum(events, position, 0.0), np.hstack(distant)


def _own_averages(reward: np.ndarray, position: np.ndarray) -> np.ndarray:
    """How much more often, and how much more, the customer has paid than others do."""
    usual = np.median(np.abs(reward[reward != 0])) if reward.any() else 1
    both = np.column_stack([reward != 0, np.arcsinh(reward / usual)])  # a windfall foretells little
    sums = fading_sum(both - both.mean(0), position, 1.0)
    return (sums / (position[:, None] + _STRANGER)).astype(np.float32)


def _seasons(sample: Sample, date: np.ndarray) -> np.ndarray:
    """For each date: its effect on the reward, that of the dates to come, and that on endings."""
    decisions, paths, ones = sample.decisions, sample.paths, np.ones(len(date))
    reward, ended = (
        date_effects(each, 0 * date, decisions.action, date, ones, ones)
        for each in (decisions.reward, 1.0 * decisions.ended)
    )
    by_row = reward, paths.to_go(reward, paths.discount), ended
    return np.column_stack([np.bincount(date, each) / np.bincount(date) for each in by_row]).round(
        9
    )


def _tells_more(traces: np.ndarray, taken: np.ndarray, known: np.ndarray) -> bool:
    """Whether earlier actions foretell the logged one, beyond what is known.

    Then they are signs of something that the rule knew, such as who buys most, and a policy that
    takes those actions would get the credit for making such customers.
    """
    known = (known - known.mean(0)) / np.maximum(known.std(0), 1e-12)
    both = np.hstack([traces, taken]).astype(float)
    both -= both.mean(0)
    both -= known @ np.linalg.solve(known.T @ known + 1e-3 * np.eye(known.shape[1]), known.T @ both)
    traces, taken = np.hsplit(both, [traces.shape[1]])
    fitted = traces @ np.linalg.lstsq(traces, taken, rcond=1e-4)[0]
    chi_squared, freedom = (fitted**2).sum(0) / np.maximum(taken.var(0), 1e-4), traces.shape[1]
    return bool(chi_squared.max() > freedom + 4 * np.sqrt(2 * freedom))


def _knots(sample: Sample) -> np.ndarray:
    """The steps that are told apart. Those after which too few journeys are seen count as one."""
    paths = sample.paths
    if sample.look_ahead:
        return np.zeros(1)
    told = paths.followed | paths.ended | (paths.step == sample.horizon - 1)
    thin = np.bincount(paths.step, told) < LEAST_EVIDENCE
    steps = max(int(thin.argmax()), 1) if thin.any() else sample.horizon
    if steps <= 2 * _KNOTS:
        return np.arange(steps)
    early = paths.step[paths.step < steps]
    return np.union1d(np.quantile(early, np.linspace(0, 1, _KNOTS), method="nearest"), [0, 1])


def _edges(column: np.ndarray) -> np.ndarray:
    """Between all values if they are few; else finer in the tails, where a policy may lead."""
    known = np.sort(column[~np.isnan(column)])
    if len(distinct := np.unique(known)) <= _BINS:
        return distinct[1:-1]
    return np.unique(np.quantile(known, [0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98], method="lower"))
