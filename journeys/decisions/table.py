"""The decision table: where logs and simulations meet, and all that learners read."""

import hashlib
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from journeys.config import Config, microseconds
from journeys.decisions.eligibility import (
    combined,
    open_while_running,
    read_allowed,
    read_limits,
    refuse_misspelt_rules,
)
from journeys.decisions.encoder import Encoder, LazyInputs
from journeys.decisions.journeys import read_sequence
from journeys.decisions.logged_parts import LoggedParts, read_options
from journeys.decisions.metric_columns import read_metrics
from journeys.decisions.parts import Catalogue
from journeys.decisions.running import refuse_misfit, running_in_rows, while_running, with_columns
from journeys.errors import InputError, suggestion
from journeys.io.column_spec import ColumnSpec
from journeys.io.currencies import currency_column, currency_titles, in_one_currency
from journeys.io.files import Table, read_raw_table
from journeys.io.ids import checked_ids
from journeys.io.names import Lookup
from journeys.io.raw_table import RawTable
from journeys.io.times import read_moments

LARGEST_REWARD = 1e15  # a larger one is refused as bad input
_MANY_REPEATS = 100


@dataclass(frozen=True)
class Decisions:
    """One entry a decision, sorted by customer and time."""

    values: np.ndarray  # [rows, features], as `Encoder.read` gives them
    limits: list[np.ndarray]  # [rows, actions] each; an action is allowed where all agree
    action: np.ndarray
    reward: np.ndarray  # before the action's cost
    metrics: np.ndarray  # [rows, metrics], in the order of `data.metrics`
    propensity: np.ndarray  # NaN where it was not logged
    customer: np.ndarray
    date: np.ndarray  # numbered in order; rows of one date share a date effect
    ended: np.ndarray
    next_row: np.ndarray  # -1 where the journey ended or was cut off
    periods: np.ndarray  # until the next row, in units of `discount_per`; else 1
    weight: np.ndarray  # at most 1: less for a decision that has faded
    source_row: np.ndarray  # the position in the raw table, for messages
    who: np.ndarray  # a hash of the customer's id; 0 where there is none
    key: np.ndarray  # a hash of the customer and the time; lacking either, of all that the row says
    encoded: LazyInputs | None = None  # `values`, for all who would encode them
    parts: LoggedParts | None = None  # where an action has any

    def __len__(self) -> int:
        return len(self.action)

    @property
    def size(self) -> int:
        """In bytes."""
        return sum(part.nbytes for part in (*self._columns.values(), *self.limits))

    @property
    def _columns(self) -> dict[str, np.ndarray]:
        return {name: part for name, part in vars(self).items() if isinstance(part, np.ndarray)}

    @property
    def cut_off(self) -> np.ndarray:
        return (self.next_row < 0) & ~self.ended

    @property
    def unlogged(self) -> np.ndarray:
        """The rows with no logged propensity, of their action or of their whole combination."""
        unlogged = np.isnan(self.propensity)
        return unlogged & np.isnan(self.parts.joint) if self.parts else unlogged

    @property
    def first(self) -> np.ndarray:
        """True where a journey starts."""
        return np.insert(self.next_row[:-1] < 0, 0, True)

    @property
    def repeats(self) -> np.ndarray:
        """True on a customer's later rows, if every customer kept their first action throughout.

        That is a test that split the customers once, so only first rows were drawn. It may have
        split them by their parts alone.
        """
        later = np.diff(self.customer, prepend=-1) == 0
        changes = np.diff(self.action, prepend=-1) != 0
        if later.sum() < _MANY_REPEATS or changes[later].any():
            return np.zeros(len(self), bool)
        differ = np.ptp(self.action) or (np.ptp(self.options, 0).any() and self.keeps_parts)
        return later & bool(differ)

    @property
    def keeps_parts(self) -> bool:
        """Whether no customer's parts ever changed."""
        return not np.diff(self.options, axis=0)[np.diff(self.customer) == 0].any()

    def inputs(self, encoder: Encoder) -> LazyInputs:
        known = self.encoded
        if known is not None and known.encoder is encoder and known.values is self.values:
            return known
        return LazyInputs(encoder, self.values, keeps=True)

    def with_inputs(self, inputs: LazyInputs) -> Self:
        """Its features are then encoded once, whoever asks."""
        return replace(self, values=inputs.values, encoded=inputs)

    def allowed(self, width: int) -> np.ndarray:
        """Of so many of the catalogue's columns: the actions, and then the options."""
        return combined(self.limits, len(self), width)

    @property
    def options(self) -> np.ndarray:
        """[rows, parts]"""
        return self.parts.options if self.parts else np.empty((len(self), 0), np.int16)

    def costs(self, config: Config) -> np.ndarray:
        """What each row's action cost, with its parts."""
        if self.parts:
            return self.parts.catalogue.cost_of(self.action, self.parts.options)
        return np.array(config.costs)[self.action]

    def cost_range(self, costs: list[float]) -> list[float]:
        """The actions' costs, and the most that any could cost with its parts."""
        if not self.parts:
            return costs
        catalogue = self.parts.catalogue
        return [*costs, max(costs) + sum(catalogue.costs[p.columns].max() for p in catalogue.parts)]

    def take(self, kept: np.ndarray) -> Self:
        """The rows where `kept` is true. One whose next row goes is cut off."""
        if kept.all():
            return self
        followed = ((self.next_row >= 0) & kept[self.next_row])[kept]
        columns = {
            name: part[kept] if part.strides[0] else part[: len(followed)]  # a constant stays one
            for name, part in self._columns.items()
            if name != "values"
        }
        columns["next_row"] = next_rows(followed)
        encoded = None if self.encoded is None else self.inputs(self.encoded.encoder).take(kept)
        values = self.values[kept] if encoded is None else encoded.values
        limits, parts = [limit[kept] for limit in self.limits], self.parts and self.parts[kept]
        return type(self)(values, limits, **columns, encoded=encoded, parts=parts)

    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        arrays = [self.values, self.action, self.reward, self.customer, self.ended, self.next_row]
        arrays += [self.parts.options, self.parts.joint] if self.parts else []
        for array in (*arrays, *self.limits, self.propensity, self.periods, self.weight, self.date):
            digest.update(np.ascontiguousarray(array).data)
        digest.update(self.metrics.tobytes())
        return digest.hexdigest()


