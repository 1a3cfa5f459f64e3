"""How the model spreads its probabilities over the actions, apart from uniform exploration."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from journeys.config.policy import Explore
from journeys.maths.exploration import greedy, softmax
from journeys.maths.thompson import gumbel_thompson, thompson
from journeys.model.estimate import Estimate

UCB_BONUS = 1.0  # times the penalty


def ranked_by(explore: Explore, estimate: Estimate) -> np.ndarray:
    """The values, with as much caution or hope as the method has."""
    lean = {"ucb": explore.bonus or UCB_BONUS, "thompson": 0.0, "adaptive": 0.0}.get(
        explore.method, -1.0
    )
    return estimate.q + lean * estimate.penalty


@dataclass(frozen=True)
class Preference:
    explore: Explore
    scores: np.ndarray  # [customers, actions]; -inf where the model may not choose
    penalty: np.ndarray
    default: int
    no_effect: np.ndarray  # [customers]; the probability that no action matters

    @classmethod
    def of(
        cls,
        explore: Explore,
        estimate: Estimate,
        allowed: np.ndarray,
        default: int,
        no_effect: np.ndarray,
    ) -> Self:
        values = ranked_by(explore, estimate)
        scores = np.where(allowed & np.isfinite(values), values, -np.inf)
        penalty = np.where(np.isfinite(scores), estimate.penalty, 0)
        samples = explore.method in ("thompson", "adaptive")
        unvalued = np.flatnonzero(np.isinf(scores[:, default]))
        if len(unvalued):
            # A default with no value is the last resort, well below any action that has one.
            others = scores[unvalued] - 20 * penalty[unvalued] * samples
            worst = np.where(np.isinf(others), np.inf, others).min(1)
            worst[np.isinf(worst)] = 0
            gap = 1e-6 * (1 + np.abs(worst)) + 40 * (explore.temperature or 0)
            scores[unvalued, default] = worst - gap
        # A large plan reads the penalty from disk many times, and only posterior sampling needs it.
        kept = penalty if samples else penalty[:, :0]
        return cls(explore, np.asfortranarray(scores), kept, default, no_effect)

    def __getitem__(self, rows: slice | np.ndarray) -> "Preference":
        scores, penalty = np.asfortranarray(self.scores[rows]), self.penalty[rows]
        return replace(self, scores=scores, penalty=penalty, no_effect=self.no_effect[rows])

    def at(self, charges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The probabilities when each action is charged so much, and what the choice is then worth.

        An infinite charge closes an action. [actions] -> [customers, actions], [customers]
        """
        scores = self.scores - charges
        if self.explore.method == "adaptive":
            probabilities, worth = gumbel_thompson(scores, self.penalty)
            probabilities *= 1 - self.no_effect[:, None]
            probabilities[:, self.default] += self.no_effect
            return probabilities, worth + self.no_effect * (scores[:, self.default] - worth)
        is_open, best = scores > -np.inf, scores.max(1)
        if self.explore.method == "thompson":
            return thompson(scores, self.penalty, is_open)
        if temperature := self.explore.temperature:
            probabilities = softmax(scores, is_open, temperature)
            return probabilities, best - temperature * np.log(probabilities.max(1))
        return greedy(scores, is_open), best
