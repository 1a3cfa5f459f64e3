"""Braze: an API-triggered campaign or Canvas for each action. By https://www.braze.com/docs/api."""

import json
import re
from collections.abc import Collection, Sequence

from journeys.config.destinations import BrazeSettings
from journeys.errors import InputError, quoted
from journeys.serving.sending.destination import Destination, Message
from journeys.serving.sending.transport import Fate, Reply, as_body, required_secret

KEY = "JOURNEYS_BRAZE_KEY"
_CAMPAIGN = ("campaigns", "campaign_id", "trigger_properties")
_CANVAS = ("canvas", "canvas_id", "context")


class Braze(Destination):
    """It has no idempotency key, so nothing that it may have taken is sent again."""

    batch_size = 50

    def __init__(self, settings: BrazeSettings, ledger_id: str) -> None:
        key = required_secret(KEY, "a REST API key that may trigger campaigns or Canvases")
        super().__init__(settings, ledger_id, [key])
        self._url, self._headers = settings.url.rstrip("/"), {"Authorization": f"Bearer {key}"}
        self._routes = {action: (id_, *_CAMPAIGN) for action, id_ in settings.campaigns.items()}
        self._routes |= {action: (id_, *_CANVAS) for action, id_ in settings.canvases.items()}

    def check(self, columns: Collection[str], actions: Collection[str]) -> None:
        if absent := set(actions) - self._routes.keys():
            raise InputError(
                f"braze: the plan sends {quoted(min(absent))}, which has no id under `campaigns` "
                "or `canvases`. Add it."
            )

    def route(self, message: Message) -> tuple[str, ...]:
        return self._routes[message.action]

    def post(self, messages: Sequence[Message]) -> Reply:
        id_, path, id_key, properties = self.route(messages[0])
        recipients = [
            {"external_user_id": each.customer, properties: each.row} for each in messages
        ]
        body = as_body({id_key: id_, "broadcast": False, "recipients": recipients})
        reply = self._transport.post(f"{self._url}/{path}/trigger/send", body, self._headers)
        if reply.status == 500:  # Braze's own failure sends nothing. A gateway's says less
            return reply._replace(fate=Fate.UNAVAILABLE)
        return _read_closely(reply, messages) if reply.fate is Fate.TAKEN else reply


def _read_closely(reply: Reply, messages: Sequence[Message]) -> Reply:
    """Errors under "success" have no set form, and spare the recipients whom they do not affect."""
    try:
        answer = json.loads(reply.body)
        message, errors = answer["message"], answer.get("errors")
    except (ValueError, TypeError, KeyError):
        return reply._replace(fate=Fate.UNKNOWN)
    if message not in ("success", "queued"):
        return reply._replace(fate=Fate.UNKNOWN)
    if not errors:
        return reply
    text = json.dumps(errors, ensure_ascii=False)
    named = [
        each.decision_id
        for each in messages
        if re.search(rf"(?<![\w-]){re.escape(each.customer)}(?![\w-])", text)
    ]
    return reply._replace(errors=True, in_doubt=named)
