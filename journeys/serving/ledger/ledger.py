"""Opens a ledger, and is the way to all that reads or writes it."""

import json
import os
import re
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, Self

import pandas as pd

from journeys.config import Config
from journeys.errors import InputError, quoted
from journeys.io.ids import refuse_respelt
from journeys.io.moments import as_text, moment_of
from journeys.io.times import Moment
from journeys.serving.hashing import checked_id
from journeys.serving.ledger import pruning
from journeys.serving.ledger.database import Database, LedgerBusy
from journeys.serving.ledger.deliveries import DELIVERY, Delivery
from journeys.serving.ledger.dry_run import dry_transactions
from journeys.serving.ledger.entries import Outcome
from journeys.serving.ledger.frames import CHUNK, LedgerFrames
from journeys.serving.ledger.migrations import bring_up_to_date
from journeys.serving.ledger.outcomes import Receipt
from journeys.serving.ledger.plans import Cancelled
from journeys.serving.ledger.sqlite import Sqlite
from journeys.serving.ledger.transaction import Transaction

Location = str | os.PathLike[str]
PATIENCE = 600.0  # seconds that a writer waits for its turn


class Recorded(NamedTuple):
    receipts: Counter[Receipt]
    first_ignored: str | None  # its place
    strangers: int  # outcomes of customers who have no decision


class NoLedger(InputError):
    def __init__(self, name: str) -> None:
        super().__init__(
            f"There is no ledger at {name}. Give the one that `plan` or `serve` wrote."
        )
        self.name = name


