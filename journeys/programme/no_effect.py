"""The probability that no action changes anything, from a ledger's randomised decisions.

Estimates that are merely near 0 never stop a cheap send, since it might always be the best. A
prior with a spike at no effect does: the longer nothing shows, the likelier the spike becomes.
"""

import numpy as np
from scipy import sparse
from scipy.special import expit, logsumexp

from journeys.config import Config
from journeys.decisions.encoder import Encoder
from journeys.decisions.parts import Catalogue
from journeys.decisions.table import Decisions
from journeys.learners.dqn.dynamics.responses import without_windfalls
from journeys.learners.propensity import choice_groups
from journeys.maths.samples import some_rows
from journeys.model.q_table import States

_PRIOR, _MOST = 0.2, 0.9  # before any decision; and after however many, so that a change can show
_SIZES = np.array([0.05, 0.1, 0.2, 0.4, 0.8])  # of effects, as shares of the outcome's mean size
_PATIENCE = 6  # periods
_MOST_CHOICES = 32  # sets of allowed actions that are told apart
_MOST_CELLS = 20_000_000  # rows times inputs


def chance_of_no_effect(
    decisions: Decisions, encoder: Encoder, states: States, config: Config
) -> float:
    """If actions matter, they change the reward. They may also change the next reward, endings or
    a guarded metric, and any of these may depend on a feature or on the value of a part.
    """
    rows = some_rows(len(decisions), _MOST_CELLS // (len(encoder.owners) + 1))
    inputs, action = encoder.encode(decisions.values[rows]), decisions.action[rows]
    # The policy knew only the date, the features and the rules, so those are all that confounds.
    choice = choice_groups(decisions.allowed(Catalogue(config).width)[rows], _MOST_CHOICES)
    strata = np.column_stack([decisions.date[rows], states.of(inputs), choice])
    like = np.unique(strata, axis=0, return_inverse=True)[1].ravel()
    # Many actions are each too rare to show what they have in common, so being sent is a label too.
    labels = np.array([action, action != config.default_index, *decisions.options[rows].T])

    def factors(y: np.ndarray, some: np.ndarray | slice = slice(None)) -> np.ndarray:
        weight = decisions.weight[rows[some]]
        return _log_factors(1.0 * y[rows[some]], inputs[some], labels[:, some], like[some], weight)

    reward, after = without_windfalls(decisions.reward), decisions.next_row
    found = [factors(reward), factors(reward[after], after[rows] >= 0), factors(decisions.ended)]
    found += map(factors, decisions.metrics[:, config.guarded_metrics].T)
    evidence = found[0][0] + _if_any(found[0][1:]) + sum(_if_any(each) for each in found[1:])
    return min(float(expit(np.log(_PRIOR / (1 - _PRIOR)) - evidence)), _MOST)


def share_for(chance: float, periods: int) -> float:
    """The default action's. It comes in slowly, since exploring is worth most at the start."""
    return round(chance * min(periods / _PATIENCE, 1), 2)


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
    y: np.ndarray, inputs: np.ndarray, labels: np.ndarray, like: np.ndarray, weight: np.ndarray
) -> np.ndarray:
    """Of the first label's average effects on `y`, and then of all the others.

    Rows are compared only with those that are `like` them. [n], [n, I], [L, n], [n], [n]
    """
    if not len(y) or not np.ptp(y):
        return np.zeros(1)
    size, freedom = float(np.abs(y).mean()), max(1 - len(np.unique(like)) / len(y), 1e-6)
    y, within = np.hsplit(_centred(np.column_stack([y, inputs]), like, weight), [1])
    gram = (within.T * weight) @ within + np.eye(within.shape[1])
    left = y - within @ np.linalg.solve(gram, (within.T * weight) @ y)
    noise = weight @ left[:, 0] ** 2 / weight.sum() / freedom + (1e-6 * size) ** 2
    inputs = (inputs - inputs.mean(0)) / (inputs.std(0) + 1e-6)

    found = []
    for label in labels:
        own, label = weight * (label >= 0), label.clip(min=0)
        member, group = _members(label, own), _members(like, own)
        counts = member @ _members(like, np.ones(len(like))).T
        count, total = member.sum(1), member @ _centred(left, like, own)
        information = count - (counts * counts) @ (1 / np.maximum(group.sum(1), 1e-300))
        found.append(log_bayes_factor(total.T / noise, information[None] / noise, size))
        rest = _centred(_centred(left, label, own) * inputs, like, own)
        # A rare level's few purchases would pass for proof at the usual noise.
        spread = np.maximum(member @ rest**2 / noise, member @ inputs**2)
        found.append(log_bayes_factor((member @ rest).T / noise, spread.T / noise, size))
    return np.concatenate(found)


def _members(group: np.ndarray, weight: np.ndarray) -> sparse.csr_array:
    """[n] twice -> [groups, n]"""
    return sparse.csr_array((weight, (group, np.arange(len(group)))))


def _centred(columns: np.ndarray, group: np.ndarray, weight: np.ndarray) -> np.ndarray:
    member = _members(group, weight)
    return np.asarray(
        columns - (member @ columns / np.maximum(member.sum(1), 1e-300)[:, None])[group]
    )
