"""The rules that are checked again as a plan is sent: opt-outs, endings, and the clock."""

import time
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic_core import from_json

from journeys.config import DAY, Config, microseconds
from journeys.config.contact_policy import contact_policy_of
from journeys.config.file import read_text, with_policy
from journeys.config.source import ConfigSource
from journeys.errors import InputError, quoted
from journeys.io.column_spec import ColumnSpec
from journeys.io.locator import Locator, is_remote
from journeys.io.moments import as_text, now
from journeys.io.raw_table import RawTable
from journeys.serving.approval import Proposal
from journeys.serving.ledger import Ledger, Transaction
from journeys.serving.ledger.handovers import Logged
from journeys.serving.reload import REMOTE_LIST_SECONDS, stamp_of
from journeys.serving.rules import Rules


class LastChecks:
    """For the decisions of one setting, by the policy that they were made under or a newer one."""

    def __init__(
        self,
        planned: Config,
        policy: ConfigSource | None,
        id_column: str,
        ledger: Ledger,
        database: str | None,
    ) -> None:
        text = read_text(policy) if policy else ""
        config = with_policy(planned, policy, text) if policy else planned
        contacts = contact_policy_of(config)
        self.config = config = contacts.added_to(config) if contacts else config
        self._stamps = {rule: stamp_of(Path(rule.file)) for rule in config.policy.suppress}
        sources = filter(None, [config.data.customers, config.data, *config.data.events])
        own = (source.customer for source in sources)
        names = filter(None, [id_column, *own, "customer_id", "customer"])
        self._locator = partial(Locator, database, policy, planned.data.database)
        self._rules = Rules(config, list(dict.fromkeys(names)), self._locator())
        self._read_at = time.monotonic()
        proposal = Proposal(config, planned.policy.rules, self._rules.lists, policy, text)
        with ledger.writing() as transaction:
            proposal.check_for_sending(transaction)

    def read(self, plan: RawTable, logged: Sequence[Logged]) -> tuple[np.ndarray, np.ndarray]:
        """Whether each has consented, and their zones. A column of the plan is the newer word."""
        policy = self.config.policy
        zones = self._rules.timetable.sources
        needed = {each.column for each in (*policy.consent, *zones) if not isinstance(each, str)}
        titles = list(plan.columns)
        found = ColumnSpec({}, sorted(needed)).positions(titles, plan.source)
        columns = {name: plan.columns[titles[at]] for name, at in found.items()}
        if absent := needed - found.keys():
            features = [from_json(each.features) for each in logged]
            columns |= {name: _recorded(features, name, plan.source) for name in absent}
        raw = RawTable(columns, plan.rows, plan.source, plan.locate)
        allowed = self._rules.by_consent(raw, [each.customer for each in logged])
        return self._own(allowed, logged), self._rules.timetable.zones(raw)

    def refresh(self) -> None:
        """A long run takes up the opt-outs that come meanwhile. It takes nobody off a list."""
        locator, is_old = self._locator(), time.monotonic() - self._read_at >= REMOTE_LIST_SECONDS
        for rule, earlier in self._stamps.items():
            stamp = stamp_of(Path(rule.file))
            if stamp != earlier or (is_old and is_remote(rule.file)):
                self._rules.suppress_too(rule, locator)
                self._stamps[rule] = stamp
        if is_old:
            self._read_at = time.monotonic()

    def still_open(self, logged: Sequence[Logged], ledger: Transaction) -> np.ndarray:
        """By lists, erasures and endings. They are all of one time."""
        customers = [each.customer for each in logged]
        staying = self._rules.by_leaving(customers, logged[0].time, ledger)
        return self._own(self._rules.by_lists(customers) & staying, logged)

    def awake(self, logged: Sequence[Logged], zones: np.ndarray, at_once: bool) -> np.ndarray:
        """By quiet hours and dates, at the moment that each would go out.

        One whose send time is still to come must wait, if the destination would send `at_once`.
        """
        present = now()
        moments = np.array([max(each.send_at or 0, present) for each in logged])
        awake = np.zeros(len(logged), bool)
        for moment in [present] if at_once else np.unique(moments).tolist():
            rows = np.flatnonzero(moments == moment)
            allowed = self._rules.timetable.allowed(zones[rows], moment, at_once=True)
            awake[rows] = self._own(allowed, [logged[row] for row in rows.tolist()])
        return awake

    def _own(self, allowed: np.ndarray, logged: Sequence[Logged]) -> np.ndarray:
        return self._rules.allow(allowed, ((each.action, each.values) for each in logged))


def _recorded(features: Sequence[Mapping[str, object]], name: str, source: str) -> pd.Series:
    if any(name not in each for each in features):
        raise InputError(
            f"{source} has no column {quoted(name)}, which the policy reads, and the ledger did "
            "not record it. Add it to the plan."
        )
    return pd.Series([each[name] for each in features], dtype=object)


class Timeliness:
    """A plan that was made long after its own time is a rehearsal, and ages from its making."""

    def __init__(self, time: int, made: int, config: Config, within: int | None) -> None:
        schedule = config.data.schedule
        within = within or (microseconds(schedule.send_within) if schedule else DAY)
        waits = any(each.send_time for each in config.actions.values())
        self.time, self._age = time, now() - max(time + DAY * waits, made)
        self.is_stale, self.is_early = self._age > within, time - now() > max(within, DAY)
        self.follows_clock = made - time <= DAY and not self.is_early

    def refuse_stale(self, source: str) -> None:
        if self.is_stale:
            hours = -(-self._age * 24 // DAY)
            raise InputError(
                f"{source} is the plan for {as_text(self.time)}, and is too old to send. Make a "
                f"new one, and take this back with `journeys cancel`. To send it all the same, add "
                f"--within {hours + 1}h."
            )
