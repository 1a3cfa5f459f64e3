"""The sends of every programme that shares a contact policy."""

from collections.abc import Sequence

from journeys.io.names import id_form
from journeys.serving.ledger.database import Row
from journeys.serving.ledger.transaction import Transaction


class AllLedgers:
    """Answers as one ledger would. Customers are spelt as in `own`."""

    def __init__(self, own: Transaction) -> None:
        self._ledgers = [(each, set(each.sent_actions())) for each in (own, *own.others)]

    def sent_actions(self) -> list[str]:
        return list({name for _, sent in self._ledgers for name in sent})

    def contacts(
        self, customers: Sequence[str], actions: Sequence[str], after: int, before: int
    ) -> list[Row]:
        forms, found = [id_form(each) for each in customers], []
        for ledger, sent in self._ledgers:
            spelt = ledger.spellings(forms)
            ours = {
                spelt.get(form, form): each for form, each in zip(forms, customers, strict=True)
            }
            rows = ledger.contacts([*ours], [*sent.intersection(actions)], after, before)
            found += [(ours[customer], *rest) for customer, *rest in rows]
        return found
