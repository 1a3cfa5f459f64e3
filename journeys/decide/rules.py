"""Which actions the rules leave open: by who the customer is, the time, and what they were sent."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from journeys.config import Config, microseconds
from journeys.config.policy import Column, Suppression, time_zones
from journeys.data.eligibility import combined, passes, read_limits
from journeys.data.files import read_sheet
from journeys.data.ids import id_column
from journeys.data.sheet import Sheet, Wanted
from journeys.decide.identity import read_ids
from journeys.decide.ledger import Transaction
from journeys.decide.moments import moment_of, time_of_day, window
from journeys.errors import InputError, listed


def covered(names: Iterable[str], config: Config) -> np.ndarray:
    """[actions]. A rule that names none covers all but the default."""
    chosen = set(names) or config.actions.keys() - {config.default_action}
    return np.array([name in chosen for name in config.actions])


class Rules:
    def __init__(self, config: Config, id_columns: Sequence[str]) -> None:
        self._config, policy = config, config.policy
        self._positions = {name: at for at, name in enumerate(config.actions)}
        self._lists = [
            (covered(rule.actions, config), _read_list(rule, id_columns))
            for rule in policy.suppress
        ]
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
            (covered(cap.actions, config), cap.at_most, microseconds(cap.per))
            for cap in policy.caps
        ]
        self._cooldowns = [
            (
                covered(rule.actions, config),
                covered(rule.after or rule.actions, config),
                microseconds(rule.wait),
            )
            for rule in policy.cooldowns
        ]
        counted = [cap[0] for cap in self._caps] + [a | b for a, b, _ in self._cooldowns]
        self._counted = [
            name for name, at in self._positions.items() if any(c[at] for c in counted)
        ]
        self._reach = max((rule[2] for rule in (*self._caps, *self._cooldowns)), default=0)

    @property
    def look_back(self) -> bool:
        """Whether a customer's earlier decisions matter."""
        return self._reach > 0

    def by_customer(self, sheet: Sheet, customers: Sequence[str]) -> np.ndarray:
        """Eligibility, consent and suppression. [customers, actions]"""
        config = self._config
        allowed = combined(read_limits(sheet, config), sheet.rows, len(config.actions))
        for action, conditions in config.policy.eligible.items():
            for column, condition in conditions.items():
                allowed[:, self._positions[action]] &= passes(sheet, column, condition, config)
        for rule in config.policy.consent:
            allowed &= sheet.flags(rule.column)[:, None] | ~covered(rule.actions, config)
        forms = list(map(_listed_form, customers)) if self._lists else []
        for actions, suppressed in self._lists:
            allowed &= ~np.outer(np.array([form in suppressed for form in forms], bool), actions)
        return allowed

    def listed(self, customers: Sequence[str]) -> list[int]:
        """How many of them each suppression list has."""
        forms = set(map(_listed_form, customers)) if self._lists else set()
        return [len(forms & suppressed) for _, suppressed in self._lists]

    def zones(self, sheet: Sheet) -> np.ndarray:
        """The name of each customer's zone, or '', for each rule of quiet hours."""
        rules = self._config.policy.quiet_hours
        zones = np.empty((sheet.rows, len(rules)), object)
        for position, rule in enumerate(rules):
            source = rule.time_zone
            zones[:, position] = (
                _read_zones(sheet, source) if isinstance(source, Column) else source
            )
        return zones

    def by_time(self, zones: np.ndarray, at: int) -> np.ndarray:
        """Dates and quiet hours. With no zone it may be night, so it counts as quiet."""
        allowed = np.ones((len(zones), len(self._positions)), bool)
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

    def by_history(self, customers: Sequence[str], at: int, ledger: Transaction) -> np.ndarray:
        """Caps and cool-downs, for distinct customers. Sends planned for later count too."""
        allowed = np.ones((len(customers), len(self._positions)), bool)
        if not self.look_back:
            return allowed
        rows = {customer: row for row, customer in enumerate(customers)}
        contacts = ledger.contacts(customers, self._counted, at - self._reach, at + self._reach)
        numbered = [(rows[each], time - at, self._positions[sent]) for each, time, sent in contacts]
        who, offset, action = np.array(numbered, np.int64).reshape(-1, 3).T
        zone = self._config.data.time_zone
        for actions, at_most, per in self._caps:
            per = window(per, at, zone)
            near = actions[action] & (np.abs(offset) < per)
            full = _fullest_window(who[near], offset[near], per, len(customers)) >= at_most
            allowed &= ~np.outer(full, actions)
        for actions, after, wait in self._cooldowns:
            wait = window(wait, at, zone)
            allowed[who[after[action] & (-wait < offset) & (offset <= 0)]] &= ~actions
            allowed[who[actions[action] & (offset > 0) & (offset < wait)]] &= ~after
        allowed[:, self._config.default_index] = True
        return allowed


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


def _read_zones(sheet: Sheet, source: Column) -> np.ndarray:
    texts = sheet.coded(source.column)
    names = [time_zones().get(text.casefold()) if text else "" for text in texts.categories]
    sheet.refuse(
        np.array([name is None for name in names], bool)[texts.codes],
        source.column,
        "is not a time zone. Write a name such as Europe/Paris, or leave it blank if unknown.",
    )
    return np.array(names, object)[texts.codes]


def _listed_form(customer: str) -> str:
    """Lists pass through spreadsheets and other systems, and in doubt we do not send."""
    text = customer.casefold().removeprefix("'")
    return text.lstrip("+0") if text.removeprefix("+").isdigit() else text


def _read_list(rule: Suppression, id_columns: Sequence[str]) -> frozenset[str]:
    names = [rule.customer] if rule.customer else id_columns
    sheet = read_sheet(Path(rule.file), Wanted({}, optional=names), rule)
    if not (column := id_column(sheet, names)):
        raise InputError(
            f"{rule.file} has no column of ids called {listed(names)}. Give it that header, or "
            "name its column in `customer` under `policy.suppress`."
        )
    sheet = sheet.take(np.asarray(sheet.texts(column) != ""))
    return frozenset(map(_listed_form, read_ids(sheet, column)))
