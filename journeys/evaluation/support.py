"""Whether the log ever tries what a policy would do."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from journeys.decisions.encoder import blocks
from journeys.evaluation.policies import LOG, TargetPolicy, taking
from journeys.evaluation.sample import CERTAIN, LEAST_EVIDENCE, Sample
from journeys.learners.propensity import for_trees
from journeys.maths.intervals import standard_error, telling_size
from journeys.maths.samples import some_rows

_LIKELY_CERTAIN = 0.99  # estimates never quite reach 1
_EXPECTED_TRIES = 7  # with so many expected, none is no accident


class Support(NamedTuple):
    missing: float  # the share of logged states in which the policy's action had no support
    actions: list[str]  # what it would do there, commonest first


def support_of(policy: TargetPolicy, sample: Sample) -> Support:
    """A log gives only the taken action's propensity, so there are three ways to tell."""
    if policy.name == LOG:
        return Support(0.0, [])
    if sample.split_once:  # a policy is followed only as long as it keeps to its first choice
        first, ratio = sample.paths.first, policy.ratio
        start = support_of(policy.take(first), replace(sample.take(first), split_once=False))
        if policy.action is not None and not sample.decisions.keeps_parts:
            ratio = taking(policy.name, policy.action, sample).ratio
        strays = np.average(~first & (ratio == 0), weights=sample.paths.product_before(ratio))
        return start._replace(missing=max(start.missing, float(strays)))
    if policy.options is not None and policy.action is not None:
        return _with_parts(policy, policy.action, policy.options, sample)
    followed = policy.probability > 0
    untried = (sample.propensity >= CERTAIN) & ~sample.estimated & ~followed
    seems = (sample.propensity >= _LIKELY_CERTAIN) & sample.estimated & ~followed
    # Slight exploration looks the same, but leaves tries that are rare enough to stand for those.
    rare = policy.ratio[(sample.propensity <= 1 - _LIKELY_CERTAIN) & followed]
    if len(rare) < LEAST_EVIDENCE or rare.sum() < 0.7 * seems.sum():
        untried |= seems
    if policy.action is not None:
        untried |= _in_untried_segments(policy.action, sample)
    missing = max(untried.mean(), _shortfall(policy.ratio, sample))
    if policy.action is None:
        return Support(float(missing), [])
    counts, names = np.bincount(policy.action[untried]), list(sample.config.actions)
    order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    return Support(float(missing), [names[position] for position in order])


def _with_parts(
    policy: TargetPolicy, action: np.ndarray, options: np.ndarray, sample: Sample
) -> Support:
    whole = support_of(taking(policy.name, action, sample), sample)
    untried = sample.catalogue.marked(action, options)
    untried &= ~np.asarray(sample.behaviour.possible_options)
    untried[:, : sample.catalogue.actions] = False
    counts = untried.sum(0)
    order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    missing = max(whole.missing, untried.any(1).mean(), _shortfall(policy.ratio, sample))
    return Support(float(missing), [*whole.actions, *(sample.catalogue.names[at] for at in order)])


def _shortfall(ratio: np.ndarray, sample: Sample) -> float:
    """Where every choice had support, the ratios average 1."""
    unseen = telling_size(ratio) or 1 / sample.propensity.min()
    error = np.hypot(standard_error(ratio, sample.customer), 2 * unseen / len(sample))
    leeway = 0.1 if sample.estimated.any() else 0.01  # logged propensities are often rounded
    shortfall = float(1 - ratio.mean())
    return shortfall if shortfall > 4 * error + leeway else 0


def _in_untried_segments(action: np.ndarray, sample: Sample) -> np.ndarray:
    """Dates, and segments. These are drawn on some rows, and must hold no try in the others too."""
    logged = sample.decisions.action
    tried, untried = (
        action == logged,
        np.bincount(logged, minlength=int(action.max()) + 1)[action] == 0,
    )
    least_propensity = np.quantile(sample.propensity[tried if tried.any() else ...], 0.01)
    on_date = sample.decisions.date * len(sample.config.actions) + action
    never = (np.bincount(on_date, tried) == 0) & (
        np.bincount(on_date) * least_propensity >= _EXPECTED_TRIES
    )
    untried |= never[on_date]
    fitted = some_rows(len(sample), min(len(sample) // 2, 10_000))
    if not len(fitted) or (tried | untried).all():
        return untried

    def features(rows: slice | np.ndarray) -> np.ndarray:
        return np.column_stack([for_trees(sample.decisions.values[rows]), action[rows]])

    tree = DecisionTreeRegressor(min_samples_leaf=10, max_leaf_nodes=24, random_state=0)
    leaves = tree.fit(known := features(fitted), tried[fitted]).apply(known)
    nodes, tries = tree.tree_.node_count, np.flatnonzero(tried)
    barren = np.isin(np.arange(nodes), np.setdiff1d(leaves, leaves[tried[fitted]]))
    for block in blocks(len(tries)):  # a few tries mostly clear every leaf, and spare all the rest
        if barren.any():
            barren[tree.apply(features(tries[block]))] = False
    if not barren.any():
        return untried
    leaf = np.concatenate([tree.apply(features(rows)) for rows in blocks(len(sample))])
    others = np.bincount(np.delete(leaf, fitted), minlength=nodes)
    return untried | (barren & (others * least_propensity >= _EXPECTED_TRIES))[leaf]