def next_rows(followed: np.ndarray) -> np.ndarray:
    return np.where(followed, np.arange(1, len(followed) + 1, dtype=np.int32), -1)


def periods_between(time: np.ndarray, followed: np.ndarray, config: Config) -> np.ndarray:
    if not config.discount_per:
        return np.broadcast_to(1.0, len(time))
    return np.where(followed, np.diff(time, append=0) / microseconds(config.discount_per), 1)


def spec_for_training(config: Config) -> ColumnSpec:
    roles = config.data.roles
    numbers = [roles[key] for key in ("reward", "propensity") if key in roles]
    metrics = {f"metrics.{name}": column for name, column in config.data.metric_columns.items()}
    numbers, roles = numbers + list(metrics.values()), metrics | roles
    return ColumnSpec(
        config.state_columns
        | {column: f"data.{key}" for key, column in roles.items()}
        | config.part_columns,
        optional=config.features.running,
        numbers=(*config.features.all_numbers, *numbers),
    )


def read_log(table: Table, config: Config) -> RawTable:
    """Its rewards are in one currency."""
    data, name = config.data, config.data.roles["reward"]
    titles = currency_titles(name)
    spec = spec_for_training(config)
    raw = read_raw_table(table, replace(spec, optional=[*spec.optional, *titles]), data)
    if not raw.rows:
        raise InputError(
            f"{raw.source} has a header and no decisions. Export it again with its rows."
        )
    if config.features.running and data.names_decisions and not data.world:
        raw = _with_running(raw, config)
    column, has_rates = currency_column(raw, titles), isinstance(data.currencies, dict)
    if not column and has_rates:
        raise InputError(
            f"{raw.source} has no column of currencies, which `data.currencies` needs. Call it "
            "`currency`."
        )
    if not column:
        return raw
    reward = raw.numbers(name, LARGEST_REWARD)
    if has_rates or not np.isin(np.nan_to_num(reward), (0, 1)).all():  # conversions are no money
        reward = in_one_currency(raw, name, reward, column, data)
    return replace(raw, columns={**raw.columns, name: pd.Series(reward)}) if has_rates else raw


