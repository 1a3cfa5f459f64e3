"""Reads a log for a verdict, without the rows that must not count."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np

from journeys.config import Action, Config, Data, Reading, load_config, validated
from journeys.config.actions import Option
from journeys.config.data import PREPARED_COLUMNS
from journeys.config.source import ConfigSource, InMemoryConfig
from journeys.decisions.encoder import Encoder, LazyInputs
from journeys.decisions.fingerprints import halves
from journeys.decisions.parts import Catalogue
from journeys.decisions.table import Decisions, read_decisions, read_log, spec_for_training
from journeys.errors import InputError, counted, quoted
from journeys.evaluation.estimates import Estimates
from journeys.evaluation.fold_policies import FoldValues
from journeys.evaluation.policies import TargetPolicy, taking
from journeys.evaluation.sample import Sample, in_holdout
from journeys.events.log import load_log
from journeys.io.files import Table, read_raw_table
from journeys.io.times import read_moments
from journeys.learners.propensity import checked
from journeys.model.folder import load_model, load_training_index
from journeys.model.trained import Model

LogSource: TypeAlias = ConfigSource | Table
"""A decision table, or a config whose `data` names one or an event log."""


class Read(NamedTuple):
    config: Config
    source: str
    decisions: Decisions
    unfair: np.ndarray  # the rows that the model was trained on, and has no fold model for
    fold_choice: np.ndarray  # action and options, by a model that never saw the customer; or -1
    instability: float  # of those choices
    is_copy: bool  # the other rows say what those of training did
    time: np.ndarray  # in microseconds, where that was asked for

    def rows_of(self, sample: Sample) -> np.ndarray:
        order = np.argsort(self.decisions.source_row)
        return order[np.searchsorted(self.decisions.source_row[order], sample.decisions.source_row)]


@dataclass(frozen=True)
class Candidate:
    folder: Path
    model: Model

    @classmethod
    def load(cls, folder: Path) -> "Candidate":
        return cls(folder, load_model(folder))

    def read(self, log: LogSource, beside: Config | None = None, timed: bool = False) -> Read:
        """`beside` is another model's config, which then says what the log's columns are."""
        config = self.model.config
        if config.data.is_programme:
            roles = {role: role for role in PREPARED_COLUMNS if role != "allowed"}
            own_keys = config.data.model_dump(include={"customer", "metrics"})
            data = Data.model_validate(roles | {"decisions": "-"} | own_keys)
            config = config.model_copy(update={"data": data})
        own = config.data
        if beside:
            actions = self._with_actions_of(beside)
            config = config.model_copy(update={"data": beside.data, "actions": actions})
        if isinstance(log, InMemoryConfig) or (
            isinstance(log, Path) and log.suffix.lower() in (".yaml", ".yml")
        ):
            given = load_config(log)
            if given.data.world:
                raise InputError(f"{log} names a world. Give a log, as `journeys simulate` writes.")
            guardrails = {} if beside else config.guardrails | given.guardrails
            changed = {"data": given.data, "guardrails": guardrails}
            config, raw, _ = load_log(validated(dict(config) | changed, str(log)), log)
        elif config.data.events:
            spec = spec_for_training(config)
            cure = "Give a table from `journeys prepare`, or a config that names the events."
            spec = replace(spec, cures=dict.fromkeys(spec.required, cure))
            raw = read_raw_table(log, spec, Reading())
        else:
            raw = read_log(log, config)
        if not raw.rows:
            raise InputError(f"{raw.source} has no decisions. Export it again with its rows.")
        decisions = read_decisions(raw, config, self.model.encoder)
        named = config.data.names_decisions
        if named != own.names_decisions:
            raise InputError(
                f"{self.folder} cannot tell its own training rows in {raw.source}, since only "
                "one of the two configs has `data.customer` and `data.time`. Give both the same."
            )
        training_index = load_training_index(self.folder)
        learned = training_index.among(decisions, named)
        fold_choice, is_copy = (
            training_index.fold_choices(decisions, learned),
            training_index.recur_in(decisions.take(~learned)),
        )
        unfair, instability = (
            learned & (fold_choice[:, 0] < 0),
            float(training_index.instability[0]),
        )
        time = np.broadcast_to(np.int64(0), len(decisions))
        if timed and "time" in config.data.roles:
            time = read_moments(raw, config.data.roles["time"], config.data)
            time = time[decisions.source_row].astype(np.int64)
        return Read(config, raw.source, decisions, unfair, fold_choice, instability, is_copy, time)

    def values(self, read: Read, sample: Sample) -> FoldValues:
        """The sample must have the model's own catalogue."""
        model, rows = self.model, read.rows_of(sample)
        learned, estimators = read.fold_choice[rows, 0] >= 0, [model.estimator]
        if learned.any():
            estimators += map(model.estimator_from, load_training_index(self.folder).fold_models)
            if len(estimators) == 1:
                raise InputError(f"{self.folder} has no fold models. Train it again.")
        half = halves(read.decisions, "customer" in read.config.data.roles)[rows]
        inputs = LazyInputs(model.encoder, read.decisions.values[rows])
        return FoldValues.of(estimators, inputs, np.where(learned, half, -1))

    def _with_actions_of(self, other: Config) -> dict[str, Action]:
        """Its own, with the other's newer actions and options, so that it can read the same log."""
        actions = dict(self.model.config.actions)
        for name, theirs in other.actions.items():
            own = actions.get(name, Action(parts=theirs.parts))
            if list(own.parts) != list(theirs.parts):
                raise InputError(
                    f"{self.folder} gives {quoted(name)} other parts than the model beside it, so "
                    "no one log can judge both. Judge each against its log's policy."
                )
            parts = {
                part: dict.fromkeys(options, Option()) | own.parts[part]
                for part, options in theirs.parts.items()
            }
            actions[name] = own.model_copy(update={"parts": parts, "forbidden": ()})
        return actions

    def policy(self, read: Read, sample: Sample, name: str = "the model") -> TargetPolicy:
        """It may choose only what the sample's catalogue and rules leave open."""
        model, ours, rows = self.model, sample.catalogue, read.rows_of(sample)
        own, as_read = Catalogue(model.config), Catalogue(read.config)
        position = own.moved_from(ours)
        allowed = read.decisions.allowed(as_read.width)[np.ix_(rows, own.moved_from(as_read))]
        allowed &= sample.open_columns[:, position] & (position >= 0)
        inputs = LazyInputs(model.encoder, read.decisions.values[rows])
        chosen = np.column_stack(Estimates(model.estimator, inputs, own, allowed).choices())
        fold_choice = read.fold_choice[rows]

        def taken(choice: np.ndarray) -> TargetPolicy:
            is_open = (np.take_along_axis(allowed, choice, 1) | (choice < 0)).all(1)
            choice = np.where(choice < 0, -1, position[choice])
            action = np.where(is_open, choice[:, 0], ours.default)
            return taking(name, action, sample, ours.only(action, ours.by_part(choice[:, 1:])))

        if not (has_fold_choice := fold_choice[:, :1] >= 0).any():
            return taken(chosen)
        instability = read.instability * float(has_fold_choice.mean())
        fair = taken(np.where(has_fold_choice, fold_choice, chosen))
        return fair._replace(own=taken(chosen), instability=instability)


