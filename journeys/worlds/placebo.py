"""A world in which marketing does nothing, for checking that nothing is claimed."""

from typing import ClassVar

import numpy as np

from journeys.config import Action
from journeys.worlds.world import Customers, Response, World, logistic, mostly

NONE, MAIL, VOUCHER = range(3)


class Placebo(World):
    """The usual rule mails the best customers, partly by a score that is not a feature. So those
    who got mail bought far more, and mail had no part in it."""

    numbers: ClassVar = {"spend": (0, 5000), "weeks_idle": (0, 8), "age": (18, 90)}
    categories: ClassVar = {"region": ("north", "south", "east", "west")}
    actions: ClassVar = {"none": Action(), "mail": Action(), "voucher": Action()}
    steps = 8

    def start(self, count: int, rng: np.random.Generator) -> Customers:
        return {
            "spend": np.minimum(rng.lognormal(5, 1, count), 5000).round(2),
            "weeks_idle": rng.integers(0, 9, count),
            "age": rng.integers(18, 91, count),
            "region": rng.integers(0, 4, count),
            "score": rng.normal(0, 0.5, count),
        }

    def respond(
        self, customers: Customers, action: np.ndarray, rng: np.random.Generator
    ) -> Response:
        count = len(action)
        buys = rng.random(count) < logistic(-2 + _worth(customers))
        idle = np.where(buys, 0, np.minimum(customers["weeks_idle"] + 1, 8))
        basket = (buys * rng.lognormal(3, 0.7, count)).round(2)
        return Response(customers | {"weeks_idle": idle}, basket, rng.random(count) < 0.02)

    def usual(self, customers: Customers) -> np.ndarray:
        return mostly(np.where(_worth(customers) > 0, MAIL, NONE), len(self.actions), 0.3)


def _worth(customers: Customers) -> np.ndarray:
    rich = np.tanh(np.log(customers["spend"] / 150))
    return rich + customers["score"] - 0.1 * customers["weeks_idle"]
