import time
from types import SimpleNamespace

import pytest

import journeys
from journeys import PartialFailure
from tests.receivers import Receiver


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """What the sender would have slept."""

    slept = []

    def sleep(seconds):
        slept.append(seconds)
        time.sleep(0.01)

    monkeypatch.setattr("journeys.serving.sending.sender.time", SimpleNamespace(sleep=sleep))
    return slept


@pytest.fixture
def receiver():
    with Receiver() as server:
        yield server


@pytest.fixture
def send(receiver):
    """The result, whether or not all went well. By default two rows go in a request."""

    def run(live, plan, to=None, idempotent=False, **options):
        hook = {"url": receiver.url, "rows_per_request": 2, "idempotent": idempotent}
        try:
            return journeys.send(plan, live.ledger, to or {"webhook": hook}, **options)
        except PartialFailure as failure:
            return failure.result

    return run
