"""One policy against another: the lift, its interval, and what may be concluded."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from scipy.special import stdtrit

from journeys.evaluation import remedies
from journeys.evaluation.importance import AFFORDABLE
from journeys.evaluation.policies import LOG, TargetPolicy
from journeys.evaluation.sample import LEAST_EVIDENCE, Sample
from journeys.evaluation.valuation import DOUBLY_ROBUST, FITTED_Q, MARGINAL, Valuation
from journeys.maths.intervals import Interval, Z, standard_error, word_for

Word = Literal["better", "worse", "inconclusive", "not_identifiable"]
Reason = Literal["copy", "unsupported", "impossible", "forgetful"]  # to withhold a lift
OF_THE_LOG: tuple[Reason, ...] = ("copy", "forgetful")  # these hold for every part of it too

MOST_UNSUPPORTED = 0.02  # of states
SIMULATED = "simulation"  # in an estimator's place, where the policies were tried in a world
_DISAGREEMENT = 3.3  # standard errors: one honest log in a thousand
_NOISE = 1.0  # standard errors
_MATERIAL = 0.05  # of the lift: a smaller bias only widens the interval
_SLACK = 0.01  # of the range of values, since an estimate may stray past a bound that is reached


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
    randomised: bool
    cross_fitted: bool  # models that were fitted without a customer chose for them
    withheld: Reason | None = None  # where not identifiable
    pilot: dict[str, float] | None = None  # where neither better nor worse
    randomisation: dict[str, float] | None = None  # where unsupported
    sensitivity: dict[str, float] | None = None  # where not randomised
    one_decision: dict[str, float] | None = None  # where the whole journey cannot be judged
    shorter: dict[str, float] | None = None  # likewise
    by: str | None = None  # a feature
    segments: list[dict[str, Any]] | None = None  # a lift for each of its values or bands
    notes: list[str] = field(default_factory=list)
    metrics: dict[str, Interval | None] = field(default_factory=dict)  # undiscounted lifts
    metric_baselines: dict[str, float | None] = field(default_factory=dict)  # what `against` gets
    guardrails: dict[str, dict[str, Any]] = field(default_factory=dict)  # by metric
    price: dict[str, float] | None = None  # the profit that the guardrails cost, as an interval


def compare(ours: Valuation, theirs: Valuation, sample: Sample) -> Verdict:
    same = ours.policy.is_like(theirs.policy)
    path_cost = _costs_of_paths(ours.policy, theirs.policy, sample)[-1]
    headline = DOUBLY_ROBUST if path_cost <= AFFORDABLE and not sample.look_ahead else MARGINAL
    verdict = Verdict(
        "inconclusive",
        None,
        sample.horizon,
        _side(ours, headline),
        _side(theirs, headline),
        headline,
        estimators={},
        customers=sample.customers,
        decisions=len(sample),
        propensities="estimated" if sample.estimated.any() else "logged",
        randomised=sample.is_randomised,
        cross_fitted=bool(ours.own or theirs.own),
        notes=[sample.why_unproven] * (not sample.is_randomised),
    )
    missing = 0 if same else max(ours.support.missing, theirs.support.missing)
    if sample.is_copy:
        return _withheld(verdict, "copy", sample)
    if missing > MOST_UNSUPPORTED:
        return _withheld(verdict, "unsupported", sample)
    if not same and not all(_is_possible(each, headline, sample) for each in (ours, theirs)):
        return _withheld(verdict, "impossible", sample)

    evidence = min(sample.customers, ours.effective_decisions, theirs.effective_decisions)
    intervals = {name: _interval(ours, theirs, name, sample, evidence) for name in ours.terms}
    lift, notes = intervals[headline], [*verdict.notes]
    if headline == MARGINAL:
        lift, forgets = _allowing_for_bias(lift, ours, theirs, sample)
        if forgets:
            return _withheld(verdict, "forgetful", sample)
        if not sample.look_ahead and _paths_disagree(ours, theirs, sample):
            lift = lift.holding(*intervals[DOUBLY_ROBUST])
            notes.append(
                "Weighting whole paths gives another answer, so the features seem to miss "
                "something that actions change. The interval covers both answers."
            )
    if not same and any(each.between_parts is not None for each in (ours, theirs)):
        lift = _allowing_for_pairs(lift, ours, theirs, sample, notes)
    if verdict.cross_fitted:
        lift = _allowing_for_refit(lift, ours, theirs, headline, sample)
    # The few states with no evidence may be worth twice what was assumed, or nothing.
    unknown = missing * max(abs(side.value or 0) for side in (verdict.policy, verdict.against))
    # So may the lift at the steps that the log follows hardly anyone to.
    guessed, reached = _thin_tail(sample)
    unknown += guessed * abs(lift.estimate)
    lift = lift.holding(lift.low - unknown, lift.high + unknown)
    if guessed > MOST_UNSUPPORTED and reached and not same:
        notes.append(
            f"The log follows under {LEAST_EVIDENCE} journeys past decision {reached}, which "
            f"widens the interval. `--horizon {reached}` leaves the later ones out."
        )
    if evidence < LEAST_EVIDENCE:
        notes.append("The interval rests on too few customers or comparable decisions to trust.")
    else:
        lift = _within_bounds(lift, theirs.terms[headline], sample)
    if same:
        notes.append("The two policies take the same action in every row.")

    # A model's spread says nothing of its error; nor does that of paths, if heavy ones are rare.
    paths_suffice = (
        headline == DOUBLY_ROBUST or evidence / sample.horizon > LEAST_EVIDENCE * path_cost
    )
    bounded = intervals.keys() - {FITTED_Q} if paths_suffice else {MARGINAL}
    word = word_for(lift) if evidence >= LEAST_EVIDENCE and verdict.randomised else "inconclusive"
    unproven = not verdict.randomised and not same
    return replace(
        verdict,
        verdict=word,
        lift=lift,
        estimators={
            name: _row(ours, name, each, name in bounded, sample)
            for name, each in intervals.items()
        },
        pilot=remedies.pilot(lift, sample) if word == "inconclusive" and not same else None,
        sensitivity=remedies.sensitivity(lift, verdict.against.value or 0, sample)
        if unproven
        else None,
        notes=notes,
    )


def affordable_horizon(ours: TargetPolicy, theirs: TargetPolicy, sample: Sample) -> int:
    """The most decisions over which whole paths can be weighted."""
    return max(int((_costs_of_paths(ours, theirs, sample) <= AFFORDABLE).sum()), 1)


def _withheld(verdict: Verdict, reason: Reason, sample: Sample) -> Verdict:
    """Only the log's own value is still known, and that of a policy that it supports."""
    sides = verdict.policy, verdict.against
    policy, against = (
        side if reason == "unsupported" or side.name == LOG else replace(side, value=None)
        for side in sides
    )
    return replace(
        verdict,
        verdict="not_identifiable",
        withheld=reason,
        policy=policy,
        against=against,
        pilot=None if reason == "copy" else remedies.pilot(None, sample),
        randomisation=remedies.randomisation(sample) if reason == "unsupported" else None,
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


def _costs_of_paths(ours: TargetPolicy, theirs: TargetPolicy, sample: Sample) -> np.ndarray:
    """For each horizon, how many times the variance grows if a journey's ratios are multiplied.

    It comes from the ratios alone, so that no outcome has a say in which estimator leads.
    """
    again = ~sample.paths.first | (not sample.split_once)  # a single split does not compound
    growth = max((each.ratio[again] ** 2).sum() for each in (ours, theirs)) / max(again.sum(), 1)
    by_step = np.bincount(sample.paths.step, sample.paths.worth**2)
    compounded = np.exp(np.minimum(np.log(max(growth, 1)) * np.arange(len(by_step)), 100))
    return np.asarray((by_step * compounded).cumsum() / by_step.cumsum())


def _is_possible(valuation: Valuation, estimator: str, sample: Sample) -> bool:
    if len(sample) < LEAST_EVIDENCE:  # so few rewards bound nothing
        return True
    low, high = sample.value_bounds
    slack = _SLACK * (high - low) + 1e-6 * max(abs(low), abs(high))
    return bool(low - slack <= valuation.terms[estimator].mean() <= high + slack)


def _within_bounds(lift: Interval, theirs: np.ndarray, sample: Sample) -> Interval:
    """No policy earns more than the rewards could add up to, or less."""
    (low, high), margin = sample.value_bounds, Z * _error(theirs, sample)
    least, most = low - theirs.mean() - margin, high - theirs.mean() + margin
    return Interval._make(np.clip(lift, min(least, 0), max(most, 0)).tolist())


def _allowing_for_bias(
    sampled: Interval, ours: Valuation, theirs: Valuation, sample: Sample
) -> tuple[Interval, bool]:
    """The interval by state, widened for what the state forgets; and whether that is too much."""
    signs, estimate = ours.forgotten - theirs.forgotten, sampled.estimate
    # A bias within the noise of the check for it goes unseen, and is taken to be of that order.
    margin = math.hypot(sampled.high - estimate, Z * _error(signs[1], sample))
    ends, too_much = [], False
    for terms in signs:
        # A sign shows only a part of the bias, so what is beyond its own noise counts twice.
        bias, error = float(terms.mean()), _error(terms, sample)
        allowance = math.copysign(2 * max(abs(bias) - _NOISE * error, 0), bias)
        ends += [estimate + allowance - margin, estimate + allowance + margin]
        material = max(_MATERIAL * abs(estimate), margin / Z)
        too_much |= abs(bias) > _DISAGREEMENT * error and abs(allowance) > material
    # A higher answer is what a rule's favourites would give. A lower one may be fatigue.
    shift = ours.by_contacts - theirs.by_contacts
    if shift.mean() < -Z * _error(shift, sample):
        ends.append(sampled.low + float(shift.mean()))
    return sampled.holding(estimate - margin, estimate + margin, *ends), too_much


def _allowing_for_pairs(
    lift: Interval, ours: Valuation, theirs: Valuation, sample: Sample, notes: list[str]
) -> Interval:
    """The weights take parts' effects to add up. Pairs of options check that, and add a note."""
    first, second = (0 if v.between_parts is None else v.between_parts for v in (ours, theirs))
    terms = np.asarray(first - second)
    gap, margin = float(terms.mean()), Z * _error(terms, sample)
    if abs(gap) <= margin:
        notes.append("The lift takes the parts' effects to add up, which the log does not deny.")
        return lift
    notes.append("The parts' effects do not simply add up, so the interval allows for their pairs.")
    margin = math.hypot(margin, (lift.high - lift.low) / 2)
    return lift.holding(lift.estimate + gap - margin, lift.estimate + gap + margin)


def _allowing_for_refit(
    lift: Interval, ours: Valuation, theirs: Valuation, estimator: str, sample: Sample
) -> Interval:
    """Fold models do not speak for a model that clearly does otherwise on the same rows.

    Those are its training rows, where it looks too good. So if it does worse the interval reaches
    down by all of the gap, and if it does better only up to its estimate.
    """
    first, second = (
        (each.own or each.terms)[estimator] - each.terms[estimator] for each in (ours, theirs)
    )
    gap = float((first - second).mean())
    if abs(gap) <= Z * _error(first - second, sample):
        return lift
    return lift.holding((lift.low if gap < 0 else lift.estimate) + gap)


def _paths_disagree(ours: Valuation, theirs: Valuation, sample: Sample) -> bool:
    one, other = (ours.terms[name] - theirs.terms[name] for name in (MARGINAL, DOUBLY_ROBUST))
    noise = _DISAGREEMENT * _error(one - other, sample) + 1e-3 * abs(one.mean())
    return bool(abs((one - other).mean()) > noise)


def _thin_tail(sample: Sample) -> tuple[float, int]:
    """The share of the value that a few journeys make up for, and the steps that many reach."""
    paths = sample.paths
    reached = int((np.bincount(paths.step) >= LEAST_EVIDENCE).sum())
    made_up = paths.worth * (1 - 1 / paths.stands_for)
    return float(made_up[paths.step >= reached].sum() / paths.worth.sum()), reached


def _error(terms: np.ndarray, sample: Sample) -> float:
    return standard_error(terms, sample.customer[sample.paths.first])


def _interval(
    ours: Valuation, theirs: Valuation, estimator: str, sample: Sample, evidence: float
) -> Interval:
    terms = ours.terms[estimator] - theirs.terms[estimator]
    error = _error(terms, sample) * math.sqrt(
        1 + ours.policy.instability + theirs.policy.instability
    )
    if estimator == MARGINAL:
        error *= max(ours.widening, theirs.widening)
    if not ours.policy.is_like(theirs.policy):
        # Rows that happened to earn nothing look precise, so one more rare reward is allowed for.
        error = math.hypot(error, ours.one_more_reward, theirs.one_more_reward)
    if sample.customers == 1:  # there is no spread to measure, so take all that was at stake
        error += float(np.abs(sample.paths.profit).max() * sample.paths.worth.sum())
    estimate = float(terms.mean())
    margin = float(stdtrit(max(evidence - 1, 1), 0.975)) * error + 1e-9 * abs(estimate)
    return Interval(estimate, estimate - margin, estimate + margin)


def _row(
    ours: Valuation, estimator: str, lift: Interval, bounded: bool, sample: Sample
) -> dict[str, float | None]:
    row = {"value": float(ours.terms[estimator].mean()), **lift._asdict()}
    row |= {} if bounded else {"low": math.nan, "high": math.nan}
    possible = _is_possible(ours, estimator, sample)
    return {key: at if possible and math.isfinite(at) else None for key, at in row.items()}
