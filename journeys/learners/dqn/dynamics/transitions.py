"""Where a customer's features go next, on average, given the action and what they then did.

A feature with few values moves by a tree, which finds exact steps, caps and resets. Any other moves
by a line and a small tree. What they miss is made up for from the logged transitions, in `targets`.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from journeys.learners.dqn.dynamics.responses import FEW_VALUES

_SPLIT = 20  # a tree's split must explain so many times the noise's variance
_SLOPE = 3  # and a slope stays if its squared z-score is above about this


@dataclass(frozen=True)
class Transitions:
    """For the M inputs that move. G columns say what was given: the action, and what happened."""

    moving: np.ndarray  # [M] among the inputs
    slopes: np.ndarray  # [M + G, M]
    own_slopes: np.ndarray  # [G, M] on the input itself, times what was given
    trees: list[tuple[np.ndarray, DecisionTreeRegressor]]  # each with its inputs among the M
    bounds: tuple[np.ndarray, np.ndarray]
    is_exogenous: np.ndarray  # [M] no action or response moves it

    @classmethod
    def fit(
        cls,
        before: np.ndarray,
        after: np.ndarray,
        feature: np.ndarray,
        fades: np.ndarray,
        traits: np.ndarray,
        happened: np.ndarray,
    ) -> Self:
        """[n, I] twice, [I] twice, [n, T], [n, K]"""
        moving = np.flatnonzero((before != after).any(0))
        now, then = (_unsquashed(each[:, moving]).astype(float) for each in (before, after))
        given = _given(traits, happened)
        known, width = np.hstack([now, given]), len(moving)
        gram, trees = known.T @ known, []
        slopes = np.zeros((len(gram) + given.shape[1], width), np.float32)
        for each in np.unique(feature[moving]):
            mine = np.flatnonzero(feature[moving] == each)
            first, step = mine[0], then[:, mine] - now[:, mine]
            if fades[moving[first]]:  # by its own law, whatever else goes with it
                used = np.append(first, np.arange(width, len(gram)))
                slopes[used, first] = _sparse_line(gram[np.ix_(used, used)], known[:, used], step)
            elif len(mine) > 1 or len(np.unique(now[:, first])) <= FEW_VALUES:
                trees.append((mine, _tree(known, step, exact=True)))
            else:
                wide = np.hstack([known, given * now[:, mine]])
                crossed = wide.T @ wide[:, len(gram) :]
                whole = np.hstack([np.vstack([gram, crossed[: len(gram)].T]), crossed])
                slopes[:, first] = _sparse_line(whole, wide, step)
                trees.append((mine, _tree(known, step - wide @ slopes[:, mine], exact=False)))
        seen = np.vstack([now, then]).astype(np.float32)
        bounds = seen.min(0, initial=np.inf), seen.max(0, initial=-np.inf)
        is_moved = _is_moved(known, gram, then - now, given.shape[1] - 1)
        exogenous = ~np.isin(feature[moving], feature[moving[is_moved]])
        shared, own = np.split(slopes, [len(gram)])
        return cls(moving, shared, own, trees, bounds, exogenous)

    def after(self, now: np.ndarray, traits: np.ndarray, happened: np.ndarray) -> np.ndarray:
        """[n, M], [n, T], [n, K] -> [n, M]"""
        now, given = _unsquashed(now), _given(traits, happened)
        known = np.hstack([now, given])
        step = known @ self.slopes + now * (given @ self.own_slopes)
        for mine, tree in self.trees:
            step[:, mine] += tree.predict(known).reshape(len(now), -1)
        return np.asarray(2 * np.arcsinh((now + step).clip(*self.bounds)))

    def with_causes(self, inputs: np.ndarray) -> np.ndarray:
        """Some inputs, and all that their moves depend on. [I] -> [I]"""
        causes = np.abs(self.slopes[: len(self.moving)]) > 0.01
        for mine, tree in self.trees:
            causes[:, mine] |= tree.feature_importances_[: len(self.moving), None] > 1e-3
        inputs = inputs.copy()
        for _ in self.moving:
            inputs[self.moving] |= causes[:, inputs[self.moving]].any(1)
        return inputs


def _unsquashed(inputs: np.ndarray) -> np.ndarray:
    """Undoes the encoder's asinh, since sums and decay are straight lines in a number itself."""
    return np.asarray(np.sinh(inputs / 2))


def _given(traits: np.ndarray, happened: np.ndarray) -> np.ndarray:
    return np.hstack([traits, traits * happened[:, :1], happened[:, 1:]], dtype=np.float32)


def _is_moved(known: np.ndarray, gram: np.ndarray, step: np.ndarray, given: int) -> np.ndarray:
    """Whether the last `given` columns clearly explain each step or its spread, by F-tests. [M]"""
    is_moved, firm = np.zeros(step.shape[1], bool), gram + 1e-6 * np.eye(len(gram))
    for _ in range(2):
        without, miss = (
            step - known[:, used] @ np.linalg.solve(firm[used, used], known[:, used].T @ step)
            for used in (slice(len(gram) - given), slice(None))
        )
        explained = (without**2).sum(0) - (miss**2).sum(0)
        noise = (miss**2).sum(0) / max(len(step), 1)
        is_moved |= explained > (given + 4 * np.sqrt(2 * given)) * noise + 1e-6
        step = np.abs(miss)
    return is_moved


def _tree(known: np.ndarray, step: np.ndarray, exact: bool) -> DecisionTreeRegressor:
    """An exact one is fitted twice, since the first fit shows how much is noise."""
    miss, (least_rows, most_leaves) = step - step.mean(0), (2, 512) if exact else (50, 48)
    for _ in range(1 + exact):
        tree = DecisionTreeRegressor(
            min_samples_leaf=least_rows,
            max_leaf_nodes=most_leaves,
            min_impurity_decrease=_SPLIT * (miss**2).mean() / len(step) + 1e-9,
            random_state=0,
        )
        miss = step - tree.fit(known, step).predict(known).reshape(step.shape)
    return tree


def _sparse_line(gram: np.ndarray, known: np.ndarray, step: np.ndarray) -> np.ndarray:
    """Least squares, with each slope's ridge raised until it is clear or gone (Tipping, 2001)."""
    pull, ridge = step[:, 0] @ known, np.full(len(gram), 1e-3)
    for _ in range(12):
        covariance = np.linalg.inv(gram + np.diag(ridge))
        slopes = covariance @ pull
        noise = max((step**2).sum() - slopes @ (2 * pull - gram @ slopes), 1e-12) / len(step)
        decided = (1 - ridge * covariance.diagonal()).clip(min=1e-9)
        ridge = (_SLOPE * noise * decided / (slopes**2 + 1e-20)).clip(1e-3, 1e9)
    return np.asarray(slopes)
