"""One contact policy for several programmes, each of which keeps its own ledger.

A programme decides only while it holds all of the ledgers, and reads the others' sends where they
are. So nothing is copied, and a cancellation, a bounce or an erasure needs no second record.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from journeys.config import Config
from journeys.config.contact_policy import RULE_KEYS, ContactPolicy
from journeys.errors import InputError, errors_in, quoted, suggestion
from journeys.serving.approval import APPROVE
from journeys.serving.ledger import Ledger
from journeys.serving.ledger.ledger import NoLedger, file_of

_FACT = "shared"


@contextmanager
def joining(
    ledger: Ledger, contacts: ContactPolicy | None, config: Config, approved: list[str] | None
) -> Iterator[None]:
    """Unless the block fails, the ledger shares with the policy's others from then on.

    With `approved`, it makes absent ledgers, and lists there the losses that it would refuse.
    """
    with ExitStack() as opened:
        others = []
        if contacts:
            with errors_in(contacts.path):
                others = _others(ledger, contacts, approved is not None, opened)
                _refuse_slips(contacts, config, others)
        state = {key: len(getattr(contacts.rules, key)) for key in RULE_KEYS} if contacts else {}
        state |= {each.id: 1 for each in others}
        with ledger.writing() as transaction:
            earlier = json.loads(transaction.fact(_FACT) or "{}")
        for key in (key for key, count in earlier.items() if state.get(key, 0) < count):
            what = f"a rule under `{key}`" if key in RULE_KEYS else "a ledger"
            loss = f"The shared contact policy lacks {what} that was in force."
            if approved is None:
                raise InputError(f"{loss} Restore it, and `policy.shared`. {APPROVE}.")
            approved.append(loss)
        yield
        if state != earlier:
            with ledger.writing() as transaction:
                transaction.set_fact(_FACT, json.dumps(state))
        ledger.share_with(others)
        opened.pop_all()


def _others(own: Ledger, contacts: ContactPolicy, create: bool, opened: ExitStack) -> list[Ledger]:
    found: dict[str, Ledger] = {}
    for place in contacts.ledgers:
        path, own_path = file_of(place), file_of(own.name)
        path = path and contacts.path.parent / path
        if path and own_path and path.resolve() == own_path.resolve():
            ledger = own
        else:
            try:
                ledger = Ledger(path or place, create, own.patience, dry_run=own.is_dry_run)
            except NoLedger as error:
                raise InputError(
                    f"There is no ledger at {error.name}, so its sends cannot be counted. Correct "
                    f"it. {APPROVE}: that makes an empty one."
                ) from None
            opened.enter_context(ledger)
        if found.setdefault(ledger.id, ledger) is not ledger:
            raise InputError(
                f"{ledger.name} is listed twice, or is a copy of {found[ledger.id].name}. Give "
                "each programme a ledger of its own."
            )
    if not (listed := found.pop(own.id, None)):
        raise InputError(
            f"`ledgers` lacks {own.name}, so the others would not see its sends. Add it."
        )
    if listed is not own:
        listed.close()
    return list(found.values())


def _refuse_slips(contacts: ContactPolicy, config: Config, others: Sequence[Ledger]) -> None:
    """A misspelt name would cover nothing. Until all have decided, it may be another's."""
    if not all(len(each.settings()) for each in others):
        return
    theirs = [each.configs().values() for each in others]
    known = {
        name
        for each in (config, *(one for some in theirs for one in some))
        for action, settings in each.actions.items()
        for name in (action, *(f"{p}: {v}" for p, values in settings.parts.items() for v in values))
    }
    for key, rule in contacts.rules.scopes.items():
        values = (f"{part}: {value}" for part, some in rule.parts.items() for value in some)
        for name in {*rule.actions, *values} - known:
            raise InputError(
                f"{key}: no programme has {quoted(name)}. {suggestion(name, sorted(known))} If it "
                "is new, plan its own programme first."
            )
