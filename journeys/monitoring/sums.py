"""All that `status` keeps of the matured decisions: a few numbers for each customer and day."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from journeys.config.policy import Policy
from journeys.monitoring.confidence_sequence import LINKED_LOOKS
from journeys.serving.assignment import MODEL, PATHWAYS, groups_of
from journeys.serving.hashing import buckets_of

METRIC = "metric "  # and then its name, among the columns
EXPLORING = ("model", "random")  # the groups whose actions are drawn by chance


class Splits(NamedTuple):
    """The ways in which customers have been divided into groups."""

    policies: Sequence[Policy]
    of_setting: Mapping[str, int]  # its position among them

    @classmethod
    def of(cls, policies: Mapping[str, Policy]) -> Self:
        keys = {
            setting: (each.holdout, each.random, each.usual, each.pilot, each.salt)
            for setting, each in policies.items()
        }
        distinct = {key: policies[setting] for setting, key in keys.items()}
        order = list(distinct)
        return cls(list(distinct.values()), {name: order.index(key) for name, key in keys.items()})


# For each table that all customers share: its keys, and the columns that are not summed.
_SHARED: dict[str, tuple[list[str], dict[str, str]]] = {
    "calendar": (["slot", "day", "elapsed", "split"], {"start": "min", "end": "max"}),
    "by_action": (["elapsed", "pathway", "action"], {}),
    "by_part": (["part", "elapsed", "value"], {}),
}


@dataclass(frozen=True)
class LedgerSums:
    """Time is in `elapsed` periods. A `slot` is what one day and one period have in common."""

    splits: Splits
    customers: pd.DataFrame  # see `_by_customer`
    groups: np.ndarray  # positions in PATHWAYS. [customers, splits]
    first_features: pd.DataFrame  # of each customer's first decision
    cells: pd.DataFrame  # `decisions`, `profit` and metrics, by `who`, `split`, `pathway` and
    # `elapsed`. Only the last periods stand apart: what came before is added to the first of them
    calendar: pd.DataFrame  # `decisions`, how many were `answered`, and their `start` and `end`
    by_action: pd.DataFrame  # `decisions`, how many `paid`, and their `profit`
    by_part: pd.DataFrame  # `sends` to the exploring groups

    @classmethod
    def of(
        cls, rows: pd.DataFrame, firsts: pd.DataFrame, features: pd.DataFrame, splits: Splits
    ) -> Self:
        """`rows` are whole customers', as in `Matured`, and `who` is a position in `firsts`.

        Those are their first decisions, with these `features`, even if they are not counted.
        """
        rows = rows.assign(
            split=rows.setting_id.map(splits.of_setting).astype(np.int16),
            profit=rows.reward - rows.cost,
            paid=rows.reward != 0,
            decisions=1,
            start=rows.time,
            end=rows.time,
        )
        ids, exploring = firsts.customer.tolist(), rows[rows.pathway.isin(EXPLORING)]
        sends = parts_in(exploring).assign(**{"": exploring.elapsed}).set_index("")
        sends = sends.melt(var_name="part", value_name="value", ignore_index=False).dropna()
        shared = {
            "calendar": rows[[*_SHARED["calendar"][0], "decisions", "answered", "start", "end"]],
            "by_action": rows[[*_SHARED["by_action"][0], "decisions", "paid", "profit"]],
            "by_part": sends.rename_axis("elapsed").reset_index().assign(sends=1),
        }
        return cls(
            splits,
            _by_customer(rows, firsts).assign(bucket=buckets_of(ids).astype(np.int16)),
            np.stack([groups_of(ids, each).astype(np.int8) for each in splits.policies], 1),
            features,
            _cells(rows),
            **{name: _summed(name, table) for name, table in shared.items()},
        )

    @classmethod
    def joined(cls, parts: Iterable[Self]) -> Self:
        """Of different customers, from at least one part."""
        held: list[Self] = []
        shared: dict[str, Any] = {}
        count = 0
        for part in parts:
            for name in _SHARED:
                table = getattr(part, name)
                shared[name] = _summed(name, pd.concat([shared[name], table])) if held else table
            cells = part.cells.assign(who=part.cells.who + count)
            emptied: dict[str, Any] = dict.fromkeys(shared)
            held.append(replace(part, cells=cells, **emptied))
            count += len(part.customers)
        tables: dict[str, Any] = {
            name: pd.concat([getattr(each, name) for each in held], ignore_index=True)
            for name in ("customers", "first_features", "cells")
        }
        return replace(
            held[0], groups=np.vstack([each.groups for each in held]), **tables, **shared
        )

    @cached_property
    def decisions(self) -> int:
        return int(self.calendar.decisions.sum())

    @cached_property
    def periods(self) -> np.ndarray:
        """Those that hold a decision."""
        return np.unique(self.calendar.elapsed)

    @cached_property
    def starts(self) -> np.ndarray:
        """Each one's first moment."""
        return self.calendar.groupby("elapsed").start.min().to_numpy()

    @property
    def has_outcomes(self) -> bool:
        """Some reward, or else zeros that were mostly recorded as such."""
        return bool(self.by_action.paid.any() or self.calendar.answered.sum() > self.decisions / 2)

    def has_earned(self, column: str, group: int) -> bool:
        """Whether that group or the model's has had a reward, or has added to a metric.

        Until then nothing says how large one is, and an interval would be sure of the costs alone.
        """
        if column == "profit":
            theirs = self.by_action.pathway.isin(PATHWAYS[[MODEL, group]])
            return bool(self.by_action.paid[theirs].any())
        return bool(self.cells[column][self.cells.pathway.isin([MODEL, group])].any())

    @property
    def latest_split(self) -> int:
        return int(self.calendar.split.iloc[self.calendar.end.argmax()])

    @cached_property
    def periods_in(self) -> np.ndarray:
        """How many each customer has had since their first decision, even if they have left."""
        return len(self.periods) - np.searchsorted(self.periods, self.customers.joined)

    @cached_property
    def periods_back(self) -> np.ndarray:
        """For each cell, from 0 for the last period up to LINKED_LOOKS."""
        back = len(self.periods) - 1 - np.searchsorted(self.periods, self.cells.elapsed)
        return back.clip(max=LINKED_LOOKS).astype(np.int8)

    def totals(self, column: str, back: range) -> Iterator[tuple[int, np.ndarray]]:
        """For each split in force in these periods: its position, and each customer's sum."""
        cells, split = self.cells, self.cells.split.to_numpy()
        counted = (self.periods_back >= back.start) & (self.periods_back < back.stop)
        for each in np.flatnonzero(np.bincount(split[counted])):
            its = counted & (split == each)
            who, added = cells.who.to_numpy()[its], cells[column].to_numpy()[its]
            yield int(each), np.bincount(who, added, len(self.customers))


