"""Fits a regression, and forecasts with it for every action."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from journeys.learners.dqn.regression.backfitting import backfit
from journeys.learners.dqn.regression.basis import Basis, Product
from journeys.learners.dqn.regression.candidates import CandidateActions
from journeys.learners.dqn.regression.newton import Newton
from journeys.learners.dqn.regression.rows import AMOUNT, NUMBER, Family, Rows
from journeys.learners.dqn.regression.search import lacking
from journeys.learners.dqn.regression.terms import Traits
from journeys.learners.dqn.regression.trees import fit_trees, tree_columns
from journeys.model.forest import Forest

DRAWS = 16  # from the posterior
_MOST_STEPS, _SEARCHES = 14, 3
_FITTED = 0.15  # of its estimate: a term that keeps less is no reason to read a column


@dataclass(frozen=True)
class Regression:
    family: Family
    basis: Basis
    traits: Traits
    products: list[Product]
    coefficients: np.ndarray  # [A, products, 1 + DRAWS]: the estimate, and then the draws
    trees: Forest | None
    unit: float
    bounds: tuple[float, float]
    evidence: np.ndarray  # [D] about how many well-known terms read each column
    effect: np.ndarray  # [D] the size of those terms, in the outcome's units if it is a number
    parts: dict[int, "Regression"] = field(
        default_factory=dict
    )  # what options add, before the link

    def forecast(
        self,
        columns: np.ndarray,
        by_action: Sequence[np.ndarray] = (),
        draws: bool = False,
        candidates: CandidateActions | None = None,
    ) -> np.ndarray:
        """The expected outcome. [D, n], each [n, A] or broadcast to it -> [n, A, 1 (+ DRAWS)]

        A is the actions, or else the `candidates`. Draws are only for their spread, and so they
        leave the trees out.
        """
        actions = candidates.action if candidates else slice(None)
        table = self.coefficients[actions, :, : None if draws else 1].swapaxes(0, 1)
        basis, first = self.basis, len(columns)
        last = np.array([max(basis.source[list(each)], default=-1) for each in self.products])

        def part(mine: np.ndarray) -> np.ndarray:
            products = [self.products[index] for index in np.flatnonzero(mine)]
            rest = [tuple(ramp for ramp in each if basis.source[ramp] < first) for each in products]
            return np.tensordot(basis.products(columns, rest).T, table[mine], 1)

        linear = part(last < first)
        if candidates and self.parts:
            linear += self._of_options(columns, candidates.options, draws)
        for column, values in enumerate(by_action, first):
            scaled = (values - basis.centre[column]) / basis.scale[column]
            linear += part(last == column) * scaled[..., None]
        if self.trees and not draws:
            wide = [np.broadcast_to(each, linear.shape[:2]) for each in by_action]
            for index, traits in enumerate(self.traits.table[actions]):
                whole = np.vstack([columns, *(each[:, index] for each in wide)])
                traits = np.tile(traits, (len(linear), 1))
                linear[:, index, 0] += self.trees.predict(tree_columns(whole, traits))
        return (self.unit * self.family.mean(linear)).clip(*self.bounds)

    def _of_options(self, columns: np.ndarray, options: np.ndarray, draws: bool) -> np.ndarray:
        """What they add before the link. [D, n], [n, A, parts] -> [n, A, 1 (+ DRAWS)]"""
        total = np.zeros((*options.shape[:2], 1 + DRAWS * draws), np.float32)
        for number, terms in self.parts.items():
            added = np.pad(terms.forecast(columns, draws=draws), ((0, 0), (1, 0), (0, 0)))
            option = (options[..., number] - self.traits.parts[number][0] + 1).clip(0)
            place = option + added.shape[1] * np.arange(len(added))[:, None]
            total += added.reshape(-1, added.shape[2]).take(place, 0)
        return total


def fit_regression(
    family: Family,
    rows: Rows,
    y: np.ndarray,
    traits: Traits,
    rng: np.random.Generator,
    *,
    offset: float = 0.0,
    searches: bool = True,
) -> Regression:
    """`offset` is added to forecasts before the link. `searches` is for products and trees."""
    width, bounds = len(rows.columns), (float(y.min()), float(y.max()))
    may_bend = rows.layout.may_bend if searches else rows.layout.bends
    basis = Basis.fit(rows.columns[:, :: 1 + len(y) // 10_000], may_bend)
    if bounds[1] - bounds[0] <= 1e-9 * abs(bounds[1]):
        ones, none = np.ones((len(traits.table), 1, 1 + DRAWS), np.float32), np.zeros(width)
        return Regression(NUMBER, basis, traits, [()], ones, None, bounds[0], bounds, none, none)

    unit = float({AMOUNT: y.mean(), NUMBER: y.std()}.get(family, 1))
    fit = Newton(family, rows, (y / unit).astype(np.float32), basis, traits)
    for column in np.flatnonzero(rows.layout.bends).tolist():
        fit.add(basis.hinges(column))
    for search in range(_SEARCHES * searches):
        _converge(fit, 1e-3 * len(y))  # a search needs only a rough fit
        if not (found := lacking(fit, any_pair=search == 0)):
            break
        fit.add(found)
    _converge(fit, 0)

    parts = {number: _of_part(each, unit, rng) for number, each in backfit(fit, searches).items()}
    fitted = _regression(fit, unit, rng)
    fitted.coefficients[:, 0] += offset
    for part in parts.values():
        fitted.evidence[: len(part.evidence)] += part.evidence
        fitted.effect[: len(part.effect)] += part.effect
    if trees := fit_trees(fit) if searches else None:
        splits = np.bincount(trees.feature[trees.value == 0], minlength=width)[:width]
        fitted.evidence[:] += 50 * splits / max(splits.sum(), 1)
    return replace(fitted, family=family, trees=trees, unit=unit, bounds=bounds, parts=parts)


def _regression(fit: Newton, unit: float, rng: np.random.Generator) -> Regression:
    """As far as the link."""
    coefficients, shares = fit.draws(DRAWS, rng).astype(np.float32), fit.traits.slopes(fit.share)
    evidence, effect = np.zeros((2, len(fit.rows.columns)))
    for index, product in enumerate(fit.products):
        columns = fit.basis.source[list(product)]
        evidence[columns] += shares[index][shares[index] > _FITTED].sum()
        effect[columns] += unit * np.abs(coefficients[:, index, 0]).max()
    terms = fit.basis, fit.traits, fit.products, coefficients
    return Regression(NUMBER, *terms, None, 1.0, (-np.inf, np.inf), evidence, effect)


def _of_part(fit: Newton, unit: float, rng: np.random.Generator) -> Regression:
    """What its options have in common is uncertain in the action's own terms already."""
    fitted = _regression(fit, unit, rng)
    noise = fitted.coefficients - fitted.coefficients[..., :1]
    tries = np.bincount(fit.rows.action, fit.rows.weight, len(noise))
    fitted.coefficients[:] -= np.average(noise, 0, tries)
    return fitted


def _converge(fit: Newton, slack: float) -> None:
    for _ in range(_MOST_STEPS):
        if fit.settles(slack):
            break
