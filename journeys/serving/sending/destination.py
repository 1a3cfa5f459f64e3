"""What the sender needs of a sending service."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from hashlib import blake2b
from typing import Any, NamedTuple

from journeys.config.destinations import ServiceSettings
from journeys.serving.sending.transport import Reply, Transport


class Message(NamedTuple):
    decision_id: str
    customer: str  # as the plan writes it
    action: str
    row: dict[str, Any]  # every column of the plan


class Destination(ABC):
    batch_size: int
    repeat_size = 0  # how many rows may go together that it may have had; 0 if it would act twice
    sends_at_once = True

    def __init__(self, settings: ServiceSettings, ledger_id: str, secrets: Collection[str]) -> None:
        self._transport, self._ledger_id = Transport(settings, secrets), ledger_id
        self.name, self.timeout = self._transport.host, self._transport.timeout
        place = settings.model_dump_json(include={"url", "metric", "profile"})
        self.id = self._unique(place)

    def check(self, columns: Collection[str], actions: Collection[str]) -> None:  # noqa: B027
        """Raises InputError unless a plan with these can be sent."""

    def route(self, message: Message) -> object:
        """Only messages with the same route share a request."""
        return None

    @abstractmethod
    def post(self, messages: Sequence[Message]) -> Reply: ...

    def _unique(self, text: str) -> str:
        """Keyed by the ledger, since two programmes may give their decisions the same id."""
        return blake2b(text.encode(), digest_size=16, key=self._ledger_id.encode()).hexdigest()
