"""A model against every policy that someone will ask about, and what each action adds."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from journeys.evaluation import policies
from journeys.evaluation.budget_curve import SHARES, Curve, budget_curve, usual_unit
from journeys.evaluation.effects import Effects, effects_in
from journeys.evaluation.excursions import default_horizon, outcomes_of
from journeys.evaluation.fallbacks import with_fallbacks
from journeys.evaluation.fold_policies import FoldValues
from journeys.evaluation.metric_lifts import with_metrics, with_prices
from journeys.evaluation.policies import TargetPolicy
from journeys.evaluation.sample import Sample
from journeys.evaluation.state_basis import StateBasis
from journeys.evaluation.valuation import value_policies
from journeys.evaluation.verdict import OF_THE_LOG, Verdict, compare
from journeys.maths.intervals import word_for
from journeys.model.trained import Model
from journeys.progress import Progress, silent
from journeys.reporting.segments import feature_of

MOST_ACTIONS = 50
ONE_STEP = "looking one step ahead"
_EFFECTS_ACTIONS, _EFFECTS_HORIZON = 12, 4
_CURVE_ROWS, _CURVE_PART = 1_000_000, 100  # so many rows, or that part of them if it is more
_QUICK_CELLS, _CELLS_A_ROW = 4_500_000, 40  # a row costs as much as that many more features
_QUICK_SHARES = (0.2, 0.5)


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
    first = with_prices(first, model.guard)
    return Review([replace(first, notes=notes + first.notes), *rest], of_others, is_beaten)


def main_effects(sample: Sample, by: str | None) -> list[Effects]:
    """Of the commonest actions: until the next decision, and over a few if there are."""
    basis, actions = StateBasis(sample, None), _commonest(sample, _EFFECTS_ACTIONS + 1)
    horizons = dict.fromkeys([1, min(default_horizon(sample), _EFFECTS_HORIZON)])
    outcomes = (outcomes_of(sample, basis, horizon) for horizon in horizons)
    bands = []
    for code, column in zip(sample.encoder.codes, sample.decisions.values.T, strict=True):
        if code.name == by:
            feature = feature_of(sample.config, code, column)
            bands = [(feature.words(members), members) for members in feature.bands()]
    return [effects_in(each, actions, by, bands) for each in outcomes if each.whole.any()]


def main_curve(
    model: Model,
    sample: Sample,
    verdict: Verdict,
    values: Callable[[Sample], FoldValues],
    is_quick: bool = False,
) -> Curve | None:
    """A quick one, for training, has fewer points and is from some of a large log's customers.

    It is left out where those are too few to show even the verdict's lift.
    """
    if verdict.withheld in OF_THE_LOG or len(model.config.actions) == 1:
        return None
    rows = _QUICK_CELLS // (len(model.encoder.codes) + _CELLS_A_ROW) if is_quick else _CURVE_ROWS
    some = sample.some_customers(max(rows, len(sample) // _CURVE_PART))
    if is_quick and some is not sample:
        blurred = verdict.lift and verdict.lift.widened(math.sqrt(len(sample) / len(some)))
        if word_for(blurred) == "inconclusive":
            return None
    vars(some)["why_unproven"] = sample.why_unproven  # fewer rows must not prove more
    unit, logs = usual_unit(model.config), policies.the_logs(some)
    shares = _QUICK_SHARES if is_quick else SHARES
    return budget_curve(values(some), logs, some, model.estimator, unit, shares=shares)


def _commonest(sample: Sample, most: int) -> list[int]:
    counts = np.bincount(sample.decisions.action, minlength=len(sample.config.actions))
    return np.sort(np.argsort(-counts, kind="stable")[:most]).tolist()
