"""A model against every policy that someone will ask about."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from journeys.judge import policies
from journeys.judge.sample import Sample
from journeys.judge.valuation import value_policies
from journeys.judge.verdict import Verdict, compare
from journeys.model.folder import Model

MOST_ACTIONS = 50


class Review(NamedTuple):
    verdicts: list[Verdict]  # against the log's policy, one step ahead, and single actions
    tables: Verdict  # the table's own, against the log's policy


def review(model: Model, sample: Sample, notes: list[str]) -> Review:
    config = sample.config
    counts = np.bincount(sample.decisions.action, minlength=len(config.actions))
    others = np.sort(np.argsort(-counts, kind="stable")[:MOST_ACTIONS]).tolist()
    singles = dict.fromkeys([config.default_index, *others])
    rivals = [policies.the_logs(sample)]
    if model.one_step:
        rivals.append(policies.of_model(model.one_step, sample, "looking one step ahead"))
    rivals += [policies.always(position, sample) for position in singles]
    estimators = [model.table] if model.estimator is model.table else [model.estimator, model.table]
    judged = [policies.of_model(each, sample) for each in estimators]
    valued = value_policies([*judged, *rivals], sample, model.estimator)
    ours, tables, theirs = valued[0], valued[len(judged) - 1], valued[len(judged) :]
    first, *rest = (compare(ours, each, sample) for each in theirs)
    verdicts = [replace(first, notes=notes + first.notes), *rest]
    return Review(verdicts, compare(tables, theirs[0], sample))
