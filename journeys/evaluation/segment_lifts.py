"""A lift for each segment.

Segments are fixed at a journey's start: who is in one later depends on the policy.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from journeys.evaluation.effects import segments_of
from journeys.evaluation.policies import TargetPolicy
from journeys.evaluation.sample import Sample
from journeys.evaluation.valuation import value_policies
from journeys.evaluation.verdict import OF_THE_LOG, Verdict, compare
from journeys.model.estimate import Estimator

MOST_SEGMENTS = 30  # a category's rarer levels are pooled


def lifts_by(
    feature: str,
    ours: TargetPolicy,
    theirs: TargetPolicy,
    sample: Sample,
    guide: Estimator | None,
    overall: Verdict,
) -> list[dict[str, Any]]:
    """Each segment is judged as a log of its own, and proves no more than the whole log can."""
    sample, found = replace(sample, fitted_behaviour=sample.behaviour), []
    segments = list(segments_of(sample.take(sample.paths.first), feature))
    if rare := segments[MOST_SEGMENTS:]:
        segments[MOST_SEGMENTS:] = [("all others", np.any([members for _, members in rare], 0))]
    for name, members in segments:
        kept = members[sample.paths.journey]
        part, verdict = sample.take(kept), overall
        if overall.withheld not in OF_THE_LOG:
            first, second = value_policies([ours.take(kept), theirs.take(kept)], part, guide)
            verdict = compare(first, second, part)
        found.append(
            {
                "segment": name,
                "share": float(members.mean()),
                "customers": part.customers,
                "verdict": verdict.verdict
                if overall.randomised or not verdict.lift
                else "inconclusive",
                "lift": verdict.lift and verdict.lift._asdict(),
                "withheld": verdict.withheld,
            }
        )
    return found
