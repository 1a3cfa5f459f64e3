"""Only what the ledger decided goes out, and only while the rules still allow it."""

from datetime import UTC, datetime, timedelta

import pandas as pd
import pytest

import journeys
from journeys import InputError, Ledger, Outcome
from journeys.io.moments import now
from tests.live import MONDAY, day, people, write_model
from tests.receivers import Answer, KlaviyoService


def listing(live, *ids, name="stop.csv"):
    (live.folder / name).write_text("\n".join(["id", "someone", *ids]))


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("decision_id", "0" * 32, "row 3, column 'decision_id'.* is not in"),
        ("decision_id", None, "row 3, column 'decision_id': a blank is not in"),
        ("action", "mail", "row 3, column 'action': 'mail' is not what the ledger has"),
        ("id", "c0", "row 3, column 'id': 'c0' is not the customer"),
    ],
)
def test_one_edited_row_stops_the_whole_plan(
    live, receiver, send, monkeypatch, column, value, message
):
    monkeypatch.setattr("journeys.serving.sending.outbox.ROWS_AT_ONCE", 2)
    plan = live.plan(people(3))
    plan.loc[2, column] = value
    with pytest.raises(InputError, match=message):
        send(live, plan)
    assert receiver.calls == []


def test_the_holdout_cannot_be_sent_to_by_an_edit(live, send):
    with pytest.raises(InputError, match="is not what the ledger has"):
        send(live, live.policy(holdout=1).plan(people(2)).assign(action="voucher"))


def test_rows_may_be_dropped_repeated_reordered_or_set_to_the_default(live, receiver, send):
    plan = live.plan(people(4)).iloc[[2, 0, 0, 1], ::-1].rename(columns={"action": "ACTION"})
    plan.loc[1, "ACTION"] = "none"
    result = send(live, plan)
    assert (result.sends, result.skipped, result.exit_code) == (3, 1, 0)
    assert (receiver.customers(), result.notes) == (
        ["c0", "c2"],
        [
            "Planned, unsent and not in the DataFrame: 1 send.",
            "Left out as repeats of others: 1 row.",
        ],
    )


def test_a_column_that_matches_an_id_by_chance_is_not_the_ids(live, receiver, send):
    plan = live.plan(people(3).assign(id=[40, 41, 42]))
    plan.insert(0, "age", [63, 41, 29])
    assert (send(live, plan).exit_code, receiver.customers()) == (0, ["40", "41", "42"])


def test_a_cancelled_plan_is_not_sent(live, receiver, send):
    live.plan(people(1), day(-1))
    plan = live.plan(people(2))
    journeys.cancel(live.ledger, MONDAY)
    with pytest.raises(InputError, match="is not in"):
        send(live, plan)
    assert receiver.calls == []


def test_a_dry_run_is_not_sent(live, receiver, send):
    live.plan(people(1), day(-1))
    tried = journeys.plan(
        live.model, people(2), live.ledger, MONDAY, config=live.config, dry_run=True
    )
    with pytest.raises(InputError, match="as after a dry run"):
        send(live, tried.to_frame())
    assert receiver.calls == []


def test_a_plan_that_is_replaced_during_a_wait_is_not_sent(live, receiver, send, monkeypatch):
    def replace(_):
        journeys.cancel(live.ledger, MONDAY)
        live.plan(people(2, ["cold"]))

    monkeypatch.setattr("journeys.serving.sending.sender.time.sleep", replace)
    receiver.script.append(Answer(429))
    result = send(live, live.plan(people(2)))
    assert (result.exit_code, receiver.rows) == (2, [])
    assert "was cancelled" in result.problems[0]


def test_the_rest_of_a_plan_can_be_withheld(live, receiver, send):
    plan = live.plan(people(4))
    send(live, plan[:1])
    assert journeys.cancel(live.ledger, MONDAY, unsent=True).withheld == 3
    assert (send(live, plan).withheld, receiver.customers()) == (3, ["c0"])


def test_opt_outs_erasures_and_endings_since_the_plan(on_each_ledger, receiver, send):
    live = on_each_ledger
    listing(live)
    live.policy(suppress={"file": "stop.csv"}, caps={"at_most": 1, "per": "7d"})
    plan = live.plan(people(8))
    listing(live, "C1")
    with Ledger(live.ledger) as ledger:
        ledger.erase("c2")
        ledger.add_outcomes([Outcome("left", customer="c3", ended=True)])
    receiver.script.append(lambda: (listing(live, "C1", "c6"), journeys.erase("c7", live.ledger)))
    result = send(live, plan)
    assert (result.exit_code, result.withheld, receiver.customers()) == (0, 5, ["c0", "c4", "c5"])
    listing(live, "C1", "other")
    journeys.approve(live.model, live.ledger, config=live.config)
    assert send(live, plan).handed_over == 0
    assert live.actions(people(7)[5:], day(1)) == ["none", "voucher"]


def test_a_rerun_of_the_plan_frees_the_cap_of_those_who_opted_out(live, send):
    listing(live)
    live.policy(suppress={"file": "stop.csv"}).plan(people(2))
    listing(live, "c1")
    assert send(live, live.plan(people(2))).withheld == 1
    assert live.logged().set_index("customer").handover.to_dict() == {
        "c0": "accepted",
        "c1": "withheld",
    }


