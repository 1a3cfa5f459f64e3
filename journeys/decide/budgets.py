"""What is left of each budget, and draws that cannot overspend it. Money is counted exactly."""

from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal

import numpy as np

from journeys.config import Config, microseconds
from journeys.decide.ledger import Transaction
from journeys.decide.rules import covered
from journeys.errors import InputError
from journeys.maths.exploration import pick
from journeys.maths.rounding import CERTAIN, draw_together

MAX_KINDS = 64
_SHY = 1 - 1e-15  # so that a rounding error cannot carry a share over its quota


class Budgets:
    """Actions that take the same from every budget are of one *kind*; the last kind is free."""

    def __init__(self, config: Config) -> None:
        self.rules, self._default = config.policy.budgets, config.default_index
        costs = np.array([Decimal(repr(cost)) for cost in config.costs], object)
        self._exact = np.zeros((len(costs), len(self.rules)), object)
        self._covered = []
        for position, rule in enumerate(self.rules):
            mask = covered(rule.actions, config)
            self._exact[mask, position] = costs[mask] if rule.sends is None else 1
            self._covered.append({a for a, on in zip(config.actions, mask, strict=True) if on})
        self.uses = self._exact.astype(float)  # [actions, budgets]
        self.floor = self.uses @ np.array([rule.min_gain for rule in self.rules])  # [actions]
        self.limits = [
            Decimal(repr(rule.spend if rule.sends is None else rule.sends)) for rule in self.rules
        ]
        kinds = sorted({tuple(row) for row in self._exact}, reverse=True)
        if len(kinds) > MAX_KINDS + 1:
            raise InputError(
                f"policy.budgets: the actions draw on them in {len(kinds) - 1} different ways, and "
                f"the limit is {MAX_KINDS}. Round their costs to fewer values."
            )
        self._kinds = np.array(kinds, object)
        self._kind_of = np.array([kinds.index(tuple(row)) for row in self._exact])

    def left(self, ledger: Transaction, at: int) -> np.ndarray:
        """In the fullest window that a decision at this time would fall in. [budgets] of Decimal"""
        periods = [microseconds(rule.per) for rule in self.rules]
        sends = {per: ledger.sends(at, per) for per in set(periods)}
        left = np.empty(len(self.rules), object)
        for position, rule in enumerate(self.rules):
            used: dict[int, Decimal] = defaultdict(Decimal)
            for end, action, cost, number in sends[periods[position]]:
                # A rule with no `actions` also counts those that have since been retired.
                if not rule.actions or action in self._covered[position]:
                    used[end] += number * (cost if rule.sends is None else 1)
            left[position] = max(self.limits[position] - max(used.values(), default=0), Decimal())
        return left

    def affordable(self, left: np.ndarray) -> np.ndarray:
        """[actions]"""
        return (self._exact <= left).all(1)

    def could_run_out(self, allowed: np.ndarray, left: np.ndarray) -> bool:
        """Whether any outcome of independent draws would overspend."""
        dearest = self._exact[allowed.any(0)].max(0, initial=0)
        return bool((dearest * len(allowed) > left).any())

    def draw(
        self, chances: np.ndarray, left: np.ndarray, luck: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The actions, and the chances that they really had.

        These are the given ones, less what would need a part of a send that the budgets lack.
        """
        shares = np.floor(chances * CERTAIN + 1e-4).astype(np.int64)
        totals = np.zeros(len(self._kinds), np.int64)
        np.add.at(totals, self._kind_of, shares.sum(0))
        for kind, quota in enumerate(self._quotas(totals[:-1].tolist(), left)):
            if totals[kind] > quota * CERTAIN:
                columns = self._kind_of == kind
                shares[:, columns] = shares[:, columns] * (quota * CERTAIN / totals[kind] * _SHY)
        shares[:, self._default] += CERTAIN - shares.sum(1)
        by_kind = np.column_stack(
            [shares[:, self._kind_of == k].sum(1) for k in range(len(totals))]
        )
        # In the order of their luck, so that the order of a file's rows changes nothing.
        order = np.argsort(luck)
        rng = np.random.default_rng((luck[order[:4]] * 2**53).astype(np.uint64))
        drawn = np.empty(len(shares), int)
        drawn[order] = draw_together(by_kind[order], rng)
        within = np.where(self._kind_of == drawn[:, None], shares, 0)
        action = np.empty(len(shares), int)
        action[order] = pick(within[order], rng.random(len(shares)))
        return action, shares / CERTAIN

    def _quotas(self, totals: Sequence[int], left: np.ndarray) -> list[int]:
        """Each kind's expected sends, rounded to whole ones that fit.

        Each kind gets one before any gets two, so that every action keeps a chance if it can.
        """
        quotas = [0] * len(totals)
        order = sorted(range(len(totals)), key=lambda kind: -(totals[kind] % CERTAIN))
        rounded_up = [-(-total // CERTAIN) for total in totals]
        rounded_down = [total // CERTAIN for total in totals]
        for aims in ([min(each, 1) for each in rounded_up], rounded_down, rounded_up):
            for kind in order:
                takes = self._kinds[kind]
                fits = min(room // take for room, take in zip(left, takes, strict=True) if take)
                more = max(min(aims[kind] - quotas[kind], int(fits)), 0)
                quotas[kind], left = quotas[kind] + more, left - more * takes
        return quotas
