from pathlib import Path

import pandas as pd
import pytest

from journeys import Ledger
from journeys.config import DAY
from journeys.io.moments import moment_of
from journeys.monitoring.scan import read_matured


@pytest.fixture
def plans(programme):
    """Two customers, with decisions on 5 and 19 January."""
    programme.start(2)
    return [programme.plan(week) for week in (0, 2)]


def matured(at="2026-03-01"):
    with Ledger("ledger.db") as ledger:
        return read_matured(ledger, moment_of(at, None, ""), 7 * DAY)


def test_each_outcome_goes_to_one_decision(programme, plans):
    rows = [
        ("late", None, "c0", 1, "2026-01-19", None),  # at the very moment: the second decision's
        ("early", None, "c0", 2, "2026-01-11T23:59", None),
        ("early", None, "c0", 999, "2026-01-06", None),  # a repeat
        ("between", None, "c0", 4, "2026-01-12", None),  # the window had closed
        ("named", plans[0].decision_id[1], None, 8, "2026-02-01", None),
        ("timeless", None, "c1", 16, None, "true"),
        ("stranger", None, "c9", 32, "2026-01-06", None),
    ]
    columns = ["outcome_id", "decision_id", "customer", "reward", "time", "ended"]
    said = programme.record(pd.DataFrame(rows, columns=columns))
    assert "6 new outcomes; 1 had an id that was taken" in said
    assert "1 differ from the outcome that has the id, first at outcomes.csv, line 4" in said
    assert "who have no decision: 1 outcome" in said
    assert "0 new outcomes" in programme.record(pd.DataFrame(rows, columns=columns)[::-1])
    found = matured()
    assert found.rows.reward.tolist() == [2, 1, 8, 16]
    assert (found.rows.ended.tolist(), found.stray) == ([False, False, False, True], 2)
    earlier = matured("2026-01-25")
    assert (earlier.rows.reward.tolist(), earlier.waiting) == ([2, 0], 2)


@pytest.mark.usefixtures("plans")
@pytest.mark.parametrize(
    ("second", "words"),
    [
        ("b,c0,,", "no reward"),
        ("b,,1,nonesuch", "not in the ledger"),
        ("b,,1,", "whose outcome"),
        ("a,c1,1,", "another customer's outcome"),
        ("Total,c1,1,", "adds other rows up"),
    ],
)
def test_a_bad_row_is_named_and_nothing_is_added(command, second, words):
    Path("bad.csv").write_text(f"outcome_id,id,reward,decision_id\na,c0,1,\n{second}\n")
    ran = command("record", "bad.csv", "--ledger", "ledger.db")
    assert (ran.code, "line 3" in ran.err, words in ran.err) == (2, True, True)
    assert not matured().rows.reward.any()


@pytest.mark.usefixtures("plans")
def test_exports_of_events_may_overlap(programme):
    Path("events.yaml").write_text(
        "data: {events: export.csv, customer: who, time: at, event: what, order: order,\n"
        "  rewards: {order: amount}, costs: {redeemed: 2}, refunds: {refund: amount},\n"
        "  endings: [left]}\n"
    )
    lines = [
        "c0,2026-01-06,order,30,o1",
        "c0,2026-01-06,redeemed,,",
        "c0,2026-01-06,redeemed,,",
        "c1,2026-01-07,click,,",
        "c0,2026-01-20,refund,10,o1",
        "c1,2026-01-30,left,,",
    ]
    for export in (lines[:4], lines, lines[::-1]):
        Path("export.csv").write_text("\n".join(["who,at,what,amount,order", *export]))
        programme.run("record", "export.csv", "--ledger", "ledger.db", "--config", "events.yaml")
    rows = matured().rows
    assert rows.reward.tolist() == [30 - 2 - 2 - 10, 0, 0, 0]
    assert rows.ended.tolist() == [False, False, False, True]


def test_a_bare_date_is_refused_on_a_day_with_a_later_decision(programme, command):
    programme.start(2)
    plans = [programme.plan(week + 9 / 168) for week in (0, 1)]  # at 09:00
    Path("bad.csv").write_text("outcome_id,id,reward,time\na,c0,1,2026-01-11\nb,c0,2,2026-01-12\n")
    ran = command("record", "bad.csv", "--ledger", "ledger.db")
    assert (ran.code, "line 3" in ran.err, "no time of day" in ran.err) == (2, True, True)
    Path("events.yaml").write_text(
        "data: {events: e.csv, customer: who, time: at, event: what, rewards: {order: 1}}"
    )
    Path("e.csv").write_text("who,at,what\n" + "c0,2026-01-12,order\n" * 20)
    ran = command("record", "e.csv", "--ledger", "ledger.db", "--config", "events.yaml")
    assert (ran.code, "2026-01-12 has no time of day" in ran.err) == (2, True)

    times = ["2026-01-11", "2026-01-12T00:00", "2026-01-12"]
    named = [None, None, plans[1].decision_id[0]]
    outcomes = {"outcome_id": [1, 2, 3], "id": "c0", "decision_id": named, "reward": [1, 2, 4]}
    programme.record(outcomes | {"time": times})
    assert matured().rows.reward.tolist() == [3, 4, 0, 0]


