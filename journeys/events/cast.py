"""Checks one batch of an export, and casts it into the store's columns."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from journeys.config import Config
from journeys.config.actions import part_values
from journeys.config.events import Money
from journeys.decisions.logged_parts import positions_in, read_options
from journeys.decisions.metric_columns import read_metric
from journeys.decisions.parts import Catalogue
from journeys.decisions.table import LARGEST_REWARD, read_actions, read_propensities
from journeys.errors import InputError, quoted, suggestion
from journeys.events.columns import MONEY, PART, EventColumn, all_columns, value_columns, worths
from journeys.events.kinds import Kinds
from journeys.io.categories import as_coded
from journeys.io.currencies import in_one_currency
from journeys.io.ids import refuse_rounded
from journeys.io.names import Lookup, text_form
from journeys.io.raw_table import RawTable

NO_ACTION, OTHER_ACTION = -1, -2
_TEXT_CURE = "Correct it; or, if the column holds text, add `as: category` beside `last`."


def cast(raw: RawTable, name: str, is_number: bool, cure: str | None = None) -> pa.Array:
    """Null where blank."""
    if is_number:
        return pa.array(raw.numbers(name, cure=cure), from_pandas=True)
    return as_strings(raw.texts(name))


def as_strings(texts: pd.Categorical) -> pa.Array:
    distinct = pa.array(texts.categories.to_numpy(object), pa.string(), mask=texts.categories == "")
    return distinct.take(texts.codes)


@dataclass(frozen=True)
class EventBatch:
    """Only a kind's own cells are cast, since other kinds may use the column for other things."""

    config: Config
    kinds: Kinds
    raw: RawTable
    titles: dict[str, str]  # the config's name for a column -> this file's
    action_title: str | None
    currencies: dict[str, str | None]  # the config's name for an amount -> its column of currencies
    kind: np.ndarray

    def values(self, scoring: bool) -> dict[str, pa.Array]:
        """The columns that features read, and the ids that link events."""
        data = self.config.data
        for column, key in all_columns(self.config, scoring):
            if column.kinds and not column.may_lack and self._of(column.kinds).any():
                self._require(self.titles[column.name], key)
        columns = {column.stored: column for column in value_columns(self.config, scoring)}
        if data.event_id:
            columns["event_id"] = EventColumn(data.event_id, (), is_number=False)
        if data.order and not scoring:
            columns["order_id"] = EventColumn(data.order, (*data.rewards, *data.refunds), False)
            if self._of(tuple(data.refunds)).any():
                self._require(self.titles[data.order], "data.order")
        for name in ("event_id", "order_id"):
            if name in columns and (title := self.titles[columns[name].name]) in self.raw.columns:
                refuse_rounded(self.raw, title)
        return {name: self._spread(column) for name, column in columns.items()}

    def actions(self, deciding: np.ndarray) -> np.ndarray:
        """Sends where `deciding` must be in the catalogue. Older ones are only history."""
        sent, title = self._of(self.config.data.sends), self.action_title
        lookup = Lookup(list(self.config.actions))
        if title is None:  # the kind of a send is its action
            by_kind = np.array([lookup.find(text_form(name)) for name in self.kinds.names])
            if (strays := sent & (by_kind[self.kind] < 0)).any():
                raise InputError(
                    f"{self.raw.place(int(strays.argmax()))} is a send of no known action. "
                    "Name this file's column of actions in its `action`."
                )
            return np.where(sent, by_kind[self.kind], NO_ACTION).astype(np.int32)
        history = (self.config.features.history or {}).values()
        named = (each for each in history if each.action and not isinstance(each.action, dict))
        by_action = tuple(kind for feature in named for kind in feature.kinds)
        if not (sent | self._of(by_action)).any() and title not in self.raw.columns:
            return np.full(self.raw.rows, NO_ACTION, np.int32)
        self._require(title, "data.action")
        read_actions(self.raw.take(sent & deciding), title, self.config)
        texts = self.raw.texts(title)
        action = lookup.find_all(texts)
        unknown = np.where(np.asarray(texts == ""), NO_ACTION, OTHER_ACTION)
        return np.where(action < 0, unknown, action).astype(np.int32)

    def parts(
        self, action: np.ndarray, deciding: np.ndarray, scoring: bool
    ) -> dict[str, np.ndarray]:
        """Each part's place among its values, or -1. Sends where `deciding` must have theirs."""
        config, raw, columns, found = self.config, self.raw, {}, {}
        sent = self._of(config.data.sends)
        for number, (part, values) in enumerate(part_values(config.actions).items()):
            owners = [at for at, each in enumerate(config.actions.values()) if part in each.parts]
            has_it, title = np.isin(action, owners), self.titles[part]
            if (has_it & sent & (deciding | scoring)).any():
                self._require(title, config.part_columns[part])
            columns[part] = raw.columns.get(title, pd.Series("", range(raw.rows), str))
            texts, codes = as_coded(columns[part])
            places = np.array(positions_in(values, texts), np.int16)[codes]
            found[f"{PART}{number}"] = np.where(has_it | (action < 0), places, -1).astype(np.int16)
        if found:
            checked = sent & deciding
            sends = replace(raw, columns=columns).take(checked)
            read_options(sends, Catalogue(config), action[checked])
        return found

    def money(self, counted: np.ndarray) -> dict[str, np.ndarray]:
        """What each event is worth under each key, and its logged propensity."""
        data, columns = self.config.data, {}
        for key, moneys in worths(self.config).items():
            columns[key] = np.zeros(self.raw.rows)
            for kind, money in moneys.items():
                if (rows := self._of((kind,)) & counted).any():
                    columns[key][rows] = money.times * self._amounts(rows, money, key)
        columns["propensity"] = np.full(self.raw.rows, np.nan)
        if isinstance(data.propensity, str) and (sent := self._of(data.sends) & counted).any():
            title = self._require(self.titles[data.propensity], "data.propensity")
            columns["propensity"][sent] = read_propensities(self.raw.take(sent), title, blanks=True)
        return columns

    def _amounts(self, rows: np.ndarray, money: Money, key: str) -> np.ndarray | float:
        if not isinstance(money.amount, str):
            return money.amount
        raw, title = self.raw.take(rows), self.titles[money.amount]
        amounts = raw.numbers(title, LARGEST_REWARD) if key in MONEY else read_metric(raw, title)
        if not self.config.data.blank_rewards:
            cure = "Fill it in, or add `blank_rewards: zero` under `data`."
            raw.refuse(np.isnan(amounts), title, f"is no amount. {cure}")
        return self._converted(raw, money.amount, np.nan_to_num(amounts))

    def _converted(self, raw: RawTable, name: str, amounts: np.ndarray) -> np.ndarray:
        title, currency = self.titles[name], self.currencies.get(name)
        return in_one_currency(raw, title, amounts, currency, self.config.data)

    def _spread(self, column: EventColumn) -> pa.Array:
        title = self.titles[column.name]
        if title not in self.raw.columns:
            return pa.nulls(self.raw.rows, pa.float64() if column.is_number else pa.string())
        rows = self._of(column.kinds) if column.kinds else np.ones(self.raw.rows, bool)
        positions = pa.array(np.cumsum(rows) - 1, mask=~rows)
        history = (self.config.features.history or {}).values()
        cure = _TEXT_CURE if any(feature.last == column.name for feature in history) else None
        raw = self.raw.take(rows)
        values = cast(raw, title, column.is_number, cure)
        if column.is_number and column.name in self.currencies:
            amounts = self._converted(raw, column.name, values.to_numpy(zero_copy_only=False))
            values = pa.array(amounts, from_pandas=True)
        return values.take(positions)

    def _of(self, kinds: tuple[str, ...]) -> np.ndarray:
        return np.isin(self.kind, self.kinds.codes(kinds))

    def _require(self, title: str, key: str) -> str:
        if title not in self.raw.columns:
            raise InputError(
                f"{self.raw.source} has no column {quoted(title)}, which `{key}` needs. "
                f"{suggestion(title, [*self.raw.unused_columns, *self.raw.columns])} "
                "Correct the name, or give this file's own under its `columns`."
            )
        return title
