"""The functions of a customer's state in which values and weights are fitted."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from scipy import sparse

from journeys.decisions.encoder import blocks
from journeys.evaluation.estimates import Estimates
from journeys.evaluation.sample import LEAST_EVIDENCE, Sample
from journeys.learners.date_effects import date_effects
from journeys.maths.intervals import telling_size
from journeys.maths.lags import fading_sum, position_within
from journeys.maths.samples import numbered, some_rows
from journeys.model.estimate import Estimator, choose

_MOST_COLUMNS = 160  # of the basis
_ROWS_A_COLUMN = 60  # rows needed for each further column
_KNOTS = 16  # over the steps of a long journey
_RIDGE = 0.5  # rows
_BINS = 8  # for a feature with more values than this
_TRACED_ACTIONS = 12  # only the commonest get a trace
_STRANGER = 4  # decisions' worth of the average customer, in a customer's own average
_FADES = (0.6, 0.9)  # what a trace keeps at each decision
_TRACE = np.float16  # a large log's traces would otherwise outweigh its features
_PATTERN = 4  # decisions, among which each pattern of contacts is told apart
_ROWS_A_DATE = 2_000  # for its means
_STEP, _SEASON, _DISTANT, _CONTACTS = 0, 1, 5, 8  # places among the groups of columns


class StateBasis:
    """The step, the date effect, the model's Q, the features, and traces of the journey so far.

    The traces stand in for what the features miss of the past, such as being tired of mail.
    Columns come in order of use, and a small sample gets only the first. The last are patterns of
    recent contacts, which may show fatigue, or only whom the log's rule favoured.
    """

    def __init__(self, sample: Sample, guide: Estimator | None, patterns: bool = False) -> None:
        if guide:
            sample.keep_estimates(guide)
        self._sample, self._guide = sample, guide and sample.estimates(guide)
        decisions, some = sample.decisions, some_rows(len(sample), 20_000)
        self._knots = _knots(sample)
        steps = np.arange(sample.paths.step.max() + 1)
        peaks = [np.interp(steps, self._knots, peak) for peak in np.eye(len(self._knots))]
        self._steps = np.column_stack(peaks)
        self._common = np.argsort(-np.bincount(decisions.action))[:_TRACED_ACTIONS]
        rates = sample.change_rates
        # The guide's values sum its memory up. The counts themselves would add noise, and bias.
        fading = sample.config.features.fading if guide else ()
        is_read = np.array([code.name not in fading for code in sample.encoder.codes], bool)
        moving = [feature for feature in np.argsort(-rates) if rates[feature] and is_read[feature]]
        running = sample.config.features.running  # first, since they hold what a run will earn
        moving.sort(key=lambda feature: sample.encoder.codes[feature].name not in running)
        self._fixed_inputs = np.flatnonzero(rates[sample.encoder.owners] == 0)
        numbers = len(sample.encoder.numbers)
        self._moving_inputs = np.flatnonzero(np.isin(sample.encoder.owners, moving))
        bins = ((f, at) for f in moving if f < numbers for at in _edges(decisions.values[some, f]))
        binned, self._edges = np.reshape(list(islice(bins, _MOST_COLUMNS // 3)), (-1, 2)).T
        self._binned = binned.astype(int)
        # Past the log's last date the date effect is unknown.
        self._date = numbered(0 * decisions.date if sample.look_ahead else decisions.date)
        self._date_effects = _date_effects(sample, self._date)

        position, paid = position_within(decisions.customer), decisions.reward != 0
        self._has_past, self._traced = position > 0, self._common[:0]
        self._distant = [fading_sum(paid[:, None], position, fade) for fade in _FADES]
        self._distant.append(_own_averages(decisions.reward, position))
        self._distant = [each.astype(_TRACE) for each in self._distant]
        contact = decisions.action != sample.config.default_index
        self._pattern = _patterns(contact, position) if patterns else None
        self._trace_actions_unless_telling(position, some)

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
        first = np.cumsum([0, *(group.shape[1] for group in groups)])
        self._kept_by_group = [
            self._kept[kinds == kind] - first[kind] for kind in range(len(groups))
        ]
        # A standard deviation would make a rare column huge, and so free it from the ridge.
        spread = [telling_size(each) for each in (columns - columns.mean(0)).T]
        self._scale = 1 / np.append(1, spread)
        centres = np.where(kinds > _SEASON, self._means_by_date(), columns.mean(0))
        self._centres = np.pad(centres, ((0, 0), (1, 0)))
        self.ridge = np.append(0, np.where(kinds == _STEP, 0.1, _RIDGE))
        self.is_pattern = np.append(False, kinds == _CONTACTS)
        self.of_customer = np.append(False, kinds > _SEASON) & ~self.is_pattern
        self.is_distant = np.append(False, kinds == _DISTANT)

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        columns = self._raw(rows)
        for block in blocks(len(rows), columns.shape[1]):
            columns[block] -= self._centres[self._date[rows[block]]]
            columns[block] *= self._scale
        return columns

    def _trace_actions_unless_telling(self, position: np.ndarray, some: np.ndarray) -> None:
        action = self._sample.decisions.action
        taken, seen = action[:, None] == self._common, [self._last_actions(some, self._common)]
        traces = []
        for fade in _FADES:
            exact = fading_sum(taken, position, fade)
            seen.append(exact[some])
            traces.append(exact.astype(_TRACE))
            del exact
        known = np.hstack(list(self._groups(some))[:_CONTACTS], dtype=float)
        if not _tells_more(np.hstack(seen), taken[some], known):
            self._traced = self._common
            self._distant += traces

    def _last_actions(self, rows: np.ndarray, among: np.ndarray) -> np.ndarray:
        return (self._sample.decisions.action[rows - 1, None] == among) & self._has_past[rows, None]

    def _means_by_date(self) -> np.ndarray:
        """A customer is described beside the others of the same date. Otherwise a state that is
        common in busy weeks would seem to bring them about.
        """
        sums = np.zeros((self._date.max() + 1, len(self._kept)))
        rows = some_rows(len(self._date), max(20_000, _ROWS_A_DATE * len(sums)))
        for block in blocks(len(rows)):
            date = self._date[rows[block]]
            member = np.ones(len(date)), date, np.arange(len(date) + 1)
            sums += (sparse.csc_array(member, (len(sums), len(date))) @ self._raw(rows[block]))[
                :, 1:
            ]
        counts = np.bincount(self._date[rows], minlength=len(sums))[:, None]
        return np.where(counts > 0, sums / np.maximum(counts, 1), sums.sum(0) / len(rows))

    def _raw(self, rows: np.ndarray) -> np.ndarray:
        """A 1, and then the kept columns."""
        groups = [
            group if group.shape[1] == len(kept) else group.take(kept, 1)
            for group, kept in zip(self._groups(rows), self._kept_by_group, strict=True)
        ]
        columns = np.empty((len(rows), 1 + len(self._kept)))
        columns[:, 0] = 1
        for block in blocks(len(rows), columns.shape[1]):
            np.concatenate([group[block] for group in groups], 1, out=columns[block, 1:])
        return columns

    def _groups(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        sample, decisions = self._sample, self._sample.decisions
        inputs = sample.inputs[rows]
        yield self._steps[sample.paths.step[rows]]
        yield self._date_effects[self._date[rows]]
        view, sends = self._view(self._guide, rows) if self._guide else (inputs[:, :0], None)
        yield view if sample.policy_state is None else np.hstack([sample.policy_state[rows], view])
        yield inputs.take(self._moving_inputs[: _MOST_COLUMNS // 4], 1)
        paid = (decisions.reward[rows - 1] != 0) & self._has_past[rows]
        yield np.column_stack([paid, self._last_actions(rows, self._traced)])
        yield np.hstack([trace[rows] for trace in self._distant])
        yield decisions.values[rows].take(self._binned, 1) > self._edges
        yield inputs.take(self._fixed_inputs[:_MOST_COLUMNS], 1)
        if self._pattern is not None:
            pattern = self._pattern[rows, None] == np.arange(1, 2**_PATTERN)
            yield pattern if sends is None else np.hstack([pattern, pattern & sends])

    def _view(self, guide: Estimates, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The guide's values and its choice; and whether that is a contact."""
        allowed, default = self._sample.allowed, self._sample.config.default_index
        action, q = np.empty((len(rows), 1), int), np.empty((len(rows), 1 + len(self._common)))
        for block in blocks(len(rows), allowed.shape[1]):
            estimate = guide[rows[block]]
            action[block, 0] = choose(estimate, allowed[rows[block]], default).action
            q[block, :1] = np.take_along_axis(estimate.q, action[block], 1)
            q[block, 1:] = estimate.q[:, self._common]
        value, q = np.hsplit(np.nan_to_num(q), [1])
        return np.hstack([value, q - value, action == self._common]), action != default


def _patterns(contact: np.ndarray, position: np.ndarray) -> np.ndarray:
    """Which of the last few decisions were contacts, as the bits of a number."""
    return np.packbits(
        [np.roll(contact, lag + 1) & (position > lag) for lag in range(_PATTERN)], 0, "little"
    )[0]


def _own_averages(reward: np.ndarray, position: np.ndarray) -> np.ndarray:
    """How much more often, and how much more, the customer has paid than others do."""
    usual = np.median(np.abs(reward[reward != 0])) if reward.any() else 1
    both = reward != 0, np.arcsinh(reward / usual)  # a windfall foretells little
    sums = np.column_stack([fading_sum(each - each.mean(), position, 1.0) for each in both])
    sums /= position[:, None] + _STRANGER
    return sums


def _date_effects(sample: Sample, date: np.ndarray) -> np.ndarray:
    """For each date: its effect on the reward, that of the dates to come, and that on endings."""
    if not date.any():
        return np.zeros((1, 3))
    decisions, paths, ones = sample.decisions, sample.paths, np.broadcast_to(1, len(date))
    reward, ended = (
        date_effects(each, ones, decisions.action, date, ones, ones)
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
