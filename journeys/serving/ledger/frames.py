"""Reads the ledger's tables as DataFrames, a chunk at a time."""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd
from pydantic_core import from_json, to_json

from journeys.config import Config, validated
from journeys.decisions.parts import Catalogue
from journeys.serving.ledger.database import Database, Row

CHUNK = 100_000
_COMMON = {
    **{"decision_id": "str", "position": "int64", "customer": "str", "time": "Int64"},
    **{"action": "str", "cost": "float64", "propensity": "float64", "pathway": "str"},
    **{"chances": "object", "features": "object"},
}
_DECISIONS = {
    **_COMMON,
    **{"model_version": "str", "setting_id": "str"},
    **{"handover": "str", "delivered": "boolean", "actions": "object"},
    **{"parts": "object", "send_at": "Int64", "open_values": "object", "redemption": "float64"},
}
_JOURNEYS = {name: kind for name, kind in _COMMON.items() if name != "position"} | {
    **{"setting_id": "str", "delivered": "boolean", "parts": "object", "open_values": "object"}
}
_OUTCOMES = {
    **{"outcome_id": "str", "decision_id": "str", "position": "Int64", "customer": "str"},
    **{"time": "Int64", "received": "Int64", "reward": "float64", "ended": "bool"},
    "delivered": "boolean",
    "metrics": "object",
}
_SETTINGS = {
    **{"setting_id": "str", "model_version": "str", "actions": "object"},
    **{"default_action": "str", "config": "object"},
}


class Extent(NamedTuple):
    """What must be known of some decisions before they are read."""

    first: int | None  # their times
    last: int | None
    serial: int  # of the ledger's newest decision


class LedgerFrames:
    def __init__(self, database: Database, name: str) -> None:
        self._database, self._name = database, name

    def decisions(self, since: int, until: int, chunk: int) -> Iterator[pd.DataFrame]:
        """See `Ledger.decisions`."""
        source = (
            "journeys_decisions JOIN journeys_settings USING (setting_id) "
            "WHERE time >= ? AND time < ? ORDER BY time, serial"
        )
        for frame in _typed(_DECISIONS, self._rows(_DECISIONS, source, [since, until], chunk)):
            catalogues = frame.pop("actions")
            names = {text: json.loads(text) for text in set(catalogues)}
            chances = [
                {a: p for a, p in zip(names[text], row, strict=False) if p is not None}
                for text, row in zip(catalogues, parsed(frame.chances.fillna("[]")), strict=True)
            ]
            bits = frame.pop("open_values")
            configs = self.configs() if bits.notna().any() else {}
            yield frame.assign(
                parts=parsed(frame.parts.fillna("null")),
                allowed_values=_allowed_values(frame.setting_id, bits, configs),
                chances=pd.Series(chances, dtype=object),
                allowed=pd.Series(map(tuple, chances), dtype=object),
                features=parsed(frame.features),
            )

    def extent(self, position: int, until: int) -> Extent:
        """Of the rows at that `position`, for that time or earlier."""
        one = "(SELECT time FROM journeys_decisions WHERE position = ? AND time <= ? ORDER BY time"
        query = f"SELECT {one} LIMIT 1), {one} DESC LIMIT 1), "
        query += "(SELECT coalesce(max(serial), 0) FROM journeys_decisions)"
        [[found]] = self._database.stream(query, [position, until] * 2, 1)
        return Extent(*found)

    def by_customer(
        self, position: int, until: int, serial: int, chunk: int
    ) -> Iterator[pd.DataFrame]:
        """Whole customers' decisions by time, in one or more frames of about `chunk` rows.

        Customers come in a lasting order that is as good as random. `features` is still JSON.
        In place of `chances` there are the probabilities of the action itself, `own`, and of the
        default action, `default`; and `is_send` says that they are two actions.
        """
        # The sums keep planners from the other indexes, after which they would sort it all.
        source = (
            "journeys_decisions WHERE position = ? AND time + 0 <= ? AND serial + 0 <= ? "
            "ORDER BY customer_key, time, serial"
        )
        settings = self.settings().set_index("setting_id")
        configs = self.configs()
        chunks = self._rows(_JOURNEYS, source, [position, until, serial], chunk)
        for frame in _typed(_JOURNEYS, _unbroken(chunks, list(_JOURNEYS).index("customer"))):
            yield frame.assign(
                **_probabilities(frame, settings),
                parts=parsed(frame.parts.fillna("null")),
                allowed_values=_allowed_values(frame.setting_id, frame.open_values, configs),
            ).drop(columns=["chances", "open_values"])

    def outcomes(
        self, chunk: int = CHUNK, customers: Sequence[str] | None = None
    ) -> Iterator[pd.DataFrame]:
        """See `Ledger.outcomes`. Those of some `customers` come customer by customer."""
        source, values = "journeys_outcomes ORDER BY serial", []
        if customers is not None:
            among = self._database.among
            source = f"journeys_outcomes WHERE customer {among} ORDER BY customer, serial"
            values = [to_json(customers).decode()]
        for frame in _typed(_OUTCOMES, self._rows(_OUTCOMES, source, values, chunk)):
            yield frame.assign(metrics=parsed(frame.metrics.fillna("{}")))

    def loose_rewards(self, since: int, until: int) -> int:
        """How many outcomes in that time have a reward, and name no decision."""
        query = (
            "SELECT count(*) FROM journeys_outcomes "
            "WHERE decision_id IS NULL AND reward <> 0 AND (time IS NULL OR time BETWEEN ? AND ?)"
        )
        [[(count,)]] = self._database.stream(query, [since, until], 1)
        return int(count)

    def settings(self) -> pd.DataFrame:
        """See `Ledger.settings`."""
        latest = "SELECT setting_id FROM journeys_decisions ORDER BY serial DESC LIMIT 1"
        source = f"journeys_settings ORDER BY setting_id IN ({latest}), setting_id"
        frames = _typed(_SETTINGS, self._rows(_SETTINGS, source, [], CHUNK))
        frame = pd.concat(frames, ignore_index=True)
        return frame.assign(actions=parsed(frame.actions), config=parsed(frame.config))

    def configs(self) -> dict[str, Config]:
        rows = self.settings().itertuples()
        return {row.setting_id: validated(row.config, self._name) for row in rows}

    def _rows(
        self, types: dict[str, str], source: str, values: Sequence[object], chunk: int
    ) -> Iterator[list[Row]]:
        return self._database.stream(f"SELECT {', '.join(types)} FROM {source}", values, chunk)


