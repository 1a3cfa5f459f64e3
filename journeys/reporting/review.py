"""A model against every policy that someone will ask about, and what each action adds."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from journeys.evaluation import policies
from journeys.evaluation.effects import Effects, effects_in
from journeys.evaluation.excursions import default_horizon, outcomes_of
from journeys.evaluation.fallbacks import with_fallbacks
from journeys.evaluation.metric_lifts import with_metrics
from journeys.evaluation.policies import TargetPolicy
from journeys.evaluation.sample import Sample
from journeys.evaluation.state_basis import StateBasis
from journeys.evaluation.valuation import value_policies
from journeys.evaluation.verdict import Verdict, compare
from journeys.model.folder import Model
from journeys.progress import Progress, silent

MOST_ACTIONS = 50
ONE_STEP = "looking one step ahead"
_EFFECTS_ACTIONS, _EFFECTS_HORIZON = 12, 4


class Review(NamedTuple):
    verdicts: list[Verdict]  # against the log's policy, one step ahead, and single actions
    others: list[Verdict]  # of the other models, against the log's policy
    is_beaten: bool  # surely, by one of the other models


def review(
    model: Model,
    judged: Sequence[TargetPolicy],
    one_step: TargetPolicy | None,
    sample: Sample,
    notes: list[str],
    progress: Progress = silent,
) -> Review:
    """The first of the `judged` is the model's."""
    singles = dict.fromkeys([sample.config.default_index, *_commonest(sample, MOST_ACTIONS)])
    rivals = [policies.the_logs(sample), *filter(None, [one_step])]
    rivals += [policies.always(position, sample) for position in singles]
    valued = value_policies([*judged, *rivals], sample, model.estimator, progress)
    ours, *others, logs = islice(valued, len(judged) + 1)
    is_beaten = any(compare(ours, each, sample).verdict == "worse" for each in others)
    first, *of_others = (compare(each, logs, sample) for each in (ours, *others))
    del others, logs  # a valuation holds several numbers for every journey
    rest = list(map(partial(compare, ours, sample=sample), valued))
    del ours
    first = with_fallbacks(first, judged[0], rivals[0], sample, model.estimator)
    first = with_metrics(first, judged[0], rivals[0], sample, model.estimator)
    return Review([replace(first, notes=notes + first.notes), *rest], of_others, is_beaten)


def main_effects(sample: Sample, by: str | None) -> list[Effects]:
    """Of the commonest actions: until the next decision, and over a few if there are."""
    basis, actions = StateBasis(sample, None), _commonest(sample, _EFFECTS_ACTIONS + 1)
    horizons = dict.fromkeys([1, min(default_horizon(sample), _EFFECTS_HORIZON)])
    outcomes = (outcomes_of(sample, basis, horizon) for horizon in horizons)
    return [effects_in(each, actions, by) for each in outcomes if each.whole.any()]


def _commonest(sample: Sample, most: int) -> list[int]:
    counts = np.bincount(sample.decisions.action, minlength=len(sample.config.actions))
    return np.sort(np.argsort(-counts, kind="stable")[:most]).tolist()
