"""The timing of e-mails: each day, wait, or send at one of three times."""

from typing import ClassVar

import numpy as np

from journeys.config import Action
from journeys.worlds.world import Customers, Response, World, logistic, mostly

WAIT, MORNING, LUNCH, EVENING = range(4)

# How far each time suits each routine, in log-odds of opening. [routine, action]
_SUITS = np.array([[0, 0.9, -0.2, -0.4], [0, -0.5, 0.8, 0.1], [0, -0.8, -0.2, 1.0]])


class EmailTiming(World):
    """An e-mail always earns more today than waiting; a full inbox ends in unsubscribing."""

    numbers: ClassVar = {
        "days_since_email": (1, 14),
        "inbox_load": (0, 5),
        "open_rate": (0, 1),
        "weekday": (0, 6),
        "tenure_years": (0, 15),
    }
    categories: ClassVar = {"routine": ("early_bird", "office", "night_owl")}
    actions: ClassVar = {
        "wait": Action(),
        "morning": Action(cost=0.01),
        "lunch": Action(cost=0.01),
        "evening": Action(cost=0.01),
    }
    discount = 0.95
    steps = 28

    def start(self, count: int, rng: np.random.Generator) -> Customers:
        return {
            "days_since_email": rng.integers(1, 8, count),
            "inbox_load": rng.uniform(0, 2, count).round(2),
            "open_rate": rng.beta(2, 4, count).round(2),
            "weekday": rng.integers(0, 7, count),
            "tenure_years": rng.uniform(0, 15, count).round(1),
            "routine": rng.integers(0, 3, count),
        }

    def respond(
        self, customers: Customers, action: np.ndarray, rng: np.random.Generator
    ) -> Response:
        count, sent = len(action), action != WAIT
        load, open_rate = customers["inbox_load"], customers["open_rate"]
        sleeps_in = (customers["weekday"] >= 5) & (action == MORNING)
        appeal = _SUITS[customers["routine"], action] - 1.2 * sleeps_in - 0.6 * load
        opened = sent & (rng.random(count) < logistic(-1 + 2.5 * open_rate + appeal))
        bought = rng.random(count) < 0.01 + 0.25 * opened
        unsubscribed = sent & (rng.random(count) < 0.002 + 0.008 * load**2)
        days = np.minimum(customers["days_since_email"] + 1, 14)
        after = customers | {
            "days_since_email": np.where(sent, 1, days),
            "inbox_load": (0.75 * load + sent).round(2),
            "open_rate": (open_rate + 0.1 * sent * (opened - open_rate)).round(2),
            "weekday": (customers["weekday"] + 1) % 7,
        }
        return Response(after, (bought * rng.gamma(6, 3, count)).round(2), unsubscribed)

    def usual(self, customers: Customers) -> np.ndarray:
        rule = np.where(customers["days_since_email"] >= 2, MORNING, WAIT)
        return mostly(rule, len(self.actions), 0.3)
