"""Any receiver of `POST {"decisions": [...]}`, signed as https://www.standardwebhooks.com says."""

import base64
import hmac
import time
from collections.abc import Sequence

from journeys.config.destinations import WebhookSettings
from journeys.errors import InputError
from journeys.serving.sending.destination import Destination, Message
from journeys.serving.sending.transport import Reply, as_body, secret_from

SECRET, TOKEN = "JOURNEYS_WEBHOOK_SECRET", "JOURNEYS_WEBHOOK_TOKEN"
_PREFIX = "whsec_"


class Webhook(Destination):
    sends_at_once = False

    def __init__(self, settings: WebhookSettings, ledger_id: str) -> None:
        secrets, token = (secret_from(SECRET) or "").split(), secret_from(TOKEN)
        super().__init__(settings, ledger_id, [*secrets, *filter(None, [token])])
        self._url, self._keys = settings.url, list(map(signing_key, secrets))
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        self.batch_size = settings.rows_per_request
        self.repeat_size = self.batch_size * settings.idempotent

    def post(self, messages: Sequence[Message]) -> Reply:
        body = as_body({"decisions": [each.row for each in messages]})
        id_ = f"msg_{self._unique(' '.join(each.decision_id for each in messages))}"
        timestamp = str(int(time.time()))
        headers = self._headers | {"webhook-id": id_, "webhook-timestamp": timestamp}
        if self._keys:
            signatures = (signature(key, id_, timestamp, body) for key in self._keys)
            headers["webhook-signature"] = " ".join(signatures)
        return self._transport.post(self._url, body, headers)


def signing_key(secret: str) -> bytes:
    if not secret.startswith(_PREFIX):
        return secret.encode()
    try:
        key = base64.b64decode(secret.removeprefix(_PREFIX), validate=True)
    except ValueError:
        key = b""
    if not key:
        raise InputError(f"{SECRET}: what follows {_PREFIX} is not base64. Copy it again, whole.")
    return key


def signature(key: bytes, id_: str, timestamp: str, body: bytes) -> str:
    digest = hmac.digest(key, f"{id_}.{timestamp}.".encode() + body, "sha256")
    return f"v1,{base64.b64encode(digest).decode()}"
