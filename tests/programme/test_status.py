import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.programme.conftest import liked


def test_the_lift_is_profit_a_customer_over_the_holdout(programme):
    programme.start(1000, policy={"holdout": 0.2, "pilot": 0.5, "usual_action": "call"})
    plans = [programme.plan(week) for week in (0, 1, 2)]
    assert programme.status(0.5) | {"at": ""} == programme.status(0.9) | {"at": ""}
    assert programme.status(0.5)["lift"] is None
    for plan in plans:
        programme.pay(plan, liked(plan))
    both = pd.concat(plans[:2])  # the third week has not matured
    both["profit"] = liked(both) - both.action.map({"none": 0, "mail": 0.5, "call": 1})
    mean = both.groupby(["pathway", "kind", "id"]).profit.sum().groupby(["pathway", "kind"]).mean()
    status = programme.status(2)
    for key, other in (("lift", mean.holdout), ("lift_over_usual", mean.usual)):
        # Like is compared with like, though the groups' mixes of kinds differ by chance.
        assert status[key]["estimate"] == pytest.approx((mean.model - other).mean(), abs=0.02)
    assert (status["verdict"], status["decisions"], status["waiting"]) == ("better", 2000, 1000)
    assert status["profit_by_group"]["holdout"] == [1, 1]
    assert "earns more than the holdout" in programme.run(
        "status", "--ledger", "ledger.db", "--at", "2026-01-19"
    )


def test_driving_customers_away_counts_also_as_the_pilot_grows(programme):
    """Everyone pays 1 a week, but mail and calls make them leave."""
    actions = {"none": {}, "mail": {}, "call": {}}
    programme.start(3000, actions=actions, policy={"holdout": 0.3, "pilot": 0.5})
    for week in range(3):
        programme.configure(
            actions=actions, policy={"holdout": 0.3, "pilot": 0.5 if week < 2 else 1}
        )
        plan = programme.plan(week, "--config", "job.yaml")
        programme.pay(plan, 1.0, ended=plan.action != "none")
        programme.customers = plan.loc[plan.action == "none", ["id", "kind"]]
    status = programme.status(3)
    assert status["lift"]["estimate"] == pytest.approx(0 - 2 / 3 - 8 / 9 / 2, abs=0.06)
    assert status["verdict"] == "worse"
    assert not any(group["is_off"] for group in status["groups"])


def test_a_shifted_feature_and_a_filtered_list_are_shown(programme):
    programme.start(1000)
    plan = programme.plan(0)
    assert programme.status(1)["feature_drift"] == []
    kept = (plan.pathway != "holdout") | (plan.index % 3 == 0)
    programme.customers = programme.customers[kept].assign(kind="a")
    programme.plan(1)
    status = programme.status(2)
    assert [each["feature"] for each in status["feature_drift"]] == ["kind"]
    assert {group["pathway"] for group in status["groups"] if group["is_off"]} == {
        "holdout",
        "model",
    }


def test_it_is_ready_once_things_level_off_and_thin_states_stay_behind(programme):
    people = pd.DataFrame({"id": range(1000), "kind": np.resize(["a"] * 124 + ["b"], 1000)})
    programme.start(people, policy={"holdout": 0.2, "pilot": 0.5, "explore": {"epsilon": 0.3}})
    readiness = []
    for week in range(7):
        pilot = programme.week(week, liked)
        readiness.append(programme.status(week + 1)["ready"])
    assert readiness == [False] * 6 + [True]
    assert [(each["name"], each["why"]) for each in programme.status(7)["held_states"]] == [
        ("kind b", "thin")
    ]

    programme.configure(policy={"holdout": 0.2, "explore": {"epsilon": 0.3}})
    plan = programme.plan(7, "--config", "job.yaml")
    plan = plan[plan.propensity.between(0.5, 0.99)]  # the model's own choices; it still explores
    joined = pilot.pathway[plan.index] == "usual"
    assert set(plan.action[joined & (plan.kind == "a")]) == {"mail"}
    assert set(plan.action[joined & (plan.kind == "b")]) == {"none"}
    assert set(plan.action[~joined & (plan.kind == "b")]) == {"call"}


