"""The multi-armed bandit: one best action for everyone."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from journeys.config.bandits import USUAL_SHARPNESS, BanditSettings, checked
from journeys.errors import InputError
from journeys.io.times import Moment
from journeys.learners.bandits.arms import (
    Tallies,
    arm_variances,
    beta_posterior,
    learned_prior,
    normal_posterior,
    optimism,
    tally,
)
from journeys.learners.bandits.changes import Changes
from journeys.learners.bandits.player import Player, exploring
from journeys.learners.bandits.pulls import Feedback, Pull, Pulls
from journeys.maths.exploration import greedy, softmax
from journeys.maths.thompson import beta_thompson, thompson
from journeys.model.folder import Saved

_LEARNED_SHARPNESS = 30.0  # with a learned prior, where the bonus does most of the exploring


class Bandit(Player):
    """Thompson sampling on yes/no rewards, unless the settings say otherwise."""

    _KIND = "Bandit"
    settings: BanditSettings

    def __init__(self, actions: Sequence[str], seed: int | None = None, **settings: Any) -> None:
        """Begins with no outcomes.

        Args:
            actions: Their names.
            seed: The same seed gives the same choices.
            settings: Such as `method`, `reward` and `window`, which the page on bandits lists.
        """
        self.settings = checked(BanditSettings, exploring(settings, "thompson"))
        self._preferred: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None
        super().__init__(actions, seed)
        self._sums = {name: np.zeros(len(self.actions)) for name in Tallies._fields}
        self._changes = None if self.settings.forgetting else Changes(len(self.actions))

    def choose(self, at: Moment | None = None) -> Pull:
        """Draws an action, and gives it as a `Pull`.

        Args:
            at: With a `window`: the time of the decision. By default now.
        """
        return self.choose_many(1, at)[0]

    def choose_many(self, count: int, at: Moment | None = None) -> Pulls:
        """Draws several actions, and gives them as `Pulls`.

        Args:
            count: How many.
            at: With a `window`: the time of the decision. By default now.
        """
        if not isinstance(count, int | np.integer) or count < 0:
            raise InputError(f"count: {count!r} is no number of decisions. Give a whole number.")
        return self._pull(np.zeros((count, 0)), at)

    def update(self, action: str | Sequence[str] | np.ndarray, reward: ArrayLike) -> None:
        """Learns from one final outcome, or from several in order.

        Args:
            action: The action that was taken, or a list of them.
            reward: What each earned. None or NaN is "not yet".
        """
        names = np.array(action, object, ndmin=1)
        unused = np.zeros(len(names))
        self._update(Feedback(names, self._rewards(reward, len(names)), unused, unused, unused))

    def arms(self) -> pd.DataFrame:
        """By action: its `outcomes` after forgetting, their `mean`, and its standard `error`."""
        tallies = self._tallies()
        mean, error = normal_posterior(tallies)
        figures = {"outcomes": tallies.size, "mean": mean, "error": error}
        return pd.DataFrame(figures, index=pd.Index(self.actions, name="action"))

    def _all_sums(self) -> np.ndarray:
        return np.array(Tallies(**self._sums))

    def _tallies(self) -> Tallies:
        return self._changes.current(self._all_sums()) if self._changes else Tallies(**self._sums)

    def _prefer(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        if self._preferred is None:
            if self._changes:  # only here, so the order of outcomes between choices cannot matter
                self._changes.observe(self._all_sums())
            tallies = self._tallies()
            tried = tallies.size > 0
            scores, probabilities = normal_posterior(tallies)[0], np.zeros(len(tried))
            if tried.any():
                known = Tallies._make(part[tried] for part in tallies)
                probabilities[tried], scores[tried] = self._among(known)
            self._preferred = probabilities, scores, ~tried
        return self._preferred

    def _among(self, tallies: Tallies) -> tuple[np.ndarray, np.ndarray]:
        settings, size = self.settings, tallies.size
        (mean, error), everything = normal_posterior(tallies), np.ones((1, len(size)), bool)
        if settings.method == "thompson":
            return self._thompson(tallies, mean, error), mean
        if settings.temperature:
            return softmax(mean[None], everything, settings.temperature)[0], mean
        if settings.method == "ucb":
            # UCB1 is for rewards from 0 to 1. For money, a typical sale stands in for the 1.
            sale = np.sqrt(tallies.squares.sum() / tallies.hits.sum()) if tallies.hits.any() else 1
            reach = np.sqrt(2 * np.log(max(size.sum(), 1)) / np.maximum(size, 1e-12))
            mean = mean + (settings.bonus or 1) * sale * reach
        return greedy(mean[None], everything)[0], mean

    def _thompson(self, tallies: Tallies, mean: np.ndarray, error: np.ndarray) -> np.ndarray:
        size, is_money = tallies.size, self.settings.reward == "money"
        # Until two amounts differ, nothing says how noisy they are, and all arms are alike.
        if is_money and error.max() <= 1e-6 * np.abs(mean).max() / np.sqrt(max(size.min(), 1)):
            return np.full(len(size), 1 / len(size))
        if self.settings.sharpness or self._forgetting < 1:
            sharpness = self.settings.sharpness or USUAL_SHARPNESS
            lead, (yes, no) = self._head_starts(size, sharpness), beta_posterior(tallies)
        else:
            sharpness, lead = _LEARNED_SHARPNESS, optimism(size)
            centre, strength = learned_prior(tallies)
            if not is_money:
                centre = (centre * size.sum() + 1) / (size.sum() + 2)  # never surely 0 or 1
            yes, worth = tallies.total + centre * strength, size + strength
            no, mean, error = worth - yes, yes / worth, np.sqrt(arm_variances(tallies) / worth)
        if not is_money:
            return beta_thompson(yes * sharpness, no * sharpness, lead * np.sqrt(1 / yes + 1 / no))
        hope, everything = mean + lead * error, np.ones((1, len(size)), bool)
        return thompson(hope[None], error[None] / sharpness**0.5, everything)[0][0]

    def _learn(self, arm: np.ndarray, outcomes: Feedback, fading: np.ndarray) -> None:
        reward = outcomes.reward
        if self.settings.reward == "yes_no":
            reward = np.minimum(reward, 1)  # two yeses in one window are one
        for name, more in tally(arm, reward, fading, len(self.actions))._asdict().items():
            self._sums[name] += more
        self._preferred = None

    def _rearrange(self, positions: np.ndarray) -> None:
        self._preferred = None
        if self._changes:
            self._changes.rearrange(positions)

    def _rewards(self, given: ArrayLike, count: int) -> np.ndarray:
        rewards = super()._rewards(given, count)
        if self.settings.reward == "yes_no" and np.nan_to_num(rewards * (rewards - 1)).any():
            raise InputError('reward: give 1 or 0. For amounts, make it with reward="money".')
        return rewards

    def _contents(self) -> tuple[dict[str, Any], dict[str, dict[str, np.ndarray]]]:
        return {}, {"changes": self._changes.tensors()} if self._changes else {}

    @classmethod
    def _from(cls, saved: Saved) -> Self:
        manifest, parts, _ = saved
        bandit = cls(manifest["actions"], **manifest["settings"])
        if bandit._changes:
            bandit._changes = Changes.from_tensors(parts["changes"])
        return bandit