def _with_running(raw: RawTable, config: Config) -> RawTable:
    """With the days left, and with the default action in rows that only continue a run."""
    roles, catalogue = config.data.roles, Catalogue(config)
    who = checked_ids(raw, roles["customer"]).codes
    time = read_moments(raw, roles["time"], config.data).astype(np.int64)
    action = read_actions(raw, roles["action"], config)
    parts = catalogue.values_of(read_options(raw, catalogue, action))
    features, is_reminder = running_in_rows(config, who, time, action, parts)
    action[is_reminder] = config.default_index
    names = pd.Series(pd.Categorical.from_codes(action, pd.Index(config.actions)))
    return with_columns(replace(raw, columns={**raw.columns, roles["action"]: names}), features)


def read_decisions(raw: RawTable, config: Config, encoder: Encoder) -> Decisions:
    action = _read_taken_actions(raw, config)
    reward = _read_rewards(raw, config)
    propensity = _read_propensities(raw, config, action)
    if config.features.running:
        is_open = open_while_running(raw, config)
        refuse_misfit(raw, config, action, is_open)
        propensity = while_running(propensity, config, action, is_open)
    values, catalogue = encoder.read(raw), Catalogue(config)
    options = read_options(raw, catalogue, action)
    outcome = {"action": action, "reward": reward, "chance": propensity}
    outcome |= {f"part {number}": option for number, option in enumerate(options.T)}
    content = pd.DataFrame(dict(enumerate(values.T)) | outcome, copy=False)
    hashes = pd.util.hash_pandas_object(content, index=False).to_numpy()
    refuse_misspelt_rules(raw, config, action, options)
    order, customer, ended, time, date = read_sequence(raw, config, action, reward, hashes)
    del hashes
    # A row with an unknown reward is left out, and so cuts off the row before it.
    known = ~np.isnan(reward[order])
    if config.discount > 0:
        _refuse_lost_endings(raw, ended, known)
    followed = np.append((customer[1:] == customer[:-1]) & known[1:], False) & ~ended
    kept = slice(None) if known.all() else known
    rows, ones = order[kept], np.broadcast_to(1.0, known.sum())
    who = np.zeros(raw.rows, np.uint64)
    if "customer" in config.data.roles:
        who = hashed_ids(raw.ids(config.data.roles["customer"]))[order]
    if config.data.names_decisions:
        what = pd.DataFrame({"time": time}, copy=False)
    else:
        # Saving a file again may change a number's last digits.
        what = content.drop(columns="chance").iloc[order].clip(-1e38, 1e38).astype(np.float32)
    what["who"] = pd.Series(who, what.index, copy=False)
    key = pd.util.hash_pandas_object(what, index=False).to_numpy()
    periods = periods_between(time, followed, config)

    # One array is put in order at a time, so that a large log is not held twice.
    del content, outcome, what, time
    values = values[rows]
    action = action[rows]
    reward = reward[rows]
    propensity, parts = propensity[rows], None
    if catalogue.parts:
        is_joint = np.isin(action, catalogue.part_owner) & isinstance(config.data.propensity, str)
        parts = LoggedParts(catalogue, options[rows], np.where(is_joint, propensity, np.nan))
        propensity = np.where(is_joint, np.nan, propensity)
    return Decisions(
        values=values,
        limits=[limit[rows] for limit in read_limits(raw, config)],
        action=action,
        reward=reward,
        metrics=read_metrics(raw, config)[rows],
        propensity=propensity,
        customer=customer[kept],
        date=date[kept],
        ended=ended[kept],
        next_row=next_rows(followed[kept]),
        periods=periods[kept] if config.discount_per else ones,
        weight=ones,
        source_row=rows.astype(np.int32),
        who=who[kept],
        key=key[kept],
        parts=parts,
    )


