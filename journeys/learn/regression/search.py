"""Which terms might improve a regression, and which of those earn their price.

Forward selection with backward pruning, as in MARS (Friedman, 1991), by score tests. One pass sums
the residuals by action, parent part and bin; every candidate's score follows from those sums.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse
from scipy.special import gammaln

from journeys.learn.regression.shapes import LINE, RANKED
from journeys.learn.regression.terms import Part, Rows, Term

PRECISION = 2.0  # of the prior on a new coefficient: a handful of rare events proves nothing
_ENTRY_PRICE = 4.0
_ACTION_PRICE = 3.0  # extra: a false effect of an action changes decisions, where others only blur
_MOST_FACTORS = 3
_FEW_ACTIONS, _FEW_INPUTS = 12, 5
_MOST_PARENTS = 24
_SHORTLIST = 30  # parent-and-input pairs whose best terms get an exact test
_CHANGES = 20  # in one round; the quadratic approximation holds only near the present fit
_LONG_SHOTS = 10


class Search:
    """The candidates for one regression."""

    def __init__(self, rows: Rows, attributes: np.ndarray) -> None:
        self._rows = rows
        count = len(attributes)
        single = np.eye(count)[np.diff(rows.starts) > 0]
        self._logged = len(single)
        self._action_prices: dict[tuple[float, ...], float] = {(1.0,) * count: 0.0}
        for family in (attributes.T, single, 1 - single) if len(single) > 1 else ():
            for weights in family:
                self._action_prices.setdefault(tuple(weights.tolist()), 2 * np.log(len(family)))
        self._simple = list(self._action_prices)
        # Among few inputs, pairs are tried even where neither input shows an effect alone.
        self._cells: dict[Part, None] = {
            ((name, shape),): None
            for name, shapes in rows.shapes.items()
            if len(rows.shapes) <= _FEW_INPUTS
            for shape in range(min(2, len(shapes.prices)))
        }
        sizes = [shapes.heights.shape[1] for shapes in rows.shapes.values()]
        self._offsets = np.append(0, np.cumsum(sizes)).astype(np.int32)
        self._members = [self._membership(block) for _, block in rows.blocks()] if sizes else []

    def _membership(self, block: slice) -> sparse.csc_array:
        """[bins of all inputs, rows]: 1 where the row is in the bin."""
        bins = np.stack([bins[block] for bins in self._rows.bins.values()], 1) + self._offsets[:-1]
        starts = np.arange(0, bins.size + 1, bins.shape[1], dtype=np.int32)
        ones = np.ones(bins.size, np.float32)
        return sparse.csc_array((ones, bins.ravel(), starts), (self._offsets[-1], len(bins)))

    def price(self, term: Term) -> float:
        """The chi-squared that a term must bring: more, the more there are like it."""
        shapes = self._rows.shapes
        part = sum(2 * np.log(len(shapes)) + shapes[name].prices[i] for name, i in term.part)
        group = float(self._group_price(np.array(sum(term.actions))))
        who = self._action_prices.get(term.actions, group)
        return float(_ENTRY_PRICE + part + who + _ACTION_PRICE * (min(term.actions) < 1))

    def _group_price(self, size: np.ndarray) -> np.ndarray:
        count, size = self._logged, size.clip(0, self._logged)
        return np.asarray(2 * (gammaln(count + 1) - gammaln(size + 1) - gammaln(count - size + 1)))

    def shortlist(
        self, terms: Sequence[Term], residual: np.ndarray, weight: np.ndarray
    ) -> list[Term]:
        """The terms that look best, each judged as if it overlapped with no other."""
        lesser = [t.part[:i] + t.part[i + 1 :] for t in terms for i in range(len(t.part))]
        parts = dict.fromkeys([(), *(term.part for term in terms), *lesser])
        parents = [part for part in parts | self._cells if len(part) < _MOST_FACTORS]
        parents = parents[:_MOST_PARENTS]
        groups = list(dict.fromkeys(self._simple + [term.actions for term in terms]))
        listed = self._screen(parents, groups, residual, weight) if self._members else []
        # Variants of a present term overlap with it so much that only an exact test can rank them.
        listed += [Term(groups[0], term.part) for term in listed]
        listed += [Term(actions, ()) for actions in groups]
        listed += [variant for term in terms for variant in self._variants(term)]
        used = dict.fromkeys(term.actions for term in terms)
        listed += [Term(actions, part) for part in parts for actions in used][: 5 * _SHORTLIST]
        return [term for term in dict.fromkeys(listed) if term not in terms]

    def _variants(self, term: Term) -> Iterator[Term]:
        """The term with one factor dropped or made plainer, or with one action more or less."""
        for i, (name, _) in enumerate(term.part):
            before, after = term.part[:i], term.part[i + 1 :]
            yield Term(term.actions, before + after)
            for shape in (LINE, RANKED) if self._rows.shapes[name].line else ():
                yield Term(term.actions, tuple(sorted((*before, (name, shape), *after))))
        if len(term.actions) <= _FEW_ACTIONS and set(term.actions) == {0, 1}:
            for i, weight in enumerate(term.actions):
                yield Term((*term.actions[:i], 1 - weight, *term.actions[i + 1 :]), term.part)

    def _screen(
        self,
        parents: list[Part],
        groups: list[tuple[float, ...]],
        residual: np.ndarray,
        weight: np.ndarray,
    ) -> list[Term]:
        """The best few terms for each of the most promising pairs of a parent and an input."""
        slopes, curves = self._histograms(parents, residual, weight)
        loading = np.array(groups, np.float32)
        group_prices = np.array([self.price(Term(group, ())) for group in groups], np.float32)
        names = list(self._rows.shapes)

        def judge(index: int, some: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            """Merit [2, parents, groups, shapes]; slope and curvature [parents, A, shapes]."""
            shapes, bins = self._rows.shapes[names[index]], slice(*self._offsets[index : index + 2])
            slope, curve, heights = slopes[some, :, bins], curves[some, :, bins], shapes.heights.T
            score, spread = slope @ heights, curve @ heights**2
            total, square = loading @ score, loading**2 @ spread + PRECISION
            # Against a free level for the group, a slope shows that the level would hide.
            level = loading**2 @ curve.sum(2, keepdims=True) + PRECISION
            mean = loading**2 @ (curve @ heights) / level
            centred = (total - mean * (loading @ slope.sum(2, keepdims=True))) ** 2
            centred /= np.maximum(square - mean**2 * level, 1e-4 * square)
            prices = group_prices[:, None] + shapes.prices.astype(np.float32)
            return np.stack([total**2 / square, centred]) - prices, score, spread

        first = slice(self._offsets[1])  # any one input's bins add up to all the rows
        listed = [
            Term(self._best_group(slope[:, first].sum(1), curve[:, first].sum(1)), parent)
            for parent, slope, curve in zip(parents, slopes, curves, strict=True)
        ]
        promise = np.array([judge(i, slice(None))[0].max((0, 2, 3)) for i in range(len(names))])
        promise = promise - [self.price(Term(groups[0], parent)) for parent in parents]
        for pair in np.argsort(-promise, axis=None)[:_SHORTLIST]:
            index, p = divmod(int(pair), len(parents))
            merits, score, spread = judge(index, slice(p, p + 1))
            picks = [divmod(int(merit.argmax()), merit.shape[2]) for merit in merits]
            best = [(groups[group], shape) for group, shape in picks]
            best += [(groups[0], int(merit[0, 0].argmax())) for merit in merits]
            shape = picks[0][1]
            best.append((self._best_group(score[0, :, shape], spread[0, :, shape]), shape))
            for who, shape in best:
                part = tuple(sorted((*parents[p], (names[index], shape))))
                listed += [Term(who, part), Term(who, parents[p])]
        return listed

    def _histograms(
        self, parents: list[Part], residual: np.ndarray, weight: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The likelihood's slope and curvature, each [parents, A, bins of all inputs]."""
        rows, count = self._rows, len(parents)
        sums = np.zeros((2 * count, len(rows.starts) - 1, self._offsets[-1]), np.float32)
        for (action, block), member in zip(rows.blocks(), self._members, strict=True):
            heights = rows.heights(parents, block)
            both = [heights * residual[block], heights**2 * weight[block]]
            sums[:, action] += (member @ np.vstack(both, dtype=np.float32).T).T
        return sums[:count], sums[count:]

    def _best_group(self, score: np.ndarray, spread: np.ndarray) -> tuple[float, ...]:
        """The actions that pull together most strongly in one direction."""
        pull = score / np.sqrt(spread + PRECISION)
        order = np.argsort(-pull if pull.max() > -pull.min() else pull)
        merit = score[order].cumsum() ** 2 / (spread[order].cumsum() + PRECISION)
        size = (merit - self._group_price(np.arange(1.0, len(order) + 1))).argmax() + 1
        return tuple((np.argsort(order) < size).astype(float).tolist())


