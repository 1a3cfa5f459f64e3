"""Two worlds with a guardrail, and their constrained optimum as a linear programme."""

from typing import ClassVar

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from journeys.config import Action
from journeys.worlds.solvable import Possibility, Solution, SolvableWorld
from journeys.worlds.world import logistic, mostly


class Newsletter(SolvableWorld):
    """Promotions sell most, and now and then make a tired or a new reader unsubscribe."""

    numbers: ClassVar = {"fatigue": (0, 3), "interest": (0, 4), "years": (0, 5)}
    categories: ClassVar = {"segment": ("loyal", "casual", "bargain")}
    actions: ClassVar = {"none": Action(), "news": Action(cost=0.02), "promo": Action(cost=0.05)}
    metrics = ("unsubscribes",)
    guardrails: ClassVar = {"unsubscribes": {"max_ratio": 0.9}}
    discount, steps = 0.9, 12

    def start(self, count, rng):
        return {
            "fatigue": rng.binomial(3, 0.3, count),
            "interest": rng.integers(0, 5, count),
            "years": rng.integers(0, 6, count),
            "segment": rng.choice(3, count, p=[0.3, 0.4, 0.3]),
        }

    def outcomes(self, customers, action):
        fatigue, segment = customers["fatigue"], customers["segment"]
        pull = np.array([[0, 0.7, 0.8], [0, 0.3, 0.6], [0, 0.1, 1.3]])[segment, action]
        buys = logistic(-3.2 + 0.2 * customers["interest"] + pull * (1.3 - 0.1 * fatigue))
        push = np.array([-1.5, 0, 1])[action] + (action > 0) * np.array([-0.5, 0, 0.4])[segment]
        leaves = logistic(-5.2 + push + (action > 0) * (0.25 * fatigue - 0.15 * customers["years"]))
        tired = {"fatigue": np.clip(fatigue + action - 1, 0, 3)}
        return [
            Possibility(leaves, 0.0, None, {"unsubscribes": 1}),
            Possibility((1 - leaves) * buys, 20.0, tired),
            Possibility((1 - leaves) * (1 - buys), 0.0, tired),
        ]


class Grocer(SolvableWorld):
    """Vouchers bring orders at a thin margin, and fill the pantry for the week after."""

    numbers: ClassVar = {"pantry": (0, 2), "loyalty": (0, 4), "household": (1, 4)}
    categories: ClassVar = {"taste": ("value", "foodie")}
    actions: ClassVar = {
        "none": Action(),
        "recipes": Action(cost=0.3),
        "points": Action(cost=0.1),
        "voucher": Action(cost=0.1),
    }
    metrics = ("orders",)
    guardrails: ClassVar = {"orders": {"min_ratio": 1.12}}
    discount, steps = 0.9, 10

    def start(self, count, rng):
        return {
            "pantry": rng.integers(0, 3, count),
            "loyalty": rng.binomial(4, 0.4, count),
            "household": rng.integers(1, 5, count),
            "taste": rng.choice(2, count),
        }

    def outcomes(self, customers, action):
        pantry, loyalty = customers["pantry"], customers["loyalty"]
        pull = np.array([[0, 0.05, 0.35, 1.2], [0, 0.45, 0.25, 0.5]])[customers["taste"], action]
        orders = 0.98 * logistic(-1.2 + 0.35 * loyalty - 0.5 * pantry + pull)
        margin = 6 + 2.0 * customers["household"] - np.array([0, 0, 2.2, 5])[action]
        stocked = {"pantry": np.minimum(pantry + (action == 3), 2)}
        grows = np.array([0.1, 0.1, 0.3, 0.05])[action]
        emptier = {"pantry": np.maximum(pantry - 1, 0)}
        fonder, cooler = ({"loyalty": np.clip(loyalty + each, 0, 4)} for each in (1, -1))
        return [
            Possibility(orders * grows, margin, stocked | fonder, {"orders": 1}),
            Possibility(orders * (1 - grows), margin, stocked, {"orders": 1}),
            Possibility(0.1 * (0.98 - orders), 0.0, emptier | cooler),
            Possibility(0.9 * (0.98 - orders), 0.0, emptier),
            Possibility(np.full(len(action), 0.02), 0.0, None),
        ]

    def usual(self, customers):
        return mostly(np.where(customers["loyalty"] < 3, 3, 0), len(self.actions), 0.5)


