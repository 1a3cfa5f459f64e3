import shutil
from pathlib import Path

import pandas as pd
import pytest

from journeys import Outcome
from journeys.config import DAY
from journeys.monitoring.scan import read_matured
from journeys.serving.decider import Request
from tests.live import day, people
from tests.programme.conftest import liked, monday


@pytest.mark.parametrize("unrecorded", [[0], [1], [1, 2]])
@pytest.mark.parametrize("discount", [0, 0.5])
def test_weeks_with_no_outcomes_are_unknown_and_not_zero(programme, unrecorded, discount):
    programme.start(200, discount=discount, actions={"none": {}, "mail": {"cost": 0.5}})
    for week in range(5):
        plan = programme.plan(week)
        if week not in unrecorded:
            programme.pay(plan, 2.0)
    assert "have next to no outcome" in programme.learn(5)
    assert programme.scores().q_none.tolist() == pytest.approx([2 / (1 - discount)] * 2, rel=0.01)
    status = programme.status(5)
    assert (status["waiting"], status["response_drift"]) == (200 * len(unrecorded), [])


def test_a_missed_week_of_daily_plans_may_start_on_any_day(live):
    with live.decider() as decider:
        for number in range(21):
            requests = [Request(f"c{n}", {"segment": "keen"}) for n in range(5)]
            made = decider.decide_all(requests, day(number)).decisions
            paid = [Outcome(each.decision_id, 2, each.decision_id) for each in made]
            decider.ledger.add_outcomes([] if 4 <= number < 11 else paid)
        matured = read_matured(decider.ledger, day(28).value // 1_000, 7 * DAY)
    assert (matured.rows.reward.tolist(), matured.waiting) == ([2] * 70, 35)


def test_a_learned_model_keeps_to_its_ledger(programme, command):
    def refusal(*words):
        before = Path("model/model.json").read_bytes()
        ran = command(*words)
        assert (ran.code, Path("model/model.json").read_bytes()) == (2, before)
        return ran.err

    programme.start(40, discount=0.3)
    programme.week(0, liked)
    shutil.move("ledger.db", "other.db"), shutil.move("model", "other")
    programme.start(60)
    learn, at = ("learn", "model", "--out", "model"), ("--at", monday(1))
    assert "another programme's" in refusal(*learn, "--ledger", "other.db", *at)
    programme.week(0, liked)
    assert "another programme's" in refusal(*learn, "--ledger", "other.db", *at)
    assert "would be lost" in refusal("learn", "other", "--ledger", "other.db", "--out", "model")

    plan = ("plan", "model", "customers.csv", *at, "--out", "plan.csv", "--ledger")
    assert "no ledger at legder.db" in refusal(*plan, "legder.db")
    assert not Path("legder.db").exists()
    assert "learned from another ledger" in refusal(*plan, "other.db")
    assert not command("approve", "model", "--ledger", "new.db").code
    assert not command(*plan, "new.db").code

    people(4, action="none", reward=1).to_csv("log.csv")
    log = {"decisions": "log.csv", "action": "action", "reward": "reward"}
    programme.configure(data=log, features={"categories": ["segment"]})
    assert "has learned from a ledger" in refusal("train", "job.yaml", "--out", "model")


def test_outcomes_in_several_currencies_or_a_doubtful_form_of_time_are_refused(programme, command):
    def record(*options, **columns):
        outcomes = {"outcome_id": ["a", "b"], "customer": "c0", "reward": [5, 800]} | columns
        pd.DataFrame(outcomes).to_csv("o.csv", index=False)
        return command("record", "o.csv", "--ledger", "ledger.db", *options)

    programme.start(4)
    programme.plan(0)
    assert "another currency" in record(currency=["usd", "jpy"]).err
    assert "time_format" in record(time="2026010609").err
    assert "Recorded 2" in record("--time-format", "%Y%m%d%H", time="2026010609").out
