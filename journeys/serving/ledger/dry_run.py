"""A ledger that answers as it would to a writer, and keeps nothing that is written."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from functools import partial

from journeys.serving.ledger.database import Database
from journeys.serving.ledger.migrations import is_up_to_date, migrate


class _Undo(Exception):
    pass


def dry_transactions(
    database: Database, opened: ExitStack
) -> Callable[[], AbstractContextManager[None]]:
    """What stands for `database.writing`. Others may write between its transactions.

    An older schema is upgraded in one transaction, which holds the ledger until `opened` closes.
    """
    if is_up_to_date(database):
        return partial(_rolled_back, database)
    opened.enter_context(_rolled_back(database))
    migrate(database)
    return nullcontext


@contextmanager
def _rolled_back(database: Database) -> Iterator[None]:
    with suppress(_Undo), database.writing():
        yield
        raise _Undo
