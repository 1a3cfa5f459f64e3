"""Decides a plan's shards together, and writes them to the ledger in short turns.

Others may write between the turns. A shard that they have overtaken is drawn again in its own
turn. Whether that happens never depends on what it had drawn, so its probabilities stay true.
"""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from journeys.io.ids import refuse_respelt
from journeys.io.spill import OnDisk, load, save
from journeys.serving.allocation import allocate
from journeys.serving.decision_maker import Candidates, Programme
from journeys.serving.ledger import Decision, Ledger, Transaction
from journeys.serving.plan_times import refuse_retry, refuse_stray_time
from journeys.serving.probabilities import UnconstrainedPolicy
from journeys.serving.shards import PlanShard

# Those already decided, and what caps leave the rest.
_Past = tuple[dict[str, Decision], np.ndarray]


class ShardCommits:
    """The figures are whole once `written` is exhausted."""

    def __init__(
        self, programme: Programme, ledger: Ledger, shards: OnDisk[PlanShard], moment: int
    ) -> None:
        self._programme, self._ledger, self._shards = programme, ledger, shards
        self._moment, self._budgets = moment, programme.budgets
        self._respelt: dict[str, str] = {}
        self.closed = Counter[str]()  # by kind of rule, the customers whom it took an action from
        self.withdrawn = 0  # repeated decisions of those who have opted out since
        self.listed = np.zeros(len(programme.config.policy.suppress), int)
        with ledger.writing() as transaction:
            refuse_stray_time(moment, transaction)
            self._latest = transaction.latest_anywhere()
            self.left = self._budgets.left(transaction, moment)
        self.is_first = not any(self._latest)
        unconstrained = OnDisk[UnconstrainedPolicy](
            [self._look_up(path) for path in shards.paths], shards.workers
        )
        self._allocation = allocate(unconstrained, self._budgets, self.left)
        self.prices, self.taken, self.repeated = self._allocation.prices, self.left * 0, 0

    def written(self) -> Iterator[tuple[PlanShard, list[Decision]]]:
        """Each shard with its decisions, once they are in the ledger."""
        programme, budgets, moment = self._programme, self._budgets, self._moment
        shares = [budgets.cost_of(drawn.action) for drawn in self._allocation]
        later, needed, disturbed = np.sum(shares, 0), self._allocation.ceiling, False
        for path, drawn, share in zip(self._shards.paths, self._allocation, shares, strict=True):
            shard, (known, capped) = load(path), load(path.with_suffix(".past"))
            entries = programme.entries(_undecided(shard.candidates, known), moment, drawn, capped)
            made, later = entries.decisions, later - share
            with self._ledger.writing() as transaction:
                left = budgets.left(transaction, moment)
                is_stale = (left < needed).any()
                if disturbed := disturbed or transaction.latest_anywhere() != self._latest:
                    known_now, capped_now = self._past(shard.candidates, transaction)
                    is_stale |= known_now != known or not np.array_equal(capped_now, capped)
                    known = known_now
                if is_stale:
                    most = _fair_part(left, share, later)
                    made = programme.decide(shard.candidates, moment, transaction, known, most).new
                elif made:
                    transaction.add(entries)
                if made:
                    transaction.plans.add(moment)
                repeated = programme.repeatable(shard.candidates, known, moment, transaction)
                self._latest = transaction.latest_anywhere()
                self.left = budgets.left(transaction, moment)
            self.taken, needed = self.taken + left - self.left, needed - share
            yield shard, self._with_repeats(shard, made, known, repeated)

    def previewed(self) -> Iterator[tuple[PlanShard, list[Decision]]]:
        """What `written` would give, if nobody else wrote meanwhile. It adds nothing."""
        programme, moment = self._programme, self._moment
        for path, drawn in zip(self._shards.paths, self._allocation, strict=True):
            shard, (known, capped) = load(path), load(path.with_suffix(".past"))
            some = _undecided(shard.candidates, known)
            made = programme.entries(some, moment, drawn, capped).decisions
            with self._ledger.writing() as transaction:
                repeated = programme.repeatable(shard.candidates, known, moment, transaction)
            share = self._budgets.cost_of(drawn.action)
            self.taken, self.left = self.taken + share, self.left - share
            yield shard, self._with_repeats(shard, made, known, repeated)

    def _with_repeats(
        self,
        shard: PlanShard,
        made: list[Decision],
        known: dict[str, Decision],
        repeated: dict[str, Decision],
    ) -> list[Decision]:
        self.repeated += len(known)
        self.withdrawn += sum(repeated[each] != earlier for each, earlier in known.items())
        if not known:
            return made
        fresh = iter(made)
        return [repeated.get(each) or next(fresh) for each in shard.candidates.ids]

    def _look_up(self, path: Path) -> Path:
        """Saves what the ledger says of a shard, and the unconstrained policy that follows."""
        candidates = load(path).candidates
        with self._ledger.writing() as transaction:
            known, capped = self._past(candidates, transaction)
            self._respelt |= transaction.respelt(candidates.customers)
        refuse_respelt(self._respelt)
        save(path.with_suffix(".past"), (known, capped))
        some = _undecided(candidates, known)
        rules, policy = self._programme.rules, self._programme.config.policy
        self.listed += np.array(
            [rules.lists[rule].has(candidates.customers).sum() for rule in policy.suppress], int
        )
        running = "a running offer, " * bool(self._programme.config.blocked)
        for kind, allowed in (
            ("eligibility, consent or suppression", some.eligible & some.consented),
            ("dates or quiet hours", rules.timetable.allowed(some.zones, self._moment)),
            (f"caps, cool-downs, {running}an ending or an erasure", capped),
        ):
            self.closed[kind] += int((~allowed.all(1)).sum())
        unconstrained = self._programme.unconstrained(some, self._moment, self.left, capped)
        return save(path.with_suffix(".unconstrained"), unconstrained)

    def _past(self, candidates: Candidates, transaction: Transaction) -> _Past:
        known = transaction.find(candidates.ids.tolist())
        some, programme, moment = _undecided(candidates, known), self._programme, self._moment
        customers = some.customers.tolist()
        refuse_retry(customers, moment, programme.config, transaction)
        return known, programme.rules.by_history(customers, moment, transaction, some.sent)


def _undecided(candidates: Candidates, known: dict[str, Decision]) -> Candidates:
    if not known:
        return candidates
    return candidates[[row for row, each in enumerate(candidates.ids) if each not in known]]


def _fair_part(left: np.ndarray, share: np.ndarray, later: np.ndarray) -> np.ndarray:
    """What later shards do not need; or if there is too little for all, a part by its share."""
    return np.array(
        [
            max(room - rest, room * own / (own + rest)) if rest else room
            for room, own, rest in zip(left, share, later, strict=True)
        ],
        object,
    )
