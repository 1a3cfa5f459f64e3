"""How a model explores under a policy, which depends on what the model knows."""

from typing import NamedTuple, Self

import numpy as np

from journeys.config.policy import Explore
from journeys.errors import InputError
from journeys.model.one_step_models import Boosted
from journeys.model.trained import Model


class Exploration(NamedTuple):
    explore: Explore
    epsilon: float
    no_effect: float = 0.0  # the share of the model's own choices that goes to the default action

    @classmethod
    def of(cls, model: Model, explore: Explore) -> Self:
        if model.network is None and np.isnan(model.table.q).all():  # so all actions tie
            return cls(explore, 1.0)
        learners = [model, model.prior.model] if model.prior and model.prior.weights else [model]
        epsilon = explore.epsilon_after(sum(each.table.visits.sum() for each in learners))
        if explore.method == "adaptive":
            if not samples_posterior(model):
                return cls(Explore(method="epsilon_greedy"), epsilon)
            return cls(explore, epsilon / 2, model.no_effect or 0.0)
        if explore.method in ("ucb", "thompson") and not _has_penalty(model):
            raise InputError(
                f"policy.explore.method: {explore.method} needs a model that knows how unsure it "
                "is, and this one does not. Use epsilon_greedy or softmax."
            )
        return cls(explore, epsilon)


def samples_posterior(model: Model) -> bool:
    """Whether `adaptive` does. That pays only where `learn` reads the outcomes.

    It would also break guardrails: their prices are only just high enough for the model's own
    cautious choice, so a barred action would be drawn about as often as not.
    """
    return model.no_effect is not None and not (model.guard and model.guard.has_bounds)


def _has_penalty(model: Model) -> bool:
    if model.bandit:
        return not isinstance(model.bandit, Boosted)  # its penalty is the same for every customer
    if not (network := model.network):
        return bool(np.nan_to_num(model.table.penalty).any())
    penalties = slice(len(network.supported), None)
    return bool(
        network.weights[-1][:, penalties].any() or (network.biases[-1][penalties] > 0).any()
    )
