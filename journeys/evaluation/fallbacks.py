"""Where the whole journey cannot be judged, what can. No outcome has a say in which is given."""

from dataclasses import replace

import numpy as np

from journeys.evaluation.excursions import Arm, default_horizon, outcomes_of
from journeys.evaluation.policies import LOG, TargetPolicy
from journeys.evaluation.sample import Sample
from journeys.evaluation.state_basis import StateBasis
from journeys.evaluation.valuation import value_policies
from journeys.evaluation.verdict import Verdict, affordable_horizon, compare
from journeys.model.estimate import Estimator


def judge(
    ours: TargetPolicy, theirs: TargetPolicy, sample: Sample, guide: Estimator | None
) -> Verdict:
    first, second = value_policies([ours, theirs], sample, guide)
    return with_fallbacks(compare(first, second, sample), ours, theirs, sample, guide)


def with_fallbacks(
    verdict: Verdict,
    ours: TargetPolicy,
    theirs: TargetPolicy,
    sample: Sample,
    guide: Estimator | None,
) -> Verdict:
    is_open = verdict.verdict in ("inconclusive", "not_identifiable") and verdict.withheld != "copy"
    if not (is_open and verdict.randomised) or ours.is_like(theirs):
        return verdict
    if sample.horizon > 1 or not verdict.lift:
        verdict = replace(verdict, one_decision=_one_decision(ours, theirs, sample))
    if (horizon := affordable_horizon(ours, theirs, sample)) < sample.horizon:
        kept = sample.paths.step < horizon
        start = sample.take(kept)
        first, second = value_policies([ours.take(kept), theirs.take(kept)], start, guide)
        if lift := compare(first, second, start).lift:
            verdict = replace(verdict, shorter={"horizon": horizon, **lift._asdict()})
    return verdict


def _one_decision(
    ours: TargetPolicy, theirs: TargetPolicy, sample: Sample
) -> dict[str, float] | None:
    """The gain from making one decision our way and not theirs, where the log tried both."""
    outcomes = outcomes_of(
        sample, StateBasis(sample, None), default_horizon(sample), discounted=True
    )
    among, possible = outcomes.whole.copy(), sample.possible
    for policy in (ours, theirs):
        if policy.action is None:
            among &= (possible | ~sample.allowed).all(1)
        elif policy.name != LOG:
            among &= possible[np.arange(len(sample)), policy.action]
    rows = [np.flatnonzero(among & (policy.ratio != 0)) for policy in (ours, theirs)]
    contrast = outcomes.contrast(
        Arm(rows[0], ours.ratio[rows[0]]), Arm(rows[1], theirs.ratio[rows[1]])
    )
    if not contrast:
        return None
    lift = contrast.interval.widened(np.sqrt(1 + ours.instability + theirs.instability))
    share = float(among.sum() / outcomes.whole.sum())
    return {"horizon": outcomes.horizon, **lift._asdict(), "share": share}
