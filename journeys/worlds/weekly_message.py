"""A weekly message in 720 combinations of channel, discount, send time and subject line."""

from typing import ClassVar

import numpy as np

from journeys.config import Action
from journeys.worlds.world import Customers, Response, World, logistic

EMAIL, PUSH, SMS = range(3)
_DISCOUNTS = np.array([0, 0.05, 0.1, 0.15, 0.2, 0.25])
_INTERESTS = ("home", "fashion", "sport", "garden", "food")
_CRAFT = np.random.default_rng(720).normal(0, 0.1, 10)  # some subject lines are simply better


class WeeklyMessage(World):
    """People differ in the channel and the hour that they read, and in what they care for. A deep
    discount sells now, and teaches them to wait for the next. Texts lose the most customers."""

    numbers: ClassVar = {"age": (18, 85), "income": (10, 300), "habit": (0, 3), "loyalty": (0, 3)}
    categories: ClassVar = {
        "interest": _INTERESTS,
        "has_app": ("no", "yes"),
        "works": ("no", "yes"),
    }
    actions: ClassVar = {
        "none": Action(),
        "message": Action.model_validate({
            "label": "Weekly message",
            "parts": {
                "channel": {
                    "email": {"cost": 0.02},
                    "push": {"cost": 0.01, "eligible": {"has_app": ["yes"]}},
                    "sms": {"cost": 0.25},
                },
                "discount": [f"{each:g}" for each in _DISCOUNTS],
                "hour": ["08:00", "12:00", "17:00", "20:00"],
                "subject": [f"{topic}_{tone}" for topic in _INTERESTS for tone in ("news", "tips")],
            },
        }),
    }  # fmt: skip

    def start(self, count: int, rng: np.random.Generator) -> Customers:
        return {
            "age": rng.integers(18, 86, count),
            "income": rng.lognormal(3.9, 0.5, count).clip(10, 300).round(),
            "habit": rng.choice(4, count, p=[0.6, 0.25, 0.1, 0.05]),
            "loyalty": rng.choice(4, count, p=[0.5, 0.3, 0.15, 0.05]),
            "interest": rng.integers(len(_INTERESTS), size=count),
            "has_app": rng.choice(2, count, p=[0.6, 0.4]),
            "works": rng.choice(2, count, p=[0.35, 0.65]),
        }

    def respond(
        self, customers: Customers, action: np.ndarray, rng: np.random.Generator
    ) -> Response:
        count, sent, means = len(action), action > 0, np.log(customers["income"] / 50)
        channel, hour, subject = (customers[part] for part in ("channel", "hour", "subject"))
        off, habit = sent * _DISCOUNTS[customers["discount"]], customers["habit"]
        read = np.choose(channel + 1, [0, 0.05, 0.35, 0.6 * logistic((customers["age"] - 55) / 6)])
        timely = np.where(customers["works"], hour == 3, hour == 1)
        fits = subject // 2 == customers["interest"]
        pull = read + 0.25 * timely + 0.35 * fits + _CRAFT[subject] + off * (4 - 4 * means)
        base = -3.0 + 0.35 * customers["loyalty"] + 0.3 * means - 0.2 * habit * (off == 0)
        buys = rng.random(count) < logistic(base + sent * pull)
        basket = 70 * np.exp(0.3 * means) * rng.gamma(4, 1 / 4, count)
        after = customers | {
            "habit": np.clip(habit + (buys & (off > 0.12)) - (rng.random(count) < 0.05), 0, 3),
            "loyalty": np.clip(customers["loyalty"] + buys - (rng.random(count) < 0.08), 0, 3),
        }
        left = rng.random(count) < 0.01 + 0.006 * sent + 0.01 * (channel == SMS)
        return Response(after, (buys * basket * (0.45 - off)).round(2), left)
