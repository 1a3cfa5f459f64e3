"""Takes out of each customer's profit what could be told before their first decision (CUPED).

That is the same on average in every group, so a difference between groups keeps its meaning, and
loses noise. What is taken from a customer was fitted on other customers only, so it adds no bias
even where the fit is poor. Later features are never used: the programme changes them.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from journeys.decisions.encoder import CategoryCode, Encoder, blocks
from journeys.maths.samples import some_rows

_FOLDS = 5
_LEAST_CUSTOMERS = 50
_MOST_FITTED = 50_000  # customers
_MOST_INPUTS = 200  # numbers, and then the commonest levels
_EXTREME = 0.001  # the share at each end that is capped for fitting
_PENALTIES = np.logspace(-4, 2, 13)  # for each customer
_STEEPEST = 2.0  # a score's slope, which is 1 where the fit is right
_UNLIKE = 5.0  # standard errors between groups that chance does not explain


@dataclass(frozen=True)
class Predictions:
    """Of one outcome, for every customer, by the model that did not see each fold."""

    fold: np.ndarray
    scores: np.ndarray  # [folds, customers]

    @cached_property
    def own(self) -> np.ndarray:
        return self.scores[self.fold, np.arange(len(self.fold))]

    def tell_apart(self, treated: np.ndarray, control: np.ndarray) -> bool:
        """Whether the groups differed from the start, so that the features may be an effect."""
        error = self.own[treated | control].std() * np.sqrt(1 / treated.sum() + 1 / control.sum())
        return bool(abs(self.own[treated].mean() - self.own[control].mean()) > _UNLIKE * error > 0)

    def residuals(self, profit: np.ndarray, treated: np.ndarray, control: np.ndarray) -> np.ndarray:
        """The slope is the one that makes the difference most precise. It is mostly the smaller
        group's, so what predicts only in the other one does no harm.
        """
        covariance, variance = np.zeros((2, _FOLDS))
        for group in map(np.flatnonzero, (treated, control)):
            others = self.fold[group] != np.arange(_FOLDS)[:, None]
            count, scores = others.sum(1).clip(min=1), self.scores.take(group, 1) * others
            centred = (scores - (scores.sum(1) / count)[:, None]) * others
            covariance += centred @ profit[group] / count**2
            variance += np.einsum("ij,ij->i", centred, centred) / count**2
        slope = np.divide(covariance, variance, out=np.zeros(_FOLDS), where=variance > 0)
        return profit - slope.clip(0, _STEEPEST)[self.fold] * self.own


class Covariates:
    """Customers' first features, and how long each has been in the programme."""

    def __init__(
        self, encoder: Encoder, values: np.ndarray, periods_in: np.ndarray, lot: np.ndarray
    ) -> None:
        """`lot` is a lasting whole number for each customer, unrelated to their group."""
        self._encoder, self._values, self._fold = encoder, values, lot % _FOLDS
        self._exposure = periods_in / periods_in.max()
        self._fitted = some_rows(len(values), _MOST_FITTED)
        shares = [
            share
            for code in encoder.codes
            for share in (code.shares if isinstance(code, CategoryCode) else [1.0] * code.width)
        ]
        self._chosen = np.sort(np.argsort(np.negative(shares), kind="stable")[:_MOST_INPUTS])
        # The encoder bends large numbers, but past profit predicts in a straight line.
        self._centres = np.array([code.centre for code in encoder.numbers[:_MOST_INPUTS]])
        numbers = self._numbers(self._fitted)
        self._ends = np.quantile(numbers, [_EXTREME, 1 - _EXTREME], axis=0)
        spread = numbers.clip(*self._ends).std(0)
        self._spread = np.where(spread > 0, spread, 1)
        inputs = np.vstack([self._inputs(self._fitted[rows]) for rows in blocks(len(self._fitted))])
        self._mean = inputs.mean(0)
        self._design = inputs - self._mean

    def predict(self, outcome: np.ndarray) -> Predictions:
        """By ridge regression on all groups, with the penalty from generalised cross-validation."""
        weights = np.zeros((_FOLDS, self._design.shape[1]))
        for fold, (rows, sizes, axes) in self._folds.items():
            target = outcome[self._fitted][rows]
            target = target.clip(*np.quantile(target, [_EXTREME, 1 - _EXTREME]))
            target = target - target.mean()
            along = target @ self._design[rows] @ axes
            shrunk = 1 / (sizes + _PENALTIES[:, None] * len(target))
            left = target @ target - shrunk * (2 - sizes * shrunk) @ along**2
            best = np.argmin(left / (len(target) - shrunk @ sizes) ** 2)
            weights[fold] = axes @ (shrunk[best] * along)
        scores = [weights @ (self._inputs(rows) - self._mean).T for rows in blocks(len(outcome))]
        return Predictions(self._fold, np.hstack(scores))

    @cached_property
    def _folds(self) -> dict[int, tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """The rows outside each fold, and the eigenvalues and axes of their inputs."""
        outside = {fold: self._fold[self._fitted] != fold for fold in range(_FOLDS)}
        return {
            fold: (rows, *np.linalg.eigh((design := self._design[rows]).T @ design))
            for fold, rows in outside.items()
            if rows.sum() >= _LEAST_CUSTOMERS
        }

    def _numbers(self, rows: slice | np.ndarray) -> np.ndarray:
        return np.nan_to_num(self._values[rows, : len(self._centres)] - self._centres)

    def _inputs(self, rows: slice | np.ndarray) -> np.ndarray:
        exposure = self._exposure[rows, None]
        encoded = self._encoder.by_input(self._values[rows], self._chosen).T
        straight = self._numbers(rows).clip(*self._ends) / self._spread
        # Scaled up, since the penalty should hardly touch what time alone explains.
        time = 10 * np.hstack([exposure, exposure**2])
        return np.hstack([encoded * exposure, straight * exposure, time])
