"""An action with a duration is one decision, which runs on through the next ones."""

import numpy as np
import pandas as pd
import pytest

import journeys
from journeys import InputError
from journeys.config import validated
from tests.events.logs import log_of, prepared
from tests.events.offers import SHARE_SENT, exact_value, offer_config, offer_log

pytestmark = pytest.mark.filterwarnings("ignore::journeys.JourneysWarning")

ACTIONS = {"none": {}, "mail": {}, "voucher": {"duration": "21d"}}
SIX_WEEKS = {"until": 49}


def table_of(jobs, *sends, actions=ACTIONS, **keys):
    rows = [("ann", day, "sent", action) for day, action in sends]
    keys = {"actions": actions, "schedule": SIX_WEEKS} | keys
    return prepared(jobs, log_of(("ann", 0, "signup"), *rows), **keys)


@pytest.mark.parametrize(
    ("sends", "taken", "left"),
    [
        ([7], "v-----", [0, 14, 7, 0, 0, 0]),
        ([7.9, 28.1], "v--v--", [0, 14, 7, 0, 14, 7]),  # from the decision, whatever the hour
        ([7, 14, 21, 28, 35], "v--v--", [0, 14, 7, 0, 14, 7]),  # reminders
        ([0.5], "------", [14, 7, 0, 0, 0, 0]),  # before the schedule
        ([10.5], "------", [0, 17, 10, 3, 0, 0]),  # late, so from its own day
    ],
)
def test_a_run_is_one_decision_and_closes_the_next(jobs, sends, taken, left):
    data = {"propensity": {"none": 0.5, "mail": 0.3, "voucher": 0.2}}
    table = table_of(jobs, *((day, "voucher") for day in sends), data=data)
    assert "".join(table.action.map({"voucher": "v", "none": "-"})) == taken
    assert table.voucher_days_left.tolist() == left
    runs = table.voucher_days_left > 0
    assert (table.allowed == "none").equals(runs)
    assert (table.propensity == 1).equals(runs)


def test_an_action_may_block_only_some_or_none(jobs):
    sends, data = [(7, "voucher"), (14, "voucher")], {"propensity": {"none": 0.5, "voucher": 0.2}}
    actions = ACTIONS | {"voucher": {"duration": "21d", "blocks": ["mail"]}}
    table = table_of(jobs, *sends, actions=actions, data=data)
    assert table.voucher_days_left.tolist() == [0, 14, 14, 7, 0, 0]
    assert table.allowed[1:4].tolist() == ["none|voucher"] * 3
    assert table.propensity.fillna(0).tolist() == [0.2, 0, 0, 0, 0.5, 0.5]
    actions["voucher"]["blocks"] = []
    assert table_of(jobs, *sends, actions=actions, data=data).propensity.notna().all()


def test_a_run_keeps_its_local_hour_when_the_clocks_change(jobs):
    events = log_of(
        ("ann", "2026-10-01 10:00", "signup"), ("ann", "2026-10-12 09:30", "sent", "voucher")
    )
    schedule = {"from": "2026-10-05T09:00", "until": "2026-11-10"}
    data = {"time_unit": None, "time_zone": "Europe/Paris"}
    table = prepared(jobs, events, actions=ACTIONS, schedule=schedule, data=data)
    assert table.voucher_days_left.round().tolist() == [0, 0, 14, 7, 0]
    assert table.voucher_days_left.iloc[-1] == 0


@pytest.mark.parametrize(
    "schedule", [{"at": [7, 14, 28]}, {"triggers": "visit", "ends_after": "20d"}]
)
def test_other_schedules_count_from_the_decision_too(jobs, schedule):
    visits = [("ann", day, "visit") for day in (0, 7, 14, 28)]
    events = log_of(*visits, ("ann", 7.5, "sent", "voucher"))
    schedule = {"every": None, "from": None, "until": 60} | schedule
    table = prepared(jobs, events, actions=ACTIONS, schedule=schedule)
    assert table.voucher_days_left.tolist()[-3:] == [0, 14, 0]


def test_a_campaign_runs_to_its_last_day_and_shows_its_parts(jobs):
    (jobs.folder / "campaigns.csv").write_text("code,offer,size,to\nA,voucher,s,14\nB,voucher,l,\n")
    events = log_of(("ann", 0, "signup"), ("ann", 7, "sent"), ("ann", 21, "sent"))
    data = {"campaign": "code", "campaigns": {"file": "campaigns.csv", "last_day": "to"}}
    actions = ACTIONS | {"voucher": {"duration": "21d", "parts": {"size": ["s", "l"]}}}
    keys = {"data": data, "actions": actions, "schedule": SIX_WEEKS}
    table = prepared(jobs, events.assign(code=["", "A", "B"]), **keys)
    assert table.size_s_days_left.tolist() == [0, 1, 0, 0, 0, 0]
    assert table.size_l_days_left.tolist() == [0, 0, 0, 14, 7, 0]


