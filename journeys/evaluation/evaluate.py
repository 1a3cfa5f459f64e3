"""`journeys evaluate`: a model's policy against another, on a log."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from journeys.errors import InputError, quoted, suggestion
from journeys.evaluation import policies
from journeys.evaluation.fallbacks import judge
from journeys.evaluation.logs import Candidate, LogSource, fair_sample
from journeys.evaluation.metric_lifts import with_metrics
from journeys.evaluation.policies import RANDOM, TargetPolicy
from journeys.evaluation.sample import Sample
from journeys.evaluation.verdict import Verdict
from journeys.io.names import Lookup, text_form


def evaluate(
    folder: Path,
    log: LogSource,
    against: str | Path | None = None,
    policy: str | None = None,
    horizon: int | None = None,
) -> Verdict:
    """`against` and `policy` are each an action or "random"; `against` may also be a model."""
    ours = Candidate.load(folder)
    model, actions = ours.model, list(ours.model.config.actions)
    if policy is not None and not _is_fixed(policy, actions):
        raise InputError(f"--policy: {quoted(policy)} is no action. {suggestion(policy, actions)}")
    rival = None if against is None or _is_fixed(against, actions) else _rival(against, actions)

    with threadpool_limits(1):  # so that sums round the same everywhere
        read = ours.read(log)
        unfair, is_copy = read.unfair & (policy is None), read.is_copy and policy is None
        if rival:
            theirs = rival.read(log, beside=read.config)
            unfair |= np.isin(read.decisions.source_row, theirs.decisions.source_row[theirs.unfair])
            is_copy |= theirs.is_copy
        fair = read._replace(unfair=unfair, is_copy=is_copy)
        sample, notes = fair_sample(fair, model.encoder, horizon)

        judged = _fixed(policy, sample) if policy else ours.policy(read, sample)
        if rival:
            other = rival.policy(theirs, sample, f"the model in {rival.folder}")
        else:
            other = _fixed(str(against), sample) if against else policies.the_logs(sample)
        guide = None if policy else model.estimator
        verdict = with_metrics(judge(judged, other, sample, guide), judged, other, sample, guide)
    return replace(verdict, notes=notes + verdict.notes)


def _is_fixed(name: str | Path, actions: list[str]) -> bool:
    return isinstance(name, str) and (name == RANDOM or Lookup(actions).find(text_form(name)) >= 0)


def _fixed(name: str, sample: Sample) -> TargetPolicy:
    position = Lookup(list(sample.config.actions)).find(text_form(name))
    return policies.at_random(sample) if position < 0 else policies.always(position, sample)


def _rival(name: str | Path, actions: list[str]) -> Candidate:
    if not Path(name).is_dir():
        raise InputError(
            f"--against: {quoted(name, 200)} is neither an action nor a model folder. "
            + suggestion(str(name), [*actions, RANDOM])
        )
    return Candidate.load(Path(name))
