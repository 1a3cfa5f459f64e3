"""Added profit against budget.

Each point is a policy: the model's, with a price on every unit of budget, which is how `plan`
shares one out. Both of its coordinates are estimated off-policy, since a policy that sends less
also meets other customers later.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from journeys.config import Config
from journeys.config.policy import Budget
from journeys.decisions.encoder import blocks
from journeys.decisions.parts import Catalogue
from journeys.evaluation import policies
from journeys.evaluation.fold_policies import PROHIBITIVE, FoldValues, Tariff, Values
from journeys.evaluation.metric_sample import for_column
from journeys.evaluation.policies import TargetPolicy
from journeys.evaluation.rule_columns import uses_by_column
from journeys.evaluation.sample import Sample
from journeys.evaluation.valuation import MARGINAL, value_policies
from journeys.evaluation.verdict import OF_THE_LOG, Reason, Verdict, Word, compare
from journeys.maths.intervals import Interval, Z, standard_error
from journeys.maths.samples import some_rows
from journeys.model.estimate import Estimate, Estimator

Unit = Literal["spend", "contacts"]
SHARES = (0.1, 0.25, 0.45, 0.7)  # of what the model uses with no budget
_PRICED_ROWS = 4_000


@dataclass(frozen=True)
class Point:
    min_gain: float | None  # the price, on the model's own scale; None with no budget at all
    budget: Interval | None  # what a customer gets of it over the horizon, not discounted
    lift: Interval | None
    verdict: Word
    withheld: Reason | None


@dataclass(frozen=True)
class Curve:
    points: list[Point]  # from no budget up to no limit
    of: Unit
    actions: list[str]  # that draw on the budget; empty for all but the default
    against: str
    logged_budget: float  # what the log's policy used
    horizon: int
    customers: int
    randomised: bool
    cross_fitted: bool
    notes: list[str] = field(default_factory=list)


def budget_curve(
    values: FoldValues,
    against: TargetPolicy,
    sample: Sample,
    guide: Estimator,
    of: Unit,
    actions: Sequence[str] = (),
    shares: Sequence[float] = SHARES,
) -> Curve:
    tariff, some = _tariff(sample.config, of, actions), some_rows(len(sample), _PRICED_ROWS)
    own = _Demand(values.own(some), sample.open_columns[some], tariff)
    limits = own.at(0) * np.array(shares)
    prices = own.prices_for(limits)

    def priced(each: Values) -> list[TargetPolicy]:
        theirs = (
            prices if each is values.own else replace(own, estimate=each(some)).prices_for(limits)
        )
        return _priced(each, theirs, tariff, sample)

    found = values.policies(priced, sample)
    # A point is the model's own policy. Fold models stand in for it only where outcomes count.
    owns = [each.own or each for each in found]
    kept = _distinct(owns)
    found, owns = ([each[at] for at in kept] for each in (found, owns))
    sample = sample.with_state(_wanted(found, tariff).T)
    theirs, *ours = value_policies([against, *found], sample, guide)
    verdicts = [compare(each, theirs, sample) for each in ours]
    if verdicts[-1].withheld in OF_THE_LOG:
        verdicts = verdicts[-1:] * len(verdicts)
    del theirs, ours
    logged = tariff.used(sample.decisions.action, sample.decisions.options)[:, 0]
    budgets = _budgets(owns, verdicts, _wanted(owns, tariff), for_column(sample, logged), guide)
    points = [
        Point(prices[at] if at or len(kept) == 1 else None, used, v.lift, v.verdict, v.withheld)
        for at, used, v in zip(kept, budgets, verdicts, strict=True)
    ]
    paths = sample.paths
    return Curve(
        points,
        of,
        list(actions),
        against.name,
        float(paths.totals(paths.stands_for * logged).mean()),
        sample.horizon,
        sample.customers,
        sample.is_randomised,
        verdicts[-1].cross_fitted,
        [sample.why_unproven] * (not sample.is_randomised),
    )


def usual_unit(config: Config, actions: Sequence[str] = ()) -> Unit:
    return "spend" if _tariff(config, "spend", actions).uses.any() else "contacts"


def _tariff(config: Config, of: Unit, actions: Sequence[str]) -> Tariff:
    """It counts what a budget under `policy` would."""
    limit = {"spend" if of == "spend" else "sends": 0}
    budget = Budget.model_validate({"actions": list(actions), "per": "1d"} | limit)
    policy, catalogue = config.policy.model_copy(update={"budgets": (budget,)}), Catalogue(config)
    return Tariff(catalogue, uses_by_column(policy, catalogue))


def _distinct(found: list[TargetPolicy]) -> list[int]:
    """Where many customers tie, several limits give one policy. The last is always kept."""
    last = len(found) - 1
    others = (at for at in range(last) if not found[at].is_like(found[last]))
    return [at for at in others if not (at and found[at].is_like(found[at - 1]))] + [last]


def _wanted(found: list[TargetPolicy], tariff: Tariff) -> np.ndarray:
    """What each would use. The fits need it, since no line gives a threshold. [policies, rows]"""
    return np.array([tariff.used(np.asarray(each.action), each.options)[:, 0] for each in found])


@dataclass(frozen=True)
class _Demand:
    """What a model uses at a price, for each of some logged decisions. No outcome has a say."""

    estimate: Estimate
    allowed: np.ndarray
    tariff: Tariff

    def at(self, price: float) -> float:
        chosen = self.tariff.choose(self.estimate, self.allowed, np.array([price]))
        return float(self.tariff.used(*chosen).mean())

    def prices_for(self, limits: np.ndarray) -> list[float]:
        """Between those for no budget and for no limit."""
        return [PROHIBITIVE, *map(self._price_for, limits), 0.0]

    def _price_for(self, limit: float) -> float:
        """The lowest, to three digits, at which it uses at most so much."""
        if self.at(0) <= limit:
            return 0.0
        low, high = -18.0, 18.0  # powers of ten
        while high - low > 2e-4:
            middle = (low + high) / 2
            low, high = (low, middle) if self.at(10**middle) <= limit else (middle, high)
        unit = 10.0 ** (math.floor(high) - 2)
        return float(f"{math.ceil(10**high / unit) * unit:.3g}")


def _priced(
    values: Values, prices: list[float], tariff: Tariff, sample: Sample
) -> list[TargetPolicy]:
    allowed, shape = sample.open_columns, (len(prices), len(sample))
    action, options = (
        np.empty(shape, int),
        np.empty((*shape, len(tariff.catalogue.parts)), np.int16),
    )
    for rows in blocks(*allowed.shape):
        estimate = values(rows)
        for at, price in enumerate(np.array(prices)[:, None]):
            action[at, rows], options[at, rows] = tariff.choose(estimate, allowed[rows], price)
    chosen = zip(action, options, strict=True)
    return [policies.taking("the model", each, sample, parts) for each, parts in chosen]


def _budgets(
    found: list[TargetPolicy],
    verdicts: list[Verdict],
    wanted: np.ndarray,
    sample: Sample,
    guide: Estimator,
) -> list[Interval | None]:
    """What each policy uses. It is valued as profit is: the sample's rewards are the log's use."""
    paths = sample.paths

    def mean(terms: np.ndarray, allowance: float = 0.0) -> Interval:
        error = math.hypot(standard_error(terms, sample.customer[paths.first]), allowance / Z)
        return Interval._make(max(end, 0.0) for end in Interval.around(terms.mean(), error))

    if sample.horizon == 1:
        return list(map(mean, wanted))
    asked = [at for at, verdict in enumerate(verdicts) if verdict.lift and wanted[at].any()]
    budgets = [None if each.any() else Interval(0.0, 0.0, 0.0) for each in wanted]
    if asked:
        valued = value_policies(
            [found[at] for at in asked], sample.with_state(wanted.T), guide, are_supported=True
        )
        for at, valuation in zip(asked, valued, strict=True):
            terms = valuation.terms[headline := verdicts[at].headline]
            # By state, what meeting other customers changes rests on a linear model of their moves.
            # It may be nothing, or twice as much.
            change = terms.mean() - paths.totals(paths.stands_for * wanted[at]).mean()
            budgets[at] = mean(terms, change * (headline == MARGINAL))
    return budgets
