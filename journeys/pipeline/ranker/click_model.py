"""Fits a ranker: its trees, their buckets, and how much items differ beyond them."""

import hashlib
from typing import NamedTuple

import numpy as np
import pandas as pd

from journeys.config import Config
from journeys.decisions.encoder import MAX_LEVELS, Encoder
from journeys.errors import InputError, quoted
from journeys.io.raw_table import RawTable
from journeys.learners.time_series import Stretches, TimeSeries, stretches_of
from journeys.maths.samples import folds_of
from journeys.model.forest import Forest
from journeys.model.ranker import appeal, logistic
from journeys.model.ranker.click_trees import ClickTrees, as_columns, hashed
from journeys.model.ranker.impressions import read_clicks, read_items, times_or_rows
from journeys.model.ranker.items import Items
from journeys.model.ranker.ranker import Ranker, Trained

_FOLDS = 3
_LEAST_ITEMS = 15  # for folds of items; fewer cannot show what a feature does for a new one
_MOST_BUCKETS, _NARROWEST = 32, 0.05  # in log-odds
_PICTURED_ITEMS = 16


class Impressions(NamedTuple):
    """In order of time."""

    names: np.ndarray
    item: np.ndarray
    values: np.ndarray
    clicked: np.ndarray
    customer: np.ndarray
    stretches: Stretches


class FittedRanker(NamedTuple):
    ranker: Ranker
    all_series: list[TimeSeries]
    gains: dict[str, float]  # of log loss: the share that each model saves on unseen impressions


def fit_ranker(raw: RawTable, config: Config, seed: int) -> FittedRanker:
    encoder = Encoder.fit(config.features, raw)
    log = _read(raw, config, encoder)
    trees, log_odds = _fit_trees(log, encoder, config)
    bucket, prior, _ = _bucketed(log, log_odds, trees.edges, config)
    items = Items(prior, config.ranker.max_items)
    all_series, gains = _replay(log, log_odds, bucket, items)
    items.learns_spread = not config.ranker.item_spread
    content = b"".join(part.tobytes() for part in (log.item, log.values, log.clicked))
    trained = Trained(config, encoder, trees, hashlib.sha256(content).hexdigest())
    ranker = Ranker(trained, items, np.random.default_rng(seed))
    return FittedRanker(ranker, all_series, gains)


def _read(raw: RawTable, config: Config, encoder: Encoder) -> Impressions:
    clicked, column = read_clicks(raw, config), config.data.roles["reward"]
    if config.data.blank_rewards == "zero":
        clicked = np.nan_to_num(clicked)
    raw.refuse(
        np.isnan(clicked) & (config.data.blank_rewards is None),
        column,
        "is no reward. If it means no click, add `blank_rewards: zero` under `data`; if it means "
        "not yet known, add `blank_rewards: unknown`.",
    )
    if not ((clicked == 0).any() and (clicked == 1).any()):
        raise InputError(
            f"{raw.source}, column {quoted(column)} needs both 1s and 0s. Export every "
            "impression, clicked or not."
        )
    names, item = read_items(raw, config)
    names, item = np.sort(names), np.argsort(np.argsort(names))[item]
    values, times = encoder.read(raw), times_or_rows(raw, config)
    content = pd.DataFrame(values).assign(item=item, clicked=clicked)
    ties = pd.util.hash_pandas_object(content, index=False).to_numpy()
    rows = np.lexsort((ties, times.values))
    rows = rows[~np.isnan(clicked[rows])]
    customer = np.arange(len(rows))
    if ids := config.data.customer:
        customer = pd.factorize(raw.ids(ids).codes[rows])[0]
    stretches = stretches_of(times._replace(values=times.values[rows]), config)
    return Impressions(names, item[rows], values[rows], clicked[rows], customer, stretches)


