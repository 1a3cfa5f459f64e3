"""A full disk and its like end a command with a sentence, and lose nothing."""

import builtins
import errno
import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import torch

from journeys import Decider, InputError
from journeys.os_errors import explain_os_error
from tests.jobs import MIXED, mixed_log
from tests.live import people
from tests.programme.conftest import liked, monday, programme  # noqa: F401

resource = pytest.importorskip("resource")
pytestmark = pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")


@contextmanager
def no_file_over(size):
    """Writes then fail as on a full disk, for root too."""
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, usual[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)


def files_in(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_learn_on_a_full_disk_keeps_the_model(programme, command):  # noqa: F811
    programme.start(60)
    plan = programme.plan(0)
    programme.pay(plan, liked(plan))
    before = files_in("model")
    with Decider("model", "ledger.db"):  # so that the ledger's own files need not grow
        for size in (0, 200, 1_000):
            with no_file_over(size):
                ran = command(
                    "learn", "model", "--ledger", "ledger.db", "--at", monday(1), "--out", "model"
                )
            assert (ran.code, "File too large" in ran.err) == (2, True)
            assert files_in("model") == before
    programme.learn(1)
    assert files_in("model") != before


def test_a_mapped_buffer_on_a_full_disk_leaves_no_model(jobs, command, monkeypatch):
    monkeypatch.setattr(
        "journeys.learners.tensorboard.TensorBoardLogger._write", lambda *_, **__: None
    )
    monkeypatch.setattr("journeys.learners.tensorboard.TensorBoardLogger.heat_map", lambda *_: None)
    keys = {"learner": "double_dqn", "discount": 0, "dqn": {"steps": 50, "buffer_gb": 0}}
    config = jobs.write(mixed_log(), **MIXED, **keys)
    with no_file_over(1_000):
        ran = command("train", config, "--out", jobs.model)
    assert (ran.code, "Make room" in ran.err, jobs.model.exists()) == (2, True, False)


@pytest.mark.parametrize(
    "write",
    [
        lambda path: safetensors.numpy.save_file({"a": np.zeros(9_000)}, path),
        lambda path: torch.save(torch.zeros(9_000), path),
        lambda path: pd.DataFrame({"a": range(9_000)}).to_parquet(path),
    ],
    ids=["safetensors", "torch", "pyarrow"],
)
def test_a_librarys_own_exception_is_explained(tmp_path, write):
    with pytest.raises(Exception, match=r"\w") as caught, no_file_over(1_000):
        write(tmp_path / "file")
    assert explain_os_error(caught.value, "file").endswith("run it again.")


def test_any_command_explains_the_system_and_hides_no_fault_of_ours(command, monkeypatch):
    def erase(error):
        def fail(*_, **__):
            raise error

        monkeypatch.setattr("journeys.cli.run", fail)
        return command("erase")

    ran = erase(OSError(errno.EIO, "", "some/file"))
    assert (ran.code, ran.err.startswith("Error: some/file: Input/output error. ")) == (2, True)
    with pytest.raises(KeyError):
        erase(KeyError("ours"))


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_output_that_cannot_be_written_is_an_error():
    with open("/dev/full", "w") as full:
        arguments = [sys.executable, "-m", "journeys", "--help"]
        ran = subprocess.run(arguments, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (ran.returncode, ran.stderr.count("\n"), "No space left" in ran.stderr) == (2, 1, True)


def test_a_plan_that_is_told_to_stop_leaves_nothing_open(live, command, monkeypatch):
    def stop(*_):
        os.kill(os.getpid(), signal.SIGTERM)

    people(3).to_csv(customers := live.folder / "customers.csv", index=False)
    monkeypatch.setattr("journeys.serving.ledger.Transaction.add", stop)
    options = ["--ledger", live.ledger, "--at", monday(0), "--out", live.folder / "plan.csv"]
    assert command("plan", live.model, customers, *options).code == 130
    assert [*live.folder.glob("*plan*"), *live.folder.glob("ledger.db-*")] == []
    assert live.logged().empty


def test_lightgbm_without_openmp_names_the_cure(monkeypatch):
    def without_openmp(name, *arguments, usual=builtins.__import__):
        if name == "lightgbm":
            raise OSError("dlopen(lib_lightgbm.dylib): Library not loaded: @rpath/libomp.dylib")
        return usual(name, *arguments)

    monkeypatch.delitem(sys.modules, "journeys.learners.boosting", raising=False)
    monkeypatch.setattr(builtins, "__import__", without_openmp)
    with pytest.raises(InputError, match="brew install libomp"):
        import journeys.learners.boosting  # noqa: F401


def test_run_refuses_an_old_python(tmp_path):
    script, old = tmp_path / "run", tmp_path / "python"
    script.write_bytes(Path(__file__).parents[1].joinpath("run").read_bytes())
    pretend = "import sys; sys.version_info = (3, 10, 4); exec(sys.argv[2])"
    old.write_text(f'#!/bin/sh\nexec "{sys.executable}" -c "{pretend}" "$@"\n')
    old.chmod(0o755)
    settings = os.environ | {"PYTHON": str(old)}
    ran = subprocess.run(["bash", script, "true"], env=settings, capture_output=True, text=True)
    assert (ran.returncode, "Python 3.11 or later" in ran.stderr) == (2, True)
    assert not (tmp_path / ".venv").exists()
