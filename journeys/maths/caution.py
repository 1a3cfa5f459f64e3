"""How far to distrust an action that departs from what the log did."""

import numpy as np

_OVERALL_GAIN = (1.5, 8.0)  # in standard errors: from doubtful to certain
_CAUTION = (2.0, 0.75)  # standard errors by which an action must then beat the logging policy
_FEW_TRIES = 30
_SELDOM = 0.04  # of a uniform draw's tries: less than exploring one decision in twenty gives


def doubt(variance: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """The standard error of each action's gain over the logging policy.

    The gain is Q(a) - sum_b usual(b) Q(b), for independent estimates Q with these variances. It is
    surest for the action that the log mostly took, and equally sure for all where the log was
    uniform. [states, actions], [states, actions] -> [states, actions]
    """
    shared = usual**2 * variance
    others = shared.sum(1, keepdims=True) - shared
    return np.sqrt((1 - usual) ** 2 * variance + np.maximum(others, 0))


def doubt_from_draws(
    values: np.ndarray, usual: np.ndarray, allowed: np.ndarray, weight: np.ndarray
) -> np.ndarray:
    """Some standard errors of each action's gain over the logging policy, by a posterior's draws.

    Where the gain of the best actions is doubtful even over all states together, most gains that
    show are luck, so more is asked of each.
    [states, actions, the best estimate and then the draws], [states, actions] twice, [states]
    """
    gain = values - np.einsum("sa,sad->sd", usual, values)[:, None]
    best = np.where(allowed, gain[..., 0], -np.inf).argmax(1)
    overall = weight @ gain[np.arange(len(best)), best]
    sureness = overall[0] / max(_spread(overall), 1e-30)
    return np.interp(sureness, _OVERALL_GAIN, _CAUTION) * _spread(gain)


def is_thin(tries: np.ndarray, rows: np.ndarray | int, actions: int) -> np.ndarray:
    """Whether an action was tried both few times and seldom, among so many like decisions."""
    return np.asarray((tries < _FEW_TRIES) & (tries * actions < _SELDOM * rows))


def penalty_where_thin(q: np.ndarray, thin: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """Puts a thinly tried action as far below the best of the others as it seems above.

    It is at least as far below as actions typically lie apart, so that a network's own error
    cannot undo that. [states, actions] thrice -> [states, actions]
    """
    best = np.where(allowed & ~thin, q, -np.inf).max(1, keepdims=True)
    lead = np.where(np.isfinite(best) & allowed, q - best, 0)
    typical = np.abs(lead).sum() / max(np.count_nonzero(lead), 1)
    return np.where(thin & np.isfinite(best), (lead + np.maximum(lead, typical)).clip(min=0), 0)


def _spread(draws: np.ndarray) -> np.ndarray:
    return np.sqrt(((draws[..., 1:] - draws[..., :1]) ** 2).mean(-1))
