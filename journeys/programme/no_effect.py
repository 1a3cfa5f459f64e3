"""The probability that no action changes anything, from a ledger's randomised decisions.

Estimates that are merely near 0 never stop a cheap send, since it might always be the best. A
prior with a spike at no effect does: the longer nothing shows, the likelier the spike becomes.
"""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit, logsumexp

from journeys.config import Config
from journeys.decisions.encoder import Encoder
from journeys.decisions.table import Decisions
from journeys.learners.dqn.dynamics.responses import without_windfalls
from journeys.maths.samples import some_rows

_PRIOR, _MOST = 0.15, 0.9  # before any decision; and after however many, so that a change can show
_SIZES = np.array([0.05, 0.1, 0.2, 0.4, 0.8])  # of effects, as shares of the outcome's mean size
_MOST_CELLS = 20_000_000  # rows times inputs


def chance_of_no_effect(decisions: Decisions, encoder: Encoder, config: Config) -> float:
    """If actions matter, they change the reward. They may also change the next reward, endings or
    a guarded metric, and any of these may depend on a feature or on the value of a part.
    """
    rows = some_rows(len(decisions), _MOST_CELLS // (len(encoder.owners) + 1))
    reward, goes_on = without_windfalls(decisions.reward), rows[decisions.next_row[rows] >= 0]
    outcomes = [(rows, reward), (goes_on, reward[decisions.next_row]), (rows, decisions.ended)]
    outcomes += [(rows, each) for each in decisions.metrics[:, config.guarded_metrics].T]
    found = [
        _log_factors(decisions, encoder, some, y[some].astype(float), config.default_index)
        for some, y in outcomes
    ]
    evidence = found[0][0] + _if_any(found[0][1:]) + sum(_if_any(each) for each in found[1:])
    return min(float(expit(np.log(_PRIOR / (1 - _PRIOR)) - evidence)), _MOST)


def log_bayes_factor(score: np.ndarray, information: np.ndarray, size: float) -> np.ndarray:
    """For effects drawn from N(0, (one of `_SIZES` x size)²), against none. [..., K] twice -> [...]

    Under no effect, each score is normal with its information as its variance.
    """
    prior = (_SIZES * size).reshape(-1, *[1] * score.ndim) ** 2
    ratio = prior * information
    each = (prior * score**2 / (1 + ratio) - np.log1p(ratio)).sum(-1) / 2
    return np.asarray(logsumexp(each, 0) - np.log(len(_SIZES)))


def _if_any(factors: np.ndarray) -> float:
    """For effects of which each is there with a probability that makes half of one in all."""
    chance = 0.5 / max(len(factors), 1)
    return float(np.logaddexp(np.log1p(-chance), np.log(chance) + factors).sum())


def _log_factors(
    decisions: Decisions, encoder: Encoder, rows: np.ndarray, y: np.ndarray, default: int
) -> np.ndarray:
    """Of the actions' average effects on `y`, and then of all the others."""
    if not len(rows) or not np.ptp(y):
        return np.zeros(1)
    weight, size = decisions.weight[rows], float(np.abs(y).mean())
    # The policy knew only the date, the features and the rules, so those are all that confounds.
    allowed = np.packbits(decisions.allowed(decisions.action.max() + 1)[rows], 1)
    like = pd.DataFrame(allowed).groupby([decisions.date[rows], *range(allowed.shape[1])]).ngroup()
    inputs = encoder.encode(decisions.values[rows])
    both = _centred(np.column_stack([y, inputs]), like.to_numpy(), weight)
    y, inputs = both[:, 0], both[:, 1:]
    gram = (inputs.T * weight) @ inputs + np.eye(inputs.shape[1])
    left = y - inputs @ np.linalg.solve(gram, (weight * y) @ inputs)
    noise = np.average(left**2, weights=weight) + (1e-6 * size) ** 2
    inputs /= np.sqrt(np.diag(gram) / weight.sum())

    found, action = list[np.ndarray](), decisions.action[rows]
    for label, among in ((action, action >= 0), *((o, o >= 0) for o in decisions.options[rows].T)):
        member = _members(np.where(among, label, 0), weight * among)
        count, total = member.sum(1), member @ left
        mix = count / max(count.sum(), 1e-300)
        score, information = total - mix * total.sum(), count * (1 - mix)
        found.append(log_bayes_factor(score[None] / noise, information[None] / noise, size))
        rest = (left - (total / np.maximum(count, 1e-300))[label * among])[:, None] * inputs
        # A rare level's few purchases would pass for proof at the usual noise.
        spread = np.maximum(member @ rest**2 / noise, member @ inputs**2)
        found.append(log_bayes_factor((member @ rest).T / noise, spread.T / noise, size))
    # Many actions are each too rare to show what they have in common.
    sent = _centred(1.0 * (action != default)[:, None], like.to_numpy(), weight)
    found.append(
        log_bayes_factor(weight * left @ sent / noise, weight @ sent**2 / noise, size)[None]
    )
    return np.concatenate(found)


def _members(group: np.ndarray, weight: np.ndarray) -> sparse.csr_array:
    """[n] twice -> [groups, n]"""
    return sparse.csr_array((weight, (group, np.arange(len(group)))))


def _centred(columns: np.ndarray, group: np.ndarray, weight: np.ndarray) -> np.ndarray:
    member = _members(group, weight)
    return np.asarray(columns - (member @ columns / member.sum(1)[:, None])[group])
