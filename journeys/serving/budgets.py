"""What is left of each budget. Money is counted exactly."""

from collections import defaultdict
from collections.abc import Mapping
from decimal import Decimal
from fractions import Fraction
from math import gcd, lcm
from typing import Any

import numpy as np

from journeys.config import Config, microseconds
from journeys.config.policy import Budget
from journeys.errors import InputError
from journeys.io.moments import window
from journeys.serving.ledger import Transaction
from journeys.serving.ledger.send_counts import Tally
from journeys.serving.variants import Variants

MAX_KINDS = 64


def amounts_of(action: str, parts: Mapping[str, str], config: Config) -> tuple[float, float]:
    """What a send costs, and what its redemption is expected to."""
    own = config.actions[action]
    costs = [own.cost, *(own.parts[part][value].cost for part, value in parts.items())]
    redemptions = () if action == config.default_action else config.policy.redemptions
    expected = (_exact(r.cost) * _exact(r.rate) for r in redemptions if r.covers(action, parts))
    return float(sum(map(_exact, costs))), float(sum(expected))


class Budgets:
    """Variants that take the same from every budget are of one *kind*.

    Here and in the allocation, an "action" is a variant. Without parts, they are the same.
    """

    def __init__(self, config: Config, variants: Variants) -> None:
        self.rules, self._zone = config.policy.budgets, config.data.time_zone
        amounts = [[*map(_exact, amounts_of(*each, config))] for each in variants.examples]
        costs, redemptions = np.array(amounts, object).T
        self._exact = np.zeros((variants.count, len(self.rules)), object)
        for position, rule in enumerate(self.rules):
            taken = _taken(rule, False, costs) + _taken(rule, True, redemptions)
            self._exact[:, position] = np.where(variants.inside(rule), taken, 0)
        self._values = {
            (p, v) for rule in self.rules for p, some in rule.parts.items() for v in some
        }
        self.uses = self._exact.astype(float)  # [actions, budgets]
        self.floor = self.uses @ np.array([rule.min_gain for rule in self.rules])  # [actions]
        self.limits = [_exact(rule.sends or rule.spend or 0) for rule in self.rules]
        kinds = sorted({tuple(row) for row in self._exact if any(row)})
        if len(kinds) > MAX_KINDS:
            raise InputError(
                f"policy.budgets: the actions draw on them in {len(kinds)} different ways, and the "
                f"limit is {MAX_KINDS}. Round their costs to fewer values."
            )
        self.kinds = [(self._exact == np.array(kind, object)).all(1) for kind in kinds]

    def left(self, ledger: Transaction, at: int) -> np.ndarray:
        """In the fullest window that a decision at this time would fall in. [budgets] of Decimal"""
        periods = [window(microseconds(rule.per), at, self._zone) for rule in self.rules]
        sends = {per: ledger.sends(at, per, self._values) for per in set(periods)}
        left = np.empty(len(self.rules), object)
        for position, rule in enumerate(self.rules):
            used: dict[int, Decimal] = defaultdict(Decimal)
            for end, tally, amount, number in sends[periods[position]]:
                if _counts(rule, tally):
                    used[end] += number * _taken(rule, tally.is_redemption, amount)
            left[position] = max(self.limits[position] - max(used.values(), default=0), Decimal())
        return left

    def affordable(self, left: np.ndarray) -> np.ndarray:
        """[actions]"""
        return np.all(self._exact <= left, axis=1)

    def dearest(self, actions: np.ndarray) -> np.ndarray:
        """The most that one of these takes from each budget. [actions] of bool -> [budgets]"""
        return self._exact[actions].max(0, initial=0)

    def cost_of(self, taken: np.ndarray) -> np.ndarray:
        """Positions of actions -> [budgets]"""
        return np.bincount(taken, minlength=len(self._exact)).astype(object) @ self._exact

    def usable(self, left: np.ndarray) -> np.ndarray:
        """Less what no sends add up to, which would otherwise be spread over the best customers."""
        steps = map(_step, self._exact.T)
        return np.array([_rounded_down(*each) for each in zip(left, steps, strict=True)], object)


def _exact(amount: float) -> Decimal:
    return Decimal(repr(amount))


def _counts(rule: Budget, tally: Tally) -> bool:
    """A rule with no `actions` also counts those that have since been retired."""
    parts = {tally.part: tally.value} if tally.part else {}
    return parts.keys() == rule.parts.keys() and rule.covers(tally.action, parts)


def _taken(rule: Budget, is_redemption: bool, amount: Any) -> Any:
    """From that budget, by a send's cost or by its expected redemption."""
    if rule.sends is not None:
        return int(not is_redemption)
    return amount if rule.only in (None, "redemptions" if is_redemption else "costs") else 0


def _step(amounts: np.ndarray) -> Fraction:
    """The largest amount that divides them all."""
    exact = [Fraction(amount) for amount in set(amounts)]
    return Fraction(gcd(*(a.numerator for a in exact)), lcm(*(a.denominator for a in exact)))


def _rounded_down(amount: Decimal, step: Fraction) -> Decimal:
    whole = Fraction(amount) // step * step if step else Fraction(amount)
    return min(Decimal(whole.numerator) / whole.denominator, amount)
