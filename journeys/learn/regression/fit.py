"""Fits a regression, and draws from its posterior.

Terms that earn their price are fitted almost freely. On top of them every action gets a small
effect of its own on each part, shrunk by as much as the actions turn out to be alike (empirical
Bayes), so an effect too weak to be selected is neither exactly zero nor thought certain.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy import sparse
from scipy.special import expit

from journeys.learn.regression.dates import Dates
from journeys.learn.regression.search import PRECISION, Search, choose
from journeys.learn.regression.shapes import Columns, Input, Shapes, shapes_of
from journeys.learn.regression.terms import Design, Part, Rows, Term

DRAWS = 24  # from the posterior; a forecast has 1 + DRAWS columns, the best estimate first
Kind = Literal["chance", "amount", "number"]  # logit, log (gamma) and identity links

_ROUNDS = 8
_MOST_TERMS = 60
_MOST_OWN_EFFECTS = 500
_MOST_DETAILED = 12
_CERTAIN = 3.0  # logits; so large an effect is a rule, whose standard error means nothing
_USUAL_EFFECT, _USUAL_DETAIL = 0.1, 0.03  # how much actions differ, before any evidence
_ROUNDING = 1e-5  # float32 sums may lose this share of the curvature


@dataclass(frozen=True)
class Evidence:
    """Logged decisions, as a regression reads them."""

    columns: Columns
    levels: Mapping[Input, int]  # of the inputs that are categories
    action: np.ndarray
    customer: np.ndarray
    weight: np.ndarray
    trial_weight: np.ndarray  # makes the log look like a randomised trial
    attributes: np.ndarray  # [A, K], scaled to about 1
    date: np.ndarray | None = None  # given, each date gets a free effect

    def take(self, rows: np.ndarray) -> "Evidence":
        return replace(
            self,
            columns={name: column[rows] for name, column in self.columns.items()},
            action=self.action[rows],
            customer=self.customer[rows],
            weight=self.weight[rows],
            trial_weight=self.trial_weight[rows],
            date=None if self.date is None else self.date[rows],
        )


@dataclass(frozen=True)
class Regression:
    kind: Kind
    shapes: Mapping[Input, Shapes]  # of the inputs that it reads
    parts: list[Part]
    coefficients: np.ndarray  # [A, parts, 1 + DRAWS]
    unit: float
    bounds: tuple[float, float]

    def forecast(self, columns: Columns, action: np.ndarray, draws: int = DRAWS) -> np.ndarray:
        """The expected outcome. [rows, 1 + draws]"""
        order = np.argsort(action, kind="stable")
        counts = np.bincount(action, minlength=len(self.coefficients))
        rows = Rows.of({name: columns[name][order] for name in self.shapes}, self.shapes, counts)
        linear = np.empty((len(action), 1 + draws), np.float32)
        for taken, block in rows.blocks():
            heights = rows.heights(self.parts, block)
            linear[order[block]] = heights.T @ self.coefficients[taken, :, : 1 + draws]
        return (self.unit * _mean(self.kind, linear)).clip(*self.bounds)


def _mean(kind: Kind, linear: np.ndarray) -> np.ndarray:
    if kind == "chance":
        return np.asarray(expit(linear))
    return np.exp(linear.clip(-30, 30)) if kind == "amount" else linear


@dataclass(frozen=True)
class _Likelihood:
    kind: Kind
    outcome: np.ndarray
    weight: np.ndarray
    dates: Dates | None

    def _dated(self, linear: np.ndarray) -> np.ndarray:
        return linear + self.dates.offsets if self.dates else linear

    def level(self, linear: np.ndarray) -> float:
        """What to add in the dates' place, for the mean outcome to be that over all dates."""
        level = 0.0
        if self.dates:
            shuffled = np.random.default_rng(0).permutation(self.dates.offsets)
            wanted = np.average(_mean(self.kind, linear + shuffled), weights=self.weight)
            reach = float(np.abs(self.dates.offsets).max()) + 1e-3
            for _ in range(20):  # bisection, since the mean rises with the level
                found = np.average(_mean(self.kind, linear + level), weights=self.weight)
                level += (reach := reach / 2) * (1 if found < wanted else -1)
        return level

    def loss(self, linear: np.ndarray) -> float:
        linear = self._dated(linear)
        if self.kind == "chance":
            each = linear.clip(min=0) - self.outcome * linear + np.log1p(np.exp(-np.abs(linear)))
        elif self.kind == "amount":
            each = self.outcome / _mean(self.kind, linear) + linear
        else:
            each = (self.outcome - linear) ** 2 / 2
        return float((self.weight * each).sum(dtype=np.float64))

    def working(self, linear: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """Each row's slope and curvature, and the noise that both were divided by."""
        mean = _mean(self.kind, self._dated(linear))
        if self.kind == "chance":
            return self.weight * (self.outcome - mean), self.weight * mean * (1 - mean), 1.0
        miss = self.outcome / mean - 1 if self.kind == "amount" else self.outcome - mean
        noise = max(float(np.average(miss**2, weights=self.weight)), 1e-4)
        return self.weight * miss / noise, self.weight / noise, noise


def fit_regression(
    kind: Kind, evidence: Evidence, outcome: np.ndarray, rng: np.random.Generator
) -> Regression:
    actions = len(evidence.attributes)
    bounds = (float(outcome.min()), float(outcome.max()))
    if bounds[0] == bounds[1]:
        ones = np.ones((actions, 1, 1 + DRAWS), np.float32)
        return Regression("number", {}, [()], ones, bounds[0], bounds)
    unit = {"chance": 1.0, "amount": float(outcome.mean()), "number": float(outcome.std())}[kind]
    order = np.lexsort([key for key in (evidence.date, evidence.action) if key is not None])
    evidence = evidence.take(order)
    scaled = (outcome[order] / unit).astype(np.float32)
    dates = None if evidence.date is None else Dates(evidence.date)
    likelihood = _Likelihood(kind, scaled, evidence.weight.astype(np.float32), dates)
    shapes = {
        name: found
        for name, column in evidence.columns.items()
        if (found := shapes_of(column, evidence.levels.get(name, 0)))
    }
    rows = Rows.of(evidence.columns, shapes, np.bincount(evidence.action, minlength=actions), dates)
    terms, estimate, belief = _select(rows, likelihood, evidence)
    design, estimate, covariance = _add_own_effects(rows, likelihood, evidence, terms, estimate)
    draws = _draws(kind, estimate, covariance, belief, rng)
    if not np.array_equal(evidence.weight, evidence.trial_weight):
        draws[:, 1:] += _possible_bias(design, likelihood, evidence, estimate, covariance)[:, None]
    draws[0] += likelihood.level(design.predict(estimate))
    table = design.by_action(draws)
    read = {name: shapes[name] for part in design.parts for name, _ in part}
    return Regression(kind, read, design.parts, table.astype(np.float32), unit, bounds)


def _draws(
    kind: Kind,
    estimate: np.ndarray,
    covariance: np.ndarray,
    belief: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """The best estimate, then draws, in each of which a term is real only as often as believed."""
    noise = np.linalg.cholesky(covariance) @ rng.normal(size=(len(estimate), DRAWS))
    if kind == "chance":
        # Near certainty the posterior is lopsided, and normal draws would invent exceptions.
        noise[np.abs(estimate) > 2 * _CERTAIN] = 0
    peaks, draws = np.tile(estimate, (DRAWS, 1)), estimate + noise.T
    evenly = rng.permuted(np.tile((np.arange(DRAWS) + 0.5) / DRAWS, (len(belief), 1)), axis=1)
    for peak, draw, luck in zip(peaks, draws, evenly.T, strict=True):
        false = np.flatnonzero(luck > belief)
        given_zero = np.linalg.solve(covariance[false][:, false], covariance[false]).T
        peak -= given_zero @ peak[false]
        draw -= given_zero @ draw[false]
    return np.column_stack([peaks.mean(0), draws.T])


def _possible_bias(
    design: Design,
    likelihood: _Likelihood,
    evidence: Evidence,
    estimate: np.ndarray,
    covariance: np.ndarray,
) -> np.ndarray:
    """How far the estimate would move if the log were weighted into a randomised trial.

    That fit is too noisy to use, but it cannot mistake whom the rule picks for what an action
    does. Draws that are moved by this much count the disagreement as doubt.
    """
    linear = design.predict(estimate)
    slope, curvature = design.sums(*likelihood.working(linear)[:2])
    trial = replace(likelihood, weight=evidence.trial_weight)
    trial_slope, trial_curvature = design.sums(*trial.working(linear)[:2])
    firm = np.linalg.inv(covariance) - curvature + trial_curvature
    return np.linalg.solve(firm, trial_slope - slope)


def _precision(estimate: np.ndarray) -> np.ndarray:
    """A Cauchy prior, as a normal one that widens with the effect; the level (first) is free."""
    return np.append(1e-6, PRECISION / (1 + estimate[1:] ** 2))


def _firm(curvature: np.ndarray, precision: np.ndarray) -> np.ndarray:
    return curvature + np.diag(precision + _ROUNDING * curvature.diagonal())


def _climb(
    design: Design, likelihood: _Likelihood, estimate: np.ndarray, own: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Newton's method. The last coefficients have precisions `own`. -> the peak, its covariance

    The dates' effects move along.
    """
    linear, dates = design.predict(estimate), likelihood.dates
    # A start from other terms may be sure and wrong, where there is no curvature to steer by.
    scale = min((1.0, 0.5, 0.2, 0.05, 0.0), key=lambda scale: likelihood.loss(scale * linear))
    estimate, linear = scale * estimate, scale * linear
    for _ in range(25):
        residual, weight, noise = likelihood.working(linear)
        slope, curvature = design.sums(residual, weight)
        precision = np.append(_precision(estimate[: len(estimate) - len(own)]), own)
        slope -= precision * estimate
        covariance = np.linalg.inv(_firm(curvature, precision))
        step = covariance @ slope
        change = design.predict(step)
        seasonal, gain = np.zeros_like(change), step @ slope
        if dates:
            seasonal = dates.step(residual - weight * change + dates.pull, weight)
            gain += seasonal @ ((weight + dates.precision) * seasonal)
        if gain < 0.02:
            estimate = estimate + step
            break
        before = likelihood.loss(linear) / noise + precision @ estimate**2 / 2
        before += dates.penalty() if dates else 0
        for share in 0.5 ** np.arange(30):
            tried, moved = estimate + share * step, linear + float(share) * change
            loss = likelihood.loss(moved + float(share) * seasonal) / noise
            loss += dates.penalty(float(share) * seasonal) if dates else 0
            if loss + precision @ tried**2 / 2 <= before:
                break
        else:
            break
        estimate, linear = tried, moved
        if dates:
            dates.offsets += float(share) * seasonal
    return estimate, (covariance + covariance.T) / 2


def _select(
    rows: Rows, likelihood: _Likelihood, evidence: Evidence
) -> tuple[list[Term], np.ndarray, np.ndarray]:
    """The terms, their coefficients, and the chance that each is real."""
    search = Search(rows, evidence.attributes)
    count = len(evidence.action)
    by_customer = sparse.csc_array(
        (np.ones(count, np.float32), evidence.customer, np.arange(count + 1))
    )
    terms, estimate = [Term((1.0,) * len(evidence.attributes), ())], np.zeros(1)
    surcharge: dict[Term, float] = {}
    for turn in range(_ROUNDS + 1):
        design = Design(rows, terms).kept()
        estimate, covariance = _climb(design, likelihood, estimate, np.empty(0))
        residual, weight, _ = likelihood.working(design.predict(estimate))
        # A customer's rows are alike, and noise is uneven: where that makes a term less sure than
        # the likelihood says (the sandwich estimate), its price rises in proportion.
        leverage = design.predict(covariance)
        if rows.dates:
            leverage -= rows.dates.step(leverage * weight[:, None], weight)
        influence = by_customer @ (leverage * residual[:, None])
        inflation = ((influence**2).sum(0) / covariance.diagonal()).clip(min=1)
        surcharge.update(zip(terms, inflation, strict=True))

        growing = turn < _ROUNDS and len(terms) < _MOST_TERMS
        listed = terms + (search.shortlist(terms, residual, weight) if growing else [])
        present = np.pad(estimate, (0, len(listed) - len(terms)))
        slope, curvature = Design(rows, listed).sums(residual, weight)
        alone = slope / (curvature.diagonal() + PRECISION)
        precision = _precision(np.append(estimate, alone[len(terms) :]))
        curvature = _firm(curvature, precision)
        pull = slope + curvature @ present - precision * present
        prices = np.array([search.price(term) * surcharge.get(term, 1.0) for term in listed])
        fixed = (np.abs(present) > _CERTAIN) & (likelihood.kind == "chance")
        fixed[0] = True
        chosen = choose(curvature, pull, prices, len(terms), fixed)
        settled = chosen == list(range(len(terms)))
        terms, estimate = [listed[index] for index in chosen], present[chosen]
        if settled:
            break
    covariance = np.linalg.inv(curvature[chosen][:, chosen])
    margin = (covariance @ pull[chosen]) ** 2 / covariance.diagonal() - prices[chosen]
    return terms, estimate, np.where(fixed[chosen], 1, expit(margin / 2))


def _add_own_effects(
    rows: Rows, likelihood: _Likelihood, evidence: Evidence, terms: list[Term], estimate: np.ndarray
) -> tuple[Design, np.ndarray, np.ndarray]:
    """The final design, with its estimate and covariance."""
    families = [f for f in (np.eye(len(evidence.attributes)), evidence.attributes.T) if len(f)]
    everyone = terms[0].actions
    by_interest = sorted(terms, key=lambda term: (bool(term.part), term.actions == everyone))
    room = max(1, _MOST_OWN_EFFECTS // sum(map(len, families)))
    blocks = [
        ([Term(tuple(who), part) for who in family], _USUAL_DETAIL if part else _USUAL_EFFECT)
        for part in list(dict.fromkeys(term.part for term in by_interest))[:room]
        for family in families
    ]
    # Detail that is left out would be credited to the actions that the logging rule ties to it.
    read = dict.fromkeys(name for term in terms for name, _ in term.part if name.role == "now")
    blocks += [
        ([Term(everyone, ((name, shape),)) for shape in rows.shapes[name].details], _USUAL_DETAIL)
        for name in list(read)[:_MOST_DETAILED]
        if rows.shapes[name].details
    ]
    own = [term for members, _ in blocks for term in members]
    block = np.repeat(np.arange(len(blocks)), [len(members) for members, _ in blocks])
    noise = likelihood.working(Design(rows, terms).predict(estimate))[2]
    usual = min(noise, 1) * np.array([size for _, size in blocks]) ** 2

    design = Design(rows, terms + own).kept()
    estimate, variance = np.pad(estimate, (0, len(own))), usual
    estimate, _ = _climb(design, likelihood, estimate, 1 / variance[block])
    slope, curvature = design.sums(*likelihood.working(design.predict(estimate))[:2])
    pull, selected = slope + curvature @ estimate, _precision(estimate[: len(terms)])
    for _ in range(8):  # MacKay's (1992) update, with the usual variance as one more observation
        covariance = np.linalg.inv(_firm(curvature, np.append(selected, 1 / variance[block])))
        effect = (covariance @ pull)[len(terms) :]
        known = 1 - covariance.diagonal()[len(terms) :] / variance[block]
        variance = (np.bincount(block, effect**2) + usual) / (np.bincount(block, known) + 1)
    return design, *_climb(design, likelihood, estimate, 1 / variance[block])
