import shlex
from pathlib import Path

import pandas as pd
import pytest

from journeys.config import load_config
from tests.live import ACTIONS, people, write_model
from tests.test_docs import block


@pytest.fixture
def plan(live, command, monkeypatch):
    monkeypatch.chdir(live.folder)
    people(50).to_csv("customers.csv", index=False)
    usual = ["--ledger", live.ledger, "--at", "2026-03-02", "--out", "plan.csv"]
    return lambda *options: command("plan", live.model, "customers.csv", *usual, *options)


def test_a_row_for_each_row_and_the_same_file_again(live, plan):
    ids = ["007", "=1+1", *people(48).id]
    people(50).assign(id=ids).to_csv("customers.csv", index=False)
    live.policy(budgets=[{"actions": ["voucher"], "spend": 1, "per": "7d"}])
    first, written = plan("--config", live.config), Path("plan.csv").read_text()
    assert "this run took 1, and 0 is left.\n  It ran out at `min_gain: 80`" in first.out
    assert "This model has not been judged" in first.out
    frame = pd.read_csv("plan.csv", dtype={"id": str})
    assert list(frame) == ["id", "action", "propensity", "pathway", "decision_id"]
    assert frame.id.tolist() == ["007", "'=1+1", *ids[2:]]
    assert frame.action.value_counts().to_dict() == {"mail": 30, "voucher": 20}
    assert "already had 50 decisions" in plan("--config", live.config).out
    assert Path("plan.csv").read_text() == written


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("id,segment\na,keen\nb,keen\na,cold\n", [], "line 4, column 'id': 'a' is on an earlier"),
        ("id,segment\na,keen\n,keen\n", [], "line 3, column 'id': a blank is no customer"),
        ("id,segment\na,keen\nTotal,\n", [], "line 3, column 'id': 'Total' adds other rows"),
        ("who,segment\na,keen\n", [], "name it in --customer"),
        ("id\na\n", [], "no column 'segment'"),
        (None, ["--at", "next week"], "--at: 'next week' is not a time"),
        (None, ["--out", "customers.csv"], "is also the input"),
        (None, ["--ledger", "plan.csv"], "is also the input"),
    ],
)
def test_bad_input_decides_nothing(live, plan, content, options, message):
    if content:
        Path("customers.csv").write_text(content)
    ran = plan(*options)
    assert (ran.code, message in ran.err) == (2, True), ran.err
    assert live.logged().empty
    assert not Path("plan.csv").exists()


def test_it_says_what_the_rules_did(live, plan):
    people(10).to_csv("customers.csv", index=False)
    for name, ids in (("gone", ["c1", "c2"]), ("mails", ["c1@shop.example"])):
        pd.DataFrame({"id": ids}).to_csv(live.folder / f"{name}.csv", index=False)
    lists = [{"file": "gone.csv"}, {"file": "mails.csv"}]
    live.policy(suppress=lists, caps=[{"at_most": 1, "per": "7d"}], dates=[{"until": "2026-03-03"}])
    first = plan("--config", live.config).out
    assert ("mails.csv. If" in first, "gone.csv. If" in first) == (True, False)
    assert ("2 customers by eligibility" in first, "start from nothing" in first) == (True, True)
    later = plan("--config", live.config, "--at", "2026-03-04").out
    assert ("8 customers by caps" in later, "10 customers by dates" in later) == (True, True)
    assert "start from nothing" not in later


def test_erasing_names_ids_that_the_ledger_lacks(live, plan, command):
    plan()
    ran = command("erase", "c1", "C2", "--ledger", live.ledger)
    assert ("Erased 1 decision" in ran.out, "was for 'C2'." in ran.out) == (True, True)


def test_no_customers_and_another_column_of_ids(plan):
    Path("customers.csv").write_text("who,segment\n")
    assert plan("--customer", "who").code == 0
    assert Path("plan.csv").read_text() == "who,action,propensity,pathway,decision_id\n"


