"""Hands an outbox over, a batch at a time: claim it in the ledger, post it, settle it.

A kill between the claim and the settling leaves that one batch unknown. Such rows go again only to
a destination that ignores repeats, or on an operator's word.
"""

import random
import signal
import threading
import time
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from journeys.config import microseconds
from journeys.config.destinations import LONGEST_TIMEOUT
from journeys.errors import InputError, counted
from journeys.io.moments import as_text, now
from journeys.progress import Progress
from journeys.serving.ledger import Ledger, LedgerUnavailable, Transaction
from journeys.serving.ledger.deliveries import ACCEPTED, UNKNOWN, WITHHELD
from journeys.serving.ledger.handovers import Logged
from journeys.serving.sending.destination import Destination
from journeys.serving.sending.last_checks import Timeliness
from journeys.serving.sending.outbox import Outbox, Pending, settled_as
from journeys.serving.sending.transport import Fate, Reply

FIRST_WAIT = 0.5  # seconds; it doubles with each failure in a row
LONGEST_WAIT = 600.0  # seconds; a scheduler waits better than we do
_ATTEMPTS = {Fate.THROTTLED: 9, Fate.UNAVAILABLE: 6, Fate.UNKNOWN: 6}
_LOST_IN_A_ROW = 2  # batches; more would only leave more customers in doubt
_MANY_REJECTED = 100
_POLL = 0.1  # seconds between looks at rows that another run has claimed
_MOST_PROBLEMS = 10
_WAITING = "Waiting for another run's request to end"
NEEDS_MENDING, NEEDS_A_LOOK, TRY_AGAIN = 2, 3, 75  # exit codes; the last is EX_TEMPFAIL


class Stopped(Exception):
    """The rest of the plan was not tried."""

    def __init__(self, why: str, exit_code: int) -> None:
        super().__init__(why)
        self.exit_code = exit_code


class _Claim(NamedTuple):
    rows: list[Pending]
    before: dict[str, Logged]
    expires: int