def choose(
    curvature: np.ndarray, pull: np.ndarray, prices: np.ndarray, held: int, fixed: np.ndarray
) -> list[int]:
    """Stepwise selection on a quadratic, whose peak over any subset solves curvature b = pull.

    The first `held` terms are in the model now, and the `fixed` ones stay whatever they bring.
    """

    def pruned(chosen: list[int], kept: int) -> tuple[float, list[int]]:
        while True:
            covariance = np.linalg.inv(curvature[chosen][:, chosen])
            peak = covariance @ pull[chosen]
            worth = peak**2 / covariance.diagonal() - prices[chosen]
            worth[fixed[chosen] | np.equal(chosen, kept)] = np.inf
            if worth.min() >= 0:
                return float(peak @ pull[chosen] - prices[chosen].sum()), chosen
            chosen = np.delete(chosen, worth.argmin()).tolist()

    merit, chosen = pruned(list(range(held)), 0)
    for _ in range(_CHANGES):
        overlap = curvature[chosen]
        covariance = np.linalg.inv(overlap[:, chosen])
        peak, leaning = covariance @ pull[chosen], covariance @ overlap
        apart = (curvature.diagonal() - (overlap * leaning).sum(0)).clip(min=1e-9)
        left = pull - peak @ overlap
        added = left**2 / apart - prices
        # A term that adds little may still replace one or two clumsier ones.
        variance, effect = covariance.diagonal()[:, None], peak[:, None]
        instead = (left + leaning * effect / variance) ** 2 / (apart + leaning**2 / variance)
        swapped = instead - prices - effect**2 / variance + prices[chosen, None]
        gain = np.maximum(added, swapped[~fixed[chosen]].max(0, initial=-np.inf))
        gain[chosen] = -np.inf
        hopeful = np.argsort(-gain)[: 1 if gain.max() > 0 else _LONG_SHOTS]
        tried = [pruned([*chosen, int(new)], new) for new in hopeful if np.isfinite(gain[new])]
        if not tried or max(tried)[0] <= merit + 1e-6:
            break
        merit, chosen = pruned(max(tried)[1], 0)
    return sorted(chosen)
