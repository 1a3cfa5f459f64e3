import numpy as np
import pytest

from journeys import InputError
from journeys.serving.decider import Request
from journeys.serving.frequency import _fullest_window
from tests.live import ACTIONS, day, people, write_model

KEEN = {"segment": "keen"}


def test_a_missing_value_is_neither_eligible_nor_consent(live):
    adults = {"cost": 0.05, "eligible": {"age": {"min": 18}}}
    write_model(live.model, actions=ACTIONS | {"voucher": adults})
    live.policy(consent=[{"column": "agreed"}])
    frame = people(5, age=[40, 12, np.nan, 40, 40], agreed=["yes", "1", "TRUE", None, "no"])
    expected = ["voucher", "mail", "mail", "none", "none"]
    assert live.actions(frame) == expected
    with live.decider() as decider:
        assert [decider.decide("c", row).action for row in frame.to_dict("records")] == expected
    with pytest.raises(InputError, match=r"no column 'agreed', which `policy.consent` names"):
        live.plan(frame.drop(columns="agreed"))
    with pytest.raises(InputError, match="row 1, column 'agreed': 'maybe' is neither"):
        live.plan(frame.assign(agreed="maybe"))


def test_a_suppression_list_survives_a_spreadsheet(live):
    (live.folder / "gone.csv").write_text("ID;why\n Ann@X.org ;moved\n123;\n;blank\n")
    (live.folder / "abuse.csv").write_text("who\nbob\n")
    abuse = {"file": "abuse.csv", "customer": "who", "actions": ["voucher"]}
    live.policy(suppress=[{"file": "gone.csv"}, abuse])
    frame = people(4).assign(id=["ann@x.org", "00123", "bob", "1230"])
    assert live.actions(frame) == ["none", "none", "mail", "voucher"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "is not a file"),
        ("", "is empty"),
        ("c0\nc1\n", "has no column of ids"),
        ("id\n1.23457E+15\n", "line 2, column 'id'.*rounded"),
    ],
)
def test_a_list_that_cannot_be_trusted_stops_everything(live, content, message):
    if content is not None:
        (live.folder / "gone.csv").write_text(content)
    with pytest.raises(InputError, match=message):
        live.policy(suppress={"file": "gone.csv"}).decider()


def test_a_caps_window_rolls(on_each_ledger):
    live = on_each_ledger.policy(caps=[{"actions": ["mail", "voucher"], "at_most": 2, "per": "7d"}])
    sent = [live.actions(people(1), day(at)) == ["voucher"] for at in (0, 3, 4, 6.99, 7, 9, 10)]
    assert sent == [True, True, False, False, True, False, True]


def test_a_cap_counts_what_is_planned_for_later(on_each_ledger):
    live = on_each_ledger.policy(caps=[{"at_most": 2, "per": "7d"}])
    # Days 0 and 10 share no window, so 5 fits between them. Then 2 does not, and -2 does.
    sent = [live.actions(people(1), day(at)) == ["voucher"] for at in (10, 0, 5, 2, -2)]
    assert sent == [True, True, True, False, True]


def test_the_fullest_window_is_the_one_found_by_trying_all():
    rng = np.random.default_rng(0)
    who, offset = rng.integers(0, 60, 300), rng.integers(-4, 5, 300)
    expected = [
        max(((who == each) & (offset > end - 5) & (offset <= end)).sum() for end in range(5))
        for each in range(61)
    ]
    assert _fullest_window(who, offset, 5, 61).tolist() == expected


def test_a_cap_holds_within_one_batch(on_each_ledger):
    live = on_each_ledger.policy(caps=[{"actions": ["voucher"], "at_most": 2, "per": "1d"}])
    with live.decider() as decider:
        made = decider.decide_all([Request(7, KEEN), Request("7", KEEN), Request(7.0, KEEN)])
    assert [decision.action for decision in made.decisions] == ["voucher", "voucher", "mail"]


