"""A department store with 50 campaigns, each a channel, a discount and a theme."""

from itertools import product
from typing import ClassVar

import numpy as np

from journeys.config import Action
from journeys.worlds.world import Customers, Response, World, logistic, mostly

CHANNELS = {"email": 0.02, "app": 0.03, "text": 0.1, "post": 0.9}  # with the cost of one send
THEMES = ("home", "fashion", "sport", "garden")
DISCOUNTS = (0.0, 0.1, 0.2)
EMAIL, APP, TEXT, POST = range(4)

_CAMPAIGNS = {
    f"{theme}_{channel}_{round(100 * off)}": {
        "channel": channel,
        "discount": str(off),
        "theme": theme,
    }
    for theme, channel, off in product(THEMES, CHANNELS, DISCOUNTS)
} | {"brand_email": {"channel": "email", "discount": "0", "theme": "brand"}}


def _positions(attribute: str, values: tuple[str, ...]) -> np.ndarray:
    """Each action's place among the values; -1 for no action, or for another value."""
    found = [campaign[attribute] for campaign in _CAMPAIGNS.values()]
    return np.array([-1] + [values.index(each) if each in values else -1 for each in found])


_CHANNEL, _THEME = _positions("channel", tuple(CHANNELS)), _positions("theme", THEMES)
_OFF = np.array([0.0] + [float(campaign["discount"]) for campaign in _CAMPAIGNS.values()])
# What no attribute explains: some creatives are simply better made.
_CRAFT = np.append(0, np.random.default_rng(50).normal(0, 0.06, len(_CAMPAIGNS)))


class CampaignLibrary(World):
    """The favourite theme sells most now, but a purchase in another makes a broader, better
    customer. Texts get the most attention, and the most accounts closed."""

    numbers: ClassVar = {
        "departments": (1, 4),
        "income": (10, 300),
        "age": (18, 90),
        "years_a_customer": (0, 30),
        "store_km": (0, 80),
    }
    categories: ClassVar = {
        "favourite": THEMES,
        "has_app": ("no", "yes"),
        "card": ("none", "silver", "gold"),
    }
    actions: ClassVar = {"none": Action()} | {
        name: Action(cost=CHANNELS[campaign["channel"]], attributes=campaign)
        for name, campaign in _CAMPAIGNS.items()
    }
    discount = 0.92
    steps = 12

    def start(self, count: int, rng: np.random.Generator) -> Customers:
        return {
            "departments": rng.choice([1, 2, 3], count, p=[0.7, 0.25, 0.05]),
            "income": rng.lognormal(3.9, 0.5, count).clip(10, 300).round(),
            "age": rng.integers(18, 91, count),
            "years_a_customer": np.minimum(rng.exponential(5, count), 30).round(1),
            "store_km": np.minimum(rng.exponential(12, count), 80).round(1),
            "favourite": rng.choice(4, count, p=[0.3, 0.35, 0.2, 0.15]),
            "has_app": rng.choice(2, count, p=[0.6, 0.4]),
            "card": rng.choice(3, count, p=[0.6, 0.3, 0.1]),
        }

    def respond(
        self, customers: Customers, action: np.ndarray, rng: np.random.Generator
    ) -> Response:
        count, departments = len(action), customers["departments"]
        channel, theme, off = _CHANNEL[action], _THEME[action], _OFF[action]
        means = np.log(customers["income"] / 50)
        older = logistic((customers["age"] - 60) / 6)
        noticed = np.choose(channel + 1, [0, 0.15, 0.5 * customers["has_app"], 0.6, 0.8 * older])
        favourite = theme == customers["favourite"]
        pull = noticed + 0.4 * favourite + off * (3.5 - 3 * means) + _CRAFT[action]
        buys = rng.random(count) < logistic(-3.2 + 0.5 * departments + 0.3 * means + pull)
        basket = 80 * np.exp(0.4 * means) * rng.gamma(4, 1 / 4, count)
        broadens = buys & (theme >= 0) & ~favourite & (rng.random(count) < 0.6)
        narrows = ~buys & (rng.random(count) < 0.03)
        after = customers | {"departments": np.clip(departments + broadens - narrows, 1, 4)}
        left = rng.random(count) < 0.01 + 0.04 * (channel == TEXT)
        return Response(after, (buys * basket * (0.4 - off)).round(2), left)

    def usual(self, customers: Customers) -> np.ndarray:
        """The favourite theme at 10% off, in the app for those who have it and else by e-mail."""
        names = list(self.actions)
        table = [[names.index(f"{theme}_{by}_10") for by in ("email", "app")] for theme in THEMES]
        rule = np.array(table)[customers["favourite"], customers["has_app"]]
        return mostly(rule, len(self.actions), 0.4)
