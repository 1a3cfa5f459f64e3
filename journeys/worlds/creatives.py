"""A sequence of web creatives: build interest and trust before asking for the sale."""

from typing import ClassVar

import numpy as np

from journeys.config import Action
from journeys.worlds.solvable import Possibility, SolvableWorld
from journeys.worlds.world import Customers, logistic, mostly

HOUSE, FILM, DEMO, TESTIMONIAL, CHECKOUT, COUPON = range(6)
BROWSER, RESEARCHER, BARGAIN_HUNTER = range(3)


class Creatives(SolvableWorld):
    """Asking sells most today, and annoys a visitor who is not ready into leaving."""

    numbers: ClassVar = {
        "interest": (0, 4),
        "trust": (0, 3),
        "annoyance": (0, 2),
        "past_orders": (0, 5),
    }
    categories: ClassVar = {
        "visitor": ("browser", "researcher", "bargain_hunter"),
        "screen": ("phone", "laptop"),
    }
    actions: ClassVar = {
        "house_banner": Action(),
        "brand_film": Action(cost=0.3),
        "product_demo": Action(cost=0.2),
        "testimonial": Action(cost=0.1),
        "checkout_prompt": Action(cost=0.05),
        "coupon": Action(cost=0.05),
    }
    discount = 0.95
    steps = 15

    def start(self, count: int, rng: np.random.Generator) -> Customers:
        past_orders = np.minimum(rng.poisson(1.2, count), 5)
        return {
            "interest": rng.binomial(2, 0.3, count),
            "trust": rng.binomial(1, 0.1 + 0.15 * past_orders),
            "annoyance": np.zeros(count, int),
            "past_orders": past_orders,
            "visitor": rng.choice(3, count, p=[0.45, 0.3, 0.25]),
            "screen": rng.choice(2, count, p=[0.6, 0.4]),
        }

    def outcomes(self, customers: Customers, action: np.ndarray) -> list[Possibility]:
        interest, trust, annoyance = (customers[k] for k in ("interest", "trust", "annoyance"))
        visitor, on_laptop = customers["visitor"], customers["screen"]
        asked, coupon = action >= CHECKOUT, action == COUPON
        readiness = 0.7 * interest + np.where(visitor == RESEARCHER, 1.0, 0.5) * trust
        tempted = coupon * np.where(visitor == BARGAIN_HUNTER, 1.6, 0.2)
        buys = logistic(-6.2 + readiness + 2.0 * asked + tempted - 0.4 * annoyance)
        order = (40 + 4.0 * customers["past_orders"]) * (1 - 0.2 * coupon)
        leaves = (1 - buys) * (0.06 + 0.1 * annoyance)
        stays = 1 - buys - leaves
        warms = np.select(
            [action == FILM, action == DEMO],
            [np.where(visitor == BROWSER, 0.7, 0.25), 0.2 + 0.45 * on_laptop],
            0.05,
        )
        reassured = (action == TESTIMONIAL) * np.where(interest > 0, 0.6, 0.2)
        mood = {"annoyance": np.clip(annoyance + asked - (action == HOUSE), 0, 2)}
        return [
            Possibility(buys, order, None),
            Possibility(leaves, 0.0, None),
            Possibility(stays * warms, 0.0, mood | {"interest": np.minimum(interest + 1, 4)}),
            Possibility(stays * reassured, 0.0, mood | {"trust": np.minimum(trust + 1, 3)}),
            Possibility(stays * (1 - warms - reassured), 0.0, mood),
        ]

    def usual(self, customers: Customers) -> np.ndarray:
        rule = np.where(customers["interest"] >= 2, CHECKOUT, FILM)
        return mostly(rule, len(self.actions), 0.35)
