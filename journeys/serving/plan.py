"""Decisions for a whole table of customers at one time."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic_core import from_json, to_json

from journeys.cluster import here
from journeys.config import DAY, Config, Reading
from journeys.config.policy import Budget
from journeys.errors import InputError, counted, quoted
from journeys.io.files import Events, Table
from journeys.io.ids import required_id_column
from journeys.io.moments import moment_of
from journeys.io.output import ends_with
from journeys.io.scratch import ScratchDirectory
from journeys.io.shuffle import SpillFile, in_order, spill_in_order
from journeys.io.spill import load, save
from journeys.io.stream import Stream
from journeys.io.times import Moment
from journeys.io.titles import title_forms
from journeys.maths.intervals import Interval
from journeys.model.event_features import with_histories
from journeys.model.scores import is_scores
from journeys.model.trained import Model
from journeys.serving.decision_maker import Programme
from journeys.serving.hashing import read_ids
from journeys.serving.ledger import Ledger
from journeys.serving.margin import marginal_gain
from journeys.serving.running_offers import with_days_left
from journeys.serving.shard_commits import ShardCommits
from journeys.serving.shards import PlanBatch, make_shards
from journeys.serving.timetable import customers_zone

ADDED = ["action", "propensity", "pathway", "decision_id"]
_MADE = pa.schema(
    (name, "float64" if name == "propensity" else "str") for name in (*ADDED, "parts", "send_at")
)


class Spending(NamedTuple):
    budget: Budget
    limit: float
    planned: float  # by this run's new decisions
    left: float
    price: float  # where it was short: the least that the model had to expect of one unit
    gain: Interval | None  # what held-out customers gained from such a unit


class Plan(NamedTuple):
    decisions: (
        pd.DataFrame
    )  # the customer column, those kept, action, any parts, and the rest of ADDED
    budgets: list[Spending]
    notes: list[str]
    verdict: str  # the model's, in words


class PlanSummary(NamedTuple):
    actions: Counter[str]
    pathways: Counter[str]
    budgets: list[Spending]
    notes: list[str]
    verdict: str
    horizon: int  # the decisions that a budget's gain is summed over


def may_replace(header: list[str]) -> bool:
    """An earlier plan; or scores, which are soon made again. Scores never replace a plan."""
    return ("action" in header and ends_with(*ADDED[1:])(header)) or is_scores(header)


def moment_for(config: Config, at: Moment) -> int:
    """An event log whose schedule counts in numbers takes its times so too."""
    if config.data.schedule and config.data.time_unit:
        from journeys.events.clock import Clock

        if (clock := Clock.of(config.data)).unit and not isinstance(at, datetime):
            with suppress(ValueError):
                return clock.moment(float(at), "--at")
    return moment_of(at, config.data.time_zone, "--at")


def make_plan(
    programme: Programme,
    ledger: Ledger,
    table: Table,
    at: Moment,
    events: Events | None,
    reading: Reading,
    keep: Sequence[str],
    scratch: ScratchDirectory,
) -> tuple[Iterator[pd.DataFrame], PlanSummary]:
    """The decisions are in the ledger on return. Their tables are read from `scratch`, in order."""
    config, scorer, folder = programme.config, programme.scorer, scratch.folder
    moment, as_of = moment_for(config, at), None if events is None else at
    scratch.check_shared()
    stream, kept = _stream(programme, table, events, as_of, reading, keep)
    column, notes = required_id_column(stream.examples, scorer.ids), list[str]()
    part_names = dict.fromkeys(config.part_columns, "")
    is_timed = programme.rules.timetable.has_send_times
    added = [*ADDED, *part_names, *["send_at"] * is_timed]
    if column in added:
        source = stream.examples.source
        raise InputError(f"{source}: a plan has its own {quoted(column)}. Rename the ids.")
    for name in kept.keys() & added:
        raise InputError(f"--keep: a plan has its own {quoted(name)}. Rename that column.")
    carried = {column: column} | {title: name for title, name in kept.items() if name != column}
    sent_at = None
    if events is not None and config.features_of_sends:
        with ledger.writing() as transaction:
            sent_at = transaction.plans.latest_send(moment - DAY)

    def batches() -> Iterator[PlanBatch]:
        raw_tables = with_histories(
            config, scorer.ids, stream, events, as_of, notes, scratch, sends=True, sent_at=sent_at
        )
        for number, (raw, ended) in enumerate(raw_tables):
            own = {to: stream.as_written(name, raw.columns[name]) for to, name in carried.items()}
            save(folder / f"carried-{number}", own)
            spellings = ledger.spelt(read_ids(raw, column)) if ledger.has_spellings else None
            if programme.follows_offers:
                customers = spellings or read_ids(raw, column)
                raw = with_days_left(raw, customers, moment, config, ledger)
            yield PlanBatch(raw, ended, spellings)

    shards, unseen = make_shards(programme, stream, batches(), column, moment, scratch)
    for name in config.drifting_features if events is not None else ():
        del unseen[name]
    notes += scorer.notes_on(unseen, sum(stream.sizes))
    commits, spill_files = ShardCommits(programme, ledger, shards, moment), list[SpillFile]()
    actions, pathways = Counter[str](), Counter[str]()
    budgets = programme.budgets
    gains: list[Interval | None] = [None] * len(budgets.rules)
    decided = commits.previewed() if ledger.is_dry_run else commits.written()
    for number, (shard, decisions) in enumerate(decided):
        if not number:  # a shard is a random sample of the customers
            gains = [
                marginal_gain(programme, shard.candidates, commits.prices, each)
                for each in range(len(gains))
            ]
        ids, action, propensity, pathway, parts, send_at = [*zip(*decisions, strict=True)] or [
            ()
        ] * 6
        # A repeated decision may have parts that the catalogue has since lost.
        distinct = {id(each): each for each in parts if each} if any(parts) else {}
        part_names |= {name: "" for each in distinct.values() for name in each}
        texts = {key: to_json(each).decode() for key, each in distinct.items()}
        values = [texts.get(id(each)) for each in parts] if texts else parts
        is_timed = is_timed or any(send_at)
        made = pa.record_batch([action, propensity, pathway, ids, values, send_at], _MADE)
        spill_files.append(spill_in_order(folder, made, shard.row, sum(stream.sizes)))
        actions.update(action)
        pathways.update(pathway)
    notes += _notes_on(commits, config)

    def tables() -> Iterator[pd.DataFrame]:
        for number, made in enumerate(in_order(spill_files, here, stream.sizes)):
            own = dict(made.to_pandas().items())
            columns = {"action": own["action"]} | _by_part(own["parts"], part_names)
            columns |= {name: own[name] for name in (*["send_at"] * is_timed, *ADDED[1:])}
            yield pd.DataFrame(load(folder / f"carried-{number}") | columns)

    amounts = np.array(
        [budgets.limits, commits.taken, commits.left, commits.prices], float
    ).T.tolist()
    spending = [
        Spending._make([rule, *row, gain])
        for rule, row, gain in zip(budgets.rules, amounts, gains, strict=True)
    ]
    model = programme.model
    horizon = int(model.calibration.horizon[0]) if model.calibration else 1
    return tables(), PlanSummary(actions, pathways, spending, notes, _verdict_of(model), horizon)


def _by_part(texts: pd.Series, names: Iterable[str]) -> dict[str, pd.Series]:
    codes, distinct = pd.factorize(texts)
    values: list[dict[str, str]] = [*map(from_json, distinct), {}]
    return {name: pd.array([each.get(name) for each in values], "str")[codes] for name in names}


def _verdict_of(model: Model) -> str:
    """Its opening, and the lift or the reason why there is none."""
    if model.verdict:
        return " ".join(model.verdict["in_words"].splitlines()[:2])
    how = "status" if model.from_ledger else "evaluate"
    return f"Verdict: inconclusive. This model has not been judged: run `journeys {how}`."


def _notes_on(commits: ShardCommits, config: Config) -> Iterator[str]:
    if commits.repeated:
        yield (
            f"The ledger already had {counted(commits.repeated, 'decision')} for this time. "
            "They are repeated as they were made."
        )
    if commits.withdrawn:
        yield f"Of those, {commits.withdrawn:,} now have the default action, for an opt-out since."
    if commits.is_first and (config.reach or config.policy.budgets):
        yield "The ledger had no decision, so caps, cool-downs and budgets start from nothing."
    if any(each.send_time for each in config.actions.values()) and not customers_zone(config):
        yield "Send times are in UTC. For another zone, or each customer's, set `policy.time_zone`."
    for rule, count in zip(config.policy.suppress, commits.listed, strict=True):
        if not count:
            yield f"None of these customers is in {rule.file}. If some should be, check its ids."
    for kind, count in (+commits.closed).items():
        yield f"At least one action was ruled out for {counted(count, 'customer')} by {kind}."


def _stream(
    programme: Programme,
    table: Table,
    events: Events | None,
    at: Moment | None,
    reading: Reading,
    keep: Sequence[str],
) -> tuple[Stream, dict[str, str]]:
    """Also the name that each kept column is read under: a header gives it to one name only."""
    config = programme.config
    spec = programme.scorer.column_spec(events, at)
    derived = () if events is None else config.features.derived
    for_rules = {name: key for name, key in config.policy.columns.items() if name not in derived}
    spec = replace(spec, required={**for_rules, **spec.required})
    read = {title_forms(name)[-1]: name for name in spec.names}
    kept = {t: t if t in spec.names else read.get(title_forms(t)[-1], t) for t in keep}
    asked = {name: "--keep" for name in kept.values() if name not in derived}
    spec = replace(spec, required={**asked, **spec.required})
    return Stream(table, spec, reading, config, width=programme.variants.width), kept