def _fit_trees(log: Impressions, encoder: Encoder, config: Config) -> tuple[ClickTrees, np.ndarray]:
    """The trees, and each impression's log-odds by trees that did not learn from it."""
    from journeys.learners.boosting import BoostingTask, boost  # only where trees are wanted

    rows, rate = len(log.item), log.clicked.mean()
    level = float(np.log(rate / (1 - rate)))
    categories = [0, *range(1 + len(encoder.numbers), 1 + len(encoder.codes))]
    by_customer = folds_of(log.customer, _FOLDS)
    hashes = hashed(log.names.tolist())
    by_item = hashes % _FOLDS
    has_items = len(by_item) >= _LEAST_ITEMS and len(np.unique(by_item[log.item])) == _FOLDS

    def fit(code: np.ndarray, offset: np.ndarray, fold: np.ndarray) -> tuple[list, np.ndarray]:
        columns, masks = as_columns(log.values, code), [fold == at for at in range(_FOLDS)]
        problem = BoostingTask("binary", columns, categories, log.clicked, np.ones(rows), offset)
        forests, added = boost(problem, masks), np.zeros(rows)
        for forest, mask in zip(forests, masks, strict=True):
            added[mask] = forest.predict(columns[mask])
        return forests, added

    fold = by_item[log.item] if has_items else by_customer
    general, log_odds = fit(np.zeros(rows), np.full(rows, level), fold)
    log_odds += level

    bucket, _, found = _bucketed(log, log_odds, _edges(log_odds), config)
    well_known = np.argsort(-np.bincount(log.item), kind="stable")[:MAX_LEVELS]
    code = np.full(len(log.names), -1)
    code[well_known] = np.arange(len(well_known))
    particular, added = fit(
        code[log.item], found.buckets[bucket] + found.items[log.item], by_customer
    )
    trees = ClickTrees(
        level,
        tuple(general) if has_items else (Forest.mean_of(general),),
        np.sort(hashes),
        Forest.mean_of(particular),
        tuple(log.names[well_known]),
        _edges(log_odds + added),
    )
    return trees, log_odds + added


def _edges(log_odds: np.ndarray) -> np.ndarray:
    """Evenly spaced, so that the few best offers, among which a ranking chooses, stay apart."""
    low, high = np.quantile(log_odds, [0.005, 0.9995])
    count = int(np.clip((high - low) / _NARROWEST, 1, _MOST_BUCKETS))
    return np.linspace(low, high, count + 1)[1:-1]


def _bucketed(
    log: Impressions, log_odds: np.ndarray, edges: np.ndarray, config: Config
) -> tuple[np.ndarray, logistic.Prior, logistic.ItemPosterior]:
    """Each impression's bucket, the prior with the log's own spread, and the posterior."""
    bucket = np.searchsorted(edges, log_odds)
    width = edges[1] - edges[0] if len(edges) > 1 else _NARROWEST
    centres = width * np.arange(len(edges) + 1)
    prior = logistic.bucket_prior(centres, config.ranker.item_spread or appeal.USUAL_SPREAD)
    counts = _counts(log, bucket, len(centres))
    start = np.zeros(len(centres)), np.zeros(len(log.names))
    if config.ranker.item_spread:
        return bucket, prior, logistic.posterior(*counts, prior, *start)
    return bucket, *appeal.with_learned_spread(*counts, prior, *start, np.zeros(2))


def _counts(log: Impressions, bucket: np.ndarray, buckets: int) -> tuple[np.ndarray, np.ndarray]:
    cell, size = log.item * buckets + bucket, len(log.names) * buckets
    shows, clicks = np.bincount(cell, None, size), np.bincount(cell, log.clicked, size)
    return shows.reshape(-1, buckets), clicks.reshape(-1, buckets)


def _replay(
    log: Impressions, log_odds: np.ndarray, bucket: np.ndarray, items: Items
) -> tuple[list[TimeSeries], dict[str, float]]:
    """Teaches `items` the log a stretch at a time, having first asked it to predict each."""
    pictured = log.names[np.argsort(-np.bincount(log.item), kind="stable")[:_PICTURED_ITEMS]]
    labels, stretch = log.stretches
    beliefs, predicted = np.empty((2, len(pictured), len(labels))), np.zeros(len(bucket))
    for number in range(len(labels)):
        rows = np.flatnonzero(stretch == number)
        found, place = items.posterior, items.find(log.names)[log.item[rows]]
        predicted[rows] = found.buckets[bucket[rows]] + np.append(found.items, 0)[place]
        items.add(log.names[log.item[rows]].tolist(), bucket[rows], log.clicked[rows])
        found, place = items.posterior, items.find(pictured)
        for belief, part in zip(beliefs, (found.items, found.item_variances), strict=True):
            belief[:, number] = np.append(part, np.nan)[place]
    titles = {
        "item_mean": "Each item's own log-odds: the posterior mean",
        "item_variance": "Each item's own log-odds: the posterior variance",
    }
    all_series = [
        TimeSeries(tag, title, labels, dict(zip(pictured, belief.tolist(), strict=True)))
        for (tag, title), belief in zip(titles.items(), beliefs, strict=True)
    ]
    later = stretch >= max(len(labels) // 2, 1)
    clicked = log.clicked[later]
    if not 0 < clicked.sum() < len(clicked):
        return all_series, {}

    def loss(logit: np.ndarray) -> float:
        return float((np.logaddexp(0, logit) - clicked * logit).mean())

    plain = loss(np.log(clicked.mean() / (1 - clicked.mean())))
    models = {"trees": log_odds, "ranker": predicted}
    return all_series, {name: 1 - loss(logit[later]) / plain for name, logit in models.items()}
