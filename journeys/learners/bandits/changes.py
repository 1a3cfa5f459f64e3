"""Whether a bandit's world has changed, and when: Bayesian online change-point detection.

Each candidate for the last change predicts the next block of outcomes from those since it, and is
weighted by how well it does. The rate of changes is learned too.
"""

from typing import Self

import numpy as np

from journeys.learners.bandits.arms import Tallies, arm_variances, learned_prior, rarity

_MOST_CANDIDATES, _SPARED = 16, 3  # the newest have had no time to prove themselves
_LEAST_BLOCK, _LEAST_HITS = 25, 2  # outcomes, and enough more to expect so many that are not 0
_PRIOR_CHANGES = 0.1  # expected while the outcomes grow e-fold, before any is seen
_PRIOR_BLOCKS = 2  # how many blocks' worth of no extra noise are assumed
_TAILS = 10  # Student's degrees of freedom, so that one large sale is no change
_SURE = 0.8  # the probability of a change at which the outcomes before it fade
_KEPT_HITS = 12  # what those are then worth, in rewards that are not 0: the order often survives
_STORED = ("starts", "weights", "counts", "read", "jumps")


class Changes:
    """A point in time is the bandit's running sums as they were then: [tallies, arms]."""

    def __init__(self, arms: int) -> None:
        self._starts = np.zeros((1, len(Tallies._fields), arms))  # the candidates, oldest first
        self._weights = np.ones(1)
        self._counts = np.zeros(1)  # the changes expected up to each
        self._read = self._starts[0].copy()  # the end of the last block
        self._jumps = np.zeros(2)  # the sum and the count of squared steps between blocks

    def current(self, sums: np.ndarray) -> Tallies:
        """The outcomes since the last change, and a little of those before it."""
        before = self._starts[np.searchsorted(self._weights.cumsum(), 1 - _SURE)]
        kept = _KEPT_HITS * rarity(Tallies(*sums))
        return Tallies(*(sums - before * (1 - kept / np.maximum(before[0], kept))))

    def observe(self, sums: np.ndarray) -> None:
        """Takes the outcomes since the last block as one, in no order, once there are enough."""
        everything, block = Tallies(*sums), Tallies(*(sums - self._read))
        known, new = self._read[0].sum(), block.size.sum()
        variance = arm_variances(everything)
        if new < _LEAST_BLOCK + _LEAST_HITS * rarity(everything) or not variance.all():
            return
        if known:
            prior = learned_prior(self.current(sums))
            self._measure_noise(block, variance)
            self._add_candidate(known / (known + new))
            self._weigh(block, variance, *prior)
            self._prune()
        self._read = sums.copy()

    def rearrange(self, positions: np.ndarray) -> None:
        """The arms are now those that were at these positions, with -1 for a new one."""
        self._starts, self._read = (
            np.where(positions < 0, 0, part[..., positions]) for part in (self._starts, self._read)
        )

    def tensors(self) -> dict[str, np.ndarray]:
        return {name: np.ascontiguousarray(getattr(self, f"_{name}")) for name in _STORED}

    @classmethod
    def from_tensors(cls, tensors: dict[str, np.ndarray]) -> Self:
        changes = cls(0)
        for name in _STORED:
            setattr(changes, f"_{name}", tensors[name].copy())
        return changes

    def _measure_noise(self, block: Tallies, variance: np.ndarray) -> None:
        """Rates that differ from each block to the next, as weekdays do, are noise."""
        last = Tallies(*(self._read - self._starts[-1]))
        if (both := (block.size > 0) & (last.size > 0)).any():
            step = block.total[both] / block.size[both] - last.total[both] / last.size[both]
            size = 1 / (1 / block.size[both] + 1 / last.size[both])
            self._jumps += np.average(size * step**2 / variance[both], weights=size), 1

    def _add_candidate(self, known_share: float) -> None:
        """A change just before this block, at the rate that each candidate's history suggests."""
        changed = self._weights * (1 - known_share ** (self._counts + _PRIOR_CHANGES))
        self._starts = np.concatenate([self._starts, self._read[None]])
        self._counts = np.append(self._counts, 1 + np.average(self._counts, weights=changed))
        self._weights = np.append(self._weights - changed, changed.sum())

    def _weigh(self, block: Tallies, variance: np.ndarray, centre: float, strength: float) -> None:
        seen = block.size > 0
        since = Tallies(*(self._read - self._starts)[..., seen].swapaxes(0, 1))
        size = since.size + strength
        miss = block.total[seen] / block.size[seen] - (since.total + strength * centre) / size
        noise = max((self._jumps[0] + _PRIOR_BLOCKS) / (self._jumps[1] + _PRIOR_BLOCKS), 1)
        scale = noise * variance[seen] * (1 / size + 1 / block.size[seen])
        loss = ((_TAILS + 1) * np.log1p(miss**2 / scale / _TAILS) + np.log(scale)).sum(1) / 2
        weights = self._weights * np.exp(loss.min() - loss) + 1e-200
        self._weights = weights / weights.sum()

    def _prune(self) -> None:
        """The least likely joins its neighbour. "No change at all" always stays."""
        if len(self._weights) <= _MOST_CANDIDATES:
            return
        gone = 1 + self._weights[1:-_SPARED].argmin()
        heir = gone - 1 if gone > 1 else gone + 1
        pair = [gone, heir]
        self._counts[heir] = np.average(self._counts[pair], weights=self._weights[pair])
        self._weights[heir] += self._weights[gone]
        self._starts = np.delete(self._starts, gone, 0)
        self._weights, self._counts = np.delete(self._weights, gone), np.delete(self._counts, gone)
