"""A freshly trained model as seen by customers that it, or its fold models, did not learn from."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from journeys.decisions.encoder import blocks
from journeys.evaluation import policies
from journeys.evaluation.estimates import BLOCK_BYTES
from journeys.evaluation.excursions import Outcomes, default_horizon, outcomes_of
from journeys.evaluation.fold_policies import FoldValues
from journeys.evaluation.policies import TargetPolicy
from journeys.evaluation.sample import Sample
from journeys.evaluation.state_basis import StateBasis
from journeys.learners.threads import in_threads
from journeys.model.calibration import Calibration, forecast_gains
from journeys.model.estimate import Estimator
from journeys.model.trained import Model

_CALIBRATED_ROWS, _CALIBRATED_CELLS = 1_000_000, 20_000_000  # the second is rows times actions


class HeldOut:
    """With no fold models, the sample is of customers that were kept aside."""

    def __init__(
        self,
        model: Model,
        fold_models: Sequence[Model],
        sample: Sample,
        half: np.ndarray | None = None,
    ) -> None:
        """`half` says which fold model never saw each of the sample's rows."""
        self._model, self._fold_models, self._sample = model, fold_models, sample
        self._half = np.zeros(len(sample), np.int8) if half is None else half
        for each in (model, *fold_models):  # calibration asks again
            sample.keep_estimates(each.estimator)

    def policy(
        self, part: Literal["estimator", "table", "one_step"], name: str = "the model"
    ) -> TargetPolicy:
        own = policies.of_model(getattr(self._model, part), self._sample, name)
        if not self._fold_models:
            return own
        estimators = [getattr(each, part) for each in self._fold_models]
        return policies.cross_fitted(own, estimators, self._half, self._sample)

    def values(self, some: Sample) -> FoldValues:
        """At some of the sample's rows."""
        estimators = [each.estimator for each in (self._model, *self._fold_models)]
        return FoldValues.of(estimators, some.inputs, self._half_of(some))

    def _half_of(self, some: Sample) -> np.ndarray:
        return np.asarray(
            self._half[np.isin(self._sample.decisions.source_row, some.decisions.source_row)]
        )

    def calibration(self) -> Calibration | None:
        """None where nobody randomised the log, which then shows no gain."""
        if not self._sample.is_randomised:
            return None
        most = min(_CALIBRATED_ROWS, _CALIBRATED_CELLS // len(self._model.config.actions))
        sample = self._sample.some_customers(most)
        half = self._half_of(sample)
        fair = [
            (each.estimator, np.flatnonzero(half == number))
            for number, each in enumerate(self._fold_models or [self._model])
        ]
        horizon = 1 if self._model.bandit else default_horizon(sample)
        outcomes = outcomes_of(sample, StateBasis(sample, None), horizon, discounted=True)
        return calibrate(self._model.estimator, fair, outcomes)


def calibrate(
    estimator: Estimator, fold_models: Sequence[tuple[Estimator, np.ndarray]], outcomes: Outcomes
) -> Calibration:
    """Each fold model comes with the rows that it never saw.

    A line is the best linear predictor of Chernozhukov et al. (arXiv 1712.04802). It is in standard
    scores, since fits to other customers rank alike more than they agree on a scale.
    """
    sample = outcomes.sample
    default, actions = sample.config.default_index, len(sample.config.actions)
    possible = sample.possible
    comparable = possible & possible[:, [default]] & outcomes.whole[:, None]
    scores = np.zeros(comparable.shape, np.float32)
    for fold_model, rows in fold_models:
        gains, (mean, spread) = _forecasts(fold_model, sample, rows, comparable)
        gains -= mean
        gains /= np.where(spread > 0, spread, np.inf)
        scores[rows] = np.nan_to_num(gains, copy=False)
    lines, covariances = np.full((actions, 2), np.nan), np.zeros((actions, 2, 2))
    lines[default] = 0
    for action in sorted(set(range(actions)) - {default}):
        ours, theirs = (outcomes.arm(each, comparable[:, action]) for each in (action, default))
        if contrast := outcomes.contrast(ours, theirs, along=scores[:, action]):
            lines[action], covariances[action] = contrast.coefficients, contrast.covariance
    own = _forecasts(estimator, sample, np.arange(len(sample)), comparable)[1]
    return Calibration(np.array([outcomes.horizon]), own.T, lines, covariances)


def _forecasts(
    estimator: Estimator, sample: Sample, rows: np.ndarray, comparable: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The gains [rows, actions], and their mean and standard deviation [2, actions]."""
    estimates, actions = sample.estimates(estimator), comparable.shape[1]
    gains, counted = np.empty((len(rows), actions), np.float32), comparable[rows]
    parts = list(blocks(len(rows), actions))

    def forecast(block: slice) -> np.ndarray:
        return forecast_gains(estimates[rows[block]], sample.config.default_index)

    for block, some in zip(parts, in_threads(forecast, parts, BLOCK_BYTES), strict=True):
        gains[block] = some
    counted &= ~np.isnan(gains)
    count = np.maximum(counted.sum(0), 1)
    mean = gains.sum(0, float, where=counted) / count
    squares = sum(((gains[block] - mean) ** 2).sum(0, where=counted[block]) for block in parts)
    spread = np.sqrt(squares / count)
    return gains, np.array([mean, np.where(spread > 1e-5 * np.abs(mean), spread, 0)])
