"""A verdict in plain words, for the terminal and the report alike."""

from collections.abc import Iterator
from dataclasses import asdict, fields
from typing import Any, cast

from journeys.errors import amount, between, counted, listed, over
from journeys.evaluation.metric_text import about_metrics
from journeys.evaluation.verdict import MOST_UNSUPPORTED, SIMULATED, Verdict
from journeys.maths.intervals import Interval

ESTIMATORS = {
    "marginal_doubly_robust": "Doubly robust, by state",
    "doubly_robust": "Doubly robust, by path",
    "self_normalised": "Self-normalised sampling",
    "per_decision": "Per-decision sampling",
    "fitted_q": "Fitted Q (a model alone)",
}
WHY_WITHHELD = {
    "copy": "a model learned from these journeys",
    "unsupported": "the log seldom or never tried what the model would do",
    "impossible": "the estimate is beyond what the rewards could add up to",
    "forgetful": "the features miss something that has a lasting effect",
}
_REASONS = {
    "copy": (
        "A model looks too good on its own training data, so no lift is given. Give later "
        "decisions or other customers."
    ),
    "impossible": (
        "The estimate is beyond what the log's rewards could add up to, so it is withheld. The "
        "policy leads where the log seldom went."
    ),
    "forgetful": (
        "The log shows that the features miss something lasting, which actions change or the old "
        "rule knew. An estimate for the whole journey would be biased, so it is withheld. Add "
        "features that record it, such as counts of recent sends, or the rule's own inputs."
    ),
}


def as_record(verdict: Verdict) -> dict[str, Any]:
    """What `--json` prints, and what a model and a promotion keep."""
    lift = verdict.lift and verdict.lift._asdict()
    metrics = {name: each and each._asdict() for name, each in verdict.metrics.items()}
    return asdict(verdict) | {"lift": lift, "metrics": metrics, "in_words": in_words(verdict)}


def unjudged_record(words: str) -> dict[str, Any]:
    """With the same keys."""
    blank = dict.fromkeys(field.name for field in fields(Verdict))
    blank |= {key: {} for key in ("estimators", "metrics", "metric_baselines", "guardrails")}
    return blank | {"verdict": "inconclusive", "notes": [], "in_words": words}


def in_words(verdict: Verdict) -> str:
    return "\n".join([f"Verdict: {verdict.verdict}. {opening(verdict)}", *details(verdict)])


def opening(verdict: Verdict) -> str:
    ours, theirs = verdict.policy.name, verdict.against.name
    if verdict.withheld == "copy":
        return "These are the journeys that a model learned from, under other ids or times."
    if verdict.verdict == "inconclusive" and not verdict.randomised:
        return f"Nobody randomised this log, so it cannot prove whether {ours} beats {theirs}."
    return {
        "better": f"{ours[0].upper()}{ours[1:]} is better than {theirs}.",
        "worse": f"{ours[0].upper()}{ours[1:]} is worse than {theirs}.",
        "inconclusive": f"This log cannot tell whether {ours} beats {theirs}.",
        "not_identifiable": f"Data like this cannot compare {ours} with {theirs}.",
    }[verdict.verdict]


def details(verdict: Verdict) -> Iterator[str]:
    yield from _about_lift(verdict) if verdict.lift else _why_withheld(verdict)
    yield from about_metrics(verdict)
    yield from _about_fallbacks(verdict)
    if not verdict.randomised and verdict.withheld != "copy":
        yield from _about_hidden_causes(verdict)
    elif verdict.propensities == "estimated" and verdict.lift:
        yield "Some propensities are estimates, from the date, the features and earlier actions."
    if pilot := verdict.pilot:
        own = f"{pilot['customers_an_arm']:,} for a lift of {amount(pilot['lift'])}, "
        yield (
            "A live pilot with a random split would settle it. To show a lift with 80% power, "
            f"each policy needs this many customers: {own * bool(verdict.lift)}"
            f"{pilot['for_5_percent']:,} for a lift of 5% of today's profit, and "
            f"{pilot['for_2_percent']:,} for 2%."
        )
    yield from verdict.notes


def _about_lift(verdict: Verdict) -> Iterator[str]:
    lift, is_long = cast(Interval, verdict.lift), verdict.horizon > 1
    span = f"a customer over {verdict.horizon} decisions" if is_long else "a decision"
    rows = f"{counted(verdict.decisions, 'decision')} of {counted(verdict.customers, 'customer')}"
    judged_by = ", each judged by a model that was fitted without them" * verdict.cross_fitted
    yield (
        f"The {'apparent ' * (not verdict.randomised)}lift in {'discounted ' * is_long}profit is "
        f"{amount(lift.estimate, '+')} {span} ({between(*lift[1:])}), where "
        f"{verdict.against.name} earns {amount(verdict.against.value)}."
        + ("" if verdict.headline == SIMULATED else f" It rests on {rows}{judged_by}.")
    )


def _why_withheld(verdict: Verdict) -> Iterator[str]:
    if verdict.withheld in _REASONS:
        yield _REASONS[verdict.withheld]
        return
    for side in (verdict.policy, verdict.against):
        if side.unsupported_share > MOST_UNSUPPORTED:
            which = f" ({listed(side.unsupported_actions, 5)})" if side.unsupported_actions else ""
            yield (
                f"In about {side.unsupported_share:.0%} of its decisions, the log never tries what "
                f"{side.name} would do{which} for similar customers at similar dates."
            )
    if cure := verdict.randomisation:
        yield (
            f"To cure that, draw the action at random for {cure['epsilon']:.0%} of decisions, and "
            f"log its propensity. About {cure['customers']:,} customers would then give the lift "
            f"to within {amount(cure['margin'])}; at twice that share, half as many."
        )


def _about_fallbacks(verdict: Verdict) -> Iterator[str]:
    if one := verdict.one_decision:
        where = f", in the {one['share']:.0%} of decisions that the log can tell about"
        yield (
            f"Leaving just one decision to {verdict.policy.name} adds "
            f"{amount(one['estimate'], '+')} {over(int(one['horizon']))} "
            f"({between(one['low'], one['high'])})"
            f"{where * (one['share'] < 0.995)}. The gains of several decisions need not add up."
        )
    if shorter := verdict.shorter:
        start = f"{shorter['horizon']} decisions" if shorter["horizon"] > 1 else "decision"
        yield (
            f"Over a journey's first {start} alone, the lift is {amount(shorter['estimate'], '+')} "
            f"({between(shorter['low'], shorter['high'])}). That leaves out all that comes later."
        )


def _about_hidden_causes(verdict: Verdict) -> Iterator[str]:
    if found := verdict.sensitivity:
        yield (
            f"A hidden cause that makes customers {found['estimate']:.2f} times as likely to get "
            "these actions, and as many times as profitable, could explain all of that away"
            + f"; one of {found['interval']:.2f} times could bring the interval to zero"
            * (found["interval"] > 1)
            + ". A targeting score that is in no export is such a cause."
        )
    elif not verdict.lift:
        yield "Nobody randomised this log either, so a hidden cause could be behind any estimate."
