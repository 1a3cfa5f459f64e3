"""Live decisions as Python calls: one customer, a batch, or a whole table."""

import os
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import pandas as pd

from journeys.config import Reading
from journeys.config.source import ConfigLike
from journeys.errors import errors_in, naming_arguments
from journeys.io.files import Events, Table
from journeys.io.locator import file_at
from journeys.io.moments import as_datetime, now
from journeys.io.output import OutputPlace, check_destination, write_table
from journeys.io.raw_table import RawTable
from journeys.io.scratch import ScratchDirectory, scratch_directory
from journeys.io.times import Moment
from journeys.model.folder import load_model
from journeys.serving.decision_maker import Candidates, Decided, Programme
from journeys.serving.hashing import checked_id, decision_id
from journeys.serving.ledger import Decision, Ledger
from journeys.serving.ledger.ledger import PATIENCE, Location
from journeys.serving.own_events import OwnEvents, history_of
from journeys.serving.plan import Plan, PlanSummary, make_plan, may_replace, moment_for
from journeys.serving.plan_times import refuse_stray_time
from journeys.serving.records import Records
from journeys.serving.reload import REMOTE_LIST_SECONDS, Watch
from journeys.serving.running_offers import with_days_left


class Request(NamedTuple):
    customer: object
    features: Mapping[str, Any]
    key: str | None = None  # with the same customer and key, a retry gets the same decision
    events: OwnEvents | None = None  # in place of the features that come from events


class Decider:
    """A model, its rules and a ledger. Threads may share one, and processes may share a ledger."""

    def __init__(
        self,
        model: Location,
        ledger: Location,
        config: ConfigLike | None = None,
        *,
        customer_column: str | None = None,
        database: str | None = None,
        patience: float = PATIENCE,
        dry_run: bool = False,
    ) -> None:
        """Loads the model and opens the ledger. Use it in a `with` block, which closes that.

        Args:
            model: The model folder.
            ledger: A file's path, or a postgresql:// URL.
            config: A config, as a path or a dict, whose `policy` replaces the model's.
            customer_column: The column of ids for `plan`, where it is not the model's.
            database: The URL of the database that .sql files query.
            patience: How many seconds to wait for another writer of the ledger.
            dry_run: Decide from the ledger as it is, and neither change it nor make one.
        """
        with_rules = partial(Programme, id_column=customer_column)
        self.watch = Watch(
            model, config, load_model, with_rules, ledger, patience, database, dry_run=dry_run
        )
        self.ledger = self.watch.ledger

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.ledger.close()

    @naming_arguments
    def decide(
        self,
        customer: object,
        features: Mapping[str, Any],
        key: str | None = None,
        at: Moment | None = None,
        events: OwnEvents | None = None,
    ) -> Decision:
        """Makes one decision, which is on disk when this returns.

        Args:
            customer: The customer's id.
            features: The raw values that the model and the rules read, by name.
            key: With the same customer and key, a retry gets the same decision.
            at: The time of the decision. By default now.
            events: The customer's own events, in place of the features that come from events.
        """
        requests = [Request(customer, features, key, events)]
        return self.decide_all(requests, at, lambda _: "features").decisions[0]

    def decide_all(
        self,
        requests: Sequence[Request],
        at: Moment | None = None,
        locate: Callable[[int], str] = "requests.{}.features".format,
    ) -> Decided:
        """In one transaction. A budget that is short goes to those among them who gain most."""
        programme = self.watch.programme
        moment = None if at is None else moment_for(programme.config, at)
        candidates = read_requests(programme, requests, locate, self.ledger, at)
        retries = [id_ for id_, each in zip(candidates.ids, requests, strict=True) if each.key]
        with self.ledger.writing() as transaction:
            if moment is not None:
                refuse_stray_time(moment, transaction)
            # The clock is read under the lock, so that the ledger's times run forwards.
            moment = now() if moment is None else moment
            return programme.decide(candidates, moment, transaction, transaction.find(retries))

    @naming_arguments
    def plan(
        self,
        customers: pd.DataFrame | str | os.PathLike[str],
        at: Moment,
        events: Events | None = None,
        reading: Reading | None = None,
        keep: str | Sequence[str] = (),
    ) -> Plan:
        """A decision for each row of a table. Planning the same time again changes nothing.

        Args:
            customers: A table with a row for each customer.
            at: When the actions are sent.
            events: For a model from an event log: a table, or a list of them, to compute history
                from.
            reading: The encoding and decimal mark of a file of customers.
            keep: Columns of the table to carry into the plan.
        """
        self.watch.add_new_opt_outs()
        with scratch_directory() as scratch:
            tables, summary = self._plan(customers, at, events, reading, keep, scratch)
            decisions = pd.concat(tables, ignore_index=True)
        if isinstance(customers, pd.DataFrame):
            decisions = decisions.set_axis(customers.index)
        return Plan(decisions, summary.budgets, summary.notes, summary.verdict)

    def plan_into(
        self,
        out: OutputPlace | Location,
        customers: Table | Location,
        at: Moment,
        events: Events | None = None,
        reading: Reading | None = None,
        cluster: str | None = None,
        keep: str | Sequence[str] = (),
    ) -> PlanSummary:
        """`plan` for a table of any size. The file appears once all of it is in the ledger."""
        out = file_at(out) if isinstance(out, str | os.PathLike) else out
        inputs = [customers, *self.watch.programme.config.policy.files]
        files = (file_at(each) if isinstance(each, str | os.PathLike) else each for each in inputs)
        check_destination(out, may_replace, files)
        self.watch.add_new_opt_outs(fresh_for=REMOTE_LIST_SECONDS)
        with scratch_directory(out, cluster) as scratch:
            tables, summary = self._plan(customers, at, events, reading, keep, scratch)
            write_table(tables, out)
        return summary

    def _plan(
        self,
        customers: Table | Location,
        at: Moment,
        events: Events | None,
        reading: Reading | None,
        keep: str | Sequence[str],
        scratch: ScratchDirectory,
    ) -> tuple[Iterator[pd.DataFrame], PlanSummary]:
        locator, data = self.watch.locator(), self.watch.programme.config.data
        table = locator.table(customers)
        events = None if events is None else locator.events(events, data)
        programme, reading = self.watch.programme, reading or Reading()
        keep = [keep] if isinstance(keep, str) else list(map(str, keep))
        return make_plan(programme, self.ledger, table, at, events, reading, keep, scratch)

    def refresh(self) -> str | None:
        """Takes up a changed model, policy or suppression list. Returns why not, if it cannot."""
        self.watch.refresh()
        return self.watch.problem


