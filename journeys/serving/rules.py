"""Which actions the rules leave open: by who the customer is, the time, and what they were sent."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from journeys.config import Config, microseconds
from journeys.config.policy import Column, Suppression, time_zones
from journeys.decisions.eligibility import allowed_actions, passes
from journeys.io.locator import Locator
from journeys.io.moments import moment_of, time_of_day, window
from journeys.io.raw_table import RawTable
from journeys.serving.ledger import Transaction
from journeys.serving.suppression import read_list

Send = Sequence[int]  # its time, and its action's position or -1


def covered(names: Iterable[str], config: Config) -> np.ndarray:
    """[actions]. A rule that names none covers all but the default."""
    chosen = set(names) or config.actions.keys() - {config.default_action}
    return np.array([name in chosen for name in config.actions])


def _counted(names: Sequence[str], config: Config) -> np.ndarray:
    """`covered`, and then whether a send from outside the catalogue counts. [actions + 1]"""
    return np.append(covered(names, config), not names)


class Rules:
    def __init__(
        self, config: Config, id_columns: Sequence[str], locator: Locator | None = None
    ) -> None:
        self._config, policy = config, config.policy
        self.positions = {name: at for at, name in enumerate(config.actions)}
        self._id_columns = id_columns
        locator = locator or Locator(stored=config.data.database)
        self.lists = {rule: read_list(rule, id_columns, locator) for rule in policy.suppress}
        zone = config.data.time_zone
        self._dates = [
            (
                covered(rule.actions, config),
                moment_of(rule.start, zone, "policy.dates") if rule.start else -np.inf,
                moment_of(rule.until, zone, "policy.dates") if rule.until else np.inf,
            )
            for rule in policy.dates
        ]
        self._caps = [
            (_counted(cap.actions, config), cap.at_most, microseconds(cap.per))
            for cap in policy.caps
        ]
        self._cooldowns = [
            (
                _counted(rule.actions, config),
                _counted(rule.after or rule.actions, config),
                microseconds(rule.wait),
            )
            for rule in policy.cooldowns
        ]
        counted = [cap[0] for cap in self._caps] + [a | b for a, b, _ in self._cooldowns]
        self._counted = [name for name, at in self.positions.items() if any(c[at] for c in counted)]
        self._counts_others = any(each[-1] for each in counted)
        self._reach, schedule = policy.reach, config.data.schedule
        self._delay = microseconds(schedule.send_within) if schedule else 0

    @property
    def look_back(self) -> bool:
        """Whether a customer's earlier decisions matter."""
        return self._reach > 0

    def by_eligibility(self, raw: RawTable) -> np.ndarray:
        """[customers, actions]"""
        config = self._config
        allowed = allowed_actions(raw, config)
        for action, conditions in config.policy.eligible.items():
            for column, condition in conditions.items():
                allowed[:, self.positions[action]] &= passes(raw, column, condition, config)
        return allowed

    def by_consent(self, raw: RawTable, customers: Sequence[str]) -> np.ndarray:
        """Columns of consent, and suppression lists. [customers, actions]"""
        allowed = self.by_lists(customers)
        for rule in self._config.policy.consent:
            allowed &= raw.flags(rule.column)[:, None] | ~covered(rule.actions, self._config)
        return allowed

    def by_lists(self, customers: Sequence[str]) -> np.ndarray:
        allowed = np.ones((len(customers), len(self.positions)), bool)
        for suppression, entries in self.lists.items():
            allowed &= ~np.outer(entries.has(customers), covered(suppression.actions, self._config))
        return allowed

    def suppress_too(self, rule: Suppression, locator: Locator) -> None:
        """Adds what the list now holds, and takes nobody off."""
        found, earlier = read_list(rule, self._id_columns, locator), self.lists.get(rule)
        self.lists = self.lists | {rule: found.joined(earlier) if earlier else found}

    def by_leaving(
        self, customers: Sequence[str], at: int, ledger: Transaction, before: float = np.inf
    ) -> np.ndarray:
        """Only the default is open to the erased, and to those who ended `before` some time."""
        wait, gone = self._config.policy.restart_after, ledger.erasures.found(customers)
        since = at - microseconds(wait) if wait else -np.inf
        gone |= {each for each, time in ledger.endings(customers).items() if since < time < before}
        allowed = np.ones((len(customers), len(self.positions)), bool)
        if gone:
            allowed[[each in gone for each in customers]] = ~covered((), self._config)
        return allowed

    def zones(self, raw: RawTable) -> np.ndarray:
        """The name of each customer's zone, or '', for each rule of quiet hours."""
        rules = self._config.policy.quiet_hours
        zones = np.empty((raw.rows, len(rules)), object)
        for position, rule in enumerate(rules):
            source = rule.time_zone
            zones[:, position] = _read_zones(raw, source) if isinstance(source, Column) else source
        return zones

    def by_time(self, zones: np.ndarray, at: int) -> np.ndarray:
        """Dates and quiet hours. With no zone it may be night, so it counts as quiet."""
        allowed = np.ones((len(zones), len(self.positions)), bool)
        for actions, start, until in self._dates:
            if not start <= at < until:
                allowed[:, actions] = False
        for rule, names in zip(self._config.policy.quiet_hours, zones.T.tolist(), strict=True):
            awake = {
                zone
                for zone in set(names) - {""}
                if not _is_within(time_of_day(at, zone), rule.start, rule.until)
            }
            quiet = np.array([zone not in awake for zone in names], bool)
            allowed &= ~np.outer(quiet, covered(rule.actions, self._config))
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
        if not self.look_back:
            return allowed
        rows = {customer: row for row, customer in enumerate(customers)}
        logged = {row: theirs for row, theirs in enumerate(sent) if theirs}
        names = list(self.positions) if logged else self._counted
        if self._counts_others:
            names = [*names, *set(ledger.sent_actions()) - self.positions.keys()]
        contacts = ledger.contacts(
            customers, names, at - self._reach - self._delay, at + self._reach
        )
        planned = [(rows[each], time, self.positions.get(a, -1)) for each, time, a, _ in contacts]
        numbered = [each for each, contact in zip(planned, contacts, strict=True) if contact[-1]]
        numbered += _unplanned(logged, planned, self._delay)
        who, time, action = np.array(numbered, np.int64).reshape(-1, 3).T
        offset = time - at
        zone = self._config.data.time_zone
        for actions, at_most, per in self._caps:
            per = window(per, at, zone)
            near = actions[action] & (np.abs(offset) < per)
            full = _fullest_window(who[near], offset[near], per, len(customers)) >= at_most
            allowed &= ~np.outer(full, actions[:-1])
        for actions, after, wait in self._cooldowns:
            wait = window(wait, at, zone)
            allowed[who[after[action] & (-wait < offset) & (offset <= 0)]] &= ~actions[:-1]
            allowed[who[actions[action] & (offset > 0) & (offset < wait)]] &= ~after[:-1]
        allowed[:, self._config.default_index] = True
        return allowed


