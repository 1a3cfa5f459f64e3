"""What Prometheus can ask. Every label comes from the config or the code, never from a request."""

from collections import Counter as Tally
from collections.abc import Iterable

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Info, generate_latest

from journeys.serving.ledger import Decision
from journeys.serving.reload import Watch

_SECONDS = (0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)  # the latency histogram's buckets


class Metrics:
    def __init__(self) -> None:
        self._registry = own = CollectorRegistry()
        self._decisions = Counter(
            "journeys_decisions", "New decisions.", ["action", "pathway"], registry=own
        )
        self.rankings = Counter("journeys_rankings", "New rankings.", registry=own)
        self.outcomes = Counter("journeys_outcomes", "New outcomes.", registry=own)
        self.events = Counter("journeys_track_events", "Track events.", ["result"], registry=own)
        self.refusals = Counter("journeys_refusals", "Refused requests.", ["status"], registry=own)
        self.seconds = Histogram(
            "journeys_decision_seconds", "Time to one decision.", buckets=_SECONDS, registry=own
        )
        self._model = Info("journeys_model", "The model being served.", registry=own)
        self._stale = Gauge("journeys_stale", "1 while a changed file is unusable.", registry=own)

    def count(self, decisions: Iterable[Decision]) -> None:
        for labels, number in Tally((each.action, each.pathway) for each in decisions).items():
            self._decisions.labels(*labels).inc(number)

    def text(self, watch: Watch) -> bytes:
        self._model.info({"version": watch.programme.model.version})
        self._stale.set(bool(watch.problem))
        return generate_latest(self._registry)
