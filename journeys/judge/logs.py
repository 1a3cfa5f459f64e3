"""Reads a log for a verdict, without the rows that must not count."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from journeys.config import Action, Config, Data, Reading, load_config, validated
from journeys.config.data import PREPARED_COLUMNS
from journeys.data.decisions import Decisions, read_decisions, wanted_for_training
from journeys.data.files import read_sheet
from journeys.data.log import load_log
from journeys.errors import InputError, counted
from journeys.judge.sample import Sample, in_holdout
from journeys.model.folder import Model, load_model, load_seen

LogSource: TypeAlias = Path | pd.DataFrame
"""A decision table, or a config whose `data` names one or an event log."""


class Read(NamedTuple):
    config: Config
    decisions: Decisions
    learned: np.ndarray  # the rows that the model was trained on
    seems_copied: bool = False  # the other rows say what those of training did


@dataclass(frozen=True)
class Candidate:
    folder: Path
    model: Model

    @classmethod
    def load(cls, folder: Path) -> "Candidate":
        return cls(folder, load_model(folder))

    def read(self, log: LogSource, beside: Config | None = None) -> Read:
        """`beside` is another model's config, which then says what the log's columns are."""
        config = self.model.config
        if config.data.is_programme:
            roles = {role: role for role in PREPARED_COLUMNS if role != "allowed"}
            data = Data.model_validate(roles | {"decisions": "-", "customer": config.data.customer})
            config = config.model_copy(update={"data": data})
        own = config.data
        if beside:
            newer = {name: Action() for name in beside.actions if name not in config.actions}
            config = config.model_copy(
                update={"data": beside.data, "actions": config.actions | newer}
            )
        if isinstance(log, Path) and log.suffix.lower() in (".yaml", ".yml"):
            data = load_config(log).data
            if data.world:
                raise InputError(f"{log} names a world. Give a log, as `journeys simulate` writes.")
            config, sheet, _ = load_log(validated(dict(config) | {"data": data}, str(log)), log)
        else:
            wanted, reading = wanted_for_training(config), Reading()
            if config.data.events:
                cure = "Give a table from `journeys prepare`, or a config that names the events."
                wanted = replace(wanted, cures=dict.fromkeys(wanted.required, cure))
            else:
                reading = config.data
            sheet = read_sheet(log, wanted, reading)
        if not sheet.rows:
            raise InputError(f"{sheet.source} has no decisions. Export it again with its rows.")
        decisions = read_decisions(sheet, config, self.model.encoder)
        named = config.data.names_decisions
        if named != own.names_decisions:
            raise InputError(
                f"{self.folder} cannot tell its own training rows in {sheet.source}, since only "
                "one of the two configs has `data.customer` and `data.time`. Give both the same."
            )
        seen = load_seen(self.folder)
        learned = seen.among(decisions, named)
        return Read(config, decisions, learned, seen.recur_in(decisions.take(~learned)))


def fair_sample(
    read: Read, model: Model, horizon: int | None = None
) -> tuple[Sample, list[str]] | None:
    """The rows that count, and notes on those that do not; None if no row counts."""
    config, decisions, learned, seems_copied = read
    if learned.all():  # also where there are no rows
        return None
    notes = [f"Left out {counted(learned.sum(), 'decision')} that a model learned from."]
    notes, decisions = notes * bool(learned.any()), decisions.take(~learned)
    if seems_copied:
        notes.append(
            "These seem to be the journeys that the model learned from, under other ids or times. "
            "If so, the lift flatters it: export the log as it was for training."
        )
    held = in_holdout(decisions, config)
    if held.any() and not held.all():
        notes.append(
            f"Left out {counted(len(np.unique(decisions.customer[held])), 'customer')} who always "
            "got the default action with chance 1, as a holdout. The lift is for the others."
        )
        decisions = decisions.take(~held)
    if isinstance(config.data.propensity, dict) and _belies_fixed_chances(decisions):
        notes.append("The shares of the actions are not the fixed chances in `data.propensity`.")
        decisions = replace(decisions, propensity=np.full(len(decisions), np.nan))
    return Sample.of(decisions, config, model.encoder, horizon), notes


def _belies_fixed_chances(decisions: Decisions) -> bool:
    """They describe the log that was trained on, and a later campaign may have had others."""
    _, first, counts = np.unique(decisions.action, return_index=True, return_counts=True)
    expected = len(decisions) * decisions.propensity[first]
    return bool((counts > 1.05 * expected + 4 * np.sqrt(expected) + 3).any())
