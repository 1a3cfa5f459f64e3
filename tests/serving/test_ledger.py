import sqlite3
import sys
from contextlib import closing

import pandas as pd
import pytest

from journeys import InputError, Ledger, Outcome
from journeys.model.folder import load_model
from journeys.serving.ledger import LedgerUnavailable
from tests.live import MONDAY, day, people, write_model

KEEN = {"segment": "keen"}


@pytest.fixture
def live(on_each_ledger):
    return on_each_ledger


def test_a_decision_is_read_back_whole(live):
    customer, segment = "Zoë'); DROP TABLE x; --%s?", 'a\0"\\\t%s'
    live.policy(0.3, eligible={"mail": {"age": {"min": 18}}})
    with live.decider() as decider:
        made = decider.decide(customer, {"segment": segment, "age": "12", "unused": 1}, at=MONDAY)
        [setting] = decider.ledger.settings().to_dict("records")
    [row] = live.logged().to_dict("records")
    assert sorted(row.pop("chances").values()) == [0.15, 0.85]
    blank = ("handover", "delivered", "parts", "send_at", "allowed_values", "redemption")
    assert pd.isna([row.pop(name) for name in blank]).all()
    assert row == made.flat() | {
        "position": 0,
        "customer": customer,
        "time": MONDAY.tz_localize("UTC"),
        "cost": {"none": 0, "voucher": 0.05}[made.action],
        "allowed": ("none", "voucher"),
        "features": {"segment": segment, "age": 12},
        "model_version": load_model(live.model).version,
        "setting_id": setting["setting_id"],
    }
    assert setting["config"]["policy"]["explore"]["epsilon"] == 0.3


def test_every_kind_of_missing_value_is_kept_as_null(live):
    missing = [None, float("nan"), pd.NA, pd.NaT]
    live.plan(people(4).assign(segment=pd.Series(missing, dtype=object)))
    with live.decider() as decider:
        for value in missing:
            decider.decide("c", {"segment": value})
    assert live.logged().features.tolist() == [{"segment": None}] * 8


def test_decisions_come_in_chunks_and_in_order_of_time(live):
    for at in (2, 0, 1):
        live.plan(people(3), day(at))
    with Ledger(live.ledger) as ledger:
        chunks = list(ledger.decisions(since=day(0), until=day(2), chunk=4))
        [empty] = ledger.decisions(since=day(3))
    assert [chunk.time.dt.day.tolist() for chunk in chunks] == [[2, 2, 2, 3], [3, 3]]
    assert (len(empty), empty.dtypes.to_dict()) == (0, chunks[0].dtypes.to_dict())


def test_planning_again_repeats_the_decisions_and_counts_nothing_twice(live):
    caps, budgets = [{"at_most": 1, "per": "7d"}], [{"sends": 40, "per": "7d"}]
    first = live.policy(0.3, caps=caps, budgets=budgets).plan(people(30))
    write_model(live.model, {"keen": [0, 9, 1]})
    again = live.plan(people(100), "2026-03-02T13:00+01:00")
    pd.testing.assert_frame_equal(again[:30], first)
    assert (len(live.logged()), (again.action != "none").sum()) == (100, 40)


def test_a_retry_is_the_same_decision_and_a_key_belongs_to_its_customer(live):
    with live.policy(caps=[{"at_most": 1, "per": "7d"}]).decider() as decider:
        first = decider.decide("ann", KEEN, "order 1")
        assert decider.decide("ann", KEEN, "order 1") == first
        assert decider.decide("bob", KEEN, "order 1").decision_id != first.decision_id
        assert decider.decide("ann", KEEN, "order 2").action == "none"
    assert len(live.logged()) == 3


