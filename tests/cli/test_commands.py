import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from journeys import Scorer
from journeys.config import load_config
from tests.jobs import MIXED, QUICK, mixed_log, steady_log

ROOT = Path(__file__).parents[2]


def test_simulate_train_and_score(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    simulated = ["retail_offers", "--customers", 300, "--out", "data/log.csv"]
    assert command("simulate", *simulated, "--config", "shop/config.yaml").code == 0
    log = pd.read_csv("data/log.csv")
    trained = command("train", "shop/config.yaml")
    assert trained.code == 0
    assert f"Read {len(log):,} decisions in 300 journeys" in trained.out
    assert re.search(r"The log +Table \(\d+ states\) +DQN", trained.out)
    assert f"The DQN is in {Path('models/shop')}" in trained.out
    assert "Training the DQN" in trained.err
    for name, read in (("s.csv", pd.read_csv), ("s.parquet", pd.read_parquet)):
        assert command("score", "models/shop", "data/log.csv", "--out", name).code == 0
        scores = read(name).astype({"customer": int})
        pd.testing.assert_frame_equal(scores, Scorer.load("models/shop").score(log))


def test_train_py_is_journeys_train(jobs):
    config = jobs.write(steady_log(5, 2), learner="table")
    subprocess.run([sys.executable, ROOT / "train.py", config, "--out", jobs.model], check=True)
    assert Scorer.load(jobs.model).best({}) == "go"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda log: log.rename(columns={"age": "agee"}), "no column 'age'.*Did you mean 'agee'"),
        (lambda log: log.assign(propensity=[0.5, 0, 0.5]), "line 3.*above 0 and at most 1"),
        (lambda log: log.assign(propensity=[0.5, 1, 1.2]), "line 4.*'1.2' is not a propensity"),
        (lambda log: log.assign(action=["none", "sms", "mail"]), "line 3.*'sms'.*under `actions`"),
        (lambda log: log.head(0), "has a header and no decisions"),
        (lambda log: pd.DataFrame(), "is empty"),
    ],
)
def test_bad_input_exits_with_2_and_leaves_the_earlier_model(command, jobs, change, message):
    log = mixed_log(3).assign(propensity=0.5, action=["none", "mail", "none"])
    config = jobs.write(log, **MIXED, learner="table")
    assert command("train", config, "--out", jobs.model).code == 0
    before = {path: path.read_bytes() for path in jobs.model.rglob("*") if path.is_file()}
    change(log).to_csv(jobs.folder / "log.csv", index=False)
    ran = command("train", config, "--out", jobs.model)
    assert ran.code == 2
    assert re.fullmatch(rf"Error: \S*log\.csv.*{message}.*", ran.err.strip())
    assert before == {path: path.read_bytes() for path in jobs.model.rglob("*") if path.is_file()}
    assert not list(jobs.folder.glob(".*"))


def test_score_refuses_what_would_lose_or_invent_something(command, jobs):
    jobs.train(mixed_log(), **MIXED, learner="table")
    log, out = jobs.folder / "log.csv", jobs.folder / "out.csv"
    refusals = {
        "is also the input": (jobs.model, log, "--out", log),
        "ends in .csv": (jobs.model, log, "--out", jobs.folder / "out.txt"),
        "is not a model folder": (jobs.folder / "nowhere", log, "--out", out),
        "is not a file": (jobs.model, jobs.folder / "nobody.csv", "--out", out),
        "is not an encoding": (jobs.model, log, "--out", out, "--encoding", "klingon"),
    }
    for message, arguments in refusals.items():
        ran = command("score", *arguments)
        assert (ran.code, message in ran.err) == (2, True)
    (jobs.model / "weights.safetensors").write_bytes(b"")
    assert command("score", jobs.model, log, "--out", out).code == 2
    assert not out.exists()


def test_names_are_printed_as_text(command, jobs):
    log = {"action": ["[/b]:x:", "$\\bad{$"] * 5, "reward": 1}
    ran = command("train", jobs.write(log, **QUICK), "--out", jobs.model)
    assert ran.code == 0
    assert "Chooses [/b]:x:" in ran.out


@pytest.mark.parametrize("path", sorted(ROOT.glob("configs/*.yaml")), ids=lambda path: path.name)
def test_each_example_config_trains(command, jobs, path):
    content = load_config(path).model_dump(mode="json", exclude_unset=True) | QUICK
    content["data"]["explore_customers"] = 200
    assert command("train", jobs.config(content), "--out", jobs.model).code == 0
