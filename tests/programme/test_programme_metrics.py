"""Metrics reach the ledger by every route, and `status` gives their lifts."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from journeys import InputError, Ledger, Outcome, Scorer
from tests.evaluation.logs import MAIL, campaign, table_on
from tests.programme.conftest import liked

METRICS = {"opens": "opened", "orders": "orders", "leavers": "ended"}
DATA = {"customer": "id", "outcome_window": "7d", "metrics": METRICS}


def stored():
    with Ledger("ledger.db") as ledger:
        return pd.concat(ledger.outcomes())


def test_status_gives_each_metrics_lift_over_the_holdout(programme):
    programme.start(data=DATA)
    plan = programme.plan(0)
    mailed, called = plan.action == "mail", plan.action == "call"
    programme.pay(plan, liked(plan), Opened=np.where(mailed, "yes", ""), ended=called)
    status, is_model = programme.status(1), plan.pathway == "model"
    assert status["metrics"]["opens"]["estimate"] == pytest.approx(
        mailed[is_model].mean(), abs=0.005
    )
    assert status["metrics"]["leavers"]["estimate"] == pytest.approx(
        called[is_model].mean(), abs=0.005
    )
    assert 0 < status["metrics"]["opens"]["low"] < status["metrics"]["opens"]["estimate"]
    assert status["metrics"]["orders"] is None
    assert "No outcome has added to 'orders'" in status["notes"][0]
    assert "Over the holdout, in 'opens': +0." in programme.learn(1)


def test_an_export_of_events_records_metrics_once(programme):
    programme.start(10, data=DATA)
    programme.plan(0)
    Path("events.yaml").write_text(
        "data: {events: e.csv, customer: who, time: at, event: what, rewards: {order: 5}, "
        "metrics: {orders: {order: 1}, opens: open}}"
    )
    rows = [f"c1,2026-01-06T10:00,{kind}" for kind in ("order", "open", "visit")]
    Path("e.csv").write_text("\n".join(["who,at,what", *rows]))
    for _ in range(2):
        programme.run("record", "e.csv", "--ledger=ledger.db", "--config=events.yaml")
    assert dict(zip(stored().reward, stored().metrics, strict=True)) == {
        5: {"orders": 1},
        0: {"opens": 1},
    }


def test_an_outcomes_metrics_can_be_corrected(on_each_ledger):
    def outcome(**metrics):
        return [Outcome("o1", 0, customer="ann", metrics=metrics)]

    with Ledger(on_each_ledger.ledger) as ledger:
        assert ledger.add_outcomes(outcome(opens=True, orders=0)) == 1
        ledger.add_outcomes(outcome(opens=2))
        assert on_each_ledger.outcomes().metrics.tolist() == [{"opens": 1}]
        ledger.add_outcomes(outcome(opens=2), replace=True)
        assert on_each_ledger.outcomes().metrics.tolist() == [{"opens": 2}]
        for bad in (float("nan"), "1"):
            with pytest.raises(InputError, match="metrics: give 'opens' a number"):
                ledger.add_outcomes(outcome(opens=bad), replace=True)


def test_a_programme_keeps_to_the_rate_that_its_guardrail_began_with(programme):
    """A mail earns most from kind `a`, and is always opened. At first a third get one."""
    programme.start(6_000, data=DATA, guardrails={"opens": {"max_ratio": 1.8}})
    for week in range(3):
        plan = programme.plan(week)
        mailed = plan.action == "mail"
        programme.pay(plan, 1 + mailed * np.where(plan.kind == "a", 4, 2), opened=mailed)
        programme.learn(week + 1)
        scores = programme.scores()
        assert scores.action.tolist() == ["mail", "none"]
        assert scores.q_mail.tolist() == pytest.approx([4.5, 2.5])
    assert Scorer.load("model").model.guard.usual_rates["opens"] == pytest.approx(1 / 3, abs=0.04)


@pytest.mark.usefixtures("without_reports")
def test_neither_pooling_nor_the_default_exploration_undoes_a_guardrail(programme, jobs):
    """Half were mailed. Mailing all the young, who gain, would be as many."""

    def opened(rows):
        return rng.random(len(rows)) < 0.02 + 0.1 * (rows.action == "mail")

    rng = np.random.default_rng(4)  # with which the pooled values would mail them
    data = {"outcome_window": "7d", "metrics": {"opens": "opened"}}
    log = campaign(3000, 0).assign(opened=opened)
    table_on(jobs, log, data=data, guardrails={"opens": {"max_ratio": 0.8}}, policy={"holdout": 0})
    programme.customers = pd.DataFrame({"customer": range(2400), "young": [0, 1] * 1200})
    plan = programme.plan(0)
    gain = 2 * (plan.action == "mail") * (2 * plan.young - 1)
    programme.pay(plan, rng.normal(5 + gain), opened=opened(plan))
    programme.learn(1)
    assert programme.scores(young=[0, 1]).action.tolist() == ["none", "none"]
    assert (programme.plan(1).action == "mail").mean() == pytest.approx(0.05, abs=0.02)


def a_week_after_a_log(programme, jobs, ratio, pays):
    """The champion mails the young, who are half. Each mail is opened. Gives what `learn` says."""
    data = {"outcome_window": "7d", "metrics": {"opens": "opened"}}
    log = campaign(2000, 0).assign(opened=lambda log: log.action == "mail")
    keys = {"policy": {"explore": {"epsilon": 0.5}}}
    table_on(jobs, log, data=data, **keys)
    programme.customers = pd.DataFrame({"customer": range(3000), "young": [0, 1] * 1500})
    plan = programme.plan(0)
    mailed = plan.action == "mail"
    programme.pay(plan, mailed * pays(plan), opened=mailed)
    keys |= {"numbers": ["young"], "actions": MAIL, "learner": "table", "discount": 0}
    config = jobs.write(log, data, guardrails={"opens": {"max_ratio": ratio}}, **keys)
    return programme.learn(1, "--config", config)


def test_a_champion_that_breaks_a_guardrail_gives_way_to_a_poorer_model(programme, jobs):
    assert "Verdict: worse" in a_week_after_a_log(programme, jobs, 0.5, lambda plan: 3 * plan.young)
    assert programme.scores(young=[0, 1]).action.tolist() == ["none", "none"]


def test_the_gate_refuses_a_better_model_that_breaks_a_guardrail(programme, jobs, monkeypatch):
    monkeypatch.setattr("journeys.programme.fits.guarded_table", lambda table, *_: table)
    said = a_week_after_a_log(programme, jobs, 1.2, lambda plan: 3)
    assert "Verdict: better" in said
    assert "(at most 1.2 times the usual) is broken" in said
    assert programme.scores(young=[0, 1]).action.tolist() == ["none", "mail"]
