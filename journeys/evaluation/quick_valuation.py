"""The value by state of one policy after another, for a search that tries dozens on one sample.

It is the verdict's estimator, less the cross-fitting and the checks for bias.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from journeys.evaluation import marginal
from journeys.evaluation.policies import TargetPolicy, the_logs
from journeys.evaluation.sample import Sample
from journeys.evaluation.state_basis import StateBasis
from journeys.evaluation.valuation import Block, policy_rows
from journeys.maths.intervals import telling_size
from journeys.model.estimate import Estimator

_BLOCK = 4_096  # rows
_KEPT_CELLS = 20_000_000  # of the basis: 160 MB


class QuickValuation:
    def __init__(self, sample: Sample, guide: Estimator | None) -> None:
        self._sample, self._basis = sample, StateBasis(sample, guide)
        starts = np.flatnonzero(sample.paths.first)
        cuts = starts[np.unique(starts // _BLOCK, return_index=True)[1]]
        self._spans, self._kept = list(pairwise([*cuts, len(sample)])), list[Block]()
        room = _KEPT_CELLS // (_BLOCK * len(self._basis.ridge))
        self._kept = [self._block(span) for span in self._spans[:room]]
        first = [block.columns[sample.paths.first[block.rows]].sum(0) for block in self._blocks()]
        self._starts = np.sum(first, 0)
        self._log_sums = self._sums(the_logs(sample))
        nothing = np.zeros((sample.horizon, len(self._basis.ridge)))
        self._log_fit = marginal.fit(self._log_sums, self._starts, self._basis.ridge, nothing)
        self.of_log = self._terms(the_logs(sample), self._log_fit)[0]

    def of(self, policy: TargetPolicy) -> tuple[np.ndarray, float]:
        """A term for each journey, and how far one more rare reward would move their mean."""
        sums, ridge = self._sums(policy), self._basis.ridge
        if policy.pairs is not None:
            sums = marginal.steadied({0: sums}, {0: self._log_sums}, ridge)[0]
        return self._terms(policy, marginal.fit(sums, self._starts, ridge, self._log_fit.values))

    def _block(self, span: tuple[int, int]) -> Block:
        rows = np.arange(*span)
        return Block(0, rows, self._basis[rows])

    def _blocks(self) -> Iterator[Block]:
        yield from self._kept
        yield from map(self._block, self._spans[len(self._kept) :])

    def _sums(self, policy: TargetPolicy) -> marginal.Sums:
        parts = (policy_rows(policy, self._sample.paths, block) for block in self._blocks())
        return marginal.Sums.total(map(marginal.Sums.of, parts))

    def _terms(self, policy: TargetPolicy, fit: marginal.FittedValues) -> tuple[np.ndarray, float]:
        paths, terms, weights = self._sample.paths, [], []
        for block in self._blocks():
            first, taken = paths.first[block.rows], policy.probability[block.rows] != 0
            corrections, weight = fit.corrections(policy_rows(policy, paths, block))
            corrected = np.bincount((np.cumsum(first) - 1)[taken], corrections, first.sum())
            terms.append(block.columns[first] @ fit.values[0] + corrected)
            weights.append(weight)
        whole = np.concatenate(terms)
        return whole, telling_size(np.concatenate(weights)) * self._sample.reward_size / len(whole)
