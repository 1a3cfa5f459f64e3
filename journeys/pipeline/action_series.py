"""A bandit's log over time, for TensorBoard and the report."""

import numpy as np

from journeys.decisions.encoder import LazyInputs, blocks
from journeys.learners.time_series import TimeSeries, stretches_of
from journeys.maths.samples import some_rows
from journeys.model.ranker.impressions import times_or_rows
from journeys.model.trained import Model
from journeys.pipeline.experience import Observed

_PICTURED_ROWS = 200_000
_PICTURED_ACTIONS = 16


def action_time_series(model: Model, observed: Observed) -> list[TimeSeries]:
    """The log's regret by the model's values, and each action's share and mean reward."""
    decisions, names = observed.logged, list(model.config.actions)
    times = times_or_rows(observed.raw, model.config)
    times = times._replace(values=times.values[decisions.source_row])
    labels, stretch = stretches_of(times, model.config)
    cell, shape = decisions.action * len(labels) + stretch, (len(names), len(labels))
    counts, totals = (
        np.bincount(cell, part, shape[0] * shape[1]).reshape(shape)
        for part in (None, decisions.reward)
    )
    rates = np.divide(totals, counts, out=np.full(shape, np.nan), where=counts > 0)
    shown = np.argsort(-counts.sum(1), kind="stable")[:_PICTURED_ACTIONS]

    def by_action(figures: np.ndarray) -> dict[str, list[float]]:
        return {names[action]: figures[action].tolist() for action in shown}

    rows = some_rows(len(decisions), _PICTURED_ROWS)
    inputs = LazyInputs(model.encoder, decisions.values[rows])
    allowed, action, lost = decisions.allowed(len(names))[rows], decisions.action[rows], []
    for some in blocks(len(rows)):
        q = model.estimator.estimate(inputs[some]).q[:, : len(names)]
        best = np.fmax.reduce(np.where(allowed[some], q, np.nan), 1)
        lost.append(np.fmax(best - q[np.arange(len(q)), action[some]], 0))
    regret = np.bincount(stretch[rows], np.concatenate(lost), len(labels)).cumsum()
    return [
        TimeSeries(
            "regret",
            "Regret so far: the profit that the log's choices gave up, by the model's own values",
            labels,
            {"the log": (regret * len(decisions) / len(rows)).tolist()},
        ),
        TimeSeries(
            "share", "Each action's share of decisions", labels, by_action(counts / counts.sum(0))
        ),
        TimeSeries(
            "rate", "Each action's mean reward, among those who got it", labels, by_action(rates)
        ),
    ]
