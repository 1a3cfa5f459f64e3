"""Propensities: the stated ones where the log bears them out, and estimates for the rest."""

from dataclasses import replace

import numpy as np
import pandas as pd

from journeys.config import Config
from journeys.decisions.encoder import Encoder
from journeys.decisions.table import Decisions
from journeys.errors import InputError, quoted
from journeys.learners.behaviour import BehaviourPolicy, fit_behaviour
from journeys.learners.part_weights import with_even_parts
from journeys.maths.intervals import standard_error
from journeys.progress import Progress, silent

_SURE = 4  # standard errors
_ROUNDED = 0.05  # how far off a stated propensity may be, as a share of itself
_CLEARLY_LIKELIER = 0.02  # in log-likelihood a row: a 60/40 split that is stated as 50/50
_FIXED_BELIED = (
    "The actions were not taken with the fixed chances in `data.propensity`, so those are "
    "estimated from the log, date by date."
)


def checked(
    decisions: Decisions, config: Config, encoder: Encoder, source: str, progress: Progress = silent
) -> tuple[Decisions, BehaviourPolicy, list[str]]:
    """The decisions as `borne_out` leaves them, the behaviour policy, and notes."""
    behaviour = fit_behaviour(decisions, encoder, len(config.actions), progress)
    decisions, notes = borne_out(decisions, behaviour, config, source)
    return decisions, behaviour, notes


def borne_out(
    decisions: Decisions, behaviour: BehaviourPolicy, config: Config, source: str
) -> tuple[Decisions, list[str]]:
    """Fixed propensities that the log contradicts give way to estimates, with a note.

    A column that it contradicts is refused: it may hold what the rule knew beyond the features,
    which no estimate could replace.
    """
    decisions = _as_meant(decisions, behaviour)
    if not (reason := _contradiction(decisions, behaviour, list(config.actions))):
        return decisions, []
    if isinstance(config.data.propensity, dict):
        return replace(decisions, propensity=np.full(len(decisions), np.nan)), [_FIXED_BELIED]
    raise InputError(f"{source}, column {quoted(config.data.propensity)}: {reason}")


def _as_meant(decisions: Decisions, behaviour: BehaviourPolicy) -> Decisions:
    """A column may give the probability of an action, or of the action with its parts.

    The action's estimate over the first averages 1. Over the second, it counts the combinations.
    """
    if not (parts := decisions.parts):
        return decisions
    propensity, joint = decisions.propensity.copy(), parts.joint.copy()
    drawn = ~decisions.repeats
    for action in np.unique(decisions.action[~np.isnan(joint) & drawn]):
        rows = (decisions.action == action) & ~np.isnan(joint)
        ratio = (behaviour.propensity / joint)[rows & drawn]
        noise = _SURE * standard_error(ratio, decisions.customer[rows & drawn])
        if ratio.mean() < min(1 + _ROUNDED + noise, 1.5):
            propensity[rows], joint[rows] = joint[rows], np.nan
    return replace(decisions, propensity=propensity, parts=replace(parts, joint=joint))


def with_estimates(decisions: Decisions, behaviour: BehaviourPolicy) -> np.ndarray:
    """The logged propensities, and estimates in place of the unlogged."""
    unlogged = np.isnan(decisions.propensity)
    if not unlogged.any():
        return decisions.propensity
    return np.where(unlogged, behaviour.propensity, decisions.propensity)


def choice_groups(allowed: np.ndarray, most: int) -> np.ndarray:
    """Rows that had the same choice, numbered from the commonest. Those past `most` are one."""
    packed = pd.DataFrame(np.packbits(allowed, axis=1))
    group = pd.factorize(pd.util.hash_pandas_object(packed, index=False))[0]
    by_size = np.argsort(np.argsort(-np.bincount(group), kind="stable"))
    return np.asarray(np.minimum(by_size[group], most))


