"""The durable record of decisions and outcomes, in SQLite or PostgreSQL."""

from journeys.decide.ledger.database import LedgerUnavailable
from journeys.decide.ledger.entries import Decision, Entries, Outcome, Placing, Setting
from journeys.decide.ledger.ledger import Ledger
from journeys.decide.ledger.outcomes import Receipt, UnknownDecision
from journeys.decide.ledger.transaction import Transaction

__all__ = [
    "Decision",
    "Entries",
    "Ledger",
    "LedgerUnavailable",
    "Outcome",
    "Placing",
    "Receipt",
    "Setting",
    "Transaction",
    "UnknownDecision",
]
