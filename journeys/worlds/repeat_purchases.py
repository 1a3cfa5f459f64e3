"""A mail-order shop that knows its customers by recency, frequency and money, all continuous."""

from typing import ClassVar

import numpy as np

from journeys.config import Action
from journeys.worlds.world import Customers, Response, World, logistic, mostly

NONE, REMINDER, CLEARANCE, PREMIUM_RANGE, WIN_BACK = range(5)
DAYS_APART = 14


class RepeatPurchases(World):
    """Baskets anchor on earlier ones: clearance sells now and shrinks them, premium grows them."""

    numbers: ClassVar = {
        "days_since_order": (0, 400),
        "orders_lately": (0, 10),
        "typical_basket": (5, 600),
        "age": (18, 90),
        "returns_share": (0, 1),
        "pages_per_visit": (1, 60),
    }
    categories: ClassVar = {
        "area": ("city", "town", "country"),
        "payment": ("card", "invoice", "wallet", "transfer"),
    }
    actions: ClassVar = {
        "none": Action(),
        "reminder": Action(cost=0.15),
        "clearance": Action(cost=0.15),
        "premium_range": Action(cost=0.5),
        "win_back": Action(cost=1.2),
    }
    discount = 0.93
    steps = 14

    def start(self, count: int, rng: np.random.Generator) -> Customers:
        days = np.minimum(rng.exponential(60, count), 400)
        orders = rng.gamma(2, 0.8, count) * np.exp(-days / 130)
        return {
            "days_since_order": days.round(1),
            "orders_lately": np.minimum(orders, 10).round(3),
            "typical_basket": rng.lognormal(4, 0.45, count).clip(5, 600).round(2),
            "age": rng.integers(18, 91, count),
            "returns_share": rng.beta(1, 6, count).round(2),
            "pages_per_visit": rng.lognormal(1.8, 0.6, count).clip(1, 60).round(1),
            "area": rng.choice(3, count, p=[0.45, 0.35, 0.2]),
            "payment": rng.choice(4, count),
            "keenness": rng.normal(0, 0.3, count),
        }

    def respond(
        self, customers: Customers, action: np.ndarray, rng: np.random.Generator
    ) -> Response:
        count, days = len(action), customers["days_since_order"]
        orders, typical = customers["orders_lately"], customers["typical_basket"]
        lapsed = logistic((days - 90) / 20)
        due = np.exp(-(((days - 40) / 25) ** 2))
        older = logistic((customers["age"] - 50) / 8)
        pull = np.choose(action, [0, 0.6 * due, 0.9, 0.4 * older - 0.3 - lapsed, 1.3 * lapsed])
        appetite = -1.9 + 0.7 * np.log1p(orders) - 0.006 * days + customers["keenness"]
        buys = rng.random(count) < logistic(appetite + pull)
        size = np.array([1, 1, 0.6, 1.35, 0.9])[action] * rng.lognormal(-0.08, 0.4, count)
        basket = 55 * (typical / 55) ** 0.9 * size
        margin = (
            0.3 * basket * (1 - customers["returns_share"]) * (1 + 0.15 * (action == CLEARANCE))
        )
        waited = np.where(buys, DAYS_APART * rng.random(count), days + DAYS_APART)
        after = customers | {
            "days_since_order": np.minimum(waited, 400).round(1),
            "orders_lately": np.minimum(0.9 * orders + buys, 10).round(3),
            "typical_basket": (typical + 0.4 * buys * (basket - typical)).clip(5, 600).round(2),
        }
        left = ~buys & (rng.random(count) < 0.005 + 0.04 * lapsed)
        return Response(after, (buys * margin).round(2), left)

    def usual(self, customers: Customers) -> np.ndarray:
        days = customers["days_since_order"]
        rule = np.select([days < 20, days < 70, days < 150], [NONE, REMINDER, CLEARANCE], WIN_BACK)
        return mostly(rule, len(self.actions), 0.3)
