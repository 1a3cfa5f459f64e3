"""Exact fits of a network's last layer. `hidden` is the layer before, and ends in a column of 1."""

import numpy as np
from scipy import sparse


class LastLayer:
    """S states' hidden units, with the Gram matrix that all fits to them share."""

    def __init__(self, hidden: np.ndarray) -> None:
        self._hidden = hidden.astype(float)
        self._gram = self._hidden.T @ self._hidden

    def least_squares(self, wanted: np.ndarray, ridge: float) -> np.ndarray:
        """[S, ...] -> [H, ...]"""
        return np.linalg.solve(self.gram(ridge), self._hidden.T @ wanted)

    def gram(self, ridge: float) -> np.ndarray:
        penalty = np.full(len(self._gram) - 1, ridge * len(self._hidden))
        return np.asarray(self._gram + np.diag(np.append(penalty, 0)))

    def lstd(
        self, carry: sparse.csr_array, next_hidden: np.ndarray, reward: np.ndarray, trust: float = 1
    ) -> np.ndarray:
        """The weights of V = trust * (reward + carry V'), as in Bradtke and Barto (1996).

        [S, M], [M, H], [S] -> [H]
        """
        fitted = self.least_squares(np.column_stack([reward, carry @ next_hidden]), 1e-2)
        now, ahead = fitted[:, 0], fitted[:, 1:]
        # Off the sampled states the projected backup may expand; held to the true one, it cannot.
        most = np.clip(carry.sum(1).max(), 1e-6, 1 - 1e-5)
        ahead *= most / max(np.abs(np.linalg.eigvals(ahead)).max(), most)
        weights = np.linalg.solve(np.eye(len(ahead)) - trust * ahead, now)
        return (trust * weights).astype(np.float32)
