"""The choice of retail offers, week by week, for a shop whose goods keep."""

from typing import ClassVar

import numpy as np

from journeys.config import Action, Range
from journeys.worlds.world import Customers, Response, World, logistic, mostly

NONE, RECIPES, POINTS, MULTIBUY, WINE = range(5)


class RetailOffers(World):
    """A multibuy fills the pantry and so borrows from later weeks; points build loyalty slowly."""

    numbers: ClassVar = {
        "pantry_weeks": (0, 8),
        "loyalty": (0, 1),
        "household": (1, 6),
        "age": (16, 90),
        "distance_km": (0, 30),
    }
    categories: ClassVar = {"taste": ("value", "foodie", "convenience")}
    actions: ClassVar = {
        "none": Action(),
        "recipes": Action(cost=0.1),
        "double_points": Action(cost=0.1),
        "multibuy": Action(cost=0.1),
        "wine_tasting": Action(cost=1.5, eligible={"age": Range(min=18)}),
    }
    discount = 0.9
    steps = 14

    def start(self, count: int, rng: np.random.Generator) -> Customers:
        return {
            "pantry_weeks": rng.integers(0, 4, count),
            "loyalty": rng.beta(2, 4, count).round(2),
            "household": 1 + rng.binomial(5, 0.3, count),
            "age": rng.integers(16, 91, count),
            "distance_km": np.minimum(rng.exponential(5, count), 30).round(1),
            "taste": rng.choice(3, count, p=[0.45, 0.25, 0.3]),
        }

    def respond(
        self, customers: Customers, action: np.ndarray, rng: np.random.Generator
    ) -> Response:
        count, pantry, loyalty = len(action), customers["pantry_weeks"], customers["loyalty"]
        thrifty, foodie = customers["taste"] == 0, customers["taste"] == 1
        draw_in = np.choose(action, [0, 0.7 * foodie, 0.3, 0.7 + 0.6 * thrifty, 0.2 + 1.2 * foodie])
        habit = -0.6 + 2.5 * loyalty - 0.7 * pantry - 0.06 * customers["distance_km"]
        shops = rng.random(count) < logistic(habit + draw_in)
        margin = (6 + 2.5 * customers["household"]) * np.array([1, 1, 0.85, 1.1, 1])[action]
        bought_weeks = shops * np.where(action == MULTIBUY, 4, 1)
        gained = shops * np.array([0.02, 0.03, 0.2, 0, 0.08])[action] * (1 - loyalty)
        after = customers | {
            "pantry_weeks": np.clip(pantry - 1 + bought_weeks, 0, 8),
            "loyalty": (0.97 * loyalty + gained).round(2),
        }
        left = ~shops & (rng.random(count) < 0.03 * (1 - loyalty))
        return Response(after, (shops * margin * rng.gamma(8, 1 / 8, count)).round(2), left)

    def usual(self, customers: Customers) -> np.ndarray:
        rule = np.where(customers["loyalty"] < 0.3, MULTIBUY, RECIPES)
        return mostly(rule, len(self.actions), 0.3)