def test_a_run_that_fails_leaves_nothing(live, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    with live.policy(budgets=[{"sends": 5, "per": "7d"}]).decider() as decider:
        with monkeypatch.context() as patch:
            patch.setattr("journeys.serving.ledger.transaction.count_sends", stop)
            with pytest.raises(KeyboardInterrupt):
                decider.plan(people(10), MONDAY)
        assert live.logged().empty
        assert decider.plan(people(10), MONDAY).budgets[0].planned == 5


def test_outcomes_are_added_once_and_all_or_none(live):
    made = live.plan(people(1)).decision_id[0]
    good = [
        Outcome("a", 5.5, made),
        Outcome("b", -1, customer="new", time="2026-03-03T01:00+01:00", ended=True),
        Outcome("a", 99, made),
    ]
    bad = {
        "decision_id: 'x' is not in": Outcome("c", 1, "x"),
        "decision_id: give this": Outcome("c", 1),
        "customer: the decision was": Outcome("c", 1, made, "other"),
        "reward": Outcome("c", float("nan"), made),
        "time": Outcome("c", 1, made, time="soon"),
        "outcome_id": Outcome("\0", 1, made),
    }
    with Ledger(live.ledger) as ledger:
        for message, outcome in bad.items():
            with pytest.raises(InputError, match=message):
                ledger.add_outcomes([*good, outcome])
        assert [ledger.add_outcomes(good), ledger.add_outcomes(good)] == [2, 0]
    found = live.outcomes()
    columns = ["outcome_id", "customer", "reward", "ended"]
    assert found[columns].to_numpy().tolist() == [["a", "c0", 5.5, False], ["b", "new", -1, True]]
    assert found.time.tolist() == [pd.NaT, pd.Timestamp("2026-03-03T00:00Z")]


def test_an_erased_customer_is_gone_and_their_spending_is_not(live, command):
    live.policy(budgets=[{"sends": 2, "per": "7d"}])
    planned = live.plan(people(2).assign(id=["forget-me", "keep-me"]))
    with Ledger(live.ledger) as held_open:
        held_open.add_outcomes(Outcome(each, 1, each) for each in planned.decision_id)
        ran = command("erase", "forget-me", "--ledger", live.ledger)
        stored = b"".join(path.read_bytes() for path in live.folder.glob("ledger.db*"))
    assert ran.out == "Erased 1 decision and 1 outcome.\n"
    assert b"forget-me" not in stored
    assert (b"keep-me" in stored) == live.ledger.endswith(".db")
    assert live.logged().customer.tolist() == live.outcomes().customer.tolist() == ["keep-me"]
    assert live.actions(people(1), day(1)) == ["none"]


def test_one_writer_at_a_time_and_readers_never_wait(live):
    with Ledger(live.ledger) as first, Ledger(live.ledger, patience=0.05) as second:
        with first.writing():
            assert live.logged().empty
            with pytest.raises(LedgerUnavailable, match="try again"):
                second.add_outcomes([Outcome("a", 1, customer="c")])
        assert second.add_outcomes([Outcome("a", 1, customer="c")]) == 1


def test_a_newer_schema_is_refused_and_an_absent_ledger_is_not_made_to_be_read(live):
    with pytest.raises(InputError, match="There is no ledger"):
        Ledger(live.ledger, create=False)
    with Ledger(live.ledger) as ledger:
        ledger._database.run("UPDATE journeys_schema SET version = 99")
    with pytest.raises(InputError, match=r"schema version 99.*Upgrade"):
        Ledger(live.ledger)


@pytest.mark.parametrize("on_each_ledger", ["postgres"], indirect=True)
def test_a_dropped_connection_is_made_again(live):
    with live.decider() as decider, Ledger(live.ledger) as other:
        dropped = other._database.run(
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE "
            "application_name = current_schema() AND pid != pg_backend_pid()"
        )
        assert dropped == [(True,)]
        assert decider.decide("c", KEEN).action == "voucher"


def test_another_file_is_left_as_it_was(tmp_path):
    (tmp_path / "a.csv").write_text("id\n" + "c1\n" * 100)
    with closing(sqlite3.connect(tmp_path / "b.db")) as connection:
        connection.execute("CREATE TABLE orders (id)")
    for name, message in (("a.csv", "is not a ledger"), ("b.db", "another program's")):
        before = (tmp_path / name).read_bytes()
        with pytest.raises(InputError, match=message):
            Ledger(tmp_path / name)
        assert (tmp_path / name).read_bytes() == before


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:hunter2@/db?host={folder}",
        "postgresql:///db?host={folder}&password=hunter2",
        "postgresql://me:x@hunter2@/db?host={folder}",
        "postgresql://me:x/hunter2@/db?host={folder}",
        "postgresql://me:hunter2%zz@/db?host={folder}",
        "postgresql:/me:hunter2@localhost/db",
        "mysql://me:hunter2@localhost/db",
        "host=localhost password=hunter2",
    ],
)
def test_a_password_reaches_no_message(command, tmp_path, url):
    ran = command("erase", "c", "--ledger", url.format(folder=tmp_path))
    assert (ran.code, "ledger" in ran.err, "hunter2" in ran.out + ran.err) == (2, True, False)


def test_a_missing_driver_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    monkeypatch.delitem(sys.modules, "journeys.serving.ledger.postgres", raising=False)
    with pytest.raises(InputError, match="`postgres` extra"):
        Ledger("postgresql:///db")


def test_a_few_ids_that_lost_their_zeros_are_found_among_many(on_each_ledger, monkeypatch):
    monkeypatch.setattr("journeys.serving.shards.SHARD_ROWS", 100)
    numbers = range(990, 2_000)
    on_each_ledger.plan(people(len(numbers), id=[f"{number:04}" for number in numbers]))
    with pytest.raises(InputError, match="has '0990' where these ids have '990', and so for 9"):
        on_each_ledger.plan(people(len(numbers), id=numbers), day(7))
    assert len(on_each_ledger.logged()) == len(numbers)


def test_a_repeated_id_changes_nothing_whatever_else_it_lacks(live):
    with Ledger(live.ledger) as ledger:
        assert ledger.add_outcomes([Outcome("a", 1, customer="c")]) == 1
        assert ledger.add_outcomes([Outcome("a", 2), Outcome("a", 3, "nonesuch")]) == 0
    assert live.outcomes().reward.tolist() == [1]
