"""What caps, cool-downs and running actions leave open, by what each customer was sent."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from pydantic_core import from_json, to_json

from journeys.config import DAY, Config, microseconds
from journeys.config.contact_policy import ContactPolicy
from journeys.config.scope import ActionRule
from journeys.io.moments import window
from journeys.serving.ledger import Transaction
from journeys.serving.ledger.all_ledgers import AllLedgers
from journeys.serving.variants import Variants

Send = Sequence[int]  # its time, its action's position or -1, and its options
_Contact = tuple[int, int, str, str | None]  # the customer's row, the time, the action, its parts


class FrequencyLimits:
    """A decision counts at its own time, whatever its send time."""

    def __init__(
        self, config: Config, variants: Variants, shared: ContactPolicy | None = None
    ) -> None:
        """With `shared`, its limits stand in place of the programme's own."""
        self._config, self._variants, self.reach = config, variants, (shared or config).reach
        caps = (shared.rules if shared else config.policy).caps
        cooldowns = (shared.rules if shared else config).cooldowns
        self._caps = [(variants.covered(cap), cap.at_most, microseconds(cap.per)) for cap in caps]
        self._cooldowns = [
            (variants.covered(rule), variants.covered(rule.trigger), microseconds(rule.wait))
            for rule in cooldowns
        ]
        pairs = (each for rule in cooldowns for each in (rule, rule.trigger))
        self._scopes: list[ActionRule] = [*caps, *pairs]
        self._parts = sorted({part for rule in self._scopes for part in rule.parts})
        self._counted = list({name: 0 for rule in self._scopes for name in rule.actions})
        self._counts_all = any(not rule.actions for rule in self._scopes)
        self._fits: dict[tuple[str | None, ...], list[bool]] = {}
        self._delay = microseconds(config.data.schedule.send_within) if config.data.schedule else 0
        if any(variants.clocks):
            self._delay += DAY + DAY // 24  # the longest wait for a send time

    def allowed(
        self,
        customers: Sequence[str],
        at: int,
        ledger: Transaction | AllLedgers,
        sent: Iterable[Sequence[Send] | None],
    ) -> np.ndarray:
        """For distinct customers. Sends planned for later count too. [customers, slots]"""
        contacts, kinds = self._contacts(customers, at, ledger, sent), dict[tuple, int]()
        numbered = [(row, t, kinds.setdefault((a, p), len(kinds))) for row, t, a, p in contacts]
        who, time, kind = np.array(numbered, np.int64).reshape(-1, 3).T
        fits = np.array([self._scopes_of(*each) for each in kinds], bool)
        counted = iter(fits.reshape(-1, len(self._scopes)).T)
        allowed, offset = np.ones((len(customers), self._variants.width), bool), time - at
        zone = self._config.data.time_zone
        for slots, at_most, per in self._caps:
            per = window(per, at, zone)
            near = next(counted)[kind] & (np.abs(offset) < per)
            full = _fullest_window(who[near], offset[near], per, len(customers)) >= at_most
            allowed &= ~np.outer(full, slots)
        for slots, after, wait in self._cooldowns:
            waits, starts, wait = next(counted)[kind], next(counted)[kind], window(wait, at, zone)
            allowed[who[starts & (-wait < offset) & (offset <= 0)]] &= ~slots
            allowed[who[waits & (offset > 0) & (offset < wait)]] &= ~after
        return allowed

    def _contacts(
        self,
        customers: Sequence[str],
        at: int,
        ledger: Transaction | AllLedgers,
        sent: Iterable[Sequence[Send] | None],
    ) -> list[_Contact]:
        """Those that count, from the ledger and from the customers' events."""
        config, rows = self._config, {customer: row for row, customer in enumerate(customers)}
        logged = {row: theirs for row, theirs in enumerate(sent) if theirs}
        names = self._counted
        if logged or self._counts_all:
            names = [*{*config.actions, *ledger.sent_actions()} - {config.default_action}, *names]
        found = ledger.contacts(customers, names, at - self.reach - self._delay, at + self.reach)
        contacts = [(rows[each], t, a, parts) for each, t, a, parts, counts in found if counts]
        if logged:
            positions = {name: position for position, name in enumerate(config.actions)}
            planned = [(rows[each], t, positions.get(a, -1)) for each, t, a, *_ in found]
            actions = [*config.actions, ""]
            for row, (time, action, *options) in _unplanned(logged, planned, self._delay):
                parts = to_json(self._variants.named(options)).decode() if options else None
                contacts.append((row, time, actions[action], parts))
        return contacts

    def _scopes_of(self, action: str, parts: str | None) -> list[bool]:
        """The rules that count a send. Where a value of its action's part is unknown, it counts."""
        values = from_json(parts) if parts and self._parts else {}
        key = action, *map(values.get, self._parts)
        if key not in self._fits:
            own = self._config.actions[action].parts if action in self._config.actions else {}
            self._fits[key] = [
                rule.covers(action, {p: v[0] for p, v in rule.parts.items() if p in own} | values)
                and (action != self._config.default_action or action in rule.actions)
                for rule in self._scopes
            ]
        return self._fits[key]


def _unplanned(
    logged: Mapping[int, Sequence[Send]], planned: Iterable[tuple[int, int, int]], delay: int
) -> list[tuple[int, Send]]:
    """The logged sends that are no decision's, each with its row.

    A decision accounts for one send of its action, up to `delay` from its own time.
    """
    times = defaultdict[tuple[int, int], list[int]](list)
    for row, time, action in sorted(planned) if logged else ():
        times[row, action].append(time)
    found = []
    for row, sends in logged.items():
        for send in sends:
            time, action = send[:2]
            near = (each for each in times[row, action] if abs(time - each) <= delay)
            if (match := next(near, None)) is None:
                found.append((row, send))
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
