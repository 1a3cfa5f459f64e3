"""A software subscription, where coaching pays off only weeks after it was booked."""

from typing import ClassVar

import numpy as np

from journeys.config import Action
from journeys.worlds.world import Customers, Response, World, logistic, mostly

NONE, TIPS, COACHING, ADD_ON, CHECK_IN = range(5)
WEEKS_TO_BOOK = 4


class Onboarding(World):
    """Coaching costs now, happens four weeks later, and keeps skilled accounts for longer still.
    An add-on earns at once, and drives away those who cannot yet use what they have."""

    numbers: ClassVar = {
        "skill": (0, 100),
        "weeks_to_session": (0, WEEKS_TO_BOOK),
        "seats": (1, 50),
        "company_years": (0, 60),
        "survey_score": (0, 10),
        "emails_opened": (0, 1),
    }
    categories: ClassVar = {
        "team": ("technical", "sales", "office"),
        "country": ("uk", "us", "de", "fr", "other"),
    }
    actions: ClassVar = {
        "none": Action(),
        "tips": Action(cost=0.05),
        "coaching": Action(cost=4.0),
        "add_on": Action(cost=0.05),
        "check_in": Action(cost=1.5),
    }
    discount = 0.96
    steps = 18

    def start(self, count: int, rng: np.random.Generator) -> Customers:
        return {
            "skill": (100 * rng.beta(2, 4, count)).round(1),
            "weeks_to_session": np.zeros(count, int),
            "seats": np.ceil(rng.lognormal(1.2, 0.8, count)).clip(1, 50),
            "company_years": np.minimum(rng.exponential(10, count), 60).round(),
            "survey_score": rng.binomial(10, 0.7, count),
            "emails_opened": rng.beta(2, 2, count).round(2),
            "team": rng.choice(3, count),
            "country": rng.choice(5, count),
        }

    def respond(
        self, customers: Customers, action: np.ndarray, rng: np.random.Generator
    ) -> Response:
        count, skill, seats = len(action), customers["skill"], customers["seats"]
        wait, technical = customers["weeks_to_session"], customers["team"] == 0
        books = (action == COACHING) & (wait == 0) & (rng.random(count) < 0.6 - 0.35 * technical)
        reads = (action == TIPS) * customers["emails_opened"] * (0.5 + 2.5 * technical)
        learned = (0.35 * (wait == 1) + reads / 100) * (100 - skill) - 0.02 * skill
        takes = (action == ADD_ON) & (rng.random(count) < logistic(-2.6 + skill / 50))
        # The week's bill follows usage, so it is noisy and never zero.
        bill = seats**0.8 * (1.5 + skill / 200 + 6 * takes) * rng.gamma(3, 1 / 3, count)
        pushed = (action == ADD_ON) * 1.2 * logistic((55 - skill) / 8)
        risk = logistic(-2.2 - skill / 30 + pushed - 0.6 * (action == CHECK_IN))
        after = customers | {
            "skill": (skill + learned + rng.normal(0, 2.5, count)).clip(0, 100).round(1),
            "weeks_to_session": np.where(books, WEEKS_TO_BOOK, np.maximum(wait - 1, 0)),
        }
        return Response(after, np.maximum(bill, 0.01).round(2), rng.random(count) < risk)

    def usual(self, customers: Customers) -> np.ndarray:
        skill = customers["skill"]
        rule = np.select([skill < 20, skill < 50], [CHECK_IN, TIPS], ADD_ON)
        return mostly(rule, len(self.actions), 0.3)
