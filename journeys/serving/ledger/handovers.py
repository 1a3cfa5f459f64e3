"""What was handed to a sending service. A row is claimed before its request, and settled after.

So a decision's `handover` is `unknown` from its claim until an answer says otherwise, and stays so
if the run is killed. It lies in the decision's own row, and is erased with it.
"""

from collections.abc import Sequence
from typing import NamedTuple

from pydantic_core import from_json

from journeys.serving.ledger.database import Database, among
from journeys.serving.ledger.deliveries import WITHHELD, update_deliveries


class Logged(NamedTuple):
    """A decision, as `send` needs it."""

    decision_id: str
    serial: int  # differs if its plan was cancelled and made again
    customer: str
    time: int
    action: str
    propensity: float
    pathway: str
    features: str
    setting_id: str
    handover: str | None
    handover_time: int | None  # while it is unknown: when its request times out
    destination: str | None  # a keyed hash, since a URL may hold a secret
    delivered: int | None
    parts: str | None
    send_at: int | None

    @property
    def values(self) -> dict[str, str]:
        """Of its parts."""
        return from_json(self.parts) if self.parts else {}


class Handovers:
    def __init__(self, database: Database) -> None:
        self._database = database

    def find(self, ids: Sequence[str]) -> dict[str, Logged]:
        query = (
            f"SELECT {', '.join(Logged._fields)} FROM journeys_decisions "
            "WHERE decision_id {among} AND position = 0"
        )
        return {row[0]: Logged(*row) for row in among(self._database, query, ids)}

    def mark(
        self, ids: Sequence[str], state: str | None, time: int | None, destination: str | None
    ) -> None:
        query = (
            "WITH named AS (SELECT serial FROM journeys_decisions WHERE decision_id {among}) "
            "UPDATE journeys_decisions SET handover = CAST(? AS TEXT), "
            "handover_time = CAST(? AS BIGINT), destination = CAST(? AS TEXT) "
            "WHERE serial IN (SELECT serial FROM named)"
        )
        among(self._database, query, ids, state, time, destination)
        if state == WITHHELD:
            update_deliveries(self._database, ids)
