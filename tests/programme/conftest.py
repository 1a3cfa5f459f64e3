import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from journeys import Scorer


def monday(week):
    return str((pd.Timestamp("2026-01-05") + pd.Timedelta(weeks=week)).isoformat())


class Programme:
    """Runs the public commands in the current folder. Customers are of kind `a` or `b`."""

    def __init__(self, command):
        self._command = command

    def run(self, *arguments):
        ran = self._command(*arguments)
        assert ran.code == 0, ran.err
        return ran.out

    def configure(self, **keys):
        config = {
            "data": {"customer": "id", "outcome_window": "7d"},
            "features": {"categories": ["kind"]},
            "actions": {"none": {}, "mail": {"cost": 0.5}, "call": {"cost": 1}},
            "default_action": "none",
            "discount": 0,
            "learner": "table",
            "policy": {"holdout": 0.2, "explore": {"epsilon": 0.2}},
        }
        Path("job.yaml").write_text(yaml.safe_dump(config | keys, sort_keys=False))

    def start(self, customers=600, **keys):
        self.configure(**keys)
        if isinstance(customers, int):
            kinds = np.resize(["a", "b"], customers)
            customers = pd.DataFrame({"id": [f"c{n}" for n in range(customers)], "kind": kinds})
        self.customers = customers
        customers.to_csv("customers.csv", index=False)
        self.run("start", "job.yaml", "customers.csv", "--out", "model")

    def plan(self, week, *options):
        self.customers.to_csv("customers.csv", index=False)
        self.run("plan", "model", "customers.csv", *self._at(week), "--out", "plan.csv", *options)
        return self.customers.merge(pd.read_csv("plan.csv", keep_default_na=False))

    def record(self, outcomes):
        pd.DataFrame(outcomes).to_csv("outcomes.csv", index=False)
        return self.run("record", "outcomes.csv", "--ledger", "ledger.db")

    def pay(self, plan, reward, **columns):
        ids = {"outcome_id": plan.decision_id, "decision_id": plan.decision_id}
        return self.record({**ids, "reward": reward, **columns})

    def learn(self, week, *options, out="model"):
        return self.run("learn", "model", *self._at(week), "--out", out, *options)

    def week(self, week, pays):
        plan = self.plan(week)
        self.pay(plan, pays(plan))
        self.learn(week + 1)
        return plan

    def status(self, week):
        return json.loads(self.run("status", *self._at(week), "--json"))

    def scores(self, model="model", **features):
        return Scorer.load(model).score(pd.DataFrame(features or {"kind": ["a", "b"]}))

    def _at(self, week):
        return "--ledger", "ledger.db", "--at", monday(week)


@pytest.fixture
def programme(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        "journeys.learners.tensorboard.TensorBoardLogger.heat_map", lambda *_: None
    )  # slow
    return Programme(command)


@pytest.fixture
def without_reports(monkeypatch):
    """Drawing one takes most of a small `learn`."""
    monkeypatch.setattr("journeys.programme.update.render", lambda *_: "")


def liked(plan, a="mail", b="call"):
    """1 for nothing, and 5 for the action that the customer's kind likes."""
    return 1 + 4.0 * (plan.action == plan.kind.map({"a": a, "b": b}))