def test_tastes_that_swap_are_seen_though_each_actions_mean_stays(programme):
    rng = np.random.default_rng(0)
    programme.start(1500)
    for week in range(4):
        plan = programme.plan(week)  # nothing is learned, so every kind gets every action
        tastes = ("mail", "call") if week < 3 else ("call", "mail")
        programme.pay(plan, liked(plan, *tastes) + rng.normal(0, 2, len(plan)))
    assert programme.status(3)["response_drift"] == []
    drift = {
        (each["moment"][:10], each["action"]) for each in programme.status(4)["response_drift"]
    }
    assert drift == {("2026-01-26", "mail"), ("2026-01-26", "call")}


@pytest.mark.parametrize("rule", [{"spend": {"min": 1}}, {"kind": ["b"]}])
def test_a_new_mix_of_takers_that_a_rule_brings_is_no_drift(programme, rule):
    """Once calls go to all who may have them, mail is left to those who like it."""
    people = pd.DataFrame({"id": range(1000), "kind": ["a", "b"] * 500, "spend": [0, 1] * 500})
    actions = {"none": {}, "mail": {}, "call": {}}
    policy = {"holdout": 0, "eligible": {"call": rule}}
    programme.start(people, features={}, actions=actions, policy=policy)
    for week in range(2):
        programme.week(week, lambda plan: liked(plan) + (plan.action == "call"))
    assert programme.status(2)["response_drift"] == []


def test_there_is_no_verdict_before_any_outcome(programme):
    programme.start()
    programme.plan(0)
    status = programme.status(1)
    assert (status["lift"], status["verdict"]) == (None, "inconclusive")
    assert "No decision has earned anything" in status["notes"][0]
    assert (
        json.loads(programme.run("status", "--ledger", "ledger.db", "--json"))["decisions"] == 600
    )


def test_costs_alone_make_no_interval_while_nothing_shows_how_large_a_sale_is(programme):
    data = {"customer": "id", "outcome_window": "7d", "metrics": {"opens": "opened"}}
    programme.start(300, data=data, policy={"holdout": 0.2, "pilot": 0.5})
    plan = programme.plan(0)
    usual = 1 * (plan.pathway == "usual")
    programme.pay(plan, 100 * usual, opened=usual)  # the others' zeros are recorded
    status = programme.status(1)
    assert [status["lift"], status["send_effect"], status["metrics"]["opens"]] == [None] * 3
    assert (status["verdict"], status["lift_over_usual"]["high"] < -50) == ("inconclusive", True)
    assert "anything in the model's group or the holdout" in status["notes"][0]


def test_sales_count_within_the_attribution_window_however_long_they_take_to_arrive(programme):
    data = {"events": "events.csv", "customer": "id", "time": "time", "event": "event"}
    data |= {"sends": "sent", "action": "offer", "rewards": {"order": "amount"}}
    Path("events.csv").write_text("id,time,event,offer,amount\n")
    programme.start(20, data=data | {"outcome_window": "7d", "attribution_window": "2d"})
    plan = programme.plan(0, "--events", "events.csv")
    held = plan.id[plan.pathway == "holdout"]
    for day, amount in (("06", 3), ("08", 50)):
        time = f"2026-01-{day}T12:00"
        programme.record({"outcome_id": held + day, "id": held, "time": time, "reward": amount})
    assert programme.status(1)["profit_by_group"]["holdout"] == [3]


def test_a_missed_export_is_waited_for_and_is_no_change_in_response(programme):
    programme.start()
    for week in range(3):
        programme.week(week, liked)
    before, missed = programme.scores(), programme.plan(3)
    programme.pay(missed[:1], liked(missed[:1]))  # one that came by another way
    programme.learn(4)
    status = programme.status(4)
    assert (status["waiting"], status["response_drift"]) == (600, [])
    assert "600 decisions have next to no outcome" in status["notes"][0]
    assert programme.scores().equals(before)
    programme.pay(plan := programme.plan(4), liked(plan))
    assert "from '2026-01-26' have next to no outcome" in programme.status(5)["notes"][0]
    programme.pay(missed, liked(missed))
    status = programme.status(5)
    assert (status["decisions"], status["notes"]) == (3000, [])
