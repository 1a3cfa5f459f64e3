"""What the two bandits share: actions that come and go, exploration, waiting, and saving."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from journeys.config import microseconds
from journeys.config.actions import MAX_ACTIONS
from journeys.config.bandits import OnlineSettings
from journeys.decisions.table import LARGEST_REWARD
from journeys.errors import InputError, quoted, suggestion
from journeys.io.moments import moment_of, now
from journeys.io.times import Moment
from journeys.learners.bandits.arms import head_starts
from journeys.learners.bandits.pulls import (
    CONTROL,
    MODEL,
    PATHWAYS,
    RANDOM,
    Feedback,
    Pulls,
    Waiting,
)
from journeys.maths.exploration import draw
from journeys.model.folder import Saved
from journeys.model.saved import Folder, generator_from, load_learner, save_learner


class Player(ABC):
    """Give each thread its own, or hold a lock around one."""

    _KIND: ClassVar[str]
    settings: OnlineSettings

    def __init__(self, actions: Sequence[str], seed: int | None) -> None:
        self.actions: tuple[str, ...] = ()
        self.outcomes = 0  # how many it has learned from
        self._made, self._waiting, self._rng = 0, Waiting(), np.random.default_rng(seed)
        self._sums: dict[str, np.ndarray] = {}  # each has a row for each action
        self._retired: list[str] = []
        self._set_actions([actions] if isinstance(actions, str) else list(actions))

    def add(self, action: str) -> None:
        """Adds an action, by name. It gets an equal share until its first outcome is in."""
        self._set_actions([*self.actions, action])

    def remove(self, action: str) -> None:
        """Forgets an action, by name. Outcomes that still come for it are passed over."""
        if action not in self.actions:
            raise InputError(
                f"{quoted(action)} is no action. {suggestion(str(action), self.actions)}"
            )
        self._set_actions([each for each in self.actions if each != action])
        self._retired.append(action)

    @property
    def waiting(self) -> int:
        """Decisions whose window is still open."""
        return len(self._waiting)

    def record(self, pull_id: int, reward: float) -> bool:
        """With a `window`: adds `reward` to the pull with that id. False if it is too late."""
        if not self.settings.window:
            raise InputError(
                "`record` needs a `window`. With none, give final rewards to `update`."
            )
        if not 0 <= pull_id < self._made:
            raise InputError(f"{pull_id!r} is not the id of a decision. Give `pull.id`.")
        return self._waiting.credit(pull_id, np.nan_to_num(self._rewards(reward, 1)).item())

    def mature(self, at: Moment | None = None) -> None:
        """Learns from the decisions whose window had closed by `at`. Choosing does this too."""
        if closed := self._waiting.closed_by(_moment(at)):
            self._take(closed)

    def save(self, folder: Folder) -> None:
        """Saves it in a folder, whole or not at all, with its waiting decisions and its draws."""
        names, waiting = self._waiting.contents()
        manifest, parts = self._contents()
        manifest |= {
            "settings": self.settings.model_dump(mode="json", exclude_none=True),
            "actions": self.actions,
            "retired": self._retired,
            "counts": [self._made, self.outcomes],
            "draws": self._rng.bit_generator.state,
            "waiting": names,
        }
        save_learner(folder, self._KIND, manifest, parts | {"sums": self._sums, "waiting": waiting})

    @classmethod
    def load(cls, folder: Folder, seed: int | None = None) -> Self:
        """Loads a saved one. With no `seed`, it goes on exactly as if it had never stopped."""
        saved = load_learner(folder, cls._KIND)
        player, (manifest, parts, _) = cls._from(saved), saved
        player._sums = {name: tensor.copy() for name, tensor in parts.get("sums", {}).items()}
        player._retired, (player._made, player.outcomes) = manifest["retired"], manifest["counts"]
        player._waiting.restore(manifest["waiting"], parts["waiting"])
        player._rng = generator_from(manifest["draws"], seed)
        return player

    @classmethod
    @abstractmethod
    def _from(cls, saved: Saved) -> Self: ...

    def _contents(self) -> tuple[dict[str, Any], dict[str, dict[str, np.ndarray]]]:
        return {}, {}

    @abstractmethod
    def _prefer(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Tried actions' probabilities and scores, by row or for all; and the untried actions."""

    @abstractmethod
    def _learn(self, arm: np.ndarray, outcomes: Feedback, fading: np.ndarray) -> None: ...

    @abstractmethod
    def _rearrange(self, positions: np.ndarray) -> None:
        """The actions are now those that were at these positions, with -1 for a new one."""

    def _pull(self, values: np.ndarray, at: Moment | None) -> Pulls:
        settings, count, arms = self.settings, len(values), len(self.actions)
        if settings.window:
            self.mature(at)
        preferred, scores, untried = self._prefer(values)
        # With nothing to go by, neither a mean nor a posterior may keep an action waiting.
        preferred = np.where(untried, 1 / arms, preferred * (1 - untried.mean()))
        preferred, scores = (np.broadcast_to(each, (count, arms)) for each in (preferred, scores))
        held = settings.control_share if settings.control else 0.0
        explored = (1 - held) * settings.epsilon_after(self.outcomes)
        probabilities = (1 - held - explored) * preferred + explored / arms
        pathway = np.searchsorted([held, held + explored], self._rng.random(count), "right")
        arm = draw(np.where((pathway == MODEL)[:, None], preferred, 1.0), self._rng)
        if settings.control:
            control = self.actions.index(settings.control)
            arm[pathway == CONTROL], probabilities[:, control] = (
                control,
                probabilities[:, control] + held,
            )
        ids, names = self._made + np.arange(count), np.array(self.actions, object)[arm]
        propensity, self._made = probabilities[np.arange(count), arm], self._made + count
        if settings.window:
            closes = _moment(at) + microseconds(settings.window)
            rows = zip(names, np.zeros(count), propensity, pathway == RANDOM, values, strict=True)
            for id_, row in zip(ids.tolist(), rows, strict=True):
                self._waiting.add(id_, closes, Feedback._make(row))
        return Pulls(
            self.actions, ids, names, propensity, PATHWAYS[pathway], probabilities, scores, values
        )

    @property
    def _forgetting(self) -> float:
        return self.settings.forgetting or 1.0

    def _head_starts(self, size: np.ndarray, sharpness: float) -> np.ndarray:
        """Forgetting brings a neglected action back by itself."""
        return head_starts(size, sharpness) * (self._forgetting == 1)

    def _update(self, outcomes: Feedback) -> None:
        if self.settings.window:
            raise InputError("With a `window`, each decision counts when it closes. Use `record`.")
        for name in set(outcomes.action) - {*self.actions, *self._retired}:
            raise InputError(f"{quoted(name)} is no action. {suggestion(str(name), self.actions)}")
        self._take(outcomes)

    def _take(self, outcomes: Feedback) -> None:
        positions = {name: position for position, name in enumerate(self.actions)}
        arm = np.array([positions.get(name, -1) for name in outcomes.action.tolist()], int)
        if not (kept := (arm >= 0) & ~np.isnan(outcomes.reward)).any():
            return
        fading = self._forgetting ** np.arange(kept.sum(), -1, -1)
        for part in self._sums.values():
            part *= fading[0]
        self._learn(arm[kept], Feedback._make(column[kept] for column in outcomes), fading[1:])
        self.outcomes += int(kept.sum())

    def _rewards(self, given: ArrayLike, count: int) -> np.ndarray:
        """None and NaN mean "not yet"."""
        try:
            rewards = np.asarray(given, float).reshape(count)
        except (TypeError, ValueError, OverflowError):
            raise InputError(f"reward: give one number for each decision, {count} here.") from None
        if (np.abs(rewards) > LARGEST_REWARD).any():
            raise InputError(f"reward: give a number within ±{LARGEST_REWARD:g}.")
        return rewards

    def _set_actions(self, actions: list[str]) -> None:
        if not all(isinstance(name, str) and name for name in actions):
            raise InputError("actions: give each one's name, as text.")
        if len(set(actions)) < len(actions) or not 0 < len(actions) <= MAX_ACTIONS:
            raise InputError(f"actions: keep 1 to {MAX_ACTIONS:,} of them, each named once.")
        if (control := self.settings.control) and control not in actions:
            raise InputError(f"control: {quoted(control)} must be one of the actions, and stay so.")
        positions = np.array([self.actions.index(a) if a in self.actions else -1 for a in actions])
        if self.actions:
            self._rearrange(positions)
        self.actions = tuple(actions)
        for name, part in self._sums.items():
            self._sums[name] = np.concatenate([part, np.zeros_like(part[:1])])[positions]


def exploring(settings: dict[str, Any], method: str) -> dict[str, Any]:
    """With the default method. The others explore by themselves, and need no ε unless asked."""
    settings = {"method": method} | settings
    needs_epsilon = (
        settings["method"] == "epsilon_greedy" or settings.get("learns_from") == "random"
    )
    return settings if needs_epsilon else {"epsilon": 0.0} | settings


def _moment(at: Moment | None) -> int:
    return now() if at is None else moment_of(at, None, "at")
