"""Every command on queries, and into tables, gives what it does on files."""

import inspect
import json
import re
import shutil
from pathlib import Path
from urllib.parse import urlsplit

import pandas as pd
import pytest
import yaml

import journeys
from journeys import Decider, InputError
from journeys.cli.commands import COMMANDS
from journeys.io.sql import query
from tests.events.logs import ACTIONS, DATA, shop_log
from tests.jobs import MIXED, mixed_log
from tests.live import ACTIONS as PLANNED_ACTIONS, MONDAY, day, people, write_model
from tests.promotions import ITEMS, offers, trained_folder
from tests.receivers import Receiver
from tests.test_docs import block
from tests.warehouses import new_warehouse, on


@pytest.fixture
def ran_queries(monkeypatch):
    ran, read = [], query.read_statement
    monkeypatch.setattr(query, "read_statement", lambda file: ran.append(file.stem) or read(file))
    return ran


@pytest.fixture
def ok(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        ran = command(*arguments)
        assert ran.code == 0, ran.err
        return ran.out + ran.err

    return run


def test_a_plan_from_a_query_into_a_table(warehouse, live, ok, command, ran_queries):
    frame = people(5, ["keen", "cold"])
    warehouse.load("customers", frame)
    warehouse.load("gone", frame[:1])
    live.policy(suppress=[{"file": "gone.sql"}])
    plan = ["plan", live.model, "customers.sql", "--ledger", live.ledger, "--at", MONDAY]
    plan += ["--config", live.config, "--database", warehouse.url]

    assert "would be lost" in command(*plan, "--out-table", "customers").err
    assert not Path(live.ledger).exists()
    assert "--out, or --out-table" in command(*plan).err
    assert "not both" in command(*plan, "--out", "a.csv", "--out-table", "b").err
    shown = json.loads(ok(*plan, "--out-table", "plan", "--json"))
    assert (shown["path"], shown["table"], shown["rows"]) == (None, "plan", 5)
    assert sorted(ran_queries) == ["customers", "gone"]
    rows = warehouse.run("SELECT * FROM plan")
    assert [row[1] for row in rows] == ["none", "none", "voucher", "none", "voucher"]
    ok(*plan, "--out", "plan.parquet")
    assert rows == list(pd.read_parquet("plan.parquet").itertuples(index=False))

    warehouse.run("INSERT INTO gone VALUES ('c2', 'keen')")
    assert "into the table 'plan' of" in ok(*plan, "--out-table", "plan")
    again = warehouse.run("SELECT * FROM plan")
    assert (again[2][1], again[:2] + again[3:]) == ("none", rows[:2] + rows[3:])
    score = ["score", live.model, "customers.sql", "--database", warehouse.url, "--out-table"]
    assert "would be lost" in command(*score, "plan").err
    assert len(live.logged()) == 5


@on("sqlite")
def test_a_plan_in_a_table_is_sent_less_those_who_opted_out(warehouse, live, monkeypatch):
    warehouse.load("gone", people(1))
    options = {"config": live.policy(suppress=[{"file": "gone.sql"}]).config}
    options["database"] = warehouse.url
    journeys.plan(live.model, people(5), live.ledger, MONDAY, out_table="plan", **options)
    warehouse.run("INSERT INTO gone VALUES ('c1', '')")
    monkeypatch.setattr("journeys.serving.sending.last_checks.REMOTE_LIST_SECONDS", 0)

    def opt_out_meanwhile(stage, done, total):
        warehouse.run("INSERT INTO gone VALUES ('c4', '')")

    with Receiver() as receiver:
        hook = {"webhook": {"url": receiver.url, "rows_per_request": 1}}
        plan = warehouse.query("SELECT * FROM plan")
        sent = journeys.send(plan, live.ledger, hook, progress=opt_out_meanwhile, **options)
    assert (sent.handed_over, sent.withheld) == (2, 2)


@on("sqlite")
@pytest.mark.parametrize("named_by", ["model", "option", "config"])
def test_send_and_record_query_the_database_that_the_plan_did(warehouse, live, named_by):
    warehouse.load("gone", people(1))
    shutil.copy(live.folder / "shop.sqlite", copy := live.folder / "replica.db")
    data = {"decisions": "log.csv", "customer": "id", "action": "sent", "reward": "paid"}
    trained_on = warehouse.url if named_by == "model" else f"sqlite:///{copy}"
    write_model(live.model, data=data | {"database": trained_on})
    config = yaml.safe_load(live.policy(suppress=[{"file": "gone.sql"}]).config.read_text())
    if named_by == "config":
        config |= {"data": data | {"database": warehouse.url}, "default_action": "none"}
        config |= {"features": {"categories": ["segment"]}, "actions": PLANNED_ACTIONS}
        live.config.write_text(yaml.safe_dump(config))
    options = {"config": live.config, "database": warehouse.url if named_by == "option" else None}
    plan = journeys.plan(live.model, people(3), live.ledger, MONDAY, out_table="plan", **options)

    warehouse.run("INSERT INTO gone VALUES ('c1', '')")
    with Receiver() as receiver:
        journeys.send(plan.to_frame(), live.ledger, receiver.url)
        assert receiver.customers() == ["c2"]
        assert journeys.send(
            warehouse.query("SELECT * FROM plan"), live.ledger, receiver.url
        ).earlier
    orders = warehouse.query("SELECT id AS outcome_id, decision_id, 1 AS reward FROM plan")
    assert journeys.record(orders, live.ledger).new == 3


@on("sqlite")
def test_a_decider_takes_its_paths_as_text(warehouse, live, ok):
    warehouse.load("customers", people(3))
    with Decider(live.model, live.ledger, database=warehouse.url) as decider:
        decider.plan_into("plan.csv", "customers.sql", MONDAY)
        with pytest.raises(InputError, match="is also the input"):
            decider.plan_into("plan.csv", "plan.csv", MONDAY)
    assert pd.read_csv("plan.csv").id.tolist() == ["c0", "c1", "c2"]


@on("postgres")
def test_a_ledger_may_share_the_database_and_keeps_its_tables(warehouse, live):
    customers, ledger = warehouse.load("customers", people(3)), warehouse.url
    job = live.model, customers, ledger, MONDAY
    made = journeys.plan(*job, out_table="plan", database=warehouse.url)
    assert (made.table, made.to_frame().id.tolist()) == ("plan", ["c0", "c1", "c2"])
    with pytest.raises(InputError, match="would be lost"):
        journeys.plan(*job, out_table="journeys_decisions", database=warehouse.url)
    assert warehouse.run("SELECT count(*) FROM journeys_decisions") == [(3,)]


@on("sqlite")
def test_opt_outs_in_a_database_reach_a_decider_that_runs(warehouse, live, monkeypatch):
    warehouse.load("gone", people(1))
    live.policy(suppress=[{"file": "gone.sql"}])
    with Decider(live.model, live.ledger, live.config, database=warehouse.url) as decider:

        def action(customer):
            return decider.decide(customer, {"segment": "keen"}, at=day(1)).action

        warehouse.run("INSERT INTO gone VALUES ('c1', '')")
        assert decider.plan(people(3), MONDAY).decisions.action.tolist()[1:] == ["none", "voucher"]
        warehouse.run("INSERT INTO gone VALUES ('c2', '')")
        assert (decider.refresh(), action("c2")) == (None, "voucher")
        monkeypatch.setattr("journeys.serving.reload.REMOTE_LIST_SECONDS", 0)
        assert (decider.refresh(), action("c2")) == (None, "none")

        warehouse.run("ALTER TABLE gone RENAME TO away")
        assert ("no such table" in decider.refresh(), action("c2")) == (True, "none")
        with pytest.raises(InputError, match="no such table"):
            decider.plan(people(3), day(2))
        warehouse.run("CREATE TABLE gone (id TEXT)")
        assert ("emptied" in decider.refresh(), action("c2")) == (True, "none")
        journeys.approve(live.model, live.ledger, config=live.config, database=warehouse.url)
        assert (decider.refresh(), action("c2")) == (None, "voucher")


@on("postgres")
def test_from_a_log_to_outcomes_with_no_password_kept(
    warehouse, ok, command, ran_queries, monkeypatch, tmp_path
):
    password, log = urlsplit(warehouse.url).password, mixed_log(400)
    warehouse.load("log", log)
    warehouse.load("later", mixed_log(200, seed=1))
    warehouse.load("customers", log[:9].assign(customer_id=range(9)))
    warehouse.run("CREATE TABLE gone AS SELECT 0 AS customer_id")
    warehouse.query("SELECT * FROM gone", "gone")
    said = ok("init", "log.sql", "--database", warehouse.url, "--out", "draft.yaml")
    assert "JOURNEYS_DATABASE" in command("check", "draft.yaml").err

    data = {"action": "action", "reward": "reward", "randomised": True, "outcome_window": "1d"}
    keys = {"features": MIXED, "actions": {"mail": {}, "none": {}}, "default_action": "none"}
    keys |= {"learner": "table", "policy": {"suppress": [{"file": "gone.sql"}]}}
    for name in ("log", "later"):
        source = {"decisions": f"{name}.sql", "database": warehouse.url}
        Path(f"{name}.yaml").write_text(yaml.safe_dump({"data": data | source, **keys}))
    ran_queries.clear()
    said += ok("train", "log.yaml", "--out", "model", "--json") + ok("effects", "log.yaml")
    said += ok("evaluate", "model", "later.yaml", "--against", "model", "--json")
    assert ran_queries == ["log", "log", "later"]
    peer = journeys.train({"data": data, **keys}, "peer", decisions=log).scorer.score(log)
    pd.testing.assert_frame_equal(journeys.Scorer.load("model").score(log), peer)

    plan = ["plan", "model", "customers.sql", "--ledger", "ledger.db", "--at", MONDAY]
    said += (refusal := command(*plan, "--out-table", "plan").err)
    assert re.search(r":\*\*\*@127\.0\.0\.1.* lacks its secrets", refusal)
    said += ok(*plan, "--out-table", "plan", "--config", "log.yaml", "--json")
    monkeypatch.setenv("JOURNEYS_DATABASE", warehouse.url)
    said += ok("check", "draft.yaml") + ok("report", "model", "later.sql")
    said += ok("promote", "model", "later.sql", "--force", "--json")
    said += ok("explain", "model", "customers.sql", "--row", 3)
    said += ok("score", "model", "customers.sql", "--out-table", "scores")
    assert warehouse.run("SELECT action FROM scores") == [(each,) for each in peer.action[:9]]
    warehouse.query("SELECT decision_id AS outcome_id, decision_id, 1.5 AS reward FROM plan", "won")
    assert json.loads(ok("record", "won.sql", "--ledger", "ledger.db", "--json"))["new"] == 9

    for wrong in (f"{password}0", f"{password}%zz", f"{password}@x"):
        ran = command("check", "log.yaml", "--database", warehouse.url.replace(password, wrong))
        assert "--database" in ran.err or "says" in ran.err + ran.out
        said += ran.out + ran.err
    assert password not in said
    files = [each for each in tmp_path.rglob("*") if each.is_file()]
    assert any("tfevents" in each.name for each in files)
    keeping = {each.name for each in files if password.encode() in each.read_bytes()}
    assert keeping == {"log.yaml", "later.yaml"}


@on("duckdb")
def test_an_event_log_in_a_database(warehouse, ok, ran_queries, tmp_path, monkeypatch):
    events = shop_log(30, 4)
    customers = pd.DataFrame({"id": [f"c{n}" for n in range(30)], "age": range(30)})
    warehouse.load("events", events)
    warehouse.load("customers", customers)
    keys = {"features": {"numbers": ["age"]}, **ACTIONS, "learner": "table"}
    data = DATA | {"events": "events.sql", "customers": "customers.sql"}
    data["database"] = "duckdb:///shop.duckdb"
    (config := tmp_path / "shop.yaml").write_text(yaml.safe_dump({"data": data, **keys}))
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")

    ok("prepare", config, "--out-table", "decisions")
    assert sorted(ran_queries) == ["customers", "events"]
    expected = journeys.prepare(config, events, customers, out="decisions.parquet").to_frame()
    assert warehouse.run("SELECT customer, action, reward, age FROM decisions") == list(
        expected[["customer", "action", "reward", "age"]].itertuples(index=False)
    )
    scorer = journeys.train(config, "model").scorer  # which remembers where the database is
    peer = scorer.score(customers, events, 29)
    pd.testing.assert_frame_equal(scorer.score(customers, "../events.sql", 29), peer)
    scores = journeys.score("model", "../customers.sql", events="../events.sql", at=29).to_frame()
    assert scores.q_none.tolist() == peer.q_none.tolist()

    warehouse.query("SELECT * FROM events -- again", "copy")
    for other in ("events.sql", "copy.sql"):
        config.write_text(
            yaml.safe_dump({"data": data | {"events": ["events.sql", other]}, **keys})
        )
        with pytest.raises(InputError, match=f"{other} would count twice"):
            journeys.prepare(config)


@on("sqlite")
def test_a_table_of_campaigns_in_a_database(warehouse, live, ran_queries):
    events = shop_log(20, 4).rename(columns={"offer": "campaign"}).replace("mail", "m1")
    campaigns = warehouse.load("campaigns", pd.DataFrame({"campaign": ["m1"], "offer": "mail"}))
    data = DATA | {"campaign": "campaign", "campaigns": campaigns}
    config = {"data": data, "features": {"history": {}}, **ACTIONS, "learner": "table"}
    given, customers = {"database": warehouse.url}, people(3)
    run = journeys.train(config, live.folder / "shop", events=events, **given)
    assert journeys.score(run.folder, customers, events=events, at=29, **given).rows == 3
    ran_queries.clear()
    with Decider(run.folder, live.ledger, **given) as decider:
        decider.plan(customers, 29, events)
        own = [{"day": 7, "event": "sent", "campaign": "m1"}]
        decider.decide("c5", {}, at=30, events=own)
        decider.decide("c6", {}, at=30, events=own)
    assert ran_queries == ["campaigns"] * 2


def test_every_function_that_takes_a_table_takes_a_database():
    for name in COMMANDS:
        parameters = inspect.signature(getattr(journeys, name)).parameters
        takes_table = any("DataFrame" in str(each.annotation) for each in parameters.values())
        assert "database" in parameters or not takes_table, name


@on("sqlite")
def test_simulate_start_and_rank(warehouse, ok):
    database = "--database", "sqlite:///shop.sqlite"
    shown = ok(
        "simulate", "creatives", "--customers", 20, "--out-table", "log", *database, "--json"
    )
    assert warehouse.run("SELECT count(*) FROM log") == [(json.loads(shown)["rows"],)]

    warehouse.load("customers", people(40, ["keen", "cold"]))
    keys = {"data": {"customer": "id", "outcome_window": "1d"}, **ACTIONS}
    Path("new.yaml").write_text(yaml.safe_dump(keys | {"features": {"categories": ["segment"]}}))
    assert "An empty table" in ok("start", "new.yaml", "customers.sql", "--out", "new", *database)

    warehouse.load("offers", frame := offers(ITEMS[:6], customer_id=list("aaabbb")))
    ok("rank", trained_folder(), "offers.sql", "--out-table", "ranked", "-k", 2, *database)
    expected = journeys.rank(trained_folder(), frame, k=2).to_frame()
    assert warehouse.run("SELECT * FROM ranked") == list(expected.itertuples(index=False))


def test_the_docs_example(live, ok):
    with new_warehouse("sqlite", live.folder) as warehouse:
        warehouse.load("customers", people(3, left_at=[None, "2026-01-01", None]))
        warehouse.query(block("docs/databases.md", "sql"), "customers")
        ok(*block("docs/databases.md", "sh").replace("shop.db", "shop.sqlite").split()[1:])
        assert warehouse.run("SELECT id FROM weekly_plan") == [("c0",), ("c2",)]
