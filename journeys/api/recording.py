"""`record`, `erase` and `prune`, which add outcomes to the ledger and take rows out of it."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from journeys.api.arguments import (
    PathLike,
    TablesLike,
    as_duration,
    as_ledger,
    as_reading,
    as_tables,
)
from journeys.api.display import Part
from journeys.api.result import Result, command
from journeys.config.file import with_tables
from journeys.config.source import ConfigLike, as_source
from journeys.errors import InputError, counted, listed
from journeys.io.locator import Locator
from journeys.io.moments import as_text
from journeys.serving.hashing import checked_id
from journeys.serving.ledger import Ledger, Receipt
from journeys.serving.ledger.ledger import Recorded


@dataclass(frozen=True, repr=False)
class RecordedOutcomes(Result):
    """What `record` did with the outcomes.

    Attributes:
        new: How many were added.
        replaced: How many corrected an earlier one.
        repeated: How many had an id that was taken, and changed nothing.
        notes: What may be wrong with the input.
    """

    new: int
    replaced: int
    repeated: int
    notes: list[str]

    def _parts(self) -> Iterator[Part]:
        yield (
            f"Recorded {counted(self.new, 'new outcome')}"
            + f", and replaced {self.replaced:,}" * bool(self.replaced)
            + f"; {self.repeated:,} had an id that was taken, and changed nothing."
        )
        yield from self._note_lines()


@command
def record(
    outcomes: TablesLike,
    ledger: PathLike,
    *,
    config: ConfigLike | None = None,
    replace: bool = False,
    encoding: str = "utf-8",
    decimal: str | None = None,
    date_order: str | None = None,
    time_format: str | None = None,
    database: str | None = None,
) -> RecordedOutcomes:
    """Add outcomes to the ledger: all of them or none. One that is there already changes nothing.

    Args:
        outcomes: A table with `outcome_id`, `reward`, and `decision_id` or `customer`. With
            `config`: exports of events, one for each entry of `data.events`.
        ledger: The ledger: a file's path, or a postgresql:// URL.
        config: A config whose `data` says what the events are worth, and how to read them.
        replace: Correct the ledger's outcomes that have these ids.
        encoding: The encoding of a file of outcomes.
        decimal: "point" or "comma", where that file leaves it in doubt.
        date_order: "day_first" or "month_first", where it leaves that in doubt.
        time_format: A strptime pattern, or "excel", for times in no standard form.
        database: The URL of the database that .sql files query.
    """
    from journeys.programme.record import record_file
    from journeys.programme.record_events import record_events

    reading = as_reading(
        encoding=encoding, decimal=decimal, date_order=date_order, time_format=time_format
    )
    given = None if config is None else as_source(config)
    if given and reading != as_reading(encoding="utf-8"):
        raise InputError(f"For events, say in {given} how the files are to be read.")
    with Ledger(as_ledger(ledger), create=False) as opened:
        locator = Locator(database, given, opened.last_database())
        tables = as_tables(outcomes, "outcomes", locator) or []
        if config is not None:
            events = tables if isinstance(config, Mapping) else None  # a dict need not name files
            source = with_tables(config, events=events)
            recorded, unread = record_events(opened, tables, source, replace), list[str]()
        elif len(tables) == 1:
            recorded, unread = record_file(opened, tables[0], reading, replace)
        else:
            raise InputError("Give one table of outcomes, which may be a folder or a quoted glob.")
    counts, notes = recorded.receipts, list(_notes_on(recorded, unread))
    repeated = counts[Receipt.REPEATED] + counts[Receipt.IGNORED]
    return RecordedOutcomes(counts[Receipt.NEW], counts[Receipt.REPLACED], repeated, notes)


def _notes_on(recorded: Recorded, unread: list[str]) -> Iterator[str]:
    counts, first_ignored, strangers = recorded
    if first_ignored:
        yield (
            f"Of those, {counts[Receipt.IGNORED]:,} differ from the outcome that has the id, first "
            f"at {first_ignored}. If they are more outcomes, such as an order's lines, give each "
            "an id of its own. If they are corrections, add --replace."
        )
    if erased := counts[Receipt.ERASED]:
        yield f"Left out, as their customers were erased: {counted(erased, 'outcome')}."
    if pruned := counts[Receipt.PRUNED]:
        yield f"Left out, as the ledger was pruned of their time: {counted(pruned, 'outcome')}."
    if strangers:
        yield f"Of customers who have no decision: {counted(strangers, 'outcome')}."
    if unread:
        yield f"Not read: {listed(unread)}. Times go in `time`, and endings in `ended`."


@dataclass(frozen=True, repr=False)
class Erasure(Result):
    """What `erase` did.

    Attributes:
        decisions: How many decisions were deleted.
        outcomes: How many outcomes were deleted.
        unknown: The ids that had no decision.
        readmitted: With `readmit`: how many ids may be used again.
    """

    decisions: int = 0
    outcomes: int = 0
    unknown: list[str] = field(default_factory=list)
    readmitted: int = 0

    def _notes(self) -> Iterator[str]:
        if self.unknown:
            yield f"No decision was for {listed(self.unknown)}. An id must match, zeros and all."

    def _parts(self) -> Iterator[Part]:
        erased = f"{counted(self.decisions, 'decision')} and {counted(self.outcomes, 'outcome')}"
        readmitted = counted(self.readmitted, "id")
        yield f"Readmitted {readmitted}." if self.readmitted else f"Erased {erased}."
        yield from self._note_lines()


@command
def erase(
    customers: str | int | Iterable[str | int], ledger: PathLike, *, readmit: bool = False
) -> Erasure:
    """Delete customers' decisions and outcomes from the ledger, and keep them out of it.

    Args:
        customers: The customers' ids. In Python, one id, or a list or Series of them.
        ledger: The ledger: a file's path, or a postgresql:// URL.
        readmit: Instead, let erased ids be used again, as new customers.
    """
    if hasattr(customers, "columns"):  # iterating over it would give its columns' names
        raise InputError("customers: give the column of ids, and not the whole DataFrame.")
    is_several = isinstance(customers, Iterable) and not isinstance(customers, str | bytes)
    given = list(customers) if is_several else [customers]  # type: ignore[arg-type]
    with Ledger(as_ledger(ledger), create=False) as opened:
        if readmit:
            opened.readmit(*given)
            return Erasure(readmitted=len(given))
        ids = opened.spelt(list(map(checked_id, given)))
        with opened.writing() as transaction:
            known = transaction.known(ids)
        decisions, outcomes = opened.erase(*given)
    return Erasure(decisions, outcomes, [each for each in ids if each not in known])


@dataclass(frozen=True, repr=False)
class Pruning(Result):
    """What `prune` deleted.

    Attributes:
        decisions: How many decisions.
        outcomes: How many outcomes.
        before: The time from which all is kept, or None if nothing was old enough.
    """

    decisions: int = 0
    outcomes: int = 0
    before: str | None = None

    def _parts(self) -> Iterator[Part]:
        pruned = f"{counted(self.decisions, 'decision')} and {counted(self.outcomes, 'outcome')}"
        yield (
            f"Pruned {pruned} from before {self.before}." if self.before else "Nothing is that old."
        )


@command
def prune(ledger: PathLike, *, keep: str | None = None) -> Pruning:
    """Delete the decisions and outcomes that learning and the rules no longer need.

    Args:
        ledger: The ledger: a file's path, or a postgresql:// URL.
        keep: How much history to keep, such as "400d". By default all that `learn` would use.
    """
    from journeys.programme.retention import needed_from

    length = None if keep is None else as_duration(keep, "--keep")
    with Ledger(as_ledger(ledger), create=False) as opened:
        if (before := needed_from(opened, length)) is None:
            return Pruning()
        return Pruning(*opened.prune(before), as_text(before))
