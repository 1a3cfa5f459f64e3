"""Sparse Bayesian regression (Tipping, 2001), for a chance or a number, with dates' effects.

Each slope has a prior variance of its own, which the data drive to 0 unless the slope is clear. All
are weighed together, so many weak signs of one trait can stay where each alone would not be picked.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.special import expit, logit

from journeys.learn.memory.design import Terms

DRAWS = 24  # from the posterior
_NEWTON_STEPS, _PRIOR_UPDATES = 5, 7
_PRICE = 5.0  # a slope stays if its squared z-score is above about this
_FIRST_VARIANCE, _INTERCEPT_VARIANCE, _DATE_VARIANCE = 0.01, 4.0, 1.0
_LEAST_OWN_VARIANCE = 1e-4  # so that no two actions are ever surely alike
_NEGLIGIBLE = 0.02  # of a coefficient: the share that the data, and not its prior, decide


class Rows(NamedTuple):
    """Sorted by action."""

    columns: np.ndarray  # [N, D]
    action: np.ndarray
    date: np.ndarray
    weight: np.ndarray

    def take(self, kept: np.ndarray) -> "Rows":
        return Rows(*(each[kept] for each in self))


@dataclass(frozen=True)
class Regression:
    is_chance: bool
    terms: Terms
    coefficients: np.ndarray  # [P, 1 + DRAWS]: the best estimate, then the posterior's draws
    offset: float  # on an average date

    def forecast(self, columns: np.ndarray, action: int, draws: bool = True) -> np.ndarray:
        """[N, D] -> [N, 1 + DRAWS], or [N, 1]"""
        coefficients = self.coefficients[:, : None if draws else 1]
        weights = np.zeros((columns.shape[1], coefficients.shape[1]), np.float32)
        np.add.at(weights, self.terms.column, self.terms.trait[action, :, None] * coefficients)
        linear = columns @ weights + np.float32(self.offset)
        return expit(linear) if self.is_chance else linear


def fit_regression(
    rows: Rows, y: np.ndarray, terms: Terms, is_chance: bool, rng: np.random.Generator
) -> Regression:
    mean = float(np.average(y, weights=rows.weight))
    if y.min() == y.max():
        nothing = terms.take(np.zeros(0, int)), np.zeros((0, 1 + DRAWS))
        return Regression(is_chance, *nothing, float(logit(mean)) if is_chance else mean)
    unit = 1.0 if is_chance else float(y.std())
    y, start = (y / unit).astype(np.float32), float(logit(mean)) if is_chance else mean / unit
    dates, noise = np.full(rows.date.max() + 1, start), 1.0
    theta = np.zeros(len(terms.column))
    variance = np.where((terms.column == 0) & ~terms.is_own, _INTERCEPT_VARIANCE, _FIRST_VARIANCE)
    for step in range(_NEWTON_STEPS):
        # At first an action's own rate stands in for the curvature, or a rare outcome overshoots.
        local = _Quadratic.at(rows, y, terms, theta, dates, is_chance, is_cautious=not step)
        noise = 1.0 if is_chance else max(local.squared_error, 1e-6)
        hessian, pull = local.without_dates(theta, dates - start, noise)
        for _ in range(_PRIOR_UPDATES):
            kept = (terms.column == 0) | (variance * np.diag(hessian) > _NEGLIGIBLE)
            terms, variance, pull = terms.take(kept), variance[kept], pull[kept]
            hessian, local, theta = (
                hessian[np.ix_(kept, kept)],
                local.take(kept, theta),
                theta[kept],
            )
            covariance = linalg.inv(hessian + np.diag(1 / variance), assume_a="pos")
            best = covariance @ pull
            variance = _updated(variance, best, np.diag(covariance), terms)
        dates += local.step_of_dates(best - theta, dates - start, noise)
        theta = best
    draws = linalg.cholesky(covariance, lower=True) @ rng.normal(size=(len(theta), DRAWS))
    coefficients = unit * np.column_stack([theta, theta[:, None] + draws])
    return Regression(is_chance, terms, coefficients, unit * _average(rows, dates, is_chance))


def _updated(
    prior: np.ndarray, theta: np.ndarray, posterior: np.ndarray, terms: Terms
) -> np.ndarray:
    """MacKay's update of the prior variances. The actions' own intercepts share one."""
    decided, own = (1 - posterior / prior).clip(min=1e-12), terms.is_own
    variance = (theta**2 / (_PRICE * decided)).clip(prior / 20, prior * 20)
    shared = max((theta[own] ** 2).sum() / decided[own].sum(), _LEAST_OWN_VARIANCE)
    return np.where(own, min(shared, _INTERCEPT_VARIANCE), np.where(terms.column, variance, prior))


def _average(rows: Rows, dates: np.ndarray, is_chance: bool) -> float:
    weights = np.bincount(rows.date, rows.weight, len(dates))
    mean = np.average(expit(dates) if is_chance else dates, weights=weights)
    return float(logit(mean) if is_chance else mean)


class _Quadratic(NamedTuple):
    """The log-likelihood near some coefficients, for P terms and T dates."""

    hessian: np.ndarray  # [P, P]
    gradient: np.ndarray  # [P]
    crossed: np.ndarray  # [T, P]
    date_curvature: np.ndarray  # [T]
    date_gradient: np.ndarray  # [T]
    squared_error: float

    @classmethod
    def at(
        cls,
        rows: Rows,
        y: np.ndarray,
        terms: Terms,
        theta: np.ndarray,
        dates: np.ndarray,
        is_chance: bool,
        is_cautious: bool,
    ) -> "_Quadratic":
        """Rows of one action share their traits, so one Gram matrix serves all of its terms."""
        size, count = len(theta), len(dates)
        hessian, gradient, crossed = np.zeros((size, size)), np.zeros(size), np.zeros((count, size))
        curvatures, errors = np.zeros(len(y)), np.zeros(len(y))
        cuts = np.searchsorted(rows.action, np.arange(len(terms.trait) + 1))
        for trait, (first, end) in zip(terms.trait, pairwise(cuts), strict=True):
            if first == end:
                continue
            some, mine = slice(first, end), np.flatnonzero(trait)
            used, column = np.unique(terms.column[mine], return_inverse=True)
            columns, trait = rows.columns[some][:, used], trait[mine]
            slopes = np.bincount(column, trait * theta[mine]).astype(np.float32)
            linear = columns @ slopes + dates[rows.date[some]]
            mean = expit(linear) if is_chance else linear
            curvature = mean * (1 - mean) if is_chance else np.ones(len(mean))
            curvature = np.maximum(curvature, is_chance * is_cautious * y[some].var())
            curvatures[some], errors[some] = curvature * rows.weight[some], y[some] - mean
            root = np.sqrt(curvatures[some]).astype(np.float32)
            pulls = (errors[some] * rows.weight[some]).astype(np.float32)
            gradient[mine] += trait * (pulls @ columns)[column]
            weighted = (columns * root[:, None]).astype(float)
            gram = (weighted.T @ weighted)[np.ix_(column, column)]
            hessian[np.ix_(mine, mine)] += np.outer(trait, trait) * gram
            by_date = root, rows.date[some], np.arange(len(root) + 1)
            crossed[:, mine] += (
                trait * (sparse.csc_array(by_date, (count, len(root))) @ weighted)[:, column]
            )
        return cls(
            hessian,
            gradient,
            crossed,
            np.bincount(rows.date, curvatures, count),
            np.bincount(rows.date, errors * rows.weight, count),
            float(np.average(errors**2, weights=rows.weight)),
        )

    def take(self, kept: np.ndarray, theta: np.ndarray) -> "_Quadratic":
        """For the dates' step, once the other terms have gone from `theta` to 0."""
        gradient = self.date_gradient + self.crossed[:, ~kept] @ theta[~kept]
        return self._replace(crossed=self.crossed[:, kept], date_gradient=gradient)

    def without_dates(
        self, theta: np.ndarray, dates: np.ndarray, noise: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The terms' Hessian, and that times their best values, with the dates' effects free."""
        through = self.crossed.T / (self.date_curvature + noise / _DATE_VARIANCE)
        hessian = self.hessian - through @ self.crossed
        gradient = self.gradient - through @ (self.date_gradient - noise * dates / _DATE_VARIANCE)
        return hessian / noise, (gradient + hessian @ theta) / noise

    def step_of_dates(self, step: np.ndarray, dates: np.ndarray, noise: float) -> np.ndarray:
        gradient = self.date_gradient - noise * dates / _DATE_VARIANCE - self.crossed @ step
        return np.asarray(gradient / (self.date_curvature + noise / _DATE_VARIANCE))
