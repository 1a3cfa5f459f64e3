"""Which actions the rules leave open: by who the customer is, the time, and what they were sent.

The masks are over the slots of `Variants`, which without parts are the actions.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from journeys.config import Config, microseconds
from journeys.config.contact_policy import ContactPolicy
from journeys.config.policy import Suppression
from journeys.config.scope import ActionRule
from journeys.decisions.eligibility import allowed_actions, passes
from journeys.io.locator import Locator
from journeys.io.raw_table import RawTable
from journeys.serving.frequency import FrequencyLimits, Send
from journeys.serving.ledger import Transaction
from journeys.serving.ledger.all_ledgers import AllLedgers
from journeys.serving.suppression import read_list
from journeys.serving.timetable import Timetable
from journeys.serving.variants import Variants


class Rules:
    def __init__(
        self, config: Config, id_columns: Sequence[str], locator: Locator | None = None
    ) -> None:
        self._config, policy = config, config.policy
        self._id_columns = id_columns
        locator = locator or Locator(stored=config.data.database)
        self.lists = {rule: read_list(rule, id_columns, locator) for rule in policy.suppress}
        self.variants = variants = Variants(config)
        self.sends = variants.covered(ActionRule())  # closing these leaves the default
        self._consents = [(rule.column, variants.covered(rule)) for rule in policy.consent]
        self._listed = {rule: variants.covered(rule) for rule in policy.suppress}
        self.timetable = Timetable(config, variants)
        self._frequency = FrequencyLimits(config, variants)
        self._shared: FrequencyLimits | None = None

    def share(self, contacts: ContactPolicy) -> None:
        """Adds its caps and cool-downs, which count the sends in every programme's ledger."""
        if contacts.reach:
            self._shared = FrequencyLimits(self._config, self.variants, contacts)

    @property
    def look_back(self) -> bool:
        """Whether a customer's earlier decisions matter."""
        return self._frequency.reach > 0 or self._shared is not None

    def by_eligibility(self, raw: RawTable) -> np.ndarray:
        """[customers, slots]"""
        config, variants = self._config, self.variants
        allowed = allowed_actions(raw, config, variants.catalogue.width)
        for action, conditions in config.policy.eligible.items():
            for column, condition in conditions.items():
                allowed[:, list(config.actions).index(action)] &= passes(
                    raw, column, condition, config
                )
        return allowed[:, variants.source] if variants.has_parts else allowed

    def by_consent(self, raw: RawTable, customers: Sequence[str]) -> np.ndarray:
        """Columns of consent, and suppression lists. [customers, slots]"""
        allowed = self.by_lists(customers)
        for column, slots in self._consents:
            allowed &= raw.flags(column)[:, None] | ~slots
        return allowed

    def by_lists(self, customers: Sequence[str]) -> np.ndarray:
        allowed = np.ones((len(customers), self.variants.width), bool)
        for rule, entries in self.lists.items():
            allowed &= ~np.outer(entries.has(customers), self._listed[rule])
        return allowed

    def allow(
        self, allowed: np.ndarray, sends: Iterable[tuple[str, Mapping[str, str | None]]]
    ) -> np.ndarray:
        """Whether each row allows its send: an action, and its parts. [customers]"""
        kinds = defaultdict[tuple, list[int]](list)
        for row, (action, parts) in enumerate(sends):
            kinds[action, *parts.items()].append(row)
        found = np.ones(len(allowed), bool)
        for (action, *values), rows in kinds.items():
            if not allowed[rows].all():
                found[rows] = allowed[rows][:, self.variants.needed_by(action, dict(values))].all(1)
        return found

    def suppress_too(self, rule: Suppression, locator: Locator) -> None:
        """Adds what the list now holds, and takes nobody off."""
        found, earlier = read_list(rule, self._id_columns, locator), self.lists.get(rule)
        self._listed = self._listed | {rule: self.variants.covered_in_doubt(rule)}
        self.lists = self.lists | {rule: found.joined(earlier) if earlier else found}

    def by_leaving(
        self, customers: Sequence[str], at: int, ledger: Transaction, before: float = np.inf
    ) -> np.ndarray:
        """Only the default is open to the erased, and to those who ended `before` some time."""
        wait, gone = self._config.policy.restart_after, ledger.erasures.found(customers)
        since = at - microseconds(wait) if wait else -np.inf
        gone |= {each for each, time in ledger.endings(customers).items() if since < time < before}
        allowed = np.ones((len(customers), self.variants.width), bool)
        if gone:
            allowed[[each in gone for each in customers]] = ~self.sends
        return allowed

    def by_history(
        self,
        customers: Sequence[str],
        at: int,
        ledger: Transaction,
        sent: Iterable[Sequence[Send] | None] = (),
    ) -> np.ndarray:
        """Leaving, caps and cool-downs, for distinct customers. Sends planned for later count too.

        `sent` is what each one's events show.
        """
        allowed = self.by_leaving(customers, at, ledger)
        if self._frequency.reach:
            allowed &= self._frequency.allowed(customers, at, ledger, sent)
        if self._shared:
            allowed &= self._shared.allowed(customers, at, AllLedgers(ledger), ())
        return allowed
