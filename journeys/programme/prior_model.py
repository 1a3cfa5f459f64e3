"""How much a programme trusts the model that it began with, beside its own decisions."""

from dataclasses import replace

import numpy as np

from journeys.config import Config, microseconds
from journeys.model.trained import Model, PriorModel
from journeys.programme.ledger_table import BEFORE_A_CHANGE, FORGOTTEN

STARTING_POINT = 25_000  # decisions: an unproven history only makes the ledger's up to so many


def with_prior(model: Model, config: Config, since: int) -> tuple[Model, str]:
    """A model from `train` becomes its own prior. Values for another objective are of no use.

    Also gives the words for a prior that is dropped so, since a slip in a config can do it.
    """
    prior = model.prior if model.from_ledger or model.ledger else PriorModel(model, since)
    if not prior:
        return model, ""
    then, now = _objective(prior.model.config), _objective(config)
    if not (changed := [key for key in now if now[key] != then[key]]):
        return replace(model, prior=prior), ""
    if model.is_pooled:  # those were of the pooled values
        model = replace(model, verdict=None, calibration=None)
    said = f"`{changed[0]}` has changed, so the model from `train` is no longer used as a prior."
    return replace(model, prior=None), said


def pooled_with(
    prior: PriorModel, model: Model, own: np.ndarray, at: int, has_changed: bool
) -> Model:
    """`own` is the weight of the model's decisions by action. A prior that has run out is dropped.

    `has_changed` says that customers' response has, since the programme began.
    """
    config, past = model.config, prior.model
    faded = 0.5 ** (max(at - prior.since, 0) / microseconds(config.half_life))
    visits = dict(zip(past.config.actions, past.table.visits.sum(0), strict=True))
    shared = prior.in_ledger or {}  # the model has learned from those itself
    counts = np.array([max(visits.get(a, 0) - shared.get(a, 0), 0) for a in config.actions], float)
    if not _is_randomised(past):
        counts *= np.clip((STARTING_POINT - own.sum()) / max(counts.sum(), 1), 0, 1)
    if faded <= FORGOTTEN or not counts.any():
        return model
    counts *= faded * (BEFORE_A_CHANGE if has_changed else 1)
    weights = dict(zip(config.actions, np.column_stack([own, counts]).tolist(), strict=True))
    bounds = model.bounds and past.bounds and [*model.bounds, *past.bounds]
    return replace(
        model,
        prior=prior._replace(weights=weights),
        bounds=(min(bounds), max(bounds)) if bounds else None,
    )


def has_shown_a_gain(prior: PriorModel | None) -> bool:
    verdict = prior and _is_randomised(prior.model) and prior.model.verdict
    return bool(verdict and verdict["verdict"] == "better")


def _is_randomised(model: Model) -> bool:
    """A simulated world is randomised, but it is not these customers."""
    data = model.config.data
    return data.has_log and (model.verdict or {}).get("randomised", data.is_randomised) is True


def _objective(config: Config) -> dict[str, object]:
    keys = config.model_dump(include={"discount", "discount_per", "guardrails"})
    return keys | {"table.reward": config.table.reward}
