"""What is left of each budget, and draws that cannot overspend it. Money is counted exactly."""

from collections import defaultdict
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
    """Actions that take the same from every budget are of one *kind*."""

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
        kinds = sorted({tuple(row) for row in self._exact if any(row)})
        if len(kinds) > MAX_KINDS:
            raise InputError(
                f"policy.budgets: the actions draw on them in {len(kinds)} different ways, and the "
                f"limit is {MAX_KINDS}. Round their costs to fewer values."
            )
        self._kinds = [(self._exact == np.array(kind, object)).all(1) for kind in kinds]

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
        return np.all(self._exact <= left, axis=1)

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
        pools, quotas = self._allot(shares.sum(0), left)
        for pool, quota in zip(pools, quotas, strict=True):
            if (total := shares[:, pool].sum()) > quota * CERTAIN:
                shares[:, pool] = shares[:, pool] * (quota * CERTAIN / total * _SHY)
        shares[:, self._default] += CERTAIN - shares.sum(1)

        # In the order of their luck, so that the order of a file's rows changes nothing.
        order = np.argsort(luck)
        rng = np.random.default_rng((luck[order[:4]] * 2**53).astype(np.uint64))
        members = np.array([*pools, ~self.uses.any(1)], np.int64)
        drawn = draw_together(shares[order] @ members.T, rng)
        action = np.empty(len(shares), int)
        action[order] = pick(shares[order] * members[drawn], rng.random(len(shares)))
        return action, shares / CERTAIN

    def _allot(self, totals: np.ndarray, left: np.ndarray) -> tuple[list[np.ndarray], list[int]]:
        """Pools of actions, and the whole sends that each may have, at its dearest action's price.

        A pool that would get none joins the one most like it, so that its actions keep a chance.
        """
        pools = self._pools(totals)
        while True:
            takes = [self._exact[pool].max(0) for pool in pools]
            quotas = _quotas([int(totals[pool].sum()) for pool in pools], takes, left)
            if all(quotas) or len(pools) == 1:
                return pools, quotas
            unpaid = quotas.index(0)
            joining, price = pools.pop(unpaid), takes.pop(unpaid)
            gaps = np.abs(np.array(takes) - price).astype(float) / self.uses.max(0)
            nearest = int(gaps.sum(1).argmin())
            pools[nearest] = pools[nearest] | joining

    def _pools(self, totals: np.ndarray) -> list[np.ndarray]:
        """The actions that share a number of sends: those of one kind, or several rare kinds.

        A kind that is expected less than once would otherwise tie up a whole send of its own.
        """
        pools: list[np.ndarray] = []
        for kind in sorted(self._kinds, key=lambda kind: totals[kind].sum()):
            if pools and totals[pools[-1] | kind].sum() <= CERTAIN:
                pools[-1] = pools[-1] | kind
            elif totals[kind].any():
                pools.append(kind)
        return pools


def _quotas(totals: list[int], takes: list[np.ndarray], left: np.ndarray) -> list[int]:
    """Each pool's expected sends, rounded to whole ones that fit.

    Each gets one before any gets two.
    """
    quotas = [0] * len(totals)
    order = sorted(range(len(totals)), key=lambda pool: -(totals[pool] % CERTAIN))
    rounded_down = [total // CERTAIN for total in totals]
    for aims in ([1] * len(totals), rounded_down, [-(-total // CERTAIN) for total in totals]):
        for pool in order:
            fits = min(room // take for room, take in zip(left, takes[pool], strict=True) if take)
            more = max(min(aims[pool] - quotas[pool], int(fits)), 0)
            quotas[pool], left = quotas[pool] + more, left - more * takes[pool]
    return quotas