class Outfitter(SolvableWorld):
    """Few kinds of customer: every send tires them, and the tired unsubscribe."""

    numbers: ClassVar = {"fatigue": (0, 3), "engagement": (0, 2)}
    categories: ClassVar = {"tier": ("new", "regular", "vip")}
    actions: ClassVar = {
        "none": Action(),
        "email": Action(cost=0.02),
        "push": Action(cost=0.01),
        "sms": Action(cost=0.1),
    }
    metrics = ("unsubscribes",)
    guardrails: ClassVar = {"unsubscribes": {"max_ratio": 1.0}}
    discount, steps = 0.9, 12

    def start(self, count, rng):
        return {
            "fatigue": rng.binomial(3, 0.2, count),
            "engagement": rng.integers(0, 3, count),
            "tier": rng.choice(3, count, p=[0.45, 0.35, 0.2]),
        }

    def outcomes(self, customers, action):
        fatigue, engagement, tier = (customers[key] for key in ("fatigue", "engagement", "tier"))
        pull = np.array([[0, 0.03, 0.07, 0.09], [0, 0.06, 0.04, 0.12], [0, 0.05, 0.02, 0.15]])
        buys = 0.04 + 0.03 * engagement + pull[tier, action] * (1 - 0.15 * fatigue)
        leaves = 0.002 + np.array([0, 0.004, 0.012, 0.02])[action] * (1 + 0.6 * fatigue)
        tired = {"fatigue": np.clip(fatigue + np.where(action > 0, 1, -1), 0, 3)}
        keener, cooler = ({"engagement": np.clip(engagement + each, 0, 2)} for each in (1, -1))
        idle = (1 - leaves) * (1 - buys)
        return [
            Possibility(leaves, 0.0, None, {"unsubscribes": 1}),
            Possibility((1 - leaves) * buys, 20.0 + 5 * tier, tired | keener),
            Possibility(0.15 * idle, 0.0, tired | cooler),
            Possibility(0.85 * idle, 0.0, tired),
        ]

    def usual(self, customers):
        return np.tile([0.5, 0.25, 0.15, 0.1], (len(customers["tier"]), 1))


class Exact:
    """Profit is discounted over a journey of any length. Policies are [states, actions]."""

    def __init__(self, world):
        self.world, solution = world, Solution(world)
        self.states, self.profit = solution.states, solution.profit
        self.moves = [carry / world.discount for carry in solution.carry]
        starts = solution.index(world.start(400_000, np.random.default_rng(0)))
        self.start = np.bincount(starts, minlength=len(self.profit)) / len(starts)
        self.usual = world.usual(self.states)
        branches = [
            world.outcomes(self.states, np.full(len(self.profit), action))
            for action in range(len(world.actions))
        ]
        self.metrics = {
            name: np.column_stack(
                [sum(each.chance * each.metrics.get(name, 0) for each in some) for some in branches]
            )
            for name in world.metrics
        }

    def total(self, policy, outcome, discounted=True):
        """With no discount it is over the world's steps, as a marketer would count it."""
        here, total = self.start, 0.0
        for _ in range(300 if discounted else self.world.steps):
            taken = here[:, None] * policy
            total += (taken * outcome).sum()
            here = sum(each @ move for each, move in zip(taken.T, self.moves, strict=True))
            here = here * (self.world.discount if discounted else 1)
        return total

    def ratio(self, policy, name, discounted):
        ours, usual = (
            self.total(each, self.metrics[name], discounted) for each in (policy, self.usual)
        )
        return ours / usual

    def gain(self, policy):
        return self.total(policy, self.profit) - self.total(self.usual, self.profit)

    def best(self, guardrails):
        """The best policy, which may draw at random, by its discounted visits (Altman, 1999)."""
        same = sparse.eye_array(len(self.start))
        flow = sparse.hstack([same - self.world.discount * move.T for move in self.moves])
        rows, bounds = [0 * self.profit.T.ravel()], [0.0]
        for name, guardrail in guardrails.items():
            for key, ratio in guardrail.items():
                sign = 1 if key == "max_ratio" else -1
                rows.append(sign * self.metrics[name].T.ravel())
                bounds.append(sign * ratio * self.total(self.usual, self.metrics[name]))
        solved = linprog(-self.profit.T.ravel(), rows, bounds, flow, self.start)
        visits = solved.x.reshape(self.profit.T.shape).T.clip(min=1e-300)
        return visits / visits.sum(1, keepdims=True)