def test_a_whole_config_gives_its_policy_and_may_not_change_the_catalogue(live, plan, jobs):
    data = {"decisions": "log.csv", "action": "sent", "reward": "paid"}
    whole = {"data": data, "actions": ACTIONS, "default_action": "none", "policy": {"holdout": 1}}
    assert plan("--config", jobs.config(whole)).code == 0
    assert set(pd.read_csv("plan.csv").pathway) == {"holdout"}
    dearer = jobs.config(whole | {"actions": ACTIONS | {"mail": {"cost": 9}}})
    assert "differs from the model's" in plan("--config", dearer).err
    assert "under `policy:`" in plan("--config", jobs.config({"holdout": 1})).err


def test_a_trained_model_keeps_its_policy_and_finds_its_list(live, plan, jobs, monkeypatch):
    log = people(200, action=["none", "mail"] * 100, reward=[0, 1] * 100)
    policy = {"explore": {"epsilon": 0}, "holdout": 0, "suppress": [{"file": "gone.csv"}]}
    keys = {"actions": {"none": {}, "mail": {}}, "learner": "table", "policy": policy}
    jobs.train(log, categories=["segment"], **keys)
    assert Path(load_config(Path("job.yaml")).policy.suppress[0].file).is_absolute()
    Path("gone.csv").write_text("id\nc1\n")
    assert "would be lost" in plan("--customer", "id", "--out", "gone.csv").err
    assert plan("--customer", "id").code == 0
    assert pd.read_csv("plan.csv").action[:3].tolist() == ["mail", "none", "mail"]


def test_history_comes_from_events_or_from_the_table(live, command, monkeypatch):
    monkeypatch.chdir(live.folder)
    Path("events.csv").write_text(block("docs/events.md", "csv"))
    Path("customers.csv").write_text("customer_id,age\nann,41\nbob,35\n")
    Path("shop.yaml").write_text(block("docs/events.md", "yaml") + "learner: table\n")
    assert command("train", "shop.yaml", "--out", "shop").code == 0
    usual = ["--ledger", live.ledger, "--out", "plan.csv", "--at"]
    assert "give --events" in command("plan", "shop", "customers.csv", *usual, "2026-02-02").err
    ran = command("plan", "shop", "customers.csv", *usual, "2026-02-02", "--events", "events.csv")
    assert ran.code == 0
    features = live.logged().features.tolist()
    pd.DataFrame(features).assign(customer_id=["ann", "bob"]).to_csv("ready.csv", index=False)
    assert command("plan", "shop", "ready.csv", *usual, "2026-02-03").code == 0
    assert live.logged().features[2:].tolist() == features
    assert features[0].keys() > {"age"}


def test_the_manuals_examples(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("decisions.csv").write_text(block("README.md", "csv"))
    Path("shop.yaml").write_text(block("README.md", "yaml") + "learner: table\n")
    assert command("train", "shop.yaml").code == 0
    Path("customers.csv").write_text(block("docs/live.md", "csv"))
    Path("policy.yaml").write_text(block("docs/live.md", "yaml"))
    Path("unsubscribed.csv").write_text("customer_id\nc18\n")
    assert command(*shlex.split(block("docs/live.md", "sh").replace("\\\n", ""))[1:]).code == 0
    assert pd.read_csv("plan.csv").iloc[1].tolist()[:3] == ["c18", "none", 1]
    exec(block("docs/live.md", "python"))
    names = {}
    exec(block("docs/ledger.md", "python"), names)
    assert (len(names["decisions"]), names["outcomes"].reward.tolist()) == (4, [58.2])
    assert command(*block("docs/ledger.md", "sh").split()[1:]).out.startswith("Erased 2 decisions")


def test_an_out_that_cannot_be_written_decides_nothing(live, plan):
    ran = plan("--out", "customers.csv/plan.csv")
    assert (ran.code, "Choose another --out" in ran.err, len(live.logged())) == (2, True, 0)


def test_a_model_with_no_customer_takes_the_usual_columns_of_ids(live, plan):
    write_model(live.model, data={"decisions": "log.csv", "action": "sent", "reward": "paid"})
    assert "called 'customer_id', 'customer'" in plan().err
    people(2).rename(columns={"id": "Customer_ID"}).to_csv("customers.csv", index=False)
    assert plan().code == 0
    assert pd.read_csv("plan.csv").customer_id.tolist() == ["c0", "c1"]