def fair_sample(
    read: Read, encoder: Encoder, horizon: int | None = None
) -> tuple[Sample, list[str]]:
    """The rows that count, and notes on those that do not."""
    if read.unfair.all():
        raise InputError(
            f"Every decision in {read.source} was learned from, so none can count toward a "
            "verdict. Give later decisions or other customers."
        )
    decisions, behaviour, notes = checked(read.decisions, read.config, encoder, read.source)
    if unfair := read.unfair.sum():
        notes.append(f"Left out {counted(unfair, 'decision')} that a model learned from.")
    whole = Sample(read.config, encoder, decisions, behaviour).take(~read.unfair)
    sample = Sample.of(whole.decisions, read.config, encoder, horizon, whole.fitted_behaviour)
    return replace(as_drawn(sample, notes), is_copy=read.is_copy), notes


def as_drawn(sample: Sample, notes: list[str]) -> Sample:
    """Without a holdout, and with a split of customers as the one draw that it was.

    It adds to the notes.
    """
    held = in_holdout(sample.decisions, sample.config)
    if held.any() and not held.all():
        notes.append(
            f"Left out {counted(len(np.unique(sample.customer[held])), 'customer')} who always got "
            "the default action with chance 1, as a holdout. The figures are for the others."
        )
        sample = sample.take(~held)
    if not (repeats := sample.decisions.repeats).any():
        return sample
    notes.append("Each customer kept one action throughout, so only their first was drawn.")
    decisions = replace(
        sample.decisions, propensity=np.where(repeats, 1, sample.decisions.propensity)
    )
    if parts := decisions.parts:
        # Where parts were drawn anew, a logged number may or may not include the first split.
        joint = np.where(repeats, 1 if decisions.keeps_parts else np.nan, parts.joint)
        decisions = replace(decisions, parts=replace(parts, joint=joint))
    sample = replace(sample, decisions=decisions, split_once=True)
    return sample.take(~(repeats & sample.paths.first))
