"""Matured decisions as a decision table, with older ones fading."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self, TypeVar

import numpy as np
import pandas as pd

from journeys.config import DAY, Action, Config, Data, microseconds
from journeys.config.actions import Option
from journeys.decisions.dates import number_dates
from journeys.decisions.eligibility import combined, read_limits
from journeys.decisions.encoder import Encoder
from journeys.decisions.fingerprints import mixed
from journeys.decisions.parts import Catalogue
from journeys.decisions.table import Decisions, hashed_ids, next_rows, periods_between
from journeys.io.column_spec import ColumnSpec
from journeys.io.raw_table import RawTable
from journeys.monitoring.matured import HALF_LIVES, Matured, metric_in
from journeys.programme.ledger_parts import logged_parts, open_values, with_past_values

BEFORE_A_CHANGE = 0.02  # what is left of a decision's weight once the response has changed
FORGOTTEN = 0.5**HALF_LIVES  # decisions whose weight has faded to this are dropped
_Setting = TypeVar("_Setting", Action, Option)


@dataclass(frozen=True)
class LedgerLog:
    """The decisions that were drawn by chance: not the holdout's, nor business as usual."""

    config: Config  # with retired actions and values after the catalogue's own
    rows: pd.DataFrame  # as `Matured` has them
    raw: RawTable  # their features
    weight: np.ndarray
    period: np.ndarray
    metrics: np.ndarray  # [rows, metrics]
    parts: pd.DataFrame  # the rows' values, by part
    current: Mapping[str, Action]  # the catalogue, without what is retired
    has_changed: bool  # customers' response, at any time

    @classmethod
    def of(cls, matured: Matured, config: Config, changes: list[int]) -> Self:
        rows, time = matured.rows, matured.rows.time.to_numpy()
        weight = 0.5 ** ((time.max(initial=0) - time) / microseconds(config.half_life))
        kept = rows.pathway.isin(["model", "random"]).to_numpy() & (weight > FORGOTTEN)
        weight[time < max(changes, default=-np.inf)] *= BEFORE_A_CHANGE
        # Two decisions at one instant have no order, and the second's state says as much.
        kept &= ~rows.duplicated(["who", "time"]).to_numpy() | (config.discount == 0)
        rows, features = rows[kept], matured.features.reindex(columns=list(config.state_columns))

        retired = sorted(set(rows.action.unique()) - config.actions.keys())
        known = {*config.features.names, *features.columns[features[kept].notna().all()]}
        actions = {name: _with_rules_on(known, each) for name, each in config.actions.items()}
        parts = matured.parts[kept]
        if config.part_columns or len(parts.columns):
            actions = {
                name: with_past_values(each, parts[rows.action == name])
                for name, each in actions.items()
            }
        actions |= dict.fromkeys(retired, Action())
        # Whatever log the model began with, these decisions are a programme's own.
        names = list(config.data.metrics)
        metrics = np.reshape(
            [metric_in(rows, config.data, name) for name in names], (len(names), len(rows))
        )
        data = Data(
            customer="customer",
            action=config.data.action_column if config.data.events else None,  # features name it
            outcome_window="1d",
            metrics={name: name for name in names},
        )
        config, current = (
            config.model_copy(update={"data": data, "actions": actions}),
            config.actions,
        )
        period = matured.period[kept] if len(matured) else np.empty(0, int)
        return cls(
            config,
            rows,
            matured.raw(config).take(kept),
            weight[kept],
            period,
            metrics.T,
            parts,
            current,
            bool(changes),
        )

    @property
    def latest(self) -> int:
        return int(self.rows.time.max())

    def decisions(self, encoder: Encoder) -> Decisions:
        """A retired action still shows how customers move, and is never open again."""
        config, names = self.config, pd.Index(self.config.actions)
        ids = RawTable.of(self.rows, ColumnSpec({}, ["customer"]), "the ledger").ids("customer")
        customer = ids.reorder_categories(ids.categories.sort_values()).codes.astype(np.int32)
        order = np.lexsort((self.rows.time, customer))
        rows, customer, who = self.rows.iloc[order], customer[order], hashed_ids(ids)[order]
        time, ended = rows.time.to_numpy(float), rows.ended.to_numpy(bool)
        action, followed = (
            names.get_indexer(rows.action),
            (np.diff(customer, append=-1) == 0) & ~ended,
        )
        which, lists = pd.factorize(rows.allowed)
        allowed = np.array([names.isin([*each, config.default_action]) for each in lists])[which]
        is_open = np.tile(np.arange(len(names)) < len(self.current), (len(rows), 1))
        limits = [*(each[order] for each in read_limits(self.raw, config)), allowed, is_open]
        parts, catalogue = None, Catalogue(config)
        if catalogue.parts:
            parts = logged_parts(rows, self.parts.iloc[order], action, catalogue)
            limits.append(open_values(rows, catalogue, self.current))
            limits.append(catalogue.open_actions(combined(limits, len(rows), catalogue.width)))
        return Decisions(
            values=encoder.read(self.raw)[order],
            limits=limits,
            action=action,
            reward=rows.reward.to_numpy(float),
            metrics=self.metrics[order],
            propensity=rows.propensity.to_numpy(float),
            customer=customer,
            date=number_dates(time // DAY, action).astype(np.int32),
            ended=ended,
            next_row=next_rows(followed & ~rows.before_gap.to_numpy(bool)),
            periods=periods_between(time, followed, config),
            weight=self.weight[order],
            source_row=order.astype(np.int32),
            who=who,
            key=mixed(time, who),
            parts=parts,
        )


def _with_rules_on(columns: set[str], action: _Setting) -> _Setting:
    """A rule that is newer than a decision cannot be tried on a column that it did not record."""
    rules = {column: rule for column, rule in action.eligible.items() if column in columns}
    changes: dict[str, object] = {"eligible": rules}
    if isinstance(action, Action):
        changes["parts"] = {
            part: {value: _with_rules_on(columns, option) for value, option in options.items()}
            for part, options in action.parts.items()
        }
    return action.model_copy(update=changes)
