"""Newton's method for the coefficients, with their priors renewed at each step."""

import numpy as np

from journeys.learners.dqn.regression import shrinkage
from journeys.learners.dqn.regression.basis import Basis, Product
from journeys.learners.dqn.regression.rows import PROBABILITY, Family, Rows, runs
from journeys.learners.dqn.regression.terms import ACTION, Hessian, Traits

CLEAR = 0.8  # the share of its estimate that a clear effect keeps
_PRIOR_UPDATES = 4
_DATE_PRECISION = 0.02  # so weak that a date gets what the log cannot tell from an action
_FITTED_INTERCEPTS = 40  # however weak, so that actions do not tie; more would crowd out features
# By the kind of product: the constant, a column, one that is clear under another trait, and a find.
_COUNTS = [shrinkage.INTERCEPT_COUNTS, *map(shrinkage.prior_counts, (4, 2, 2))]


class Newton:
    """The state of one fit. `y` is of about unit size."""

    hessian: Hessian
    posterior: shrinkage.Posterior

    def __init__(
        self,
        family: Family,
        rows: Rows,
        y: np.ndarray,
        basis: Basis,
        traits: Traits,
        start: float | None = None,
    ) -> None:
        self.family, self.rows, self.y, self.basis, self.traits = family, rows, y, basis, traits
        self.start = (
            family.link(float(np.average(y, weights=rows.weight))) if start is None else start
        )
        self.dates = np.zeros(rows.date.max() + 1)
        self.linear = np.full(len(y), self.start, np.float32)
        self._least_noise = 1e-5 * float(y.var(dtype=float)) + 1e-13
        self.products: list[Product] = []
        self.theta, self.variance, self.share = np.zeros((3, len(traits.table)))
        self.add([(), *((column,) for column in range(len(rows.columns)))])

    def add(self, products: list[Product]) -> None:
        self.products += products
        more = 0, len(products) * len(self.traits.family)
        self.theta, self.variance, self.share = (
            np.pad(each, more) for each in (self.theta, self.variance, self.share)
        )

    def working(self) -> tuple[np.ndarray, np.ndarray, float]:
        """Each row's slope and curvature, and the dispersion that both were divided by."""
        mean, weight = self.family.mean(self.linear), self.rows.weight
        error, curvature, noise = self.y - mean, weight * self.family.variance(mean), 1.0
        if self.family != PROBABILITY:
            noise = max(float(weight @ error**2 / curvature.sum()), self._least_noise)
            noise *= len(mean) / max(len(mean) - float(self.share.sum()), 1)
        return weight * error / noise, curvature / noise, noise

    def settles(self, slack: float = 0.0) -> bool:
        """Takes a step, and says whether that hardly moved the forecasts."""
        return bool(self.step() < 3 + 0.1 * self.share.sum() + slack)

    def step(self) -> float:
        """Returns how far the forecasts moved, in units of log-likelihood."""
        slope, curvature, noise = self.working()
        gradient, self.hessian = self._sums(slope, curvature)
        with_dates, of_dates = self.hessian.with_dates, self.hessian.of_dates
        dates = (np.bincount(self.rows.date, slope) - _DATE_PRECISION * self.dates) / of_dates
        active = np.flatnonzero(self.theta)
        pull = gradient - with_dates @ dates + self.hessian.columns(active) @ self.theta[active]
        self._shrink(pull, active)

        step = self.posterior.mean - self.theta
        dates -= step @ with_dates / of_dates
        change = dates[self.rows.date].astype(np.float32)
        table = self.traits.by_action(step).astype(np.float32)
        used = np.flatnonzero(table.any(0))
        products = [self.products[index] for index in used]
        for action, some in runs(self.rows.action):
            heights = self.basis.products(self.rows.columns[:, some], products)
            change[some] += table[action, used] @ heights

        def loss(size: float) -> float:
            linear, theta = self.linear + size * change, self.theta + size * step
            each = self.rows.weight * (self.family.cumulant(linear) - self.y * linear)
            prior = _DATE_PRECISION * ((self.dates + size * dates) ** 2).sum()
            prior += theta**2 @ (1 / self.variance)
            return float(each.sum(dtype=float) / noise + prior / 2)

        # Where an outcome is rare, a whole step may overshoot.
        before, size = loss(0.0) + 1, 1.0
        while loss(size) > before and size > 1e-3:
            size /= 2
        self.theta += size * step
        self.dates += size * dates
        self.linear += size * change
        return size**2 * float(curvature @ change**2) / 2

    def _sums(self, slope: np.ndarray, curvature: np.ndarray) -> tuple[np.ndarray, Hessian]:
        table, width, dates = self.traits.table, len(self.products), len(self.dates)
        sums, gram = np.zeros((len(table), width)), np.zeros((len(table), width, width))
        own, slopes = np.zeros((len(table), dates)), np.zeros((table.shape[1], dates, width))
        for action, some in runs(self.rows.action):
            heights = self.basis.products(self.rows.columns[:, some], self.products)
            root = np.sqrt(curvature[some], dtype=float)
            weighted, mine = heights * root, np.flatnonzero(table[action])
            sums[action] += heights @ slope[some]
            gram[action] += weighted @ weighted.T
            date, by_date = self.rows.date[some], np.zeros((dates, width))
            starts = np.flatnonzero(np.diff(date, prepend=-1))
            weighted *= root
            np.add.at(by_date, date[starts], np.add.reduceat(weighted, starts, 1).T)
            own[action] += by_date[:, 0]
            slopes[mine] += table[action, mine, None, None] * by_date
        with_dates = np.vstack([own, *slopes.transpose(2, 0, 1)])
        of_dates = own.sum(0) + _DATE_PRECISION
        return self.traits.by_term(sums), Hessian(self.traits, gram, with_dates, of_dates)

    def _shrink(self, pull: np.ndarray, active: np.ndarray) -> None:
        """Gives each term the normal prior that shrinks it as much as its mixture prior does."""
        fitted = shrinkage.posterior(self.hessian, pull, self.variance, active)
        actions, traits = self.traits.table.shape
        intercepts = slice(actions, actions + min(traits, _FITTED_INTERCEPTS))
        for _ in range(_PRIOR_UPDATES):
            self.share = shrinkage.kept_shares(fitted.unshrunk, fitted.precision, *self._groups())
            wanted = self.share / (1 - self.share) / fitted.precision
            wanted = wanted.clip(max=shrinkage.VARIANCES[-1])
            # Halfway, or terms that stand in for each other would come and go together.
            self.variance = np.where(self.variance > 0, np.sqrt(self.variance * wanted), wanted)
            active = shrinkage.worth_fitting(self.variance, fitted.precision, intercepts)
            fitted = shrinkage.posterior(self.hessian, pull, self.variance, active)
        self.posterior = fitted

    def _groups(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each term's block and group, and the groups' prior counts."""
        traits, width = self.traits, len(self.rows.columns)
        owner = self.rows.layout.feature[self.basis.source].tolist()
        keys = [frozenset((owner[ramp], ramp < width) for ramp in each) for each in self.products]
        numbers = {key: number for number, key in enumerate(keys)}
        feature = np.array([numbers[key] for key in keys])
        block = feature[:, None] * len(traits.family) + traits.block
        clear = traits.slopes(self.share) > CLEAR
        in_block = np.bincount(block.ravel(), clear.ravel())[block]
        kind = 1 + (np.bincount(feature, clear.sum(1))[feature, None] > in_block)
        kind[0], kind[1 + width :] = 0, 3
        # The actions' own intercepts are one more block and group.
        own, families = np.full(len(traits.table), -1), ACTION + 1
        counts = np.vstack([np.repeat(_COUNTS, families, 0), shrinkage.INTERCEPT_COUNTS])
        return np.append(own, block), np.append(own, kind * families + traits.family), counts

    def draws(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """The estimate, and then draws from the posterior. -> [A, products, 1 + count]"""
        fitted, noise = self.posterior, rng.normal(size=(len(self.theta), count))
        # A term that was too weak to fit is not known to be 0, and the rest would make up for it.
        draws = np.sqrt(self.variance)[:, None] * noise
        draws[fitted.active] = 0
        made_up = fitted.root @ (fitted.hessian.T @ draws)
        draws[fitted.active] = fitted.root.T @ (noise[fitted.active] - made_up)
        table = self.traits.by_action(self.theta[:, None] + np.pad(draws, ((0, 0), (1, 0))))
        table[:, 0, 1:] -= self.hessian.with_dates.sum(1) @ draws / self.hessian.of_dates.sum()
        weights = np.bincount(self.rows.date, self.rows.weight)
        average = np.average(self.family.mean(self.start + self.dates), weights=weights)
        table[:, 0] += self.family.link(average)  # as on an average date
        return table
