"""The contextual bandit: the best action for each customer."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from journeys.config import Features
from journeys.config.bandits import ContextualBanditSettings, checked
from journeys.decisions.encoder import Encoder, LazyInputs
from journeys.errors import InputError
from journeys.io.column_spec import ColumnSpec
from journeys.io.raw_table import RawTable
from journeys.io.times import Moment
from journeys.learners.bandits.player import Player, exploring
from journeys.learners.bandits.pulls import PATHWAYS, RANDOM, Feedback, Pull, Pulls
from journeys.learners.bandits.regressors import Labelled, check_linear, fit_trees
from journeys.maths.exploration import greedy, softmax
from journeys.maths.thompson import thompson
from journeys.model.bayesian_linear import Moments, linear_posterior, moments
from journeys.model.folder import Saved
from journeys.model.one_step_models import Linear, OneStep, one_step_from

_TREES_RETRAIN_EVERY = 1_000
# Early data would vote for pulling the actions' slopes together, and so stop exploring them.
_PULL = (30.0,)


class ContextualBandit(Player):
    """Linear Thompson sampling, or with `model="trees"` boosted trees and ε-greedy.

    Its `record`, `mature`, `add`, `remove`, `save` and `load` are as for `Bandit`.
    """

    _KIND = "ContextualBandit"
    settings: ContextualBanditSettings

    def __init__(
        self,
        actions: Sequence[str],
        customers: pd.DataFrame | Encoder,
        numbers: Sequence[str] = (),
        categories: Sequence[str] = (),
        seed: int | None = None,
        **settings: Any,
    ) -> None:
        """Begins with no outcomes.

        Args:
            actions: Their names.
            customers: A sample, with no outcomes, that shows the features' scales and levels.
            numbers: The columns to read as numbers.
            categories: The columns to read as names.
            seed: The same seed gives the same choices.
            settings: Such as `model`, `method` and `window`, which the page on bandits lists.
        """
        self._is_linear = settings.get("model") != "trees"
        if not self._is_linear:
            settings = {"retrain_every": _TREES_RETRAIN_EVERY} | settings
        settings = exploring(settings, "thompson" if self._is_linear else "epsilon_greedy")
        self.settings = checked(ContextualBanditSettings, settings)
        if not isinstance(customers, Encoder):
            features = checked(Features, {"numbers": numbers, "categories": categories})
            raw = _raw(customers, features.numbers, features.categories)
            if not raw.rows:
                raise InputError("customers: the sample has no rows. Give some hundreds.")
            customers = Encoder.fit(features, raw)
        self._encoder, self._unfitted = customers, 0
        self._model: OneStep | None = None
        # For trees: the action's position, the reward, the importance, then the features.
        self._rows = [np.zeros((0, 3 + len(customers.codes)))]
        super().__init__(actions, seed)
        if self._is_linear:
            self._check_size(len(self.actions))
            self._sums = self._sums_of(self._rows[0], np.zeros(0))

    def choose(self, record: Mapping[str, object], at: Moment | None = None) -> Pull:
        """Draws one customer's action, and gives it as a `Pull`.

        Args:
            record: The customer's features, by name.
            at: With a `window`: the time of the decision. By default now.
        """
        return self.choose_many(pd.DataFrame([dict(record)]), at)[0]

    def choose_many(self, customers: pd.DataFrame, at: Moment | None = None) -> Pulls:
        """Draws an action for each customer, and gives them as `Pulls`.

        Args:
            customers: A row for each.
            at: With a `window`: the time of the decision. By default now.
        """
        encoder = self._encoder
        names = ([code.name for code in codes] for codes in (encoder.numbers, encoder.categories))
        return self._pull(encoder.read(_raw(customers, *names)), at)

    def update(self, pulls: Pull | Pulls, reward: ArrayLike) -> None:
        """Learns from final outcomes.

        Args:
            pulls: What `choose` or `choose_many` gave.
            reward: What each earned. None or NaN is "not yet".
        """
        if not isinstance(pulls, Pull | Pulls):
            raise InputError("`update` takes what `choose` or `choose_many` returned.")
        action, propensity, pathway = np.atleast_1d(pulls.action, pulls.propensity, pulls.pathway)
        rewards, values = self._rewards(reward, len(action)), np.atleast_2d(pulls.values)
        self._update(Feedback(action, rewards, propensity, pathway == PATHWAYS[RANDOM], values))

    def _prefer(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        settings, arms = self.settings, len(self.actions)
        if self._unfitted >= settings.retrain_every:
            self._model, self._unfitted = self._fit(), 0
        if self._model is None or not len(values):
            return np.zeros(arms), np.zeros(arms), np.ones(arms, bool)
        q, stderr = self._model.estimate(LazyInputs(self._encoder, values))
        untried = np.isnan(q[0])
        if untried.all():
            return np.zeros(arms), np.zeros(arms), untried
        scores = np.where(untried, q[:, ~untried].mean(1, keepdims=True), q)
        tried = np.broadcast_to(~untried, q.shape)
        if settings.method == "thompson":
            hope = scores + self._head_starts(self._sums["size"], settings.sharpness) * stderr
            return thompson(hope, stderr / settings.sharpness**0.5, tried)[0], scores, untried
        if settings.temperature:
            return softmax(scores, tried, settings.temperature), scores, untried
        if settings.method == "ucb":
            scores = scores + (settings.bonus or 1) * stderr
        return greedy(scores, tried), scores, untried

    def _learn(self, arm: np.ndarray, outcomes: Feedback, fading: np.ndarray) -> None:
        # Propensities go down to nearly 0, so none weighs more than a uniform draw.
        importance = np.minimum(1 / outcomes.propensity, len(self.actions))
        rows = np.column_stack([arm, outcomes.reward, importance, outcomes.values])
        if self.settings.learns_from == "random":
            rows, fading = rows[outcomes.is_random], fading[outcomes.is_random]
            rows[:, 2] = 1
        self._unfitted += len(rows)
        if self._is_linear:
            for name, more in self._sums_of(rows, fading).items():
                self._sums[name] += more
        else:
            self._rows.append(rows)
            if self._unfitted > self.settings.memory:
                self._remembered()

    def _sums_of(self, rows: np.ndarray, fading: np.ndarray) -> dict[str, np.ndarray]:
        arm, weight, arms = rows[:, 0].astype(int), rows[:, 2] * fading, len(self.actions)
        sums = moments(self._encoder.encode(rows[:, 3:]), arm, rows[:, 1], weight, arms)._asdict()
        sums["size"] = np.bincount(arm, fading, arms)
        sums["importance"] = np.bincount(arm, weight * rows[:, 2], arms)
        return {name: part.astype(float) for name, part in sums.items()}

    def _remembered(self) -> np.ndarray:
        self._rows = [np.vstack(self._rows)[-self.settings.memory :]]
        return self._rows[0]

    def _fit(self) -> OneStep | None:
        if not self._is_linear:
            if not len(rows := self._remembered()):
                return None
            inputs, order = LazyInputs(self._encoder, rows[:, 3:]), np.arange(len(rows))
            fading = np.maximum(self.settings.forgetting ** order[::-1], 1e-12)
            columns = rows[:, 0].astype(int), rows[:, 1], rows[:, 2], fading, order
            return fit_trees(Labelled(inputs, *columns, len(self.actions)))
        xx, xy, yy, importance = (self._sums[name] for name in (*Moments._fields, "importance"))
        size = xx[:, 0, 0]
        scale = size / np.maximum(importance, 1e-300)  # to as many equal rows as are as precise
        sums = Moments(xx * scale[:, None, None], xy * scale[:, None], yy * scale)
        if yy.sum() * size.sum() <= xy[:, 0].sum() ** 2 * (1 + 1e-9):
            return None  # every reward was the same, which says nothing of the noise
        mean, covariance = linear_posterior(sums, _PULL)
        return Linear(np.where(size[:, None] > 0, mean, np.nan), covariance)

    def _rearrange(self, positions: np.ndarray) -> None:
        if self._is_linear:
            self._check_size(len(positions))
        self._model = self._model and self._model.for_actions(positions)
        rows, moved = self._remembered(), np.full(len(self.actions) + 1, -1)
        moved[positions] = np.arange(len(positions))
        rows[:, 0] = moved[rows[:, 0].astype(int)]
        self._rows = [rows[rows[:, 0] >= 0]]

    def _check_size(self, actions: int) -> None:
        check_linear(actions, len(self._encoder.owners))

    def _contents(self) -> tuple[dict[str, Any], dict[str, dict[str, np.ndarray]]]:
        manifest = {"encoder": self._encoder.model_dump(mode="json"), "unfitted": self._unfitted}
        model = self._model.tensors() if self._model else {}
        return manifest, {"model": model, "memory": {"rows": self._remembered()}}

    @classmethod
    def _from(cls, saved: Saved) -> Self:
        manifest, parts, _ = saved
        encoder = Encoder.model_validate(manifest["encoder"])
        bandit = cls(manifest["actions"], encoder, **manifest["settings"])
        bandit._model = one_step_from(parts["model"]) if "model" in parts else None
        bandit._rows, bandit._unfitted = [parts["memory"]["rows"].copy()], manifest["unfitted"]
        return bandit


def _raw(frame: pd.DataFrame, numbers: Sequence[str], categories: Sequence[str]) -> RawTable:
    if not isinstance(frame, pd.DataFrame):
        raise InputError("customers: give a DataFrame with a row for each.")
    required = dict.fromkeys(numbers, "numbers") | dict.fromkeys(categories, "categories")
    return RawTable.of(frame, ColumnSpec(required, numbers=numbers), "the DataFrame")
