"""Does the service's work on the ledger, for many callers at once."""

from collections.abc import Sequence
from typing import Any

from journeys.config import Data
from journeys.errors import InputError, quoted, suggestion
from journeys.io.moments import NO_HOUR, as_datetime, moment_of
from journeys.serving.decider import Decider, Request, read_requests
from journeys.serving.http.metrics import Metrics
from journeys.serving.http.track import outcome_of
from journeys.serving.ledger import (
    Decision,
    LedgerUnavailable,
    Outcome,
    Placing,
    Receipt,
    Transaction,
)
from journeys.serving.rankings import Rankings, RankRequest


class Handler:
    def __init__(self, served: Decider | Rankings, metrics: Metrics) -> None:
        self._served, self._metrics = served, metrics

    @property
    def _decider(self) -> Decider:
        if not isinstance(self._served, Decider):
            raise InputError("This service has a ranker. Call POST /rankings.")
        return self._served

    def rank_each(self, requests: list[RankRequest]) -> Sequence[list[Placing] | InputError]:
        if not isinstance(self._served, Rankings):
            raise InputError("This service has no ranker. Call POST /decisions.")
        results, new = self._served.rank_each(requests)
        self._metrics.rankings.inc(new)
        return results

    def decide_each(self, requests: list[Request]) -> Sequence[Decision | InputError]:
        """One caller's bad record costs the others nothing."""
        try:
            return self._decide(requests, "features")
        except LedgerUnavailable:
            raise
        except InputError:
            errors = self._find_errors(requests)
        good = [request for request, error in zip(requests, errors, strict=True) if not error]
        decisions = iter(self._decide(good, "features") if good else ())
        return [error or next(decisions) for error in errors]

    def decide_batches(self, batches: list[list[Request]]) -> list[list[Decision]]:
        return [self._decide(requests, "decisions.{}.features") for requests in batches]

    def check(self, callers: list[None]) -> list[None]:
        """One write to the ledger answers all who have asked meanwhile."""
        self._served.ledger.check()
        return callers

    def record(self, outcomes: list[Outcome]) -> Sequence[bool | InputError]:
        """Whether each is new."""
        data = self._served.watch.programme.config.data
        with self._served.ledger.writing() as transaction:
            results = _added([_unknown_metric(o, data) or o for o in outcomes], data, transaction)
        self._metrics.outcomes.inc(results.count(True))
        return results

    def track(self, batches: list[list[dict[str, Any]]]) -> list[list[bool | InputError | None]]:
        """Whether each message is new, or None where it is no outcome."""
        data = self._served.watch.programme.config.data
        with self._served.ledger.writing() as transaction:
            read = [[_read(each, data, transaction) for each in batch] for batch in batches]
            added = _added([each for batch in read for each in batch if each], data, transaction)
        self._metrics.outcomes.inc(added.count(True))
        results = iter(added)
        return [[next(results) if each else None for each in batch] for batch in read]

    def _decide(self, requests: list[Request], place: str) -> list[Decision]:
        decided = self._decider.decide_all(requests, locate=place.format)
        self._metrics.count(decided.new)
        return decided.decisions

    def _find_errors(self, requests: list[Request]) -> list[InputError | None]:
        try:
            read_requests(self._decider.watch.programme, requests, "features".format)
        except InputError as error:
            if not (half := len(requests) // 2):
                return [error]
            return self._find_errors(requests[:half]) + self._find_errors(requests[half:])
        return [None] * len(requests)


def _read(message: dict[str, Any], data: Data, ledger: Transaction) -> Outcome | InputError | None:
    try:
        return outcome_of(message, data, ledger)
    except LedgerUnavailable:
        raise
    except InputError as error:
        return error


def _added(
    outcomes: list[Outcome | InputError], data: Data, ledger: Transaction
) -> list[bool | InputError]:
    timed = [_timed(o, data.time_zone, ledger) if isinstance(o, Outcome) else o for o in outcomes]
    receipts = iter(ledger.add_outcomes([each for each in timed if isinstance(each, Outcome)]))
    results = (next(receipts) if isinstance(each, Outcome) else each for each in timed)
    return [each is Receipt.NEW if isinstance(each, Receipt) else each for each in results]


def _unknown_metric(outcome: Outcome, data: Data) -> InputError | None:
    for name in (outcome.metrics or {}).keys() - data.metrics.keys():
        cure = suggestion(name, data.metrics) if data.metrics else "Add it there, or leave it out."
        return InputError(f"metrics: {quoted(name)} is not under `data.metrics`. {cure}")
    return None


def _timed(outcome: Outcome, zone: str | None, ledger: Transaction) -> Outcome | InputError:
    """With no offset it is in the model's zone, as in a file."""
    if outcome.time is None:
        return outcome
    try:
        moment = moment_of(outcome.time, zone, "time")
    except InputError as error:
        return error
    is_date = len(str(outcome.time).strip()) <= len("2026-03-30")
    if (
        is_date
        and outcome.decision_id is None
        and ledger.decided_later_that_day(moment, outcome.customer or "")
        and not ledger.has_outcome(outcome.outcome_id)
    ):
        return InputError(f"time: {quoted(outcome.time)} {NO_HOUR}, or the `decision_id`.")
    return outcome._replace(time=as_datetime(moment))
