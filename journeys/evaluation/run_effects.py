"""An action with a duration is one decision, so its effect covers all the time that it runs."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from journeys.errors import listed
from journeys.evaluation.excursions import Outcomes, outcomes_of
from journeys.evaluation.sample import Sample
from journeys.evaluation.state_basis import StateBasis

_FEW_RUNS = 0.1  # no more than this share may outlast the decisions that are summed
_AFFORDABLE = 20.0  # times the variance, for weighting later decisions to the default
_MOST_UNSUPPORTED = 0.02  # of rows, in which the default is never tried


def outcomes_by_action(
    outcomes: Outcomes, actions: Iterable[int]
) -> tuple[dict[int, Outcomes], list[str]]:
    """The given ones; or, for an action that runs on past a decision, longer ones. And notes.

    If it blocks all others, the default is followed by the default for as long. Otherwise the
    offers that the log sent in the meantime would count against it.
    """
    sample, found, told = outcomes.sample, dict.fromkeys(actions, outcomes), defaultdict(list)
    config, made, basis = sample.config, {(outcomes.horizon, 0): outcomes}, None
    for action in found:
        name = list(config.actions)[action]
        if name not in config.blocked or (span := _span(sample, action)) == 1:
            continue
        is_alone = len(set(config.blocked[name])) == len(config.actions) - 1
        quiet = (span - 1) * (is_alone and _can_weight(sample, span - 1))
        if (key := (max(span, outcomes.horizon), quiet)) not in made:
            basis = basis or StateBasis(sample, None)
            made[key] = outcomes_of(sample, basis, key[0], outcomes.discounted, quiet)
        found[action] = made[key]
        others = "the default" if quiet else "what the log sent them"
        net = ", and is net of the sends that it blocks" * bool(config.blocked[name] and not quiet)
        told[
            f"The figure covers all {span} decisions of the run{net}. The customers who are "
            f"compared with it got {others} meanwhile."
        ].append(name)
    return found, [f"{listed(names)}: {text}" for text, names in told.items()]


def _span(sample: Sample, action: int) -> int:
    """How many decisions it runs for, its own included."""
    name, running = list(sample.config.actions)[action], sample.config.running.items()
    feature = next(feature for feature, each in running if name in each.of)
    names = [code.name for code in sample.encoder.codes]
    if feature not in names:  # the model is older than the action
        return 1
    left, followed = sample.decisions.values[:, names.index(feature)], sample.paths.followed
    rows, shares = np.flatnonzero(sample.decisions.action == action), list[float]()
    while len(rows := rows[followed[rows]] + 1):
        goes_on = (left[rows] > 0) & ((left[rows] < left[rows - 1]) | (not shares))
        shares.append(goes_on.mean())
        rows = rows[goes_on]
    return 1 + int((np.cumprod(shares) > _FEW_RUNS).sum())


def _can_weight(sample: Sample, decisions: int) -> bool:
    default, free = sample.config.default_index, sample.allowed.sum(1) > 1
    weight = (sample.decisions.action[free] == default) / sample.propensity[free]
    is_tried = sample.possible[free, default].mean() >= 1 - _MOST_UNSUPPORTED
    return bool(is_tried and decisions * np.log(np.mean(weight**2)) <= np.log(_AFFORDABLE))
