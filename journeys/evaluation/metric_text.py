"""A verdict's metrics and guardrails in plain words."""

from collections.abc import Iterator, Mapping
from typing import Any

from journeys.errors import amount, between, quoted
from journeys.evaluation.metric_lifts import broken
from journeys.evaluation.verdict import Verdict

_OPENINGS = {"kept": "holds", "broken": "is broken", "inconclusive": "is not surely kept or broken"}


def about_metrics(verdict: Verdict) -> Iterator[str]:
    span = "a customer, undiscounted" if verdict.horizon > 1 else "a decision"
    for name, lift in verdict.metrics.items():
        if lift:
            yield (
                f"The {'apparent ' * (not verdict.randomised)}lift in {quoted(name)} is "
                f"{amount(lift.estimate, '+')} {span} ({between(lift.low, lift.high)}), where "
                f"{verdict.against.name} gets {amount(verdict.metric_baselines[name])}."
            )
    for name, guardrail in verdict.guardrails.items():
        yield _about_guardrail(name, guardrail)
    subject = "guardrails" if len(verdict.guardrails) > 1 else "guardrail"
    if (price := verdict.price) and any(price.values()):
        yield (
            f"Without the {subject}, profit would change by about "
            f"{amount(price['estimate'], '+')} {'a customer' if verdict.horizon > 1 else span} "
            f"({between(price['low'], price['high'])})."
        )
    elif price and not broken(verdict.guardrails):
        yield f"The most profitable policy needed no change for the {subject}."


def bounds_in_words(guardrail: Mapping[str, Any]) -> str:
    ends = {"at least": guardrail["min_ratio"], "at most": guardrail["max_ratio"]}
    words = (f"{word} {ratio:g}" for word, ratio in ends.items() if ratio is not None)
    return f"{' and '.join(words)} times the usual"


def _about_guardrail(name: str, guardrail: Mapping[str, Any]) -> str:
    words = f"The guardrail on {quoted(name)} ({bounds_in_words(guardrail)}) "
    if ratio := guardrail["ratio"]:
        words += (
            f"{_OPENINGS[guardrail['verdict']]}: the ratio is {ratio['estimate']:z.2f} "
            f"(95% interval {ratio['low']:z.2f} to {ratio['high']:z.2f})."
        )
    else:
        words += f"{_OPENINGS[guardrail['verdict']]}."
    if per_unit := guardrail.get("price_per_unit"):
        aim = "avoid" if per_unit > 0 else "gain"
        words += f" The model gives up at most {amount(abs(per_unit))} of profit to {aim} one."
    return words
