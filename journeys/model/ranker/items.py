"""What a ranker believes of its items, as they come and go."""

from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np

from journeys.model.ranker import appeal, logistic
from journeys.model.ranker.logistic import ItemPosterior, Prior

_SHARPNESS = 8.0  # divides the variance of a draw
_OPTIMISM = 1.5  # standard errors that an item's draw gains, for each that it is narrower


class Items:
    """Counts for each item that was shown. Any other item has the prior, and takes no memory."""

    def __init__(self, prior: Prior, most: int) -> None:
        self.prior, self._most, self._sharpness = prior, most, _SHARPNESS
        self.learns_spread = False  # if so, the prior's follows the counts
        self._retired = np.zeros(2)  # what the retired items said of the spread
        self.places: dict[str, int] = {}
        self.shows, self.clicks = np.zeros((2, 0, len(prior.shift)))
        self._last_shown = np.zeros(0)  # in impressions
        self._buckets, self._effects = np.zeros(len(prior.shift)), np.zeros(0)
        self._posterior: ItemPosterior | None = None

    def find(self, names: Iterable[str]) -> np.ndarray:
        """Each one's place, or -1."""
        return np.array([self.places.get(name, -1) for name in names], int)

    @property
    def posterior(self) -> ItemPosterior:
        if self._posterior is None:
            given = self.shows, self.clicks, self.prior, self._buckets, self._effects
            if self.learns_spread:
                self.prior, self._posterior = appeal.with_learned_spread(*given, self._retired)
            else:
                self._posterior = logistic.posterior(*given)
        return self._posterior

    @property
    def spread(self) -> float:
        _ = self.posterior  # which settles it
        return self.prior.item_spread

    def add(self, names: Sequence[str], bucket: np.ndarray, clicked: np.ndarray) -> None:
        self._unsettle()
        place = np.array([self.places.setdefault(name, len(self.places)) for name in names], int)
        if new := len(self.places) - len(self.shows):
            self.shows, self.clicks, self._last_shown, self._effects = (
                np.concatenate([part, np.zeros((new, *part.shape[1:]))]) for part in self._by_item()
            )
        np.add.at(self.shows, (place, bucket), 1)
        np.add.at(self.clicks, (place, bucket), clicked)
        clock = self._last_shown.max(initial=0) + 1 + np.arange(len(place))
        np.maximum.at(self._last_shown, place, clock)
        if (extra := len(self.places) - self._most) > 0:
            self.retire(np.argsort(self._last_shown)[:extra])

    def add_late_clicks(self, names: Sequence[str], bucket: np.ndarray) -> None:
        """On impressions that were counted as unclicked. A retired item's are dropped."""
        self._unsettle()
        place = self.find(names)
        np.add.at(self.clicks, (place[place >= 0], bucket[place >= 0]), 1)
        np.minimum(self.clicks, self.shows, out=self.clicks)

    def retire(self, places: np.ndarray) -> None:
        """What they taught of the buckets and the spread stays, so no other belief moves."""
        gone, found = np.isin(np.arange(len(self.places)), places), self.posterior
        counts = self.shows[gone], self.clicks[gone]
        self.prior = logistic.absorbed(*counts, self.prior, found.buckets, found.items[gone])
        self._retired += appeal.evidence(found, self.prior.item_spread)[:, gone].sum(1)
        self._unsettle()
        self.shows, self.clicks, self._last_shown, self._effects = (
            part[~gone] for part in self._by_item()
        )
        kept = (name for name, left in zip(self.places, gone, strict=True) if not left)
        self.places = {name: place for place, name in enumerate(kept)}

    def draw(self, place: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """One joint draw of the buckets' coefficients and of these items', which are distinct.

        Draws as wide as the posterior spend many impressions on items that are surely not the
        best. These are narrower, and an item gains by how little is known of it.
        """
        found, known = self.posterior, place >= 0
        width = self._sharpness**-0.5
        moved = found.root @ rng.normal(0, width, len(found.root))
        noise = rng.normal(_OPTIMISM * (1 - width), width, len(place))
        effects, at = self.prior.item_spread * noise, place[known]
        effects[known] = found.items[at] - found.lean[at] @ moved + found.spread[at] * noise[known]
        return found.buckets + moved, effects

    def tensors(self) -> dict[str, np.ndarray]:
        found = self.posterior
        return dict(zip(("shows", "clicks", "last_shown"), self._by_item(), strict=False)) | {
            "effects": found.items,
            "buckets": found.buckets,
            "precision": self.prior.precision,
            "shift": self.prior.shift,
            "item_spread": np.array([self.prior.item_spread]),
            "learns_spread": np.array([float(self.learns_spread)]),
            "retired": self._retired.copy(),
            "sharpness": np.array([self._sharpness]),
        }

    @classmethod
    def from_tensors(cls, tensors: dict[str, np.ndarray], names: Sequence[str], most: int) -> Self:
        prior = Prior(tensors["precision"], tensors["shift"], tensors["item_spread"].item())
        items = cls(prior, most)
        # Format 1 has a fixed spread, and draws from the posterior itself.
        items.learns_spread = bool(tensors.get("learns_spread", np.zeros(1)).item())
        items._retired += tensors.get("retired", 0)
        items._sharpness = tensors.get("sharpness", np.ones(1)).item()
        items.places = {name: place for place, name in enumerate(names)}
        items.shows, items.clicks, items._last_shown, items._effects, items._buckets = (
            tensors[name].copy() for name in ("shows", "clicks", "last_shown", "effects", "buckets")
        )
        return items

    def _by_item(self) -> tuple[np.ndarray, ...]:
        return self.shows, self.clicks, self._last_shown, self._effects

    def _unsettle(self) -> None:
        """The last mode is where the next search starts."""
        if self._posterior:
            self._buckets, self._effects = self._posterior.buckets, self._posterior.items
        self._posterior = None