def _contradiction(decisions: Decisions, behaviour: BehaviourPolicy, names: list[str]) -> str:
    """Why the stated propensities cannot be those of the actions taken, and the cure; or ""."""
    drawn = ~decisions.repeats
    decisions, behaviour = decisions.take(drawn), behaviour.take(drawn)
    action, propensity = decisions.action, decisions.propensity
    if (common := too_common(action, propensity)) is None and decisions.parts:
        common = too_common(action, with_even_parts(decisions))
    if common is not None:
        reason = f"{names[common]!r} was taken more often than its logged propensities allow"
    elif too_high(action, propensity):
        reason = "the logged propensities are too high for a choice among actions"
    elif _is_lopsided(action, propensity):
        reason = "the logged propensities of the two actions do not add up to 1"
    elif _is_outdone(decisions, behaviour):
        reason = (
            "the date, the features and earlier actions foretell the action better than the logged "
            "propensities do. If a feature was recorded after the decision, remove it"
        )
    else:
        return ""
    return (
        f"{reason}. Each row must hold the chance of the action that it took, such as 1 - p where "
        "nothing was sent. Correct the column, or remove `data.propensity`; if actions were drawn "
        "at random, then add `randomised: true`."
    )


def too_common(action: np.ndarray, propensity: np.ndarray) -> int | None:
    """An action's inverse propensities add up to the rows at most, if they are true."""
    weight = np.nan_to_num(1 / propensity)
    excess = np.bincount(action, weight) - (1 + _ROUNDED) * len(action)
    excess -= _SURE * np.sqrt(np.bincount(action, weight * (weight - 1)) + len(action) / 4)
    return int(excess.argmax()) if (excess > 0).any() else None


def too_high(action: np.ndarray, propensity: np.ndarray) -> bool:
    """A propensity below 1 leaves room for a second action, so its inverse averages 2 or more.

    This finds one arm's propensity written on the other arm's rows too.
    """
    weight = 1 / propensity[propensity < 1]
    # An action with a tiny propensity may never have come up, and its large inverse with it.
    if len(np.unique(action)) < 2 or np.isnan(propensity).any() or (1 - 1 / weight).sum() < 100:
        return False
    return bool(weight.mean() < 2 * (1 - _ROUNDED) - _SURE * weight.std() / np.sqrt(len(weight)))


def _is_lopsided(action: np.ndarray, propensity: np.ndarray) -> bool:
    """Between two actions (1 - p)(p - 1/2) averages 0, since p times it is odd about 1/2."""
    terms = (1 - propensity) * (propensity - 0.5)
    if len(np.unique(action)) != 2 or not np.nansum(1 - propensity) >= 100:
        return False
    return bool(abs(terms.mean()) > _ROUNDED / 10 + _SURE * terms.std() / np.sqrt(len(terms)))


def _is_outdone(decisions: Decisions, behaviour: BehaviourPolicy) -> bool:
    """No forecast from what was known beats the true propensities in expected log-likelihood."""
    gain = np.log(behaviour.held_out_propensity / decisions.propensity)
    if not (known := ~np.isnan(gain)).any():
        return False
    # Where only some actions' are logged, a forecast gains by chance if it gives those too much.
    by_chance = np.sqrt(np.isnan(decisions.propensity).mean() / known.sum())
    error = np.hypot(standard_error(gain[known], decisions.customer[known]), by_chance)
    return bool(gain[known].mean() > _CLEARLY_LIKELIER + _SURE * error)


def for_trees(values: np.ndarray) -> np.ndarray:
    """Finite float32 on a log scale, with at least one column."""
    columns = np.zeros((len(values), values.shape[1] + 1), np.float32)
    columns[:, :-1] = values.clip(-1e38, 1e38)
    np.copysign(np.log(np.abs(columns) + 1), columns, out=columns)  # far quicker than `arcsinh`
    columns[np.isnan(columns)] = -1e3
    return columns