class Ledger:
    """The record of decisions and outcomes. Threads may share one, and processes each open it."""

    def __init__(
        self,
        location: Location,
        create: bool = True,
        patience: float = PATIENCE,
        *,
        dry_run: bool = False,
    ) -> None:
        """Opens a ledger. Use it in a `with` block, which closes it.

        Args:
            location: A file's path, or a postgresql:// URL.
            create: Whether to make the ledger if there is none.
            patience: How many seconds to wait for another writer of the ledger.
            dry_run: Keep nothing that is written, and make no ledger.
        """
        self.is_dry_run, self._lock, path = dry_run, threading.Lock(), file_of(location)
        self.patience, self._others = patience, list[Ledger]()
        with ExitStack() as opened:
            if dry_run and create and path and not (path.exists() and path.stat().st_size):
                location = Path(opened.enter_context(TemporaryDirectory()), path.name)
            self._database = _connect(location, create, patience)
            opened.callback(self._database.close)
            self.name = str(path or self._database.name)
            self.frames = LedgerFrames(self._database, self.name)
            if not create and not self._database.has_table("journeys_schema"):
                raise NoLedger(self.name)
            if dry_run:
                self._writing = dry_transactions(self._database, opened)
            else:
                self._writing = self._database.writing
                bring_up_to_date(self._database)
            [(self.id, self.has_spellings)] = self._database.run(
                "SELECT value, EXISTS (SELECT 1 FROM journeys_spellings) FROM journeys_facts "
                "WHERE name = 'id'"
            )
            self._opened = opened.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._lock:
            for each in self._others:
                each.close()
            self._opened.close()

    def share_with(self, others: Sequence["Ledger"]) -> None:
        """From now on each transaction holds these too, in place of any before. It closes them."""
        with self._lock:
            earlier, self._others = self._others, list(others)
        for each in earlier:
            each.close()

    @contextmanager
    def writing(self) -> Iterator[Transaction]:
        """Nobody else writes meanwhile. All of it is on disk on leaving, or none of it."""
        if not self._lock.acquire(timeout=min(self._database.patience, threading.TIMEOUT_MAX)):
            raise LedgerBusy(self.name)
        try:
            with ExitStack() as held:
                # All take them in one order, so that no two wait for each other.
                for each in sorted([self, *self._others], key=lambda ledger: ledger.id):
                    held.enter_context(each._writing())
                others = [Transaction(each._database) for each in self._others]
                yield Transaction(self._database, others)
        finally:
            self._lock.release()

    def check(self) -> None:
        """Raises LedgerUnavailable unless it can be written now."""
        with self.writing():
            self._database.probe()

    def add_outcomes(self, outcomes: Iterable[Outcome], *, replace: bool = False) -> int:
        """Adds outcomes, and returns how many were new. If one is bad, none is added.

        Args:
            outcomes: Each an `Outcome`. One whose id is taken changes nothing.
            replace: Correct the outcomes that have these ids.
        """
        return self.record(outcomes, replace).receipts[Receipt.NEW]

    def record(
        self, outcomes: Iterable[Outcome], replace: bool, locate: Callable[[int], str] | None = None
    ) -> Recorded:
        """`add_outcomes`, with a full account. `locate` names an outcome's place."""
        receipts, first_ignored, strangers, outcomes = Counter[Receipt](), None, 0, iter(outcomes)
        respelt: dict[str, str] = {}

        def place(outcome: Outcome) -> str:
            return locate(receipts.total()) if locate else f"Outcome {quoted(outcome.outcome_id)}"

        with self.writing() as transaction:
            while some := list(islice(outcomes, CHUNK)):
                for outcome, got in zip(some, transaction.add_outcomes(some, replace), strict=True):
                    if isinstance(got, InputError):
                        raise InputError(f"{place(outcome)}, {got}")
                    if got is Receipt.IGNORED and not first_ignored:
                        first_ignored = place(outcome)
                    receipts[got] += 1
                given = (each.customer for each in some if each.decision_id is None)
                customers = [checked_id(customer) for customer in given if customer is not None]
                spelt, erased = (
                    transaction.spellings(customers),
                    transaction.erasures.found(customers),
                )
                customers = [spelt.get(each, each) for each in customers if each not in erased]
                respelt |= transaction.respelt(customers)
                refuse_respelt(respelt)
                known = transaction.known(customers)
                strangers += sum(customer not in known for customer in customers)
        return Recorded(receipts, first_ignored, strangers)

    def spelt(self, customers: Sequence[str]) -> list[str]:
        """Ids in their one form, as this ledger spells them."""
        if not self.has_spellings:
            return list(customers)
        with self.writing() as transaction:
            spellings = transaction.spellings(customers)
        return [spellings.get(customer, customer) for customer in customers]

    def cancel(self, moment: int, unsent: bool = False) -> Cancelled:
        """Takes back the plan for that time, in microseconds since 1970, as never sent.

        With `unsent`, the plan stays, and its sends that were not handed over are withheld.
        """
        with self.writing() as transaction:
            if (nearest := transaction.plans.within(2**61, moment)[:1]) != [moment]:
                cure = f"The nearest is for {as_text(nearest[0])}." if nearest else "It has none."
                raise InputError(f"--at: {self.name} has no plan for {as_text(moment)}. {cure}")
            plans = transaction.plans
            return Cancelled(0, 0, plans.withhold(moment)) if unsent else plans.cancel(moment)

    def delivery(self, until: int) -> Delivery:
        """Of the sends decided for that time or earlier."""
        [[counts]] = self._database.stream(DELIVERY, [until], 1)
        return Delivery(*counts)

    def prune(self, before: int) -> tuple[int, int]:
        """Deletes decisions and outcomes from before that time, and returns how many of each."""
        database, decisions, outcomes = self._database, 0, 0
        with self.writing() as transaction:
            before = max(before, transaction.pruned_before() or before)
            transaction.set_fact(pruning.PRUNED, str(before))
            pages = pruning.prepare(database, before)
        while True:
            with self.writing():
                if not (count := pruning.delete_decisions(database, before)):
                    break
            decisions += count
        for page in pages:
            with self.writing():
                outcomes += pruning.delete_outcomes(database, before, page)
        return decisions, outcomes

    def pruned_before(self) -> int | None:
        query = "SELECT value FROM journeys_facts WHERE name = ?"
        chunks = list(self._database.stream(query, [pruning.PRUNED], 1))
        return int(chunks[0][0][0]) if chunks else None

    def readmit(self, *customers: object) -> None:
        """Lets erased ids be used again, as new customers."""
        with self.writing() as transaction:
            transaction.erasures.remove([checked_id(customer) for customer in customers])

    def erase(self, *customers: object) -> tuple[int, int]:
        """Deletes their decisions and outcomes, and returns how many of each."""
        with self.writing() as transaction:
            counts = transaction.erasures.erase([checked_id(customer) for customer in customers])
        with self._lock:
            self._database.purge()
        return counts

    def decisions(
        self, since: Moment | None = None, until: Moment | None = None, chunk: int = CHUNK
    ) -> Iterator[pd.DataFrame]:
        """Yields the decisions, oldest first, in one or more frames.

        `features` holds dicts, `allowed` tuples of names, and `chances` dicts by allowed action.
        Where actions have parts, `parts` holds dicts, and `allowed_values` tuples of (action, part,
        value).

        Args:
            since: The first time to include.
            until: The first time to leave out.
            chunk: The most rows in one frame.
        """
        return self.frames.decisions(
            -(2**62) if since is None else moment_of(since, None, "since"),
            2**62 if until is None else moment_of(until, None, "until"),
            chunk,
        )

    def outcomes(self, chunk: int = CHUNK) -> Iterator[pd.DataFrame]:
        """Yields the outcomes in order of arrival. `time` is NaT where none was given.

        `metrics` holds dicts, by name.

        Args:
            chunk: The most rows in one frame.
        """
        return self.frames.outcomes(chunk)

    def settings(self) -> pd.DataFrame:
        """The catalogue and the config behind each `setting_id`. The last to be used is last."""
        return self.frames.settings()

    def configs(self) -> dict[str, Config]:
        """By setting. The last to be used is last."""
        if not (configs := self.frames.configs()):
            raise InputError(f"{self.name} holds no decision yet. Run `journeys plan` first.")
        return configs

    def last_config(self) -> Config:
        return list(self.configs().values())[-1]

    def last_database(self) -> str | None:
        """The URL, without its secrets, that .sql files queried for the last decision."""
        configs = self.settings().config
        return configs.iloc[-1].get("data", {}).get("database") if len(configs) else None

    def lessons(self) -> list[dict[str, Any]]:
        """What each `journeys learn` found, by its time, `at`."""
        chunks = self._database.stream("SELECT lesson FROM journeys_lessons ORDER BY time", [], 100)
        return [json.loads(lesson) for rows in chunks for (lesson,) in rows]

    def add_lesson(self, lesson: dict[str, Any]) -> None:
        """In place of any for the same time."""
        with self.writing():
            self._database.run(
                "INSERT INTO journeys_lessons VALUES (?, ?) "
                "ON CONFLICT (time) DO UPDATE SET lesson = excluded.lesson",
                [lesson["at"], json.dumps(lesson)],
            )


def file_of(location: Location) -> Path | None:
    """The embedded ledger's path, or None for any other URL."""
    text = os.fspath(location)
    if text.startswith("sqlite:///"):
        return Path(text.removeprefix("sqlite:///"))
    return None if re.match(r"\s*[\w+]{2,}:/|.*(://|password ?=|:.*@)", text) else Path(text)


def _connect(location: Location, create: bool, patience: float) -> Database:
    if path := file_of(location):
        if path.name in ("", ":memory:"):
            raise InputError("A ledger must outlast the process. Give it a file's name.")
        if not create and not path.is_file():
            raise NoLedger(str(path))
        return Sqlite(path, patience)
    if not re.match(r"postgres(ql)?(\+\w+)?://", url := os.fspath(location).strip()):
        raise InputError(
            "The ledger's URL is not of a kind that journeys opens. Give a file's path, or "
            "postgresql://user:password@host:port/database."
        )
    try:
        from journeys.serving.ledger.postgres import Postgres
    except ImportError:
        raise InputError(
            "A PostgreSQL ledger needs its driver. Install the `postgres` extra: pip install "
            '".[postgres]" in a clone, or pip install "psycopg[binary]".'
        ) from None
    return Postgres(url, patience)