def test_cool_downs(on_each_ledger):
    again = {"actions": ["voucher"], "wait": "10d"}
    after = {"actions": ["mail"], "after": ["voucher"], "wait": "2d"}
    live = on_each_ledger.policy(cooldowns=[again, after])
    actions = [live.actions(people(1), day(at))[0] for at in (0, 1, 2, 3, 10, -5)]
    assert actions == ["voucher", "none", "mail", "mail", "voucher", "mail"]


def test_quiet_hours_follow_each_customers_clock(live):
    night = {"from": "21:00", "until": "8:00", "time_zone": {"column": "zone"}}
    live.policy(quiet_hours=[night], plans_apart="1h")
    frame = people(4, zone=["Europe/London", "europe/paris", "America/New_York", None])
    assert live.actions(frame, "2026-03-28T20:00Z") == ["voucher", "none", "voucher", "none"]
    assert live.actions(frame, "2026-03-29T20:00Z") == ["none", "none", "voucher", "none"]
    assert live.actions(frame, "2026-03-30T06:00Z") == ["none", "voucher", "none", "none"]
    with pytest.raises(InputError, match="column 'zone': 'Paris' is not a time zone"):
        live.plan(frame.assign(zone="Paris"))
    live.policy(
        quiet_hours=[{"from": "12:00", "until": "13:00", "time_zone": "Asia/Tokyo"}],
        plans_apart="1h",
    )
    hours = [live.actions(people(1), f"2026-04-01T0{hour}:00")[0] for hour in (2, 3, 4)]
    assert hours == ["voucher", "none", "voucher"]


def test_an_action_runs_from_its_start_to_just_before_its_end(live):
    live.policy(
        dates=[{"actions": ["voucher"], "from": "2026-03-02", "until": "2026-03-09"}],
        plans_apart="1min",
    )
    times = ("2026-03-01T23:59", "2026-03-02", "2026-03-08T23:59", "2026-03-09")
    actions = [live.actions(people(1), time)[0] for time in times]
    assert actions == ["mail", "voucher", "voucher", "mail"]


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ({"capz": []}, "unknown key `policy.capz`. Did you mean 'caps'"),
        ({"caps": [{"at_mots": 1, "per": "1d"}]}, "Did you mean 'at_most'"),
        ({"caps": [{"actions": ["male"], "at_most": 1, "per": "1d"}]}, "caps.0.*mean 'mail'"),
        ({"budgets": [{"actions": ["none"], "sends": 1, "per": "1d"}]}, "always allowed"),
        ({"budgets": [{"sends": 1, "spend": 1, "per": "1d"}]}, "exactly one of"),
        ({"holdout": 0.6, "random": 0.6}, "add up to 1.2"),
        ({"explore": {"method": "softmax"}}, "temperature"),
        ({"usual_action": "male"}, "usual_action.*mean 'mail'"),
        ({"dates": [{"from": "2026-03-02", "until": "2026-03-01"}]}, "not before"),
        ({"dates": [{"from": "01/02/2026"}]}, "is not a date"),
        ({"quiet_hours": [{"from": "9pm", "until": "8:00", "time_zone": "UTC"}]}, "time of day"),
    ],
)
def test_a_slip_in_the_policy_is_named(live, policy, message):
    with pytest.raises(InputError, match=rf"policy\.yaml: .*{message}"):
        live.policy(**policy).decider()


@pytest.mark.parametrize(
    "rule",
    [
        {"caps": [{"at_most": 1, "per": "7d"}]},
        {"cooldowns": [{"wait": "7d"}]},
        {"budgets": [{"sends": 1, "per": "7d"}]},
    ],
)
def test_a_weekly_plan_keeps_its_local_hour_when_the_clocks_change(live, rule):
    data = {"decisions": "log.csv", "customer": "id", "action": "sent", "reward": "paid"}
    write_model(live.model, data=data | {"time_zone": "Europe/Paris"})
    live.policy(**rule)
    times = ["03-23T09:00", "03-30T08:59", "03-30T09:00", "10-19T09:00", "10-26T09:00"]
    sent = [live.actions(people(1), f"2026-{time}") == ["voucher"] for time in times]
    assert sent == [True, False, True, True, True]
