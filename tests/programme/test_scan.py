"""What `status` and `learn` read does not depend on how much of it is held at once."""

import numpy as np
import pandas as pd
import pytest

import journeys
from journeys import Decider, Outcome
from journeys.config import DAY
from journeys.monitoring import scan
from journeys.monitoring.status import assess
from journeys.serving.ledger import Ledger

MONDAYS = pd.date_range("2026-01-05", periods=13, freq="7D")
END = MONDAYS[-1].value // 1000


def run(folder, ledger, weeks, customers, pays, **keys):
    """Nothing is learned, so the model's group gets `mail` half of the time."""
    config = {
        "data": {"customer": "id", "outcome_window": "7d"},
        "features": {"numbers": ["size"]},
        "actions": {"none": {}, "mail": {}},
        "default_action": "none",
        "policy": {"holdout": 0.3},
    }
    journeys.start(config | keys, customers(0, None), folder / "started")
    plan = None
    with Decider(folder / "started", ledger) as decider:
        for week, monday in enumerate(MONDAYS[:weeks]):
            listed = customers(week, plan)
            plan = decider.plan(listed, monday).decisions.assign(size=listed["size"].to_numpy())
            paid = zip(plan.decision_id, pays(week, plan).tolist(), strict=True)
            decider.ledger.add_outcomes(Outcome(id_, each, id_) for id_, each in paid if each)


def test_chunks_and_samples_change_no_figure(on_each_ledger, tmp_path, monkeypatch):
    def customers(week, _):
        return pd.DataFrame({"id": range(week, 60 + 5 * week)}).eval("size = id % 7")

    def pays(week, plan):
        return (week != 3) * (1.0 + plan["size"] + (plan.action == "mail"))  # one export is lost

    run(tmp_path, on_each_ledger.ledger, 12, customers, pays)
    with Ledger(on_each_ledger.ledger) as ledger:
        whole, configs = scan.read_matured(ledger, END, 7 * DAY), ledger.configs()
        monkeypatch.setattr(scan, "_CHUNK", 200)
        some = scan.read_matured(ledger, END, 7 * DAY, most=300)
        monkeypatch.setattr(scan, "_CHUNK", 500)
        monkeypatch.setattr(scan, "LOOK_BACK", 2)
        short = ledger.last_config().model_copy(update={"half_life": "3d"})
        recent = scan.read_matured(ledger, END, 7 * DAY, short, most=100)
    assert (whole.waiting, len(whole), whole.unrecorded.starts) == (72, 912, [END - 63 * DAY])
    first, *others = (assess(each, END, configs, {}, []) for each in (whole, some, recent))
    for other in others:
        assert other.lift == pytest.approx(first.lift, rel=0.02)  # ties may be ordered otherwise
        assert other.lift.estimate == pytest.approx(first.lift.estimate)
        assert other.profit_by_group["model"] == pytest.approx(first.profit_by_group["model"])
        assert (other.decisions, other.customers, other.groups) == (912, 115, first.groups)

    theirs = whole.rows.customer.isin(some.rows.customer)
    assert 300 <= (some.rows.pathway == "model").sum() < 312
    assert some.rows.decision_id.tolist() == whole.rows.decision_id[theirs].tolist()
    assert some.features["size"].tolist() == (some.rows.customer.astype(int) % 7).tolist()
    assert set(recent.period) == {7, 8, 9, 10}  # 24 days


@pytest.mark.filterwarnings("ignore::journeys.errors.JourneysWarning")
def test_only_what_came_before_the_programme_adjusts_its_lift(tmp_path):
    """Mail earns 1 at once, and adds 2 to `size`, which customers pay from the next week on."""
    rng, ledger = np.random.default_rng(0), tmp_path / "ledger.db"

    def customers(week, plan):
        size = plan["size"] + 2 * (plan.action == "mail") if week else rng.normal(20, 5, 1000)
        return pd.DataFrame({"id": range(1000), "size": size})

    run(tmp_path, ledger, 3, customers, lambda _, plan: plan["size"] + (plan.action == "mail"))
    status = journeys.status(ledger, MONDAYS[3], lift=0.5)
    truth = 3 * 0.5 + (0 + 1 + 2)
    assert truth - 1 < status.lift.low < truth < status.lift.high < truth + 1  # plain means: ±3
    assert 0 < status.send_effect.low < 1 < status.send_effect.high < 2
    assert (status.forecast.lift, status.forecast.weeks) == (0.5, 0)

    with Ledger(ledger) as opened:
        opened.prune(MONDAYS[2].value // 1000)
    last = journeys.status(ledger, MONDAYS[3]).lift
    assert last.low < 0.5 + 2 < last.high  # adjusting for that week's `size` would leave 0.5


@pytest.mark.filterwarnings("ignore::journeys.errors.JourneysWarning")
def test_groups_that_differed_from_the_start_are_named_and_not_adjusted(tmp_path):
    people = pd.DataFrame({"id": range(500), "size": np.random.default_rng(0).normal(9, 1, 500)})

    def earlier_programme(_, plan):
        people["size"] += 2 * (plan.pathway == "model")
        return plan["size"]

    run(tmp_path, tmp_path / "earlier.db", 1, lambda *_: people, earlier_programme)
    run(tmp_path / "new", tmp_path / "new.db", 1, lambda *_: people, lambda _, plan: plan["size"])
    status = journeys.status(tmp_path / "new.db", MONDAYS[1])
    assert status.lift.estimate == pytest.approx(2, abs=0.3)
    assert "already differed at their first decisions" in status.notes[0]
