"""Sending services on loopback. Klaviyo's and Braze's follow the vendors' published specs."""

import json
import threading
from collections import deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple


class Call(NamedTuple):
    path: str
    headers: Any
    body: bytes


class Answer(NamedTuple):
    status: int | None = 200  # with None, the connection is dropped
    body: object = ""
    headers: dict = {}  # noqa: RUF012
    acts: bool = False  # on the rows, whatever it answers


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        length = int(self.headers["Content-Length"])
        if len(body := self.rfile.read(length)) < length:
            return
        answer = self.server.answer(Call(self.path, self.headers, body))
        if answer.status:
            content = (
                answer.body if isinstance(answer.body, str) else json.dumps(answer.body)
            ).encode()
            self.send_response(answer.status)
            for name, value in {**answer.headers, "Content-Length": len(content)}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, *_):
        pass


class Receiver(ThreadingHTTPServer):
    """A webhook. `script` has its next answers: each an `Answer`, None for the usual, or a function
    to call after the usual work and before the usual answer."""

    def __init__(self, deduplicates=False):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.deduplicates = f"http://127.0.0.1:{self.server_port}", deduplicates
        self.calls, self.rows, self.script, self._seen = [], [], deque(), set()
        self._lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """A sender that was killed takes no answer."""

    def customers(self, column="id"):
        return sorted(row[column] for row in self.rows)

    def answer(self, call):
        with self._lock:
            self.calls.append(call)
            step = self.script.popleft() if self.script else None
            if isinstance(step, Answer) and not step.acts:
                return step
            usual = self.act(call, json.loads(call.body))
        if callable(step):
            step()
        return step if isinstance(step, Answer) else usual

    def act(self, call, content):
        for row in content["decisions"]:
            if not (self.deduplicates and row["decision_id"] in self._seen):
                self._seen.add(row["decision_id"])
                self.rows.append(row)
        return Answer()


class KlaviyoService(Receiver):
    def act(self, call, content):
        if call.headers["Authorization"] != "Klaviyo-API-Key pk_secret":
            return self._error(401, f"Incorrect credentials: {call.headers['Authorization']}")
        assert call.headers["revision"]
        assert call.headers["Content-Type"] == "application/vnd.api+json"
        if is_job := call.path == "/api/event-bulk-create-jobs":
            job = _attributes(content["data"], "event-bulk-create-job")["events-bulk-create"]
            entries = [_attributes(each, "event-bulk-create") for each in job["data"]]
            events = [
                _attributes(event, "event") | {"profile": entry["profile"]}
                for entry in entries
                for event in entry["events"]["data"]
            ]
        else:
            assert call.path == "/api/events"
            events = [_attributes(content["data"], "event")]
        profiles = [_attributes(each["profile"]["data"], "profile") for each in events]
        metrics = [_attributes(each["metric"]["data"], "metric")["name"] for each in events]
        keys = [
            (str(profile), metric, event["unique_id"])
            for profile, metric, event in zip(profiles, metrics, events, strict=True)
        ]
        if len(events) > 1_000 or not all(p and "@" in p.get("email", "@") for p in profiles):
            return self._error(400, "Invalid input.")
        if is_job and (len(set(keys)) < len(keys) or self._seen.intersection(keys)):
            return self._error(400, "Duplicate unique_id.")
        for key, profile, event in zip(keys, profiles, events, strict=True):
            if key not in self._seen:
                self._seen.add(key)
                self.rows.append(event["properties"] | {"profile": profile, "metric": key[1]})
        return Answer(202)

    def _error(self, status, detail):
        return Answer(status, {"errors": [{"id": "1", "code": "", "title": "", "detail": detail}]})


def _attributes(resource, kind):
    assert resource["type"] == kind
    return resource["attributes"]


class BrazeService(Receiver):
    def act(self, call, content):
        if call.headers["Authorization"] != "Bearer braze-secret":
            return Answer(401, {"message": f"Invalid API key: {call.headers['Authorization']}"})
        key, properties = {
            "/campaigns/trigger/send": ("campaign_id", "trigger_properties"),
            "/canvas/trigger/send": ("canvas_id", "context"),
        }[call.path]
        if content.get("broadcast") or not 0 < len(content["recipients"]) <= 50:
            return Answer(400, {"message": "The max number of ids per request was exceeded"})
        for each in content["recipients"]:
            self.rows.append(
                each[properties] | {key: content[key], "user": each["external_user_id"]}
            )
        return Answer(201, {"dispatch_id": "d", "message": "success"})
