"""One policy against another: the lift, its interval, and what may be concluded."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from scipy.special import stdtrit

from journeys.judge.sample import LEAST_EVIDENCE, Sample
from journeys.judge.valuation import DOUBLY_ROBUST, FITTED_Q, MARGINAL, Valuation
from journeys.maths.intervals import Interval, Z, pilot_size, standard_error, word_for

Word = Literal["better", "worse", "inconclusive", "not_identifiable"]

MOST_UNSUPPORTED = 0.02  # of states
EXPLORATION = 0.1
SIMULATED = "simulation"  # in an estimator's place, where the policies were tried in a world
_AFFORDABLE = 4.0  # times the variance, for weights that assume nothing about the features
_DISAGREEMENT = 3.3  # standard errors


@dataclass(frozen=True)
class Side:
    """How much the log says about one of the two policies."""

    name: str
    value: float | None
    effective_decisions: float
    largest_weights: list[float]
    unsupported_share: float
    unsupported_actions: list[str]


@dataclass(frozen=True)
class Verdict:
    verdict: Word
    lift: Interval | None  # discounted profit a customer, over the first `horizon` decisions
    horizon: int
    policy: Side
    against: Side
    headline: str  # the estimator that `lift` comes from
    estimators: dict[str, dict[str, float | None]]
    customers: int
    decisions: int
    propensities: Literal["logged", "estimated"]
    pilot: dict[str, float] | None = None  # where inconclusive
    randomisation: dict[str, float] | None = None  # where not identifiable
    notes: list[str] = field(default_factory=list)


def compare(ours: Valuation, theirs: Valuation, sample: Sample) -> Verdict:
    same = np.array_equal(ours.policy.ratio, theirs.policy.ratio) and np.array_equal(
        np.asarray(ours.policy.action), np.asarray(theirs.policy.action)
    )
    missing = 0 if same else max(ours.support.missing, theirs.support.missing)
    path_cost = _cost_of_paths(ours, theirs, sample)
    headline = DOUBLY_ROBUST if path_cost <= _AFFORDABLE else MARGINAL
    sides = [_side(ours, headline), _side(theirs, headline)]
    facts: dict[str, Any] = {
        "horizon": sample.horizon,
        "policy": sides[0],
        "against": sides[1],
        "headline": headline,
        "customers": sample.customers,
        "decisions": len(sample),
        "propensities": "estimated" if sample.estimated.any() else "logged",
    }
    if missing > MOST_UNSUPPORTED:
        cure = _randomisation(sample)
        return Verdict("not_identifiable", None, estimators={}, randomisation=cure, **facts)

    lifts = {name: ours.terms[name] - theirs.terms[name] for name in ours.terms}
    evidence = min(sample.customers, ours.effective_decisions, theirs.effective_decisions)
    rare = 0 if same else math.hypot(ours.one_more_reward, theirs.one_more_reward)
    intervals = {name: _interval(terms, sample, evidence, rare) for name, terms in lifts.items()}
    lift, notes = intervals[headline], []
    if headline == MARGINAL and _disagree(lifts[MARGINAL], lifts[DOUBLY_ROBUST], sample):
        other = intervals[DOUBLY_ROBUST]
        lift = lift._replace(low=min(lift.low, other.low), high=max(lift.high, other.high))
        notes.append(
            "Weighting whole paths gives another answer, so the features seem to miss something "
            "that actions change. The interval covers both answers."
        )
    # The few states with no evidence may be worth twice what was assumed, or nothing.
    unknown = missing * max(abs(side.value or 0) for side in sides)
    # So may the lift at the steps that the log follows hardly anyone to.
    guessed, reached = _thin_tail(sample)
    unknown += guessed * abs(lift.estimate)
    lift = lift._replace(low=lift.low - unknown, high=lift.high + unknown)
    if guessed > MOST_UNSUPPORTED and reached and not same:
        notes.append(
            f"The log follows under {LEAST_EVIDENCE} journeys past decision {reached}, which "
            f"widens the interval. `--horizon {reached}` leaves the later ones out."
        )
    if evidence < LEAST_EVIDENCE:
        notes.append("Too few customers or like decisions stand behind this to trust the interval.")
    if same:
        notes.append("The two policies take the same action in every row.")

    # A model's spread says nothing of its error; nor does that of paths, if heavy ones are rare.
    paths_suffice = (
        headline == DOUBLY_ROBUST or evidence / sample.horizon > LEAST_EVIDENCE * path_cost
    )
    bounded = lifts.keys() - {FITTED_Q} if paths_suffice else {MARGINAL}
    word = word_for(lift) if evidence >= LEAST_EVIDENCE else "inconclusive"
    return Verdict(
        word,
        lift,
        estimators={
            name: _row(ours.terms[name], intervals[name], name in bounded) for name in lifts
        },
        pilot=_pilot(lift, sample) if word == "inconclusive" and not same else None,
        notes=notes,
        **facts,
    )


def _side(valuation: Valuation, headline: str) -> Side:
    support = valuation.support
    known = support.missing <= MOST_UNSUPPORTED
    return Side(
        valuation.policy.name,
        float(valuation.terms[headline].mean()) if known else None,
        valuation.effective_decisions,
        valuation.largest_weights,
        support.missing,
        support.actions,
    )


def _cost_of_paths(ours: Valuation, theirs: Valuation, sample: Sample) -> float:
    """How many times the variance grows if ratios are multiplied along a journey.

    It comes from the ratios alone, so that no outcome has a say in which estimator leads.
    """
    growth = max(np.mean(each.policy.ratio**2) for each in (ours, theirs))
    by_step = np.bincount(sample.paths.step, sample.paths.worth**2)
    compounded = np.exp(np.minimum(np.log(max(growth, 1)) * np.arange(len(by_step)), 100))
    return float(by_step @ compounded / by_step.sum())


def _thin_tail(sample: Sample) -> tuple[float, int]:
    """The share of the value that a few journeys make up for, and the steps that many reach."""
    paths = sample.paths
    reached = int((np.bincount(paths.step) >= LEAST_EVIDENCE).sum())
    made_up = paths.worth * (1 - 1 / paths.stands_for)
    return float(made_up[paths.step >= reached].sum() / paths.worth.sum()), reached


def _interval(terms: np.ndarray, sample: Sample, evidence: float, rare: float) -> Interval:
    """Rows that happened to earn nothing look precise, so one more rare reward is allowed for."""
    error = math.hypot(standard_error(terms, sample.customer[sample.paths.first]), rare)
    if sample.customers == 1:  # there is no spread to measure, so take all that was at stake
        error += float(np.abs(sample.paths.profit).max() * sample.paths.worth.sum())
    estimate = float(terms.mean())
    margin = float(stdtrit(max(evidence - 1, 1), 0.975)) * error + 1e-9 * abs(estimate)
    return Interval(estimate, estimate - margin, estimate + margin)


def _disagree(one: np.ndarray, other: np.ndarray, sample: Sample) -> bool:
    error = standard_error(one - other, sample.customer[sample.paths.first])
    return bool(abs((one - other).mean()) > _DISAGREEMENT * error + 1e-3 * abs(one.mean()))


def _row(terms: np.ndarray, lift: Interval, bounded: bool) -> dict[str, float | None]:
    row = {"value": float(terms.mean()), **lift._asdict()}
    row |= {} if bounded else {"low": math.nan, "high": math.nan}
    return {key: number if math.isfinite(number) else None for key, number in row.items()}


def _returns(sample: Sample) -> np.ndarray:
    return sample.paths.totals(sample.paths.worth * sample.paths.profit)


def _pilot(lift: Interval, sample: Sample) -> dict[str, float] | None:
    """Sized for the estimate, but for no less than 2% of today's profit nor more than half."""
    returns = _returns(sample)
    scale = float(np.abs(returns).mean())
    if not scale or not returns.std():
        return None
    sought = float(np.clip(abs(lift.estimate), 0.02 * scale, 0.5 * scale))
    return {"lift": sought, "customers_an_arm": pilot_size(float(returns.std()), sought)}


def _randomisation(sample: Sample) -> dict[str, float]:
    """The customers for a margin of a tenth of today's profit, were exploration the only source."""
    paths, chance = sample.paths, EXPLORATION / sample.allowed.sum(1).mean()
    margin = 0.1 * float(np.abs(_returns(sample)).mean())
    variance = paths.profit.var() * paths.totals(paths.worth**2).mean() / chance
    customers = math.ceil(Z**2 * variance / margin**2) if margin else 0
    least = math.ceil(LEAST_EVIDENCE / chance)
    return {"epsilon": EXPLORATION, "customers": max(customers, least), "margin": margin}
