"""How one feature changes from a decision to the next.

Most changes are one of a few exact moves: stay, add a step, take a value. The moves are tried in
turn, each with a regression for its chance. What none of them explains is a drift.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from journeys.learn.regression.fit import Evidence, Regression, fit_regression
from journeys.learn.regression.shapes import Columns, Input
from journeys.maths.samples import some_rows

PAID, REWARD = Input("paid"), Input("reward")
_MOST_MOVES, _MOST_STEPS = 10, 4
_NEARLY_ALL = 0.995
_DRIFT_ROWS = 50_000  # a measured change tells far more than a rare purchase, so these are plenty
_NOISE_BANDS, _NOISE_POINTS = 8, 256


@dataclass(frozen=True)
class Move:
    """Add an amount, or take a value, which may depend on the action or on the present code."""

    adds: bool
    table: np.ndarray  # one entry, or one for each action, or one for each code from -1 up
    by_code: bool = False

    def apply(self, now: np.ndarray, action: np.ndarray, bounds: tuple[float, float]) -> np.ndarray:
        entry = self.table.take(now.astype(int) + 1 if self.by_code else action, mode="clip")
        return (now + entry).clip(*bounds) if self.adds else entry


_STAY = Move(True, np.zeros(1))


@dataclass(frozen=True)
class Drift:
    """A forecast of the next value, plus a miss like those seen at similar forecasts."""

    mean: Regression
    bands: np.ndarray  # [bands - 1] edges between forecasts
    misses: np.ndarray  # [bands, points] in rising order
    codes: np.ndarray | None  # of a category, whose place in this list is what is forecast

    def draw(self, columns: Columns, action: np.ndarray, luck: np.ndarray) -> np.ndarray:
        mean = self.mean.forecast(columns, action, draws=0)[:, 0]
        point = (luck * _NOISE_POINTS).astype(int)
        drawn = mean + self.misses[np.searchsorted(self.bands, mean), point]
        if self.codes is None:
            return drawn
        return self.codes.take(drawn.round().astype(int), mode="clip")


@dataclass(frozen=True)
class Change:
    """All the ways in which one feature changes."""

    feature: int
    bounds: tuple[float, float]
    whole: bool
    moves: list[Move]
    chances: list[Regression]  # of each move, given that no earlier one was made
    drifts: dict[bool, Drift]  # by whether the customer paid

    def regressions(self) -> list[Regression]:
        return self.chances + [drift.mean for drift in self.drifts.values()]

    def drift(self, columns: Columns, action: np.ndarray, luck: np.ndarray) -> np.ndarray:
        unpaid, paid = (self.drifts.get(key) or self.drifts[not key] for key in (False, True))
        after = np.where(
            columns[PAID] > 0, paid.draw(columns, action, luck), unpaid.draw(columns, action, luck)
        ).clip(*self.bounds)
        return after.round() if self.whole else after


def same(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.asarray((np.abs(a - b) <= 1e-9 * np.abs(b)) | (np.isnan(a) & np.isnan(b)))


def fit_change(
    feature: int, evidence: Evidence, after: np.ndarray, most: int, rng: np.random.Generator
) -> Change:
    """`after` is each row's next value. A move's chance is fitted to `most` rows at most."""
    now, action = evidence.columns[Input("now", feature)], evidence.action
    levels = evidence.levels.get(Input("now", feature), 0)
    known = np.append(now, after)
    known = known[~np.isnan(known)]
    bounds = (float(known.min()), float(known.max()))
    some = some_rows(len(now), 30_000)
    sample = (now[some], after[some], action[some], len(evidence.attributes), levels, bounds)
    moves = _find_moves(*sample, steps=True)
    if sum(move.adds for move in moves) > _MOST_STEPS:  # a smooth change that was rounded
        moves = _find_moves(*sample, steps=False)
    # The last move is what happens when nothing else does: staying put, or else the commonest.
    moves.reverse()
    moves.sort(key=lambda move: move is _STAY)
    results = [move.apply(now, action, bounds) for move in moves]
    fits = np.array([same(result, after) for result in results], bool).reshape(-1, len(now))
    drifted = ~fits.any(0) & ~np.isnan(after)
    drifts, codes = {}, _by_reward(now, after, evidence.columns[REWARD]) if levels else None
    if not moves or drifted.sum() > min(30, (1 - _NEARLY_ALL) * len(now)):
        for paid in (False, True):
            rows = np.flatnonzero(drifted & (evidence.columns[PAID] == paid))
            if len(rows := rows[some_rows(len(rows), _DRIFT_ROWS)]):
                drifts[paid] = _fit_drift(evidence.take(rows), after[rows], codes, rng)
    chances, pending = [], fits.any(0) | (drifted & bool(drifts))
    for fit, distinct in zip(fits, distinct_moves(results), strict=True):
        rows = np.flatnonzero(pending & distinct)
        rows = rows[some_rows(len(rows), most)]
        made = fit[rows] * 1.0 if len(rows) else np.zeros(1)
        chances.append(fit_regression("chance", evidence.take(rows), made, rng))
        pending &= ~(fit & distinct)
    return Change(feature, bounds, bool((known == known.round()).all()), moves, chances, drifts)


def distinct_moves(results: list[np.ndarray]) -> list[np.ndarray]:
    """Where a move leads to the same value as a later one, as at a cap, it is left to that one."""
    distinct = [np.ones(len(result), bool) for result in results]
    for earlier, later in combinations(range(len(results)), 2):
        distinct[earlier] &= ~same(results[earlier], results[later])
    return distinct


def _commonest(values: np.ndarray, count: int = 1) -> np.ndarray:
    distinct, counts = np.unique(values, return_counts=True)
    return distinct[np.argsort(-counts, kind="stable")[:count]]


def commonest_by(key: np.ndarray, size: int, values: np.ndarray) -> np.ndarray:
    """The commonest value for each key; a key never seen gets the commonest entry. [size]"""
    seen = np.unique(key)
    entries = np.array([_commonest(values[key == each])[0] for each in seen])
    table = np.full(size, _commonest(entries)[0])
    table[seen] = entries
    return table


def _find_moves(
    now: np.ndarray,
    after: np.ndarray,
    action: np.ndarray,
    actions: int,
    levels: int,
    bounds: tuple[float, float],
    *,
    steps: bool,
) -> list[Move]:
    """Greedily, the moves that explain the most changes."""
    rows, enough = np.arange(len(now)), max(2, 0.001 * len(now))
    moves: list[Move] = []
    while len(rows) and len(moves) < _MOST_MOVES:
        x, y, taken = now[rows], after[rows], action[rows]
        plain = [_STAY] if steps or same(x, y).mean() > 0.5 else []
        tables = [Move(False, commonest_by(taken, actions, y))]
        if levels:
            tables.append(Move(False, commonest_by(x.astype(int) + 1, levels + 1, y), by_code=True))
        elif steps:
            sizes = np.nan_to_num(y - x).round(10)
            plain += [Move(True, size[None]) for size in _commonest(sizes, 4)]
            # A step that ends at a bound may have been cut short.
            free = (y > bounds[0]) & (y < bounds[1])
            if free.any():
                tables.append(Move(True, commonest_by(taken[free], actions, sizes[free])))
        plain += [Move(False, value[None]) for value in _commonest(y, 2)]
        fits = [same(move.apply(x, taken, bounds), y) for move in plain + tables]
        counts = np.array([fit.sum() for fit in fits])
        # A table of commonest outcomes would blur random moves, so it must explain all the rest.
        counts[len(plain) :] *= counts[len(plain) :] >= _NEARLY_ALL * len(rows)
        best = int(counts.argmax())
        if counts[best] < max(enough, (0.05 if steps else 0.15) * len(rows)):
            break
        moves.append((plain + tables)[best])
        rows = rows[~fits[best]]
    return moves


def _by_reward(now: np.ndarray, after: np.ndarray, reward: np.ndarray) -> np.ndarray:
    """Codes have no order to regress on, so they take that of what customers pay at each."""
    codes, index = np.unique(np.append(now, after), return_inverse=True)
    at = index[: len(now)]
    excess = np.bincount(at, reward - reward.mean(), len(codes))
    return codes[np.argsort(excess / (np.bincount(at, minlength=len(codes)) + 1), kind="stable")]


def _fit_drift(
    evidence: Evidence, after: np.ndarray, codes: np.ndarray | None, rng: np.random.Generator
) -> Drift:
    if codes is not None:
        after = np.argsort(codes)[np.searchsorted(np.sort(codes), after)].astype(float)
    mean = fit_regression("number", evidence, after, rng)
    forecast = mean.forecast(evidence.columns, evidence.action, draws=0)[:, 0]
    count = int(np.clip(len(after) // 200, 1, _NOISE_BANDS))
    edges = np.unique(np.quantile(forecast, np.arange(1, count) / count, method="lower"))
    edges = edges[edges < forecast.max()]
    band = np.searchsorted(edges, forecast)
    misses = [noise_points((after - forecast)[band == each]) for each in range(len(edges) + 1)]
    return Drift(mean, edges, np.array(misses), codes)


def noise_points(values: np.ndarray) -> np.ndarray:
    """Evenly spaced quantiles: a uniform draw from them stands for a draw from the values."""
    shares = (np.arange(_NOISE_POINTS) + 0.5) / _NOISE_POINTS
    return np.quantile(values, shares, method="inverted_cdf")
