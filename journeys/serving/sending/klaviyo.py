"""Klaviyo: an event for each send, which triggers a flow. By https://github.com/klaviyo/openapi."""

from collections.abc import Collection, Sequence
from typing import Any

from journeys.config.destinations import KlaviyoSettings
from journeys.errors import InputError, quoted
from journeys.io.names import text_form
from journeys.serving.sending.destination import Destination, Message
from journeys.serving.sending.transport import Fate, Reply, as_body, required_secret

KEY = "JOURNEYS_KLAVIYO_KEY"
REVISION = "2026-04-15"
_JSON_API = "application/vnd.api+json"


class Klaviyo(Destination):
    batch_size = 1_000
    # A repeated `unique_id` fails a whole job, but is ignored by the endpoint for one event.
    repeat_size = 1

    def __init__(self, settings: KlaviyoSettings, ledger_id: str) -> None:
        key = required_secret(KEY, "a private API key with the scope events:write")
        super().__init__(settings, ledger_id, [key])
        self._settings, self._url = settings, settings.url.rstrip("/")
        self._headers = {"Authorization": f"Klaviyo-API-Key {key}", "revision": REVISION}
        self._headers |= {"Content-Type": _JSON_API, "Accept": _JSON_API}

    def check(self, columns: Collection[str], actions: Collection[str]) -> None:
        for field, column in self._settings.profile.items():
            if column not in columns:
                raise InputError(
                    f"klaviyo.profile.{field}: the plan has no column {quoted(column)}. Correct "
                    "the name, or plan again with --keep."
                )

    def post(self, messages: Sequence[Message]) -> Reply:
        if len(messages) == 1:
            path, data = "events", self._event(messages[0], profile=self._profile(messages[0]))
        else:
            entries = [
                _resource(
                    "event-bulk-create",
                    {"profile": self._profile(each), "events": {"data": [self._event(each)]}},
                )
                for each in messages
            ]
            path = "event-bulk-create-jobs"
            data = _resource("event-bulk-create-job", {"events-bulk-create": {"data": entries}})
        url = f"{self._url}/api/{path}"
        reply = self._transport.post(url, as_body({"data": data}), self._headers)
        return reply._replace(fate=Fate.BAD_ROWS) if reply.status in (400, 409) else reply

    def _event(self, message: Message, **more: object) -> dict[str, Any]:
        metric = {"data": _resource("metric", {"name": self._settings.metric})}
        unique_id = self._unique(message.decision_id)
        return _resource(
            "event", {"metric": metric, "properties": message.row, "unique_id": unique_id, **more}
        )

    def _profile(self, message: Message) -> dict[str, Any]:
        ids = {key: text_form(message.row[name]) for key, name in self._settings.profile.items()}
        return {"data": _resource("profile", {key: text for key, text in ids.items() if text})}


def _resource(kind: str, attributes: dict[str, Any]) -> dict[str, Any]:
    return {"type": kind, "attributes": attributes}
