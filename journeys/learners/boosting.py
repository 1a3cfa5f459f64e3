"""Fits LightGBM's trees, as many as rows held out can confirm, and hands them over as arrays."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from journeys.errors import InputError
from journeys.model.forest import Forest

try:
    import lightgbm
except OSError as error:  # its wheels leave out the OpenMP runtime
    raise InputError(
        f"LightGBM cannot be loaded ({str(error).splitlines()[0]}). It needs OpenMP: on macOS run "
        "`brew install libomp`, and on Debian `apt install libgomp1`."
    ) from None

_MOST_TREES = 300
_PATIENCE = 15  # trees without improvement before stopping early
_SETTINGS = {
    "learning_rate": 0.1,
    "num_leaves": 12,
    "max_depth": 5,
    "min_data_in_leaf": 30,
    "lambda_l2": 10.0,
    "max_bin": 63,
    "max_cat_to_onehot": 1 << 20,  # one category against the rest, which is all that Forest reads
    "use_missing": False,
    "feature_pre_filter": False,
    "deterministic": True,
    "force_col_wise": True,
    "num_threads": 1,
    "verbosity": -1,
}


class BoostingTask(NamedTuple):
    objective: str  # "binary" or "l2"
    columns: np.ndarray  # [rows, features], all finite
    categories: Sequence[int]  # the columns that hold positions, with -1 for none
    target: np.ndarray
    weight: np.ndarray
    offset: np.ndarray  # what the trees add to


def boost(problem: BoostingTask, held_out: Sequence[np.ndarray]) -> list[Forest]:
    """For each mask, a forest that never saw its rows. All stop where their joint loss is least."""
    usable = [mask.any() and not mask.all() for mask in held_out]
    if not all(usable) or not np.ptp(problem.columns, axis=0).any():
        return [as_forest([]) for _ in held_out]
    settings = _SETTINGS | {"objective": problem.objective}
    if not problem.categories:  # a sample shows where numbers lie, but would miss rare levels
        settings["bin_construct_sample_cnt"] = 10_000
    everything = lightgbm.Dataset(
        problem.columns,
        problem.target,
        weight=problem.weight,
        init_score=problem.offset,
        categorical_feature=list(problem.categories),
        params=settings,
    )
    boosters = []
    for mask in held_out:
        booster = lightgbm.Booster(settings, everything.subset(np.flatnonzero(~mask).tolist()))
        boosters.append(booster.add_valid(everything.subset(np.flatnonzero(mask).tolist()), "out"))
    shares = [problem.weight[mask].sum() for mask in held_out]

    def loss() -> float:
        return np.dot(shares, [booster.eval_valid()[0][2] for booster in boosters])

    best, least = 0, loss()
    for count in range(1, _MOST_TREES + 1):
        for booster in boosters:
            booster.update()
        if (now := loss()) < least:
            best, least = count, now
        elif count >= best + _PATIENCE:
            break
    return [as_forest(each.dump_model(best)["tree_info"] if best else []) for each in boosters]


def as_forest(trees: list[dict[str, Any]]) -> Forest:
    """From the `tree_info` of LightGBM's dump."""
    nodes: list[list[float]] = []

    def add(node: dict[str, Any]) -> Iterator[int]:
        """Yields the depth of each leaf below."""
        at = len(nodes)
        nodes.append([0, 0, 0, at, at, node.get("leaf_value", 0.0)])
        if "leaf_value" in node:
            yield 0
            return
        high = float(node["threshold"])
        low = high - 0.5 if node["decision_type"] == "==" else -np.inf
        nodes[at][:3] = node["split_feature"], low, high
        for place, side in ((3, "right_child"), (4, "left_child")):
            nodes[at][place] = len(nodes)
            yield from (depth + 1 for depth in add(node[side]))

    tops = [(len(nodes), max(add(tree["tree_structure"]))) for tree in trees]
    roots, depth = np.array(tops, np.int64).reshape(-1, 2).T.copy()
    table = np.array(nodes, float).reshape(-1, 6)
    low, high, value = table[:, [1, 2, 5]].T.copy()
    children = table[:, 3:5].astype(np.int64)
    return Forest(roots, table[:, 0].astype(np.int64), low, high, children, value, depth)
