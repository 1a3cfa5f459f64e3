"""A programme whose message has parts, and whose catalogue changes as it runs."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import journeys
from journeys import Ledger

pytestmark = pytest.mark.filterwarnings("ignore::journeys.JourneysWarning")
CHANNELS = {"email": {}, "sms": {"cost": 0.5}}
ADDS = {"plain": 0, "bold": 1, "new": 2.5, "dull": -1}


def catalogue(subjects, **more):
    parts = {"channel": CHANNELS, "subject": subjects, **more}
    return {"actions": {"none": {}, "message": {"parts": parts}}, "policy": POLICY}


POLICY = {"holdout": 0.1, "explore": {"epsilon": 0.4}}


def pays(plan):
    """Kind a reads e-mail, and b reads texts."""
    reads = plan.channel == plan.kind.map({"a": "email", "b": "sms"})
    noise = np.random.default_rng(len(plan)).normal(0, 0.5, len(plan))
    return 1 + 2.0 * reads + plan.subject.map(ADDS).fillna(0) + noise


def choices(programme):
    return programme.scores()[["channel", "subject"]].to_numpy().tolist()


def test_a_new_subject_line_is_explored_and_wins_if_it_is_better(programme):
    programme.start(3000, **catalogue(["plain", "bold"]))
    first = programme.week(0, pays)
    assert set(first.propensity[first.pathway == "model"]) == {0.5, 0.125}
    assert choices(programme) == [["email", "bold"], ["sms", "bold"]]

    programme.configure(**catalogue(["dull", "new", "plain", "bold"]))
    programme.learn(1, "--config", "job.yaml")
    assert choices(programme) == [["email", "bold"], ["sms", "bold"]]
    second = programme.week(1, pays)
    assert set(second.propensity[second.subject == "new"].round(9)) == {0.025}
    assert choices(programme) == [["email", "new"], ["sms", "new"]]
    programme.week(2, pays)
    status = programme.status(3)
    assert status["response_drift"] == []  # messages earn more, but only by their parts
    shares = status["share_by_part"]["subject"]
    assert shares["new"][0] is None
    assert shares["new"][1:] == pytest.approx([0.0625, 0.8125], abs=0.05)
    assert shares["dull"][2] == pytest.approx(0.0625, abs=0.04)  # the control
    gains = programme.scores().eval("q_message - q_none")
    assert gains.tolist() == pytest.approx([4.5, 4], abs=0.4)

    programme.configure(**catalogue(["dull", "plain", "bold"]))
    programme.learn(3, "--config", "job.yaml")
    assert choices(programme) == [["email", "bold"], ["sms", "bold"]]
    gains = programme.scores().eval("q_message - q_none")
    assert gains.tolist() == pytest.approx([3, 2.5], abs=0.4)
    assert "new" not in set(programme.plan(3).subject)


def test_a_change_in_response_to_the_same_parts_is_still_seen(programme):
    programme.start(**catalogue(["plain", "bold"]))
    for week in range(2):
        plan = programme.plan(week)
        programme.pay(plan, pays(plan) + 2 * week * (plan.action == "message"))
    [change] = programme.status(2)["response_drift"]
    assert (change["action"], change["change"]) == ("message", pytest.approx(2, abs=0.3))


def test_a_whole_part_can_join_and_leave(programme):
    def with_hour(plan):
        return pays(plan) + 1.0 * (plan.hour == "20:00")

    programme.start(**catalogue(["plain", "bold"]))
    programme.week(0, pays)
    programme.configure(**catalogue(["plain", "bold"], hour=["08:00", "20:00"]))
    programme.learn(1, "--config", "job.yaml")
    assert choices(programme) == [["email", "bold"], ["sms", "bold"]]  # it goes on sending
    programme.week(1, with_hour)
    assert programme.scores().hour.tolist() == ["20:00"] * 2
    programme.configure(**catalogue(["plain", "bold"]))
    programme.learn(2, "--config", "job.yaml")
    programme.week(2, pays)
    assert choices(programme) == [["email", "bold"], ["sms", "bold"]]


def test_an_action_that_had_no_parts_can_get_some(programme):
    programme.start(actions={"none": {}, "message": {}}, policy=POLICY)
    programme.week(0, lambda plan: 1 + (plan.action == "message"))
    programme.configure(**catalogue(["plain", "bold"]))
    programme.learn(1, "--config", "job.yaml")
    assert choices(programme) == [["email", "plain"]] * 2
    programme.week(1, pays)
    assert choices(programme) == [["email", "bold"], ["sms", "bold"]]


def test_train_reads_a_ledger_as_the_docs_export_it(programme):
    programme.start(2000, **catalogue(["plain", "bold"]))
    for week in range(2):
        programme.week(week, pays)
    with Ledger("ledger.db") as ledger:
        names = {"pd": pd, "decisions": pd.concat(ledger.decisions())}
        names["outcomes"] = pd.concat(ledger.outcomes())
    page = (Path(__file__).parents[2] / "docs/ledger.md").read_text("utf-8")
    exec(re.search(r"```python\n(drawn.*?)```", page, re.DOTALL)[1], names)
    roles = {role: role for role in ("customer", "time", "action", "reward", "propensity")}
    config = catalogue(["plain", "bold"]) | {"data": roles, "features": {"categories": ["kind"]}}
    config |= {"default_action": "none", "learner": "table", "discount": 0}
    run = journeys.train(config, decisions=names["log"], out="trained")
    chosen = run.scorer.score(pd.DataFrame({"kind": ["a", "b"]}))
    assert chosen[["channel", "subject"]].to_numpy().tolist() == [
        ["email", "bold"],
        ["sms", "bold"],
    ]
    # The best earns 2.75. The log's even draws earned 0.625, and 70% of it was those.
    assert run.verdict.lift.low < (2.75 - 0.625) * 0.7 < run.verdict.lift.high


def test_a_model_from_events_takes_a_new_subject_line_in_place_of_one_that_it_counts(programme):
    ids = [f"c{number}" for number in range(150)]
    rng, customers = np.random.default_rng(0), pd.DataFrame({"id": ids})
    sends = customers[:100].assign(time="2025-12-22", event="sent", action="message")
    sends["channel"] = "email"
    sends["subject"] = rng.choice(["plain", "bold"], len(sends))
    orders = sends.query("subject == 'bold'")[["id"]].assign(time="2025-12-23", event="order")
    signups = customers.assign(time="2025-12-01", event="signup")
    pd.concat([signups, sends, orders]).to_csv("events.csv", index=False)
    data = {key: key for key in ("time", "event", "action")} | {
        "events": "events.csv",
        "customer": "id",
        "sends": ["sent"],
        "rewards": {"order": 5},
        "schedule": {"every": "7d", "from": "2025-12-22", "until": "2025-12-29"},
        "outcome_window": "7d",
    }
    keys = {"data": data, "features": {}, "keep_aside": 0}
    programme.configure(**keys, **catalogue(["plain", "bold"]))
    programme.run("train", "job.yaml", "--out", "model")
    programme.customers = customers
    first = programme.plan(0, "--events", "events.csv")
    assert first.subject.value_counts().idxmax() == "bold"
    programme.pay(first, 1)

    programme.configure(**keys, **catalogue(["new", "plain"]))
    for week in (1, 2):
        programme.learn(week, "--config", "job.yaml")
        plan = programme.plan(week, "--events", "events.csv", "--config", "job.yaml")
        assert set(plan.subject) == {"", "new", "plain"}
        programme.pay(plan, 1)
    assert "subject_bold_sent_overall" in journeys.Scorer.load("model").model.config.features.names