def hashed_ids(ids: pd.Categorical) -> np.ndarray:
    return pd.util.hash_array(ids.categories.to_numpy(object))[ids.codes]


def _refuse_lost_endings(raw: RawTable, ended: np.ndarray, known: np.ndarray) -> None:
    """Leaving rows out is harmless at random, but not if they are the ones that end journeys."""
    lost, expected = (ended & ~known).sum(), ended.mean() * (~known).sum()
    if lost - expected > 3 * np.sqrt(expected * (1 - ended.mean())):
        raise InputError(
            f"{raw.source}: {lost:,} rows with a blank reward end a journey, and leaving them "
            "out would make journeys look longer than they are. Fill those rewards in, or use "
            "`blank_rewards: zero`."
        )


def read_actions(raw: RawTable, name: str, config: Config) -> np.ndarray:
    """Positions in the catalogue."""
    texts = raw.texts(name)
    action = Lookup(list(config.actions)).find_all(texts)
    raw.refuse(
        np.asarray(texts == ""),
        name,
        f"is no action. Where nothing was sent, write the action that means so, such as "
        f"{config.default_action!r}.",
    )
    if (action < 0).any():
        stranger = texts[int(action.argmin())]
        raw.refuse(
            np.asarray(texts == stranger),
            name,
            "is not in the catalogue. Add it under `actions`, or correct the log. "
            + suggestion(stranger, config.actions),
        )
    return action


def _read_taken_actions(raw: RawTable, config: Config) -> np.ndarray:
    name = config.data.roles["action"]
    action = read_actions(raw, name, config)
    if config.data.allowed:
        raw.refuse(
            ~read_allowed(raw, config)[np.arange(raw.rows), action],
            name,
            f"was taken, but {config.data.allowed!r} does not list it. Correct one of the two.",
        )
    return action


def _read_rewards(raw: RawTable, config: Config) -> np.ndarray:
    name = config.data.roles["reward"]
    reward = raw.numbers(name, LARGEST_REWARD)
    if config.data.blank_rewards == "zero":
        return np.nan_to_num(reward)
    if config.data.blank_rewards is None:
        raw.refuse(
            np.isnan(reward),
            name,
            "is no reward. If it means that nothing was earned, add `blank_rewards: zero` under "
            "`data`; to leave such rows out, add `blank_rewards: unknown`.",
        )
    if np.isnan(reward).all():
        raise InputError(f"{raw.source}: column {name!r} is all blank. Check `data.reward`.")
    return reward


def _read_propensities(raw: RawTable, config: Config, action: np.ndarray) -> np.ndarray:
    given = config.data.propensity
    if given is None:
        return np.full(raw.rows, np.nan)
    if isinstance(given, dict):
        propensities = np.array([given.get(name, np.nan) for name in config.actions])[action]
        problem = "was taken, but has no chance under `data.propensity`. Add its chance there."
        raw.refuse(np.isnan(propensities), config.data.roles["action"], problem)
        return propensities
    # An event log has no row, and so no propensity, for sending nothing.
    return read_propensities(raw, config.data.roles["propensity"], blanks=bool(config.data.events))


def read_propensities(raw: RawTable, name: str, blanks: bool) -> np.ndarray:
    propensities = raw.numbers(name, cure="Give a chance such as 0.25.")
    raw.refuse(
        ~((propensities > 0) & (propensities <= 1) | (np.isnan(propensities) & blanks)),
        name,
        "is not a propensity. Give the chance that the action had, above 0 and at most 1, or "
        "remove `data.propensity`.",
    )
    return propensities
