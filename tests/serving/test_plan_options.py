"""Dry runs, and columns that are carried through."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import journeys
from journeys import InputError, Ledger
from tests.live import MONDAY, day, people

RULES = {
    "explore": {"epsilon": 0.3},
    "caps": {"at_most": 1, "per": "7d"},
    "budgets": {"sends": 40, "per": "7d"},
}


def plan(live, customers, at=MONDAY, rules=RULES, **options):
    return journeys.plan(
        live.model, customers, live.ledger, at, config={"policy": rules}, **options
    )


def test_a_dry_run_gives_the_real_plan_and_leaves_no_trace(on_each_ledger, monkeypatch):
    live = on_each_ledger
    monkeypatch.setattr("journeys.serving.shards.SHARD_ROWS", 30)
    for count, at in ((20, MONDAY), (25, MONDAY), (100, day(1))):  # new, a rerun, a short budget
        dry = plan(live, people(count), at, dry_run=True)
        if count == 20:
            with pytest.raises(InputError, match="no ledger"):
                Ledger(live.ledger, create=False)
        else:
            assert len(live.logged()) == {25: 20, 100: 25}[count]
        real = plan(live, people(count), at)
        pd.testing.assert_frame_equal(dry.to_frame(), real.to_frame())
        assert (dry.budgets, dry.notes) == (real.budgets, real.notes)
    assert real.budgets[0].left == 0


def test_a_rule_that_was_only_tried_is_not_in_force(live):
    plan(live, people(2))
    before = Path(live.ledger).read_bytes()
    tried = RULES | {"consent": {"column": "ok"}}
    assert plan(live, people(2).assign(ok="no"), day(9), tried, dry_run=True).actions == {"none": 2}
    assert Path(live.ledger).read_bytes() == before
    plan(live, people(2), day(9))  # a consent rule that had been in force could not be dropped


def test_a_dry_run_does_not_upgrade_a_released_ledger(live):
    shutil.copy(next(Path(__file__).parents[1].glob("released/**/*.db")), live.ledger)
    before = Path(live.ledger).read_bytes()
    with Ledger(live.ledger, dry_run=True) as ledger, ledger.writing() as transaction:
        assert transaction.fact("id") == ledger.id
    assert Path(live.ledger).read_bytes() == before


def test_kept_columns_come_through_as_written(live, command, tmp_path):
    table, out = tmp_path / "customers.csv", tmp_path / "plan.csv"
    table.write_text("customer,Segment,zip,name\na,keen,00123,NA\nb,keen,1.50,=1+A1\nc,keen,,\n")
    keep = [word for name in ("zip", "name", "Segment", "customer") for word in ("--keep", name)]
    for _ in range(2):  # it replaces its own output
        command(
            *("plan", live.model, table, "--ledger", live.ledger, "--at", "2026-03-02"),
            *("--out", out, "--dry-run", *keep),
        )
    assert [line.split(",")[:5] for line in out.read_text().splitlines()] == [
        ["customer", "zip", "name", "Segment", "action"],
        ["a", "00123", "NA", "keen", "voucher"],
        ["b", "1.50", "'=1+A1", "keen", "voucher"],
        ["c", "", "", "keen", "voucher"],
    ]
    assert list(tmp_path.glob("*.db*")) == []
    again = plan(live, table, keep="zip", out=out).to_frame()
    assert again.zip.tolist()[:2] == ["00123", "1.50"]


@pytest.mark.parametrize(
    ("name", "message"), [("emial", "Did you mean 'email'"), ("action", "has its own 'action'")]
)
def test_a_column_that_cannot_be_kept_is_refused_before_any_decision(live, name, message):
    with pytest.raises(InputError, match=message):
        plan(live, people(2).assign(email="a@b.example", action="x"), keep=[name])
    assert not len(live.logged())
