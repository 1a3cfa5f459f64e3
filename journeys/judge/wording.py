"""A verdict in plain words, for the terminal and the report alike."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from journeys.errors import amount, counted, listed
from journeys.judge.verdict import MOST_UNSUPPORTED, SIMULATED, Verdict

ESTIMATORS = {
    "marginal_doubly_robust": "Doubly robust, by state",
    "doubly_robust": "Doubly robust, by path",
    "self_normalised": "Self-normalised sampling",
    "per_decision": "Per-decision sampling",
    "fitted_q": "Fitted Q (a model alone)",
}


def as_record(verdict: Verdict) -> dict[str, Any]:
    """What `--json` prints, and what a model and a promotion keep."""
    lift = verdict.lift and verdict.lift._asdict()
    return asdict(verdict) | {"lift": lift, "in_words": in_words(verdict)}


def in_words(verdict: Verdict) -> str:
    return "\n".join([f"Verdict: {verdict.verdict}. {opening(verdict)}", *details(verdict)])


def opening(verdict: Verdict) -> str:
    ours, theirs = verdict.policy.name, verdict.against.name
    return {
        "better": f"{ours[0].upper()}{ours[1:]} is better than {theirs}.",
        "worse": f"{ours[0].upper()}{ours[1:]} is worse than {theirs}.",
        "inconclusive": f"This log cannot tell whether {ours} beats {theirs}.",
        "not_identifiable": f"No amount of data like this can compare {ours} with {theirs}.",
    }[verdict.verdict]


def details(verdict: Verdict) -> Iterator[str]:
    if lift := verdict.lift:
        span = f"a customer over {verdict.horizon} decisions"
        rows = (
            f"{counted(verdict.decisions, 'decision')} of {counted(verdict.customers, 'customer')}"
        )
        yield (
            f"The lift in profit is {amount(lift.estimate, '+')} "
            f"{span if verdict.horizon > 1 else 'a decision'} (95% interval "
            f"{amount(lift.low, '+')} to {amount(lift.high, '+')}), where "
            f"{verdict.against.name} earns {amount(verdict.against.value)}."
            + ("" if verdict.headline == SIMULATED else f" It rests on {rows}.")
        )
    for side in (verdict.policy, verdict.against):
        if side.unsupported_share > MOST_UNSUPPORTED and not lift:
            which = f" ({listed(side.unsupported_actions, 5)})" if side.unsupported_actions else ""
            yield (
                f"In about {side.unsupported_share:.0%} of its states, the log never tries what "
                f"{side.name} would do{which}."
            )
    if cure := verdict.randomisation:
        yield (
            f"To cure that, draw the action at random for {cure['epsilon']:.0%} of decisions, and "
            f"log its chance. About {cure['customers']:,} customers would then give the lift to "
            f"within {amount(cure['margin'])}; at twice that share, half as many."
        )
    if pilot := verdict.pilot:
        yield (
            f"A live pilot would settle it: with about {pilot['customers_an_arm']:,} customers on "
            f"each policy, a lift of {amount(pilot['lift'])} would show four times in five."
        )
    if verdict.propensities == "estimated":
        yield (
            "Propensities are estimates from the features. If past actions were chosen on anything "
            "else, the lift is biased, and its interval does not allow for that."
        )
    yield from verdict.notes