def test_many_actions_share_their_features():
    actions = {f"c{n}": {"duration": "9d", "attributes": {"type": "AB"[n % 2]}} for n in range(200)}
    keys = offer_config(table=True, actions={"none": {}} | actions)
    keys["data"]["decisions"] = "log.csv"
    names = validated(keys, "").features.running
    assert names == ("c0_or_others_days_left", "type_A_days_left", "type_B_days_left")


@pytest.fixture(scope="module")
def shop():
    return offer_log(2_000, seed=1)


def test_an_effect_covers_the_whole_run(shop):
    events, customers, weeks = shop

    def by_hunting(duration, table=False):
        given = {"decisions": weeks} if table else {"events": events, "customers": customers}
        config = offer_config(duration, table)
        config["features"] |= {} if table else {"history": {}}
        return journeys.effects(config, by="hunts", **given)

    found = by_hunting("21d")
    _, others, hunters = found.effects
    assert (found.runs, others.low < -3 < others.high) == ({"offer": 3}, True)
    assert 2 < hunters.low < 3 < hunters.high < 4
    assert by_hunting("21d", table=True).effects[2].estimate == pytest.approx(hunters.estimate)
    assert by_hunting(None).effects[2].high < 0  # the control


@pytest.mark.parametrize(("duration", "chosen"), [("21d", "offer"), (None, "none")])
def test_an_offer_is_credited_with_its_later_weeks(shop, tmp_path, duration, chosen):
    events, customers, _ = shop
    config = offer_config(duration, learner="table", keep_aside=None if duration else 0)
    config["features"]["history"] = {}
    config["data"]["propensity"] = {"none": 1 - SHARE_SENT, "offer": SHARE_SENT}
    run = journeys.train(config, tmp_path / "model", events=events, customers=customers)
    assert [run.scorer.best({"hunts": hunts}) for hunts in (0, 1)] == ["none", chosen]
    if duration:
        lift = exact_value(0, 1) - exact_value(SHARE_SENT, SHARE_SENT)
        assert 2 < run.verdict.lift.low < lift < run.verdict.lift.high
        assert run.scorer.best({"hunts": 1, "offer_days_left": 7}) == "none"
        runs = customers.id.isin(events.id[(events.event == "offer") & (events.day >= 77)])
        sent = run.scorer.score(customers, events, 91).action == "offer"
        assert sent.equals(~runs & (customers.hunts == 1))


def test_the_dqn_plans_through_a_run(shop, tmp_path):
    config = offer_config(table=True, keep_aside=0)
    run = journeys.train(config, tmp_path / "model", decisions=shop[2])
    scores = run.scorer.score(pd.DataFrame({"hunts": [0, 1]}))
    assert scores.action.tolist() == ["none", "offer"]
    assert scores.q_offer[0] - scores.q_none[0] == pytest.approx(-3, abs=0.5)


def test_a_tables_rows_may_come_a_little_early_or_late(shop):
    weeks = shop[2]
    shaken = weeks.assign(day=weeks.day + np.random.default_rng(0).random(len(weeks)) / 10)
    [plain], [found] = (
        journeys.effects(offer_config(table=True), decisions=each).effects
        for each in (weeks, shaken.sample(frac=1, random_state=0))
    )
    assert found.estimate == pytest.approx(plain.estimate)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"discount": 0}, "falls within an action's `duration`"),
        ({"learner": "contextual"}, "falls within an action's `duration`"),
        ({"features": {"numbers": "offer_days_left"}}, "comes with a `duration`"),
        ({"actions": {"none": {"duration": "2d"}}}, "actions.none.duration"),
        ({"actions": {"none": {}, "offer": {"blocks": []}}}, "add its `duration`"),
        ({"actions": {"none": {}, "offer": {"duration": "2d", "blocks": "ofer"}}}, "mean 'offer'"),
    ],
)
def test_a_config_that_cannot_hold_a_run_is_refused(shop, keys, message):
    with pytest.raises(InputError, match=message):
        journeys.check(offer_config(table=True, **keys), decisions=shop[2][shop[2].id < 50])


def test_a_log_whose_offers_overlap_must_say_so(shop):
    weeks = shop[2][shop[2].id < 200].copy()
    weeks.loc[(weeks.day == 21) & (weeks.id % 2 == 0), "sent"] = "mail"
    config = offer_config(table=True)
    config["actions"]["mail"] = {}
    with pytest.raises(InputError, match=r"'mail' was sent while .* `blocks: \[\]`"):
        journeys.effects(config, decisions=weeks)
    config["actions"]["offer"]["blocks"] = ["offer"]
    assert "net of the sends that it blocks" in journeys.effects(config, decisions=weeks).notes[0]
