"""Each metric's lift beside the profit's, and whether a policy keeps its guardrails."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from journeys.config.guardrails import Guardrail
from journeys.errors import quoted
from journeys.evaluation.metric_sample import decisions_a_journey, for_metric
from journeys.evaluation.policies import LOG, TargetPolicy, the_logs
from journeys.evaluation.sample import Sample
from journeys.evaluation.valuation import value_policies
from journeys.evaluation.verdict import Verdict, compare
from journeys.maths.intervals import Interval
from journeys.model.estimate import Estimator
from journeys.model.guard import Guard

KEPT, BROKEN = "kept", "broken"
_WITHHELD = {
    "impossible": "its estimate is beyond what the log's values could add up to",
    "forgetful": "the features miss something that has a lasting effect on it",
    "unsupported": "the log never tries what the policy would do",
}


def with_metrics(
    verdict: Verdict,
    ours: TargetPolicy,
    theirs: TargetPolicy,
    sample: Sample,
    guide: Estimator | None,
    usual_rates: Mapping[str, float] | None = None,
) -> Verdict:
    """Whatever withholds the profit's lift withholds the metrics' too.

    A guardrail is judged against the log's policy, whoever `theirs` is, or else against the
    metric's entry in `usual_rates`, which is for one decision.
    """
    config, notes = sample.config, list(verdict.notes)
    lifts: dict[str, Interval | None] = dict.fromkeys(config.data.metrics)
    baselines: dict[str, float | None] = dict.fromkeys(config.data.metrics)
    guardrails = {name: standing(each, None, 0, False) for name, each in config.guardrails.items()}
    for name in config.data.metrics if verdict.lift else ():
        measured = for_metric(sample, name)
        if not measured.decisions.reward.any():
            notes.append(f"{quoted(name)} is 0 in every row, so no lift is given for it.")
            continue
        rivals = [theirs, the_logs(sample)][: 1 + (name in guardrails and theirs.name != LOG)]
        own, *valued = value_policies([ours, *rivals], measured, guide)
        found = [compare(own, each, measured) for each in valued]
        lifts[name], baselines[name] = found[0].lift, found[0].against.value
        if reason := found[0].withheld:
            notes.append(f"The lift in {quoted(name)} is withheld: {_WITHHELD[reason]}.")
        if name in guardrails and (lift := found[-1].lift):
            logs = found[-1].against.value or 0
            rate = (usual_rates or {}).get(name)
            usual = logs if rate is None else rate * decisions_a_journey(sample)
            lift = Interval._make(each + logs - usual for each in lift)
            guardrails[name] = standing(config.guardrails[name], lift, usual, verdict.randomised)
    return replace(
        verdict, metrics=lifts, metric_baselines=baselines, guardrails=guardrails, notes=notes
    )


def with_prices(verdict: Verdict, guard: Guard | None) -> Verdict:
    """With what the model's guardrails cost, as training found it."""
    if not guard:
        return verdict
    guardrails = {
        name: each | {"price_per_unit": guard.prices.get(name)}
        for name, each in verdict.guardrails.items()
    }
    return replace(verdict, guardrails=guardrails, price=guard.given_up)


def standing(
    guardrail: Guardrail, lift: Interval | None, usual: float, is_proof: bool
) -> dict[str, Any]:
    """A guardrail's entry in a verdict, from the lift over a policy that gets `usual`."""
    entry = guardrail.model_dump() | {
        "verdict": "inconclusive",
        "ratio": None,
        "price_per_unit": None,
    }
    if not lift:
        return entry
    total = Interval._make(usual + each for each in lift)
    least = -math.inf if guardrail.min_ratio is None else guardrail.min_ratio * usual
    most = math.inf if guardrail.max_ratio is None else guardrail.max_ratio * usual
    if usual > 0:
        entry["ratio"] = Interval._make(each / usual for each in total)._asdict()
    if is_proof and (total.low > most or total.high < least):
        entry["verdict"] = BROKEN
    elif is_proof and least <= total.low and total.high <= most:
        entry["verdict"] = KEPT
    return entry


def broken(guardrails: Mapping[str, Mapping[str, Any]] | None) -> list[str]:
    """Those of a verdict's guardrails that are surely broken."""
    return [name for name, each in (guardrails or {}).items() if each["verdict"] == BROKEN]