class Sender:
    """`on_unknown` is "report", "resend" or "accept". The figures hold however `run` ends."""

    def __init__(
        self,
        ledger: Ledger,
        outbox: Outbox,
        destination: Destination,
        on_unknown: str,
        within: int | None,
    ) -> None:
        self._ledger, self._outbox, self._destination = ledger, outbox, destination
        self._on_unknown = on_unknown
        self.counts = Counter(outbox.settled)  # and `handed_over`, `skipped` and `quiet`
        self.unknown, self.rejected = list[str](), list[str]()
        self.notes, self.problems = list[str](), list[str]()
        self.has_errors = False
        self._failures = self._lost = 0
        destination.check(outbox.columns, outbox.actions)
        self._times = dict(self._check_times(within))

    def run(self, progress: Progress) -> None:
        try:
            for pending in self._outbox:
                busy = self._pass_over(pending, progress)
                total = len(busy)
                while busy:
                    progress(_WAITING, total - len(busy), total)
                    time.sleep(_POLL)
                    if not (busy := self._pass_over(busy, progress)):
                        progress(_WAITING, total, total)
            self._note_absent()
        except InputError as error:
            code = TRY_AGAIN if isinstance(error, LedgerUnavailable) else NEEDS_MENDING
            raise Stopped(str(error), code) from None

    @property
    def left(self) -> int:
        settled = self.counts.total() - self.counts["quiet"]
        return self._outbox.sends - settled - len(self.unknown) - len(self.rejected)

    def _note_absent(self) -> None:
        """A file that was cut off, or a join that lost rows, looks like a whole plan."""
        with self._ledger.writing() as transaction:
            unsent = sum(map(transaction.plans.unsent, self._times))
        if (absent := unsent - self.left - self.counts["skipped"] - len(self.rejected)) > 0:
            source = self._outbox.source
            self.notes.append(f"Planned, unsent and not in {source}: {counted(absent, 'send')}.")

    def _check_times(self, within: int | None) -> Iterator[tuple[int, Timeliness]]:
        outbox = self._outbox
        for at, setting, handover, destination in outbox.states:
            with self._ledger.writing() as transaction:
                made = transaction.plans.made(at)
            timing = Timeliness(at, made, outbox.checks[setting].config, within)
            if not handover or self._may_repeat(destination, self._on_unknown):
                timing.refuse_stale(outbox.source)
            if timing.is_early:
                early = f"{outbox.source} is the plan for {as_text(at)}, which is over a day away."
                if self._destination.sends_at_once:
                    raise InputError(f"{early} It would go out now. Send it when it is due.")
                self.notes[:] = [f"{early} Opt-outs from now until then are the receiver's task."]
            yield at, timing

    def _may_repeat(self, earlier: str | None, word: str) -> bool:
        """Whether a row that may have been taken at the `earlier` destination can go again."""
        ignores_it = self._destination.repeat_size > 0 and earlier == self._destination.id
        return word == "resend" or (ignores_it and word == "report")

    def _pass_over(self, pending: list[Pending], progress: Progress) -> list[Pending]:
        """Returns those that another run has in flight."""
        routes, busy = defaultdict[object, list[Pending]](list), list[Pending]()
        for each in pending:
            routes[self._destination.route(each.message) if each.is_wanted else ()].append(each)
        size = self._destination.batch_size
        queue = deque(batch for rows in routes.values() for batch in _batches(rows, size))
        while queue:
            for checks in self._outbox.checks.values():
                checks.refresh()
            with _finishing_first():
                claim, *later = self._claim(queue.popleft(), busy)
                queue.extendleft(each.rows for each in reversed(later))
                if not claim.rows:
                    continue
                reply = self._destination.post([each.message for each in claim.rows])
                self._settle(claim, reply)
            queue.extendleft(reversed(self._follow_up(claim.rows, reply)))
            progress("Sending", self._outbox.sends - self.left, self._outbox.sends)
        return busy

    def _claim(self, batch: list[Pending], busy: list[Pending]) -> list[_Claim]:
        """Only the first is claimed. Any others must go in requests of their own."""
        destination = self._destination
        with self._ledger.writing() as transaction:
            found = transaction.handovers.find(_ids(batch))
            unsettled = self._unsettled(batch, found, transaction, busy)
            ready = self._allowed(unsettled, found, transaction)
            repeats = any(found[each].handover for each in _ids(ready))
            size = (repeats and destination.repeat_size) or destination.batch_size
            first, *later = _batches(ready, size) or [[]]
            expires = now() + round(destination.timeout * 1e6)
            transaction.handovers.mark(_ids(first), UNKNOWN, expires, destination.id)
        return [_Claim(rows, found, expires) for rows in (first, *later)]

    def _unsettled(
        self,
        batch: list[Pending],
        found: dict[str, Logged],
        ledger: Transaction,
        busy: list[Pending],
    ) -> list[Pending]:
        """Counts the others."""
        erased, unsettled, accepted = ledger.erasures.found(set(_ids(batch)) - found.keys()), [], []
        for id_, each in zip(_ids(batch), batch, strict=True):
            logged = found.get(id_)
            if id_ in erased:
                self.counts["withheld"] += 1
            elif not logged or logged.serial != each.serial:
                raise InputError(f"{self._outbox.source} was cancelled while it was being sent.")
            elif state := settled_as(logged):
                self.counts[state] += 1
            elif not logged.handover:
                unsettled.append(each)
            elif _is_in_flight(logged):
                busy.append(each)
            elif (word := self._word_on(each, logged)) == "accept":
                accepted.append(id_)
            elif self._may_repeat(logged.destination, word):
                unsettled.append(each)
            else:
                self.unknown.append(id_)
        ledger.handovers.mark(accepted, ACCEPTED, now(), self._destination.id)
        self.counts["earlier"] += len(accepted)
        return unsettled

    def _word_on(self, row: Pending, logged: Logged) -> str:
        """An operator's word covers what was unknown when they gave it, and no later request."""
        return self._on_unknown if logged.handover_time == row.handover_time else "report"

    def _allowed(
        self, rows: list[Pending], found: dict[str, Logged], ledger: Transaction
    ) -> list[Pending]:
        """Those that the rules still allow. A send to someone who has opted out is withheld."""
        groups, allowed, closed = defaultdict[tuple[str, int], list[Pending]](list), [], []
        for id_, each in zip(_ids(rows), rows, strict=True):
            groups[found[id_].setting_id, found[id_].time].append(each)
        for (setting, at), some in groups.items():
            checks, logged = self._outbox.checks[setting], [found[each] for each in _ids(some)]
            still_open, awake = checks.still_open(logged, ledger), np.ones(len(some), bool)
            if at in self._times and self._times[at].follows_clock:
                zones = np.array([each.zones for each in some], object)
                awake = checks.awake(logged, zones, self._destination.sends_at_once)
            for each, decision, is_open, is_awake in zip(
                some, logged, still_open, awake, strict=True
            ):
                if not (is_open and each.has_consent):
                    closed.append(decision)
                elif each.is_wanted and is_awake:
                    allowed.append(each)
                else:
                    self.counts["quiet" if each.is_wanted else "skipped"] += 1
        # One that may have gone goes on counting against the caps.
        unsent = [each.decision_id for each in closed if not each.handover]
        ledger.handovers.mark(unsent, WITHHELD, now(), None)
        self.counts["withheld"] += len(closed)
        return allowed

    def _settle(self, claim: _Claim, reply: Reply) -> None:
        ids, here = _ids(claim.rows), self._destination.id
        taken = set(ids) - set(reply.in_doubt) if reply.fate is Fate.TAKEN else set()
        lost = (UNKNOWN, now(), here) if reply.fate in (Fate.TAKEN, Fate.UNKNOWN) else None
        with self._ledger.writing() as transaction:
            handovers, marks = transaction.handovers, defaultdict[tuple, list[str]](list)
            handovers.mark(list(taken), ACCEPTED, now(), here)
            for id_, logged in handovers.find(list(set(ids) - taken)).items():
                if logged.handover_time == claim.expires:  # else another run has taken it over
                    before = claim.before[id_]
                    as_before = before.handover, before.handover_time, before.destination
                    marks[lost or as_before].append(id_)
            for mark, some in marks.items():
                handovers.mark(some, *mark)
        self.counts["handed_over"] += len(taken)

    def _follow_up(self, rows: list[Pending], reply: Reply) -> list[list[Pending]]:
        """The batches to try next. Nothing is claimed while it waits, so a kill costs nothing."""
        said = f"{self._destination.name} {reply.why}"
        if reply.fate is Fate.TAKEN:
            self._failures = self._lost = 0
            if reply.errors:
                self.has_errors = True
                self.unknown += reply.in_doubt
                self._note_problem(f"For {counted(len(rows), 'send')}, {said}.")
            return []
        is_lost = reply.fate is Fate.UNKNOWN and not self._destination.repeat_size
        self.unknown += _ids(rows) * is_lost
        if reply.fate is Fate.REFUSED or 300 <= reply.status < 400:
            raise Stopped(f"{said}. Correct --to or its key, and send again.", NEEDS_MENDING)
        if reply.fate is Fate.BAD_ROWS:
            return self._without_bad_rows(rows, said)
        if is_lost:
            self._lost += 1
            self._note_problem(f"For {counted(len(rows), 'send')}, {said}.")
            if self._lost >= _LOST_IN_A_ROW:
                raise Stopped("The rest was not tried. Send it once that is mended.", NEEDS_A_LOOK)
            time.sleep(FIRST_WAIT)
            return []
        self._failures += 1
        if self._failures >= _ATTEMPTS[reply.fate] or reply.wait > LONGEST_WAIT:
            when = f"in {reply.wait:,.0f} seconds" if reply.wait > LONGEST_WAIT else "later"
            raise Stopped(f"{said}. Send again {when}.", TRY_AGAIN)
        backoff = FIRST_WAIT * 2 ** (self._failures - 1) * random.uniform(1, 1.2)
        time.sleep(max(backoff, reply.wait))
        return [rows]

    def _without_bad_rows(self, rows: list[Pending], said: str) -> list[list[Pending]]:
        """Halves the batch until each bad row is alone."""
        self._failures = 0
        if len(rows) > 1:
            return _batches(rows, -(-len(rows) // 2))
        self.rejected += _ids(rows)
        self._note_problem(f"For decision {self.rejected[-1]}, {said}.")
        gone = self.counts["handed_over"] + self.counts["earlier"]
        if len(self.rejected) >= max(_MANY_REJECTED, gone):
            raise Stopped(f"{said}, and so for most rows. Correct the plan or --to.", NEEDS_MENDING)
        return []

    def _note_problem(self, problem: str) -> None:
        if len(self.problems) < _MOST_PROBLEMS:
            self.problems.append(problem)


def _ids(rows: Sequence[Pending]) -> list[str]:
    return [each.message.decision_id for each in rows]


def _batches(rows: list[Pending], size: int) -> list[list[Pending]]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def _is_in_flight(logged: Logged) -> bool:
    """A time beyond any timeout comes from a machine whose clock is wrong."""
    return 0 < (logged.handover_time or 0) - now() <= microseconds(LONGEST_TIMEOUT)


@contextmanager
def _finishing_first() -> Iterator[None]:
    """Ctrl-C or SIGTERM waits for the request in flight, so that it leaves no row unknown."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    caught: list[int] = []
    earlier = {each: signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM)}

    def restore() -> None:
        for number, handler in earlier.items():
            signal.signal(number, handler or signal.SIG_DFL)

    def defer(number: int, _: object) -> None:
        caught.append(number)
        restore()  # a second one stops at once

    for number in earlier:
        signal.signal(number, defer)
    try:
        yield
    finally:
        restore()
        if caught:
            signal.raise_signal(caught[0])
