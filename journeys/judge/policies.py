"""The policies that can be judged, as what each would have done in a sample's rows."""

from typing import NamedTuple

import numpy as np

from journeys.config import Config
from journeys.data.encoder import Inputs, blocks
from journeys.judge.sample import Sample
from journeys.model.estimate import Estimator, choose

LOG, RANDOM = "the log's policy", "random"


class Policy(NamedTuple):
    name: str
    ratio: np.ndarray  # its chance of the logged action, over the propensity
    action: np.ndarray | None  # None where it draws at random


def the_logs(sample: Sample) -> Policy:
    return Policy(LOG, np.ones(len(sample)), sample.decisions.action)


def taking(name: str, action: np.ndarray, sample: Sample) -> Policy:
    return Policy(name, (action == sample.decisions.action) / sample.propensity, action)


def choices(
    estimator: Estimator, inputs: Inputs, allowed: np.ndarray, config: Config
) -> np.ndarray:
    return np.concatenate(
        [
            choose(estimator.estimate(inputs[rows]), allowed[rows], config.default_index).action
            for rows in blocks(len(inputs))
        ]
    )


def of_model(estimator: Estimator, sample: Sample, name: str = "the model") -> Policy:
    return taking(name, choices(estimator, sample.inputs, sample.allowed, sample.config), sample)


def always(position: int, sample: Sample) -> Policy:
    """Where the action is not allowed, the default."""
    action = np.where(sample.allowed[:, position], position, sample.config.default_index)
    return taking(f"always {list(sample.config.actions)[position]!r}", action, sample)


def at_random(sample: Sample) -> Policy:
    chance = sample.allowed[np.arange(len(sample)), sample.decisions.action] / sample.allowed.sum(1)
    return Policy("a random action", chance / sample.propensity, None)
