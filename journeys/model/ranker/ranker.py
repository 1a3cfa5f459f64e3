"""Ranks a changing catalogue by Thompson sampling, and learns from what was clicked."""

import threading
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from journeys.config import Config, validated
from journeys.decisions.encoder import Encoder
from journeys.errors import InputError
from journeys.io.names import text_form
from journeys.io.raw_table import RawTable
from journeys.model.ranker.click_trees import ClickTrees
from journeys.model.ranker.impressions import read_clicks, read_items, spec_for_ranking
from journeys.model.ranker.items import Items
from journeys.model.ranker.logistic import sigmoid
from journeys.model.saved import Folder, generator_from, load_learner, save_learner

RANKER = "Ranker"
SCORE = "drawn_rate"


class Offers(NamedTuple):
    """Candidate rows, as far as the trees take them."""

    names: np.ndarray  # distinct
    item: np.ndarray  # each row's position in `names`
    values: np.ndarray
    log_odds: np.ndarray
    bucket: np.ndarray


class Bookmark(NamedTuple):
    """How far a ranker has read its ledger, in microseconds since 1970."""

    ranked: int = -(2**62)  # rankings made by then
    received: int = -(2**62)  # outcomes that had arrived by then
    ledger: str = ""  # its id


@dataclass(frozen=True)
class Trained:
    """The part of a ranker that updates leave alone."""

    config: Config
    encoder: Encoder
    trees: ClickTrees
    fingerprint: str


class Ranker:
    """Ranks the items of a changing catalogue, and learns from clicks. Threads may share one."""

    def __init__(self, trained: Trained, items: Items, rng: np.random.Generator) -> None:
        self.trained, self.config, self.version = trained, trained.config, ""
        self.bookmark = Bookmark()
        self._items, self._rng, self._lock = items, rng, threading.Lock()

    @classmethod
    def load(cls, folder: Folder, seed: int | None = None) -> Self:
        """Loads a trained ranker.

        Args:
            folder: The model folder.
            seed: Without one, the draws go on from where they were when it was saved.
        """
        manifest, parts, version = load_learner(folder, RANKER)
        config = validated(manifest["config"], str(folder))
        trained = Trained(
            config,
            Encoder.model_validate(manifest["encoder"]),
            ClickTrees.from_parts(parts, manifest["well_known"]),
            manifest["data_fingerprint"],
        )
        items = Items.from_tensors(parts["items"], manifest["items"], config.ranker.max_items)
        ranker = cls(trained, items, generator_from(manifest["draws"], seed))
        ranker.version, ranker.bookmark = version, Bookmark(**manifest["bookmark"])
        return ranker

    def save(self, folder: Folder) -> None:
        """Saves the ranker, whole or not at all.

        Args:
            folder: The model folder, which may be the one that it came from.
        """
        with self._lock:
            save_learner(folder, RANKER, *self.contents())

    def contents(self) -> tuple[dict[str, Any], dict[str, dict[str, np.ndarray]]]:
        trained = self.trained
        manifest = {
            "config": trained.config.model_dump(mode="json", exclude_none=True),
            "data_fingerprint": trained.fingerprint,
            "bookmark": self.bookmark._asdict(),
            "draws": self._rng.bit_generator.state,
            "encoder": trained.encoder.model_dump(mode="json"),
            "well_known": trained.trees.well_known,
            "items": list(self._items.places),
        }
        return manifest, trained.trees.parts() | {"items": self._items.tensors()}

    def rank(self, candidates: pd.DataFrame, k: int = 5) -> pd.DataFrame:
        """One customer's best `k` rows, best first, each with the `drawn_rate` that placed it.

        An item with several rows appears once, with its best.

        Args:
            candidates: A row for each item, with the model's features.
            k: How many items to give.
        """
        if not isinstance(k, int | np.integer) or k < 1:
            raise InputError(f"k: {k!r} is no number of places. Give 1 or more.")
        offers = self.read(self._raw(candidates, shown=False))
        best, rates = self.top(offers, np.arange(len(candidates)), k)
        return candidates.iloc[best].assign(**{SCORE: rates})

    def update(self, shown: pd.DataFrame) -> None:
        """Learns from items that were shown.

        Args:
            shown: Rows as for `rank`, with their reward. A blank one is "not yet", and teaches
                nothing: give the row again once it is known.
        """
        raw = self._raw(shown, shown=True)
        clicked = read_clicks(raw, self.config)
        self.learn(self.read(raw), clicked)

    def retire(self, items: Iterable[object]) -> None:
        """Forgets items. One that comes back starts as new.

        Args:
            items: Their ids.
        """
        names = [items] if isinstance(items, str) else items
        with self._lock:
            self._items.retire(self._items.find(map(text_form, names)))

    def items(self) -> pd.DataFrame:
        """By item: its `shows` and `clicks`, and the `mean` and `variance` of its own log-odds."""
        with self._lock:
            items, found = self._items, self._items.posterior
            counts = {"shows": items.shows.sum(1), "clicks": items.clicks.sum(1)}
            beliefs = {"mean": found.items, "variance": found.item_variances}
            return pd.DataFrame(counts | beliefs, index=pd.Index(list(items.places), name="item"))

    @property
    def item_spread(self) -> float:
        """The standard deviation of items' own log-odds, as it is now taken to be."""
        with self._lock:
            return self._items.spread

    def read(self, raw: RawTable) -> Offers:
        """Raises InputError for a bad row."""
        raw, trees = replace(raw, usual_decimal=self.config.data.decimal), self.trained.trees
        names, item = read_items(raw, self.config)
        values = self.trained.encoder.read(raw)
        log_odds = trees.log_odds(values, names.tolist(), item)
        return Offers(names, item, values, log_odds, np.searchsorted(trees.edges, log_odds))

    def top(
        self, offers: Offers, rows: np.ndarray, k: int, rng: np.random.Generator | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The best of one customer's rows under one draw, and their click rates in that draw."""
        distinct, item = np.unique(offers.item[rows], return_inverse=True)
        by_name = np.argsort(offers.names[distinct])  # so that the rows' order changes no draw
        with self._lock:
            place = self._items.find(offers.names[distinct[by_name]])
            buckets, effects = self._items.draw(place, rng or self._rng)
        drawn = buckets[offers.bucket[rows]] + effects[np.argsort(by_name)][item]
        order = np.lexsort((-offers.log_odds[rows], -drawn))
        best = order[np.sort(np.unique(item[order], return_index=True)[1])[:k]]
        return rows[best], sigmoid(drawn[best])

    def learn(self, offers: Offers, clicked: np.ndarray) -> None:
        if (known := ~np.isnan(clicked)).any():
            names = offers.names[offers.item[known]].tolist()
            with self._lock:
                self._items.add(names, offers.bucket[known], clicked[known])

    def learn_late_clicks(self, offers: Offers) -> None:
        with self._lock:
            self._items.add_late_clicks(offers.names[offers.item].tolist(), offers.bucket)

    def _raw(self, frame: pd.DataFrame, shown: bool) -> RawTable:
        if not isinstance(frame, pd.DataFrame):
            raise InputError("Give a DataFrame with a row for each item.")
        return RawTable.of(frame, spec_for_ranking(self.config, shown), "the DataFrame")