def parsed(texts: pd.Series) -> pd.Series:
    return pd.Series(from_json(f"[{','.join(texts)}]"), dtype=object)


def _typed(types: dict[str, str], chunks: Iterator[list[Row]]) -> Iterator[pd.DataFrame]:
    """With no rows, one empty frame."""
    rows = next(chunks, [])
    while True:
        frame = pd.DataFrame(rows, columns=list(types), dtype=object).astype(types)
        for name in types.keys() & {"time", "received", "send_at"}:
            moments = frame[name].to_numpy("int64", na_value=-(2**63)).view("datetime64[us]")
            frame[name] = pd.Series(moments).dt.tz_localize("UTC")
        yield frame
        if not (rows := next(chunks, [])):
            return


def _unbroken(chunks: Iterable[list[Row]], column: int) -> Iterator[list[Row]]:
    """Each chunk takes from the next what continues its last run of equal values."""
    held: list[Row] = []
    for rows in chunks:
        last = held[-1][column] if held else None
        cut = next((at for at, row in enumerate(rows) if row[column] != last), len(rows))
        held += rows[:cut]
        if cut < len(rows):
            if held:
                yield held
            held = rows[cut:]
    if held:
        yield held


def _probabilities(frame: pd.DataFrame, settings: pd.DataFrame) -> dict[str, np.ndarray]:
    """Rows with the same actions `allowed` share one tuple. A ranking has no probabilities."""
    own, default = np.full((2, len(frame)), np.nan)
    allowed, is_send = np.empty(len(frame), object), np.zeros(len(frame), bool)
    allowed.fill(())
    kinds = [(tuple(each.actions), each.default_action) for each in settings.itertuples()]
    kind, catalogues = pd.Series(kinds, dtype=object).factorize()
    kind = np.where(frame.chances.notna(), kind[settings.index.get_indexer(frame.setting_id)], -1)
    for number in np.unique(kind[kind >= 0]):
        rows, (names, default_action) = np.flatnonzero(kind == number), catalogues[number]
        which, texts = frame.chances.iloc[rows].factorize()
        chances = np.array(parsed(texts).tolist(), float)
        action = pd.Index(names).get_indexer(frame.action.iloc[rows])
        own[rows] = chances[which, action]
        default[rows] = chances[which, names.index(default_action)]
        is_send[rows] = action != names.index(default_action)
        pattern, masks = pd.Series(map(bytes, ~np.isnan(chances)), dtype=object).factorize()
        tuples = pd.Series([tuple(compress(names, mask)) for mask in masks], dtype=object)
        allowed[rows] = tuples.to_numpy()[pattern[which]]
    return {"allowed": allowed, "own": own, "default": default, "is_send": is_send}


def _allowed_values(settings: pd.Series, bits: pd.Series, configs: dict[str, Config]) -> pd.Series:
    """Equal rows share one tuple."""
    if bits.isna().all():
        return bits
    keys = {
        setting: Catalogue(configs[setting]).keys[len(configs[setting].actions) :]
        for setting in settings[bits.notna()].unique()
    }
    pairs = list(zip(settings, bits.fillna(""), strict=True))
    found = {
        (setting, text): tuple(compress(keys[setting], _bits(text)))
        for setting, text in set(pairs)
        if text
    }
    return pd.Series(map(found.get, pairs), dtype=object)


def _bits(text: str) -> np.ndarray:
    return np.unpackbits(np.frombuffer(bytes.fromhex(text), np.uint8))
