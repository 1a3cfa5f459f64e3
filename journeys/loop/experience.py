"""Matured decisions as a decision table, with older ones fading."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from journeys.config import Action, Config, Data, microseconds
from journeys.config.data import PREPARED_COLUMNS
from journeys.data.decisions import Decisions, read_decisions, wanted_for_training
from journeys.data.encoder import Encoder
from journeys.data.sheet import Sheet
from journeys.monitor.matured import Matured

_BEFORE_A_CHANGE = 0.02  # what is left of a decision's weight once the response has changed
_FORGOTTEN = 1 / 256


@dataclass(frozen=True)
class Lessons:
    """The decisions that were drawn by chance: not the holdout's, nor business as usual."""

    config: Config  # with retired actions after the catalogue's own
    table: pd.DataFrame  # its roles are named as `config.data` says
    allowed: np.ndarray  # [rows, actions], as it was at the time
    weight: np.ndarray
    period: np.ndarray
    before_gap: np.ndarray  # the next decision is unknown, so the journey is cut off here
    open_actions: int  # how many of the actions are not retired

    @classmethod
    def of(cls, matured: Matured, config: Config, changes: list[int]) -> Self:
        rows, time = matured.rows, matured.rows.time.to_numpy()
        weight = 0.5 ** ((time.max(initial=0) - time) / microseconds(config.half_life))
        kept = rows.pathway.isin(["model", "random"]).to_numpy() & (weight > _FORGOTTEN)
        weight[time < max(changes, default=-np.inf)] *= _BEFORE_A_CHANGE
        # Two decisions at one instant have no order, and the second's state says as much.
        kept &= ~rows.duplicated(["who", "time"]).to_numpy() | (config.discount == 0)
        rows, features = rows[kept], matured.features.reindex(columns=list(config.state_columns))

        retired = sorted(set(rows.action.unique()) - config.actions.keys())
        known = {*config.features.names, *features.columns[features[kept].notna().all()]}
        actions = {name: _with_rules_on(known, each) for name, each in config.actions.items()}
        actions |= dict.fromkeys(retired, Action())
        which, lists = pd.factorize(rows.allowed)
        masks = [[a in each or a == config.default_action for a in actions] for each in lists]
        roles = {
            key: f"{key}_" * (1 + (f"{key}_" in features)) if key in features else key
            for key in PREPARED_COLUMNS
            if key != "allowed"  # a name may hold the | that such a column is split by
        }
        columns = rows[list(roles)].assign(time=rows.time.to_numpy().astype("datetime64[us]"))
        data = Data.model_validate({"outcome_window": "1d", **roles})
        return cls(
            config.model_copy(update={"data": data, "actions": actions}),
            pd.concat([columns.rename(columns=roles), features[kept]], axis=1),
            np.array(masks, bool).reshape(-1, len(actions))[which],
            weight[kept],
            matured.period[kept] if len(matured) else np.empty(0, int),
            rows.before_gap.to_numpy(bool),
            len(config.actions),
        )

    @property
    def sheet(self) -> Sheet:
        return Sheet.of(self.table, wanted_for_training(self.config), "the ledger")

    def decisions(self, encoder: Encoder) -> Decisions:
        """A retired action still shows how customers move, and is never open again."""
        decisions = read_decisions(self.sheet, self.config, encoder)
        is_open = np.arange(len(self.config.actions)) < self.open_actions
        rows = decisions.source_row
        limits = [*decisions.limits, self.allowed[rows], np.tile(is_open, (len(rows), 1))]
        next_row = np.where(self.before_gap[rows], -1, decisions.next_row)
        return replace(decisions, limits=limits, weight=self.weight[rows], next_row=next_row)


def _with_rules_on(columns: set[str], action: Action) -> Action:
    """A rule that is newer than a decision cannot be tried on a column that it did not record."""
    rules = {column: rule for column, rule in action.eligible.items() if column in columns}
    return action.model_copy(update={"eligible": rules})
