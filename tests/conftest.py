import io
import os
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple

import pytest

from journeys.cli import main
from tests.jobs import LEARNERS, Jobs
from tests.live import Live, new_ledger
from tests.warehouses import SYSTEMS, new_warehouse

os.environ.pop("JOURNEYS_DATABASE", None)  # it would win over each test's own
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or ONNX Runtime reports to its makers as it starts


class Ran(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def jobs(tmp_path):
    return Jobs(tmp_path)


@pytest.fixture
def live(tmp_path):
    return Live(tmp_path, str(tmp_path / "ledger.db"))


@pytest.fixture(params=["sqlite", "postgres"])
def on_each_ledger(request, tmp_path):
    with new_ledger(request.param, tmp_path) as ledger:
        yield Live(tmp_path, ledger)


@pytest.fixture(params=SYSTEMS)
def warehouse(request, tmp_path):
    with new_warehouse(request.param, tmp_path) as made:
        yield made


@pytest.fixture
def small_batches(monkeypatch):
    """A few hundred rows are then several batches, and several shards."""
    monkeypatch.setattr("journeys.io.delimited.MAX_ROW_BYTES", 1_000)
    monkeypatch.setattr("journeys.io.formats.BATCH_ROWS", 120)
    monkeypatch.setattr("journeys.serving.shards.SHARD_ROWS", 50)


@pytest.fixture(params=LEARNERS)
def learner(request):
    """Config keys that pick each learner in turn."""
    return LEARNERS[request.param]


@pytest.fixture
def command():
    """Runs `journeys ...` in this process."""

    def run(*arguments):
        out, err = io.StringIO(), io.StringIO()
        with redirect_stdout(out), redirect_stderr(err), pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Ran(stop.value.code, out.getvalue(), err.getvalue())

    return run
