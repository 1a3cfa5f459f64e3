"""The functions of a customer's state in which values and weights are fitted."""

from collections.abc import Iterator
from itertools import product

import numpy as np
from scipy import signal

from journeys.judge.sample import LEAST_EVIDENCE, Sample
from journeys.learn.buffer import change_rates
from journeys.maths.intervals import telling_size
from journeys.maths.samples import some_rows
from journeys.model.estimate import Estimator, choose

_MOST_COLUMNS = 160
_ROWS_A_COLUMN = 60
_KNOTS = 16
_RIDGE = 0.5  # rows
_BINS = 8
_TRACED_ACTIONS = 8
_FADES = (0.0, 0.6)  # what a trace keeps at each decision: the last event alone, and a few


class Basis:
    """The step, the model's own view, the features, and traces of the journey so far.

    The traces stand in for what the features miss of the past, such as being tired of mail.
    Columns come in order of use, and a small sample gets only the first.
    """

    def __init__(self, sample: Sample, guide: Estimator | None) -> None:
        self._sample, self._guide = sample, guide
        decisions, some = sample.decisions, some_rows(len(sample), 20_000)
        self._knots = _knots(sample)
        self._common = np.argsort(-np.bincount(decisions.action))[:_TRACED_ACTIONS]
        rates = change_rates(decisions)
        moving = [feature for feature in np.argsort(-rates) if rates[feature] > 0]
        numbers = len(sample.encoder.numbers)
        self._moving_inputs = np.flatnonzero(np.isin(sample.encoder.owners, moving))
        self._edges = {f: _edges(decisions.values[some, f]) for f in moving if f < numbers}
        taken = decisions.action[:, None] == self._common
        self._traces, of_actions = self._trace((decisions.reward != 0)[:, None]), self._trace(taken)
        if not _tells_more(of_actions[some], taken[some], self._columns(some)):
            self._traces = np.hstack([self._traces, of_actions])

        columns = self._columns(some)
        self._centre, spread = columns.mean(0), columns.std(0)
        varies = spread > 1e-9 * (np.abs(self._centre) + 1e-30)
        common = (columns != np.median(columns, 0)).sum(0) >= 5
        room = len(self._knots) + min(_MOST_COLUMNS, len(sample) // _ROWS_A_COLUMN)
        self._kept = np.flatnonzero(varies & common)[:room]
        self._centre = self._centre[self._kept]
        # A standard deviation would make a rare column huge, and so free it from the ridge.
        offsets = columns[:, self._kept] - self._centre
        self._spread = np.array([telling_size(offset) for offset in offsets.T])
        self.ridge = np.append(0, np.where(self._kept < len(self._knots), 0.1, _RIDGE))

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        scaled = (self._columns(rows)[:, self._kept] - self._centre) / self._spread
        return np.column_stack([np.ones(len(rows)), scaled])

    def _columns(self, rows: np.ndarray) -> np.ndarray:
        return np.column_stack(list(self._groups(rows))).astype(float)

    def _groups(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        sample = self._sample
        step, inputs = sample.paths.step[rows], sample.inputs[rows]
        yield from (np.interp(step, self._knots, peak) for peak in np.eye(len(self._knots)))
        if self._guide:
            estimate = self._guide.estimate(inputs)
            action = choose(estimate, sample.allowed[rows], sample.config.default_index).action
            q = np.nan_to_num(estimate.q)
            value = q[np.arange(len(rows)), action]
            yield value
            yield q[:, self._common] - value[:, None]
            yield action[:, None] == self._common
        yield inputs[:, self._moving_inputs[: _MOST_COLUMNS // 4]]
        yield self._traces[rows]
        bins = [sample.decisions.values[rows, f, None] > edges for f, edges in self._edges.items()]
        yield np.hstack([inputs[:, :0], *bins])[:, : _MOST_COLUMNS // 3]
        yield np.delete(inputs, self._moving_inputs, axis=1)[:, :_MOST_COLUMNS]

    def _trace(self, of: np.ndarray) -> np.ndarray:
        """Fading counts of earlier events. [rows, kinds of event] -> [rows, traces]"""
        step, events = self._sample.paths.step, list(of.T)
        traces = np.empty((len(step), len(events) * len(_FADES)), np.float32)
        start = np.arange(len(step)) - step
        for column, (fade, happened) in enumerate(product(_FADES, events)):
            running = signal.lfilter([0, 1], [1, -fade], happened)
            # What had built up by a journey's first row belongs to the journeys before it.
            traces[:, column] = (running - running[start] * fade**step).round(6)
        return traces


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
    told = paths.followed | paths.ended | (paths.step == sample.horizon - 1)
    thin = np.bincount(paths.step, told) < LEAST_EVIDENCE
    steps = max(int(thin.argmax()), 1) if thin.any() else sample.horizon
    if steps <= 1.5 * _KNOTS:
        return np.arange(steps)
    early = paths.step[paths.step < steps]
    return np.union1d(np.quantile(early, np.linspace(0, 1, _KNOTS), method="nearest"), [0, 1])


def _edges(column: np.ndarray) -> np.ndarray:
    """Between all values if they are few; else finer in the tails, where a policy may lead."""
    known = np.sort(column[~np.isnan(column)])
    if len(distinct := np.unique(known)) <= _BINS:
        return distinct[1:-1]
    return np.unique(np.quantile(known, [0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98], method="lower"))
