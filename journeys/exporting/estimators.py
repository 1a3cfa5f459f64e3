"""Each learner's `estimate`, as nodes. They compute in doubles, as it does."""

from typing import NamedTuple

import numpy as np

from journeys.exporting.graph import ML, Tensor, joined
from journeys.exporting.input_columns import InputColumns
from journeys.model.estimate import Estimator
from journeys.model.forest import Forest
from journeys.model.network import Network
from journeys.model.one_step_models import Arms, Boosted, Linear
from journeys.model.pooled import Pooled
from journeys.model.q_table import TIED, OptionEffects, States, Table, WithTableOptions


class Estimated(NamedTuple):
    q: Tensor  # [N, K]; NaN where nothing supports a value
    penalty: Tensor


def estimated(estimator: Estimator, columns: InputColumns) -> Estimated:
    match estimator:
        case Network():
            return _network(estimator, columns)
        case Table(states, q, penalty, _, options):
            state = _state(states, columns)
            own = Estimated(*(columns.graph.constant(each).take(state) for each in (q, penalty)))
            return _with_options(own, options, state) if options else own
        case WithTableOptions(learner, states, options):
            return _with_options(estimated(learner, columns), options, _state(states, columns))
        case Pooled():
            return _pooled(estimator, columns)
        case Arms(q, penalty):
            return Estimated(columns.ones * q, columns.ones * penalty)
        case Linear():
            return _linear(estimator, columns)
        case Boosted(arms, forest, codes):
            own = estimated(arms, columns)
            if not len(forest.roots):
                return own
            return own._replace(q=own.q + _trees(forest, codes, columns))
    raise NotImplementedError(type(estimator).__name__)


def at_least_zero(values: Tensor) -> Tensor:
    """NaN is 0 too."""
    return values.where(values > 0, 0)


def _network(network: Network, columns: InputColumns) -> Estimated:
    def times(state: Tensor, layer: np.ndarray) -> Tensor:
        return state @ columns.graph.constant(layer.T, np.float32).cast(float)

    state, (*hidden, last) = columns.encoded(network.read_inputs), network.folded
    for layer in hidden:
        half = times(state, layer)
        state = half + half * half.op("Tanh")
    outputs = times(state, last).cast(np.float32).cast(float)
    q, penalty = (outputs.columns(each) for each in np.arange(len(last)).reshape(2, -1))
    return Estimated(q + np.where(network.supported, 0, np.nan), at_least_zero(penalty))


def _state(states: States, columns: InputColumns) -> Tensor:
    order = np.argsort(states.inputs)
    pull = np.vstack([-2 * states.centres.T[order], (states.centres**2).sum(1)])
    distance = columns.encoded(states.inputs[order]) @ pull
    is_nearest = distance <= distance.reduced("Min", 1, keep=True) + TIED
    return is_nearest.cast(np.float32).argmax(1)


def _with_options(actions: Estimated, options: OptionEffects, state: Tensor) -> Estimated:
    return Estimated._make(
        joined([own, own.columns(options.owner) + state.graph.constant(more).take(state)])
        for own, more in zip(actions, (options.gain, options.penalty), strict=True)
    )


def _pooled(pooled: Pooled, columns: InputColumns) -> Estimated:
    own = estimated(pooled.own, columns)
    prior = estimated(pooled.prior, columns.with_encoder(pooled.narrowing.narrow))
    before = prior.q.columns(pooled.columns) + np.where(pooled.columns < 0, np.nan, pooled.saved)
    in_both, is_lacking = ~(own.q - before).is_nan(), own.q.is_nan()
    gap, anchor = (own.q - before).where(in_both, 0), in_both.cast(float) * pooled.anchor
    anchor = anchor / (anchor.sum(1, keep=True) + 1e-300)
    level = (anchor * gap).sum(1, keep=True)
    gap = gap.where(in_both, gap.where(in_both, level).columns(pooled.owner))
    q = (before + gap).where(is_lacking, own.q) - (gap - level) * pooled.share
    share = (columns.ones * pooled.share).where(in_both, is_lacking.cast(float))
    first = at_least_zero(own.penalty) * (share * -1 + 1)
    second = at_least_zero(prior.penalty.columns(pooled.columns)) * share
    penalty = (first * first + second * second).op("Sqrt")
    return Estimated(q - level * (anchor @ pooled.share[:, None]), penalty)


def _linear(linear: Linear, columns: InputColumns) -> Estimated:
    x = columns.all_encoded().columns(np.arange(linear.mean.shape[1]) - 1)  # the 1 comes first
    variances = [((x @ each) * x).sum(1, keep=True) for each in linear.covariance]
    return Estimated(x @ linear.mean.T, at_least_zero(joined(variances)).op("Sqrt"))


def _trees(forest: Forest, codes: np.ndarray, columns: InputColumns) -> Tensor:
    """One ensemble, on a row for each customer and action. [N, A]"""
    nodes = np.arange(len(forest.value))
    splits = forest.children[:, 0] != nodes
    # ONNX's nodes have one threshold. So a test with two is made before, as a column of its own.
    is_two_sided = splits & np.isfinite(forest.low)
    ends = np.where(is_two_sided, [forest.low, forest.high], np.nan)
    tests = np.column_stack([np.where(splits, forest.feature, 0), *np.nan_to_num(ends)])
    tests, test = np.unique(np.column_stack([tests, is_two_sided]), axis=0, return_inverse=True)
    feature, (low, high, two_sided) = tests[:, 0].astype(int), tests[:, 1:].T
    x = columns.all_encoded().columns(feature - 1).unsqueezed(1)
    x = x * (feature > 0) + np.outer(codes, feature == 0)  # feature 0 is the action
    is_outside = ~((x > low) & (x <= high))
    x = is_outside.cast(float).where(columns.graph.constant(two_sided, bool), x)

    # A float32 is at most the threshold just where it is at most the float32 below that.
    exact = np.where(is_two_sided | ~splits, 0.5, forest.high).clip(-1e38, 1e38)
    threshold = exact.astype(np.float32)
    threshold = np.where(threshold > exact, np.nextafter(threshold, -np.inf), threshold)
    tree = np.searchsorted(forest.roots, nodes, "right") - 1
    own = nodes - forest.roots[tree]
    right, left = np.where(splits, own[forest.children.T], 0)
    lists = {
        "nodes_treeids": tree,
        "nodes_nodeids": own,
        "nodes_featureids": test.ravel(),
        "nodes_modes": np.where(splits, "BRANCH_LEQ", "LEAF"),
        "nodes_values": threshold,
        "nodes_truenodeids": left,
        "nodes_falsenodeids": right,
        "target_treeids": tree[~splits],
        "target_nodeids": own[~splits],
        "target_ids": 0 * own[~splits],
        "target_weights": forest.value[~splits],
    }
    keys = {name: each.tolist() for name, each in lists.items()}
    rows = x.cast(np.float32).reshaped(-1, len(tests))
    sums = rows.op("TreeEnsembleRegressor", domain=ML, n_targets=1, **keys)
    return sums.reshaped(-1, len(codes)).cast(float)