def _unplanned(
    logged: Mapping[int, Sequence[Send]], planned: Iterable[tuple[int, int, int]], delay: int
) -> list[tuple[int, int, int]]:
    """The logged sends that are no decision's, each as (row, time, action).

    A decision accounts for one send of its action, up to `delay` from its own time.
    """
    times = defaultdict[tuple[int, int], list[int]](list)
    for row, time, action in sorted(planned) if logged else ():
        times[row, action].append(time)
    found = []
    for row, sends in logged.items():
        for time, action in sends:
            near = (each for each in times[row, action] if abs(time - each) <= delay)
            if (match := next(near, None)) is None:
                found.append((row, time, action))
            else:
                times[row, action].remove(match)
    return found


def _fullest_window(who: np.ndarray, offset: np.ndarray, per: int, customers: int) -> np.ndarray:
    """Each customer's most sends in one window that holds offset 0. Offsets are within ±per."""
    past = offset <= 0
    fullest = np.bincount(who[past], minlength=customers)
    if past.all():
        return fullest
    # As the window's end moves on, past sends leave it and later ones join.
    order = np.lexsort((~past, np.where(past, offset + per, offset), who))
    who, change = who[order], np.where(past, -1, 1)[order]
    running = change.cumsum()
    running -= (running - change)[np.searchsorted(who, who)]
    np.maximum.at(fullest, who, fullest[who] + running)
    return fullest


def _is_within(clock: str, start: str, until: str) -> bool:
    return start <= clock < until if start < until else not until <= clock < start


def _read_zones(raw: RawTable, source: Column) -> np.ndarray:
    texts = raw.coded(source.column)
    names = [time_zones().get(text.casefold()) if text else "" for text in texts.categories]
    raw.refuse(
        np.array([name is None for name in names], bool)[texts.codes],
        source.column,
        "is not a time zone. Write a name such as Europe/Paris, or leave it blank if unknown.",
    )
    return np.array(names, object)[texts.codes]