def read_requests(
    programme: Programme,
    requests: Sequence[Request],
    locate: Callable[[int], str],
    ledger: Ledger | None = None,
    at: Moment | None = None,
) -> Candidates:
    """With no ledger, it only checks them."""
    customers = [checked_id(request.customer) for request in requests]
    customers = ledger.spelt(customers) if ledger else customers
    unique = f"once {uuid.uuid4()}"
    ids = [
        decision_id(customer, f"key {request.key}" if request.key else f"{unique} {row}")
        for row, (customer, request) in enumerate(zip(customers, requests, strict=True))
    ]
    records, histories = [request.features for request in requests], {}
    for row, request in enumerate(requests):
        if request.events is not None:
            with errors_in(locate(row).removesuffix("features") + "events"):
                moment = as_datetime(now()) if at is None else at
                customer = checked_id(request.customer)
                histories[row] = history_of(
                    customer, request.events, moment, programme.config, programme.campaigns
                )
            derived = histories[row].features
            records[row] = {**request.features, **{name: derived[name][0] for name in derived}}
    raw: RawTable = Records.read(records, programme.columns, programme.config, locate)
    if ledger and programme.follows_offers:
        time = now() if at is None else moment_for(programme.config, at)
        raw = with_days_left(raw, customers, time, programme.config, ledger)
    candidates = programme.read(raw, customers, ids)
    for row, history in histories.items():
        candidates.sent[row] = history.sends[0]
        candidates.consented[row] &= ~(history.ended[0] & programme.rules.sends)
    return candidates
