"""A send that did not arrive frees its cap, its budget and its cost."""

import json

import pandas as pd
import pytest

from journeys import InputError, Ledger, Outcome
from tests.live import day, people

ONE_A_WEEK = {"at_most": 1, "per": "7d"}


def report(live, *outcomes, replace=False):
    with Ledger(live.ledger) as ledger:
        return ledger.add_outcomes(outcomes, replace=replace)


def bounce(decision, name="bounce", **more):
    return Outcome(name, decision_id=decision, **{"delivered": False} | more)


def test_a_bounce_frees_the_cap_of_its_customer_alone(on_each_ledger):
    live = on_each_ledger.policy(caps=[ONE_A_WEEK])
    first = live.plan(people(3))
    report(live, bounce(first.decision_id[1]), bounce(first.decision_id[2], "ok", delivered=True))
    assert live.actions(people(3), day(1)) == ["none", "voucher", "none"]
    assert live.plan(people(3)).equals(first)


def test_a_budget_gets_each_bounce_back_once_and_loses_it_on_a_correction(on_each_ledger):
    live = on_each_ledger.policy(budgets=[{"sends": 3, "per": "7d"}])
    ids = live.plan(people(3)).decision_id

    def left():
        with live.decider() as decider, decider.ledger.writing() as transaction:
            at = int(day(1).timestamp() * 1e6)
            return decider.watch.programme.budgets.left(transaction, at)[0]

    assert left() == 0
    assert report(live, bounce(ids[0]), bounce(ids[0]), bounce(ids[0], "again")) == 2
    assert left() == 1
    report(live, bounce(ids[1], "other"))
    assert left() == 2
    report(live, bounce(ids[1], "other", delivered=None), replace=True)
    assert left() == 1
    with Ledger(live.ledger) as ledger:
        ledger.cancel(int(day(0).timestamp() * 1e6))
    assert left() == 3


def test_the_latest_report_holds_in_whatever_order_they_come(live):
    ids = live.plan(people(2)).decision_id
    report(live, bounce(ids[0], "a", time=day(2)), bounce(ids[1], "b", time=day(2), delivered=True))
    report(live, bounce(ids[0], "c", time=day(1), delivered=True), bounce(ids[1], "d", time=day(1)))
    assert live.logged().set_index("customer").delivered.to_dict() == {"c0": False, "c1": True}


def test_a_report_by_customer_goes_to_their_latest_decision_by_its_time(on_each_ledger):
    live = on_each_ledger
    for number in (0, 2, 4):
        live.plan(people(1), day(number))
    by_time = Outcome("a", customer="c0", time=day(3), delivered=False)
    too_early = Outcome("b", customer="c0", time=day(-1), delivered=False)
    assert report(live, by_time, too_early) == 2
    live.plan(people(1), day(2.9))
    assert report(live, by_time, too_early) == 0
    assert live.logged().delivered.fillna(True).tolist() == [True, False, True, True]


def test_the_default_action_has_nothing_to_free(live):
    live.policy(budgets=[{"sends": 1, "per": "7d"}])
    report(live, bounce(live.plan(people(1, ["cold"])).decision_id[0]))
    assert live.actions(people(5), day(1)).count("none") == 4


def test_status_drops_the_cost_and_keeps_the_decision(live, command):
    ids = live.plan(people(4)).decision_id
    file = live.folder / "outcomes.csv"
    rows = {"outcome_id": list("abc"), "decision_id": ids[:3], "reward": [None, 8, None]}
    pd.DataFrame(rows).assign(delivered=["FALSE", "", "yes"]).to_csv(file, index=False)
    assert command("record", file, "--ledger", live.ledger).code == 0
    looking = ("status", "--ledger", live.ledger, "--window", "1d")
    status = json.loads(command(*looking, "--json").out)
    assert status["profit_by_action"] == {"voucher": [pytest.approx((8 - 3 * 0.05) / 4)]}
    counts = {"decided": 4, "delivered": 1, "undelivered": 1}
    assert status["delivery"] == counts | {"handed_over": 0, "unknown": 0, "withheld": 0}
    assert "Of 4 sends decided" in command(*looking).out


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("outcome_id,customer,delivered\na,c0,false\n", ""),
        ("outcome_id,customer,delivered\na,c0,\n", "line 2, column 'delivered': a blank"),
        ("outcome_id,customer,delivered\na,c0,bounced\n", "neither true nor false"),
        ("outcome_id,customer,reward,delivered\na,c0,,\n", "is no reward"),
        ("outcome_id,customer\na,c0\n", "no column 'reward'"),
    ],
)
def test_only_a_report_of_delivery_needs_no_reward(live, command, text, message):
    live.plan(people(1))
    (file := live.folder / "outcomes.csv").write_text(text)
    ran = command("record", file, "--ledger", live.ledger)
    assert message in ran.err
    assert live.outcomes().delivered.tolist() == ([] if message else [False])


def test_reports_of_delivery_do_not_hide_a_lost_export_of_sales(live, command):
    for week in range(3):
        ids = live.plan(people(40), day(7 * week)).decision_id
        report(live, *(bounce(each, f"seen {each}", delivered=True) for each in ids))
        report(live, *(Outcome(each, 1, each) for each in ids if week < 2))
    status = json.loads(command("status", "--ledger", live.ledger, "--window", "7d", "--json").out)
    assert (status["decisions"], status["waiting"]) == (80, 40)


def test_a_plan_that_reached_someone_is_not_cancelled(live, command):
    ids = live.plan(people(3)).decision_id
    report(live, bounce(ids[0], delivered=True))
    cancel = ("cancel", "--ledger", live.ledger, "--at", day(0))
    assert "1 send of that plan may have reached" in command(*cancel).err
    assert "Withheld 2 sends" in command(*cancel, "--unsent").out
    assert live.policy(caps=[ONE_A_WEEK]).actions(people(3), day(1)) == ["none", *["voucher"] * 2]


def test_text_is_no_flag(live):
    with pytest.raises(InputError, match="delivered: give true or false"):
        report(live, bounce(live.plan(people(1)).decision_id[0], delivered="false"))