def test_a_doubtful_file_is_settled_by_the_config_or_an_option(programme):
    data = {"customer": "id", "outcome_window": "7d", "date_order": "day_first", "decimal": "comma"}
    programme.start(1, data=data)
    programme.plan(0)
    outcome = {"customer_id": ["c0"], "reward": "1,234", "time": "06/01/2026", "left": "no"}
    assert "Not read: 'left'" in programme.record(outcome | {"outcome_id": "a"})
    Path("us.csv").write_text("outcome_id,id,reward,time\nb,c0,10,01/07/2026\n")
    programme.run("record", "us.csv", "--ledger", "ledger.db", "--date-order", "month_first")
    assert matured().rows.reward.tolist() == [11.234]


@pytest.mark.usefixtures("plans")
def test_a_week_with_no_outcomes_is_no_error(programme):
    header = dict.fromkeys(["outcome_id", "id", "reward", "time", "ended"], ())
    assert "0 new outcomes" in programme.record(header)


@pytest.mark.usefixtures("plans")
def test_a_correction_replaces_outcomes_only_when_asked(programme):
    outcomes = {"outcome_id": ["a", "b", "c"], "id": ["c0", "c1", "c1"]}
    outcomes["time"] = ["2026-01-06", "2026-01-06", None]
    programme.record(outcomes | {"reward": [100, 200, 3]})
    programme.plan(4)  # the timeless one stays with the decision that it followed
    assert "2 differ" in programme.record(outcomes | {"reward": [100, 2, 4]})
    assert matured().rows.reward.tolist() == [100, 0, 0, 200, 3, 0]
    said = programme.run("record", "outcomes.csv", "--ledger", "ledger.db", "--replace")
    assert "0 new outcomes, and replaced 2; 1 had" in said
    assert matured().rows.reward.tolist() == [100, 0, 0, 2, 4, 0]


@pytest.mark.parametrize(("planned", "given"), [(5, 0), (0, 8)])
def test_ids_with_other_leading_zeros_are_refused(programme, command, planned, given):
    def ids(width):
        return [str(number).zfill(width) for number in range(1, 31)]

    programme.start(pd.DataFrame({"id": ids(planned), "kind": "a"}))
    at = ["--ledger", "ledger.db", "--out", "plan.csv", "--at"]
    programme.run("plan", "model", "customers.csv", *at, "2026-01-05")
    table = pd.DataFrame({"id": ids(given), "kind": "a", "outcome_id": range(30), "reward": 1})
    table.to_csv("other.csv", index=False)
    for ran in (
        command("record", "other.csv", "--ledger", "ledger.db"),
        command("plan", "model", "other.csv", *at, "2026-01-12"),
    ):
        assert (ran.code, f"has {ids(planned)[0]!r} where" in ran.err) == (2, True)
    assert (len(matured()), matured().has_outcomes) == (30, False)
    table[:3].to_csv("other.csv", index=False)  # 007 and 7 may be two customers
    assert "no decision: 3 outcomes" in programme.run(
        "record", "other.csv", "--ledger", "ledger.db"
    )


@pytest.mark.usefixtures("plans")
def test_an_export_with_dates_alone_is_recorded(programme):
    Path("events.yaml").write_text(
        "data: {events: e.csv, customer: who, time: at, event: what, rewards: {order: 1}}"
    )
    Path("e.csv").write_text("who,at,what\n" + "c0,2026-01-07,order\n" * 20)
    programme.run("record", "e.csv", "--ledger", "ledger.db", "--config", "events.yaml")
    assert matured().rows.reward.tolist() == [20, 0, 0, 0]


@pytest.mark.usefixtures("plans")
@pytest.mark.parametrize(
    ("rows", "words"), [("a,c0,1\na,c0,2", "two corrections"), ("a,c1,1", "another customer's")]
)
def test_a_correction_that_would_lose_something_is_refused(programme, command, rows, words):
    programme.record({"outcome_id": ["a"], "id": "c0", "reward": 1})
    Path("fix.csv").write_text(f"outcome_id,id,reward\n{rows}\n")
    assert words in command("record", "fix.csv", "--ledger", "ledger.db", "--replace").err
    assert matured().rows.reward.tolist() == [0, 1, 0, 0]


@pytest.mark.usefixtures("plans")
def test_an_event_is_corrected_only_by_its_id(command):
    def record(amount, more="", name="e1"):
        data = "events: e.csv, customer: who, time: at, event: what, rewards: {order: amount}"
        Path("events.yaml").write_text(f"data: {{{data}{more}}}")
        Path("e.csv").write_text(f"who,at,what,amount,n\nc0,2026-01-07,order,{amount},{name}\n")
        options = ["--ledger", "ledger.db", "--config", "events.yaml", "--replace"]
        return command("record", "e.csv", *options).err

    assert "no `data.event_id`" in record(5820)
    assert "was rounded" in record(1, ", event_id: n", "1.23457E+15")
    assert [record(amount, ", event_id: n") for amount in (5820, 58.2)] == ["", ""]
    assert matured().rows.reward.tolist() == [58.2, 0, 0, 0]
