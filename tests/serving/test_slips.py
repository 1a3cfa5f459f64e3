"""An operator's slips are caught, or can be undone."""

import os
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pytest

from journeys import InputError, Ledger, Outcome, Scorer
from journeys.model.folder import publish
from tests.events.logs import DATA, log_of
from tests.live import MONDAY, day, people, write_model


@pytest.mark.parametrize("late", ["7s", "-5min", "9h"])
def test_a_retry_at_another_time_is_refused_and_names_the_first(live, late):
    live.plan(people(3))
    with pytest.raises(InputError, match="give `at=` 2026-03-02T12:00:00Z"):
        live.plan(people(4), MONDAY + pd.Timedelta(late))
    assert len(live.logged()) == 3


def test_other_customers_the_next_day_and_a_stated_pace_are_no_retry(live):
    live.plan(people(2).head(1))
    live.plan(people(2).tail(1), MONDAY + pd.Timedelta("1min"))
    live.plan(people(2), MONDAY + pd.Timedelta("23h"))
    live.policy(plans_apart="1h").plan(people(2), MONDAY + pd.Timedelta("24h"))
    assert len(live.logged()) == 6


def test_a_time_that_is_decades_from_the_others_is_refused(on_each_ledger):
    live = on_each_ledger
    for at in ("2001-03-02", "2002-03-02", pd.Timestamp.now()):  # a rehearsal, and then the launch
        live.plan(people(1), at)
    for at in ("2162-03-02", "1976-03-02"):
        with pytest.raises(InputError, match="over three years"):
            live.plan(people(1), at)


def test_a_cancelled_plan_counts_nowhere_and_can_be_planned_again(on_each_ledger, command):
    def cancel(at):
        return command("cancel", "--ledger", live.ledger, "--at", at.isoformat())

    live = on_each_ledger.policy(
        caps={"at_most": 1, "per": "30d"}, budgets={"sends": 4, "per": "30d"}
    )
    with live.decider() as decider:
        decider.decide("ann", {"segment": "keen"}, at=MONDAY)
    plan = live.plan(people(2))
    assert live.actions(people(9), day(1)).count("voucher") == 1
    with Ledger(live.ledger) as ledger:
        ledger.add_outcomes([Outcome("bought anyway", 9, plan.decision_id[0])])
    assert "The nearest is for 2026-03-03T12:00:00Z" in cancel(day(2)).err
    assert "Cancelled 2 decisions" in cancel(MONDAY).out
    assert live.logged().query("time < '2026-03-03T00:00Z'").customer.tolist() == ["ann"]
    assert live.outcomes()[["customer", "reward"]].to_numpy().tolist() == [["c0", 9]]
    assert live.actions(people(2, ["mild"])) == ["voucher"] * 2
    assert live.actions(people(20), day(2)).count("voucher") == 0


@pytest.fixture
def from_events(live):
    features = {"categories": ["segment"], "history": {}}
    schedule = {"every": "7d", "from": "7", "until": "28"}
    write_model(
        live.model, data=DATA | {"schedule": schedule, "customers": "c.csv"}, features=features
    )
    return live


def test_caps_count_the_sends_among_the_events_once(from_events):
    def plan(at, *rows):
        signups = [(f"c{number}", 0, "signup") for number in range(4)]
        with from_events.decider() as decider:
            return decider.plan(people(4), at, log_of(*signups, *rows)).decisions.action.tolist()

    from_events.policy(caps={"at_most": 2, "per": "10d"})
    by_others = [
        *[("c0", time, "sent", "mail") for time in (15, 19)],
        *[("c1", time, "sent", "a campaign of old") for time in (15, 19)],
        *[("c2", time, "sent", "mail") for time in (9, 13)],
        *[("c3", time, event, "mail") for time, event in ((18, "open"), (19, "open"))],
    ]
    assert plan(20, *by_others) == ["none", "none", "voucher", "voucher"]
    ours = [(who, 20.3, "sent", "voucher") for who in ("c2", "c3")]
    assert plan(22, *by_others, *ours) == ["none", "none", "none", "voucher"]


def test_ids_that_match_no_event_are_refused(from_events):
    events, scorer = (
        log_of(*[(number, 1, "click") for number in range(9)]),
        Scorer.load(from_events.model),
    )
    with pytest.raises(InputError, match="seem to use other ids"):
        scorer.score(people(9), events, 7)
    with from_events.decider() as decider, pytest.raises(InputError, match="other ids"):
        decider.plan(people(9), 7, events)
    assert len(scorer.score(people(1), events, 7)) == 1  # a newcomer
    assert len(scorer.score(people(9), events.head(0), 7)) == 9


@pytest.mark.parametrize("out", ["mine.csv", "mine.csv.gz", "mine.parquet"])
@pytest.mark.parametrize(
    "words",
    [
        "score model customers.csv",
        "plan model customers.csv --ledger ledger.db --at 2026-03-02",
        "simulate placebo --customers 5",
    ],
)
def test_a_command_replaces_no_table_but_its_own(live, command, monkeypatch, words, out):
    monkeypatch.chdir(live.folder)
    people(2).to_csv("customers.csv", index=False)
    log = people(2).set_axis(["customer", "time"], axis=1)
    log = log.assign(
        age=3, action="mail", propensity=1, pathway="", decision_id="", reward=3, ended=0
    )
    log = log.drop(columns=["pathway", "decision_id"] * ("simulate" in words))
    (log.to_parquet if "parquet" in out else log.to_csv)(out, index=False)
    before = Path(out).read_bytes()
    assert "would be lost" in command(*words.split(), "--out", out).err
    assert Path(out).read_bytes() == before
    Path(out).unlink()
    assert [command(*words.split(), "--out", out).code for _ in range(2)] == [0, 0]


@pytest.mark.parametrize("can_exchange", [True, False])
@pytest.mark.parametrize("renames", [1, 2, 3])
def test_a_kill_while_a_model_is_replaced_leaves_one(tmp_path, monkeypatch, renames, can_exchange):
    class Killed(BaseException):
        pass

    def rename(path, to):
        nonlocal renames
        os.rename(path, to)
        if not (renames := renames - 1):
            monkeypatch.setattr("journeys.model.folder.finish_swap", lambda _: None)
            raise Killed
        return to

    live, draft = (write_model(tmp_path / name) for name in ("live", "draft"))
    if not can_exchange:
        monkeypatch.setattr("journeys.model.folder.exchange", lambda *_: False)
    monkeypatch.setattr(Path, "rename", rename)
    with suppress(Killed):
        publish(draft, live)
    assert Scorer.load(live).best({"segment": "keen"}) == "voucher"
    assert live.is_dir() or not can_exchange