def test_a_list_that_is_gone_or_emptied_stops_the_run(live, receiver, send):
    listing(live, "a", "b", "c")
    plan = live.policy(suppress={"file": "stop.csv"}).plan(people(2))
    (live.folder / "stop.csv").write_text("id\n")
    with pytest.raises(InputError, match="emptied or half written"):
        send(live, plan)
    (live.folder / "stop.csv").unlink()
    with pytest.raises(InputError, match=r"stop\.csv"):
        send(live, plan)
    with pytest.raises(InputError, match="lacks a rule under `suppress`"):
        send(live, plan, config={"policy": {"holdout": 0}})
    listing(live, "a", "b", "c", "c1", name="moved.csv")
    send(live, plan, config=live.policy(suppress={"file": "moved.csv"}).config)
    assert receiver.customers() == ["c0"]


def test_a_column_of_consent_in_the_plan_is_the_newer_word(live, receiver, send):
    plan = live.policy(consent={"column": "ok"}).plan(people(4, ok=True))
    send(live, plan[:1])
    send(live, plan[1:].assign(OK=["yes", "no", None]))
    assert receiver.customers() == ["c0", "c1"]


@pytest.fixture
def hours_later(monkeypatch):
    def move(hours):
        moment = now() + hours * 3_600_000_000
        monkeypatch.setattr("journeys.serving.sending.last_checks.now", lambda: moment)

    return move


@pytest.mark.parametrize("at", [MONDAY, None], ids=["rehearsal", "live"])
def test_a_plan_goes_stale_a_day_after_it_was_due_or_made(live, receiver, send, hours_later, at):
    plan = live.plan(people(3), at or datetime.now(UTC))
    hours_later(23)
    send(live, plan[:1])
    hours_later(25)
    assert send(live, plan[:1]).earlier == 1
    with pytest.raises(InputError, match=r"too old to send.* 27h"):
        send(live, plan)
    assert (send(live, plan, within="27h").exit_code, len(receiver.rows)) == (0, 3)


def test_a_late_run_waits_for_the_end_of_quiet_hours(live, receiver, send, hours_later):
    at = datetime.now(UTC)
    start, until = (f"{at + timedelta(hours=hours):%H:%M}" for hours in (2, 4))
    live.policy(quiet_hours={"from": start, "until": until, "time_zone": {"column": "zone"}})
    plan = live.plan(people(2, zone=["UTC", "Asia/Tokyo"]), at)
    hours_later(3)
    result = send(live, plan)
    assert (result.exit_code, result.left, receiver.customers()) == (75, 1, ["c1"])
    hours_later(5)
    assert (send(live, plan).exit_code, receiver.customers()) == (0, ["c0", "c1"])


def timed_plan(live, **policy):
    """By SMS to c0 and by e-mail to c1, three hours from now, when it is no longer quiet."""
    at = datetime.now(UTC)
    start, until, hour = (f"{at + timedelta(hours=hours):%H:%M}" for hours in (-1, 2, 3))
    parts = {"channel": ["email", "sms"], "hour": [hour]}
    values = {"keen": [0, 1, 0, 1, 0], "mild": [0, 1, 1, 0, 0]}
    write_model(live.model, values, actions={"none": {}, "message": {"parts": parts}})
    live.policy(quiet_hours={"from": start, "until": until, "time_zone": "UTC"}, **policy)
    return live.plan(people(2, ["keen", "mild"]), at)


def test_a_webhook_gets_the_parts_that_were_decided_and_are_still_allowed(live, receiver, send):
    listing(live)
    plan = timed_plan(live, suppress={"file": "stop.csv", "channel": "sms"})
    with pytest.raises(InputError, match="column 'channel': 'email' is not what the ledger has"):
        send(live, plan.assign(channel="email"))
    listing(live, "c0", "c1")
    assert send(live, plan.drop(columns="send_at")).withheld == 1
    [row] = receiver.rows
    assert (row["id"], row["channel"], row["send_at"]) == ("c1", "email", plan.send_at[1])


def test_a_service_that_sends_at_once_waits_for_the_send_time(live, send, hours_later, monkeypatch):
    monkeypatch.setenv("JOURNEYS_KLAVIYO_KEY", "pk_secret")
    plan = timed_plan(live)
    with KlaviyoService() as service:
        to = {"klaviyo": {"url": service.url, "profile": {"external_id": "id"}}}
        for hours, left in ((2.5, 2), (3.1, 0)):
            hours_later(hours)
            assert send(live, plan, to).left == left


@pytest.mark.parametrize("name", ["plan.csv", "plan.parquet"])
def test_ids_and_text_arrive_as_they_were_written(live, receiver, send, name):
    ids = ["007", "Ann@Example.com", "=1+1", "'quoted", "12345678901234567891", 'Zoë "x"']
    out = live.folder / name
    journeys.plan(
        live.model, people(6).assign(id=ids), live.ledger, MONDAY, out, config=live.config
    )
    send(live, out)
    assert [row["id"] for row in receiver.rows] == ids


def test_every_column_goes_as_json(live, receiver, send):
    plan = live.plan(people(2).assign(id=[17, 2**60]))
    when = pd.to_datetime(["2026-03-02T09:00Z", None])
    send(live, plan.assign(when=when, score=[float("inf"), 0.5], tags=[["a"], None], n=[1, 2]))
    assert [
        [row[name] for name in ("id", "when", "score", "tags", "n")] for row in receiver.rows
    ] == [
        ["17", "2026-03-02T09:00:00Z", None, ["a"], 1],
        [str(2**60), None, 0.5, None, 2],
    ]
