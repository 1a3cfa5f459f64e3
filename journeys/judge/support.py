"""Whether the log ever tries what a policy would do."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from journeys.judge.policies import LOG, Policy
from journeys.judge.sample import CERTAIN, LEAST_EVIDENCE, Sample
from journeys.maths.intervals import standard_error, telling_size
from journeys.maths.samples import some_rows

_LIKELY_CERTAIN = 0.99  # estimates never quite reach 1
_EXPECTED_TRIES = 7  # with so many expected, none is no accident


class Support(NamedTuple):
    missing: float  # the share of logged states in which the policy's action had no chance
    actions: list[str]  # what it would do there, commonest first


def support_of(policy: Policy, sample: Sample) -> Support:
    """A log gives only the taken action's chance, so there are three ways to tell."""
    if policy.name == LOG:
        return Support(0.0, [])
    if sample.split_once:  # a policy is followed only as long as it keeps to its first choice
        first, reach = sample.paths.first, sample.paths.product_before(policy.ratio)
        start = support_of(policy.take(first), replace(sample.take(first), split_once=False))
        strays = np.average(~first & (policy.ratio == 0), weights=reach)
        return start._replace(missing=max(start.missing, float(strays)))
    untried = (sample.propensity >= CERTAIN) & ~sample.estimated & (policy.ratio == 0)
    seems = (sample.propensity >= _LIKELY_CERTAIN) & sample.estimated & (policy.ratio == 0)
    # Slight exploration looks the same, but leaves tries that are rare enough to stand for those.
    rare = policy.ratio[(sample.propensity <= 1 - _LIKELY_CERTAIN) & (policy.ratio > 0)]
    if len(rare) < LEAST_EVIDENCE or rare.sum() < 0.7 * seems.sum():
        untried |= seems
    if policy.action is not None:
        untried |= _in_untried_segments(policy.action, sample)
    # Where every choice had a chance, the ratios average 1.
    unseen = telling_size(policy.ratio) or 1 / sample.propensity.min()
    error = np.hypot(standard_error(policy.ratio, sample.customer), 2 * unseen / len(sample))
    leeway = 0.1 if sample.estimated.any() else 0.01  # logged chances are often rounded
    shortfall = 1 - policy.ratio.mean()
    missing = max(untried.mean(), shortfall if shortfall > 4 * error + leeway else 0)
    if policy.action is None:
        return Support(float(missing), [])
    counts, names = np.bincount(policy.action[untried]), list(sample.config.actions)
    order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    return Support(float(missing), [names[position] for position in order])


def _in_untried_segments(action: np.ndarray, sample: Sample) -> np.ndarray:
    """Dates, and segments. These are drawn on some rows, and must hold no try in the others too."""
    logged = sample.decisions.action
    tried, untried = action == logged, np.bincount(logged, minlength=action.max() + 1)[action] == 0
    least_chance = np.quantile(sample.propensity[tried if tried.any() else ...], 0.01)
    on_date = sample.decisions.date * len(sample.config.actions) + action
    never = (np.bincount(on_date, tried) == 0) & (
        np.bincount(on_date) * least_chance >= _EXPECTED_TRIES
    )
    untried |= never[on_date]
    fitted = some_rows(len(sample), min(len(sample) // 2, 10_000))
    if not len(fitted) or (tried | untried).all():
        return untried
    features = np.column_stack([sample.tree_features, action.astype(np.float32)])
    tree = DecisionTreeRegressor(min_samples_leaf=10, max_leaf_nodes=24, random_state=0)
    leaf = tree.fit(features[fitted], tried[fitted]).apply(features)
    others = np.bincount(np.delete(leaf, fitted), minlength=leaf.max() + 1)
    barren = (np.bincount(leaf, tried) == 0) & (others * least_chance >= _EXPECTED_TRIES)
    return untried | barren[leaf]