def parts_in(rows: pd.DataFrame) -> pd.DataFrame:
    """A column of values for each part that any decision had."""
    if "parts" not in rows:
        return pd.DataFrame(index=rows.index)
    return pd.DataFrame([each if isinstance(each, dict) else {} for each in rows.parts], rows.index)


def _summed(name: str, table: pd.DataFrame) -> pd.DataFrame:
    keys, others = _SHARED[name]
    ways = {column: others.get(column, "sum") for column in table if column not in keys}
    return table.groupby(keys, as_index=False).agg(ways)


def _cells(rows: pd.DataFrame) -> pd.DataFrame:
    """Any of the ledger's last periods in which these customers have rows is among their last."""
    apart = np.unique(rows.elapsed)[-LINKED_LOOKS - 1 :]
    rows = rows.assign(
        elapsed=rows.elapsed.clip(lower=apart[0] if len(apart) else 0),
        pathway=pd.Index(PATHWAYS).get_indexer(rows.pathway),
    )
    measures = ["decisions", "profit", *(name for name in rows if name.startswith(METRIC))]
    types = {"who": "int32", "split": "int16", "pathway": "int8", "elapsed": "int32"}
    cells = rows.groupby(list(types), as_index=False)[measures].sum()
    return cells.astype(types | {"decisions": "int32"})


def _by_customer(rows: pd.DataFrame, firsts: pd.DataFrame) -> pd.DataFrame:
    """When they `joined`, their `latest` counted period or else -1, whether they `ended` then,
    and how often they `returned` from an ending. The rest is for `send_effect`.
    """
    who, count = rows.who.to_numpy(), len(firsts)
    final = rows.drop_duplicates("who", keep="last").set_index("who")
    active = rows[~rows.idle]
    returns = active.who[active.ended & active.who.duplicated(keep="last")]
    default = rows.default.to_numpy()
    by_chance = rows.pathway.isin(EXPLORING).to_numpy() & (default > 0) & (default < 1)
    contrast = np.where(by_chance, rows.is_send - (1 - default), 0)
    profit = rows.profit.to_numpy()
    squares = by_chance * (profit - (np.median(profit[by_chance]) if by_chance.any() else 0)) ** 2
    sums = {
        "contrast": contrast,
        "contrasted_profit": contrast * profit,
        "overlap": np.where(by_chance, default * (1 - default), 0),
        "squares": squares,
        "fourth_powers": squares**2,
    }
    return pd.DataFrame(
        {
            "joined": firsts.elapsed.to_numpy(np.int32),
            "latest": final.elapsed.reindex(range(count), fill_value=-1).to_numpy(np.int32),
            "ended": final.ended.reindex(range(count), fill_value=False).to_numpy(bool),
            "returned": np.bincount(returns, minlength=count).astype(np.int32),
            "paid": np.bincount(who, by_chance & rows.paid, count) > 0,
            **{name: np.bincount(who, each, count) for name, each in sums.items()},
        }
    )
