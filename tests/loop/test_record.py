from pathlib import Path

import pandas as pd
import pytest

from journeys import Ledger
from journeys.config import DAY
from journeys.decide.moments import moment_of
from journeys.monitor.matured import read_matured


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
    assert "6 new outcomes; 1 were there" in programme.record(pd.DataFrame(rows, columns=columns))
    assert "0 new outcomes" in programme.record(pd.DataFrame(rows, columns=columns)[::-1])
    found = matured()
    assert found.rows.reward.tolist() == [2, 1, 8, 16]
    assert (found.rows.ended.tolist(), found.stray) == ([False, False, False, True], 2)
    earlier = matured("2026-01-25")
    assert (earlier.rows.reward.tolist(), earlier.waiting) == ([2, 0], 2)


@pytest.mark.usefixtures("plans")
@pytest.mark.parametrize(
    ("second", "words"),
    [("b,c0,,", "no reward"), ("b,,1,nonesuch", "not in the ledger"), ("b,,1,", "whose outcome")],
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
