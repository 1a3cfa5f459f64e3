"""Dicts and DataFrames mean what files do, and a wrong argument gets its cure."""

from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import journeys
from journeys import InputError, JourneysWarning
from journeys.config import load_config
from journeys.config.source import as_source
from tests.events.logs import ACTIONS, DATA, shop_log, write
from tests.jobs import MIXED, mixed_log
from tests.live import MONDAY, day, people

CONFIG = {
    "data": {"action": "action", "reward": "reward", "randomised": True},
    "features": MIXED,
    "actions": {"mail": {}, "none": {}},
    "default_action": "mail",
    "keep_aside": 0,
    "learner": "table",
}


def test_a_dict_and_a_dataframe_train_the_model_that_files_do(jobs, monkeypatch):
    monkeypatch.chdir(jobs.folder)
    log = mixed_log()
    from_files = jobs.train(log, data={"randomised": True}, learner="table", **MIXED)
    Path("log.csv").unlink()
    run = journeys.train(CONFIG, decisions=log)
    pd.testing.assert_frame_equal(run.scorer.score(log), from_files.score(log))
    assert run.folder == Path("models/model")
    assert "decisions" not in CONFIG["data"]
    assert (run.verdict.verdict, run.verdict.lift) == ("inconclusive", None)
    assert "No customer was kept aside" in repr(run.verdict)
    assert run.verdict.to_frame().empty
    assert journeys.train("job.yaml", decisions=log.head(500)).learned == 500
    assert Path("models/job").is_dir()


def test_a_dict_means_what_its_yaml_does(jobs):
    file = jobs.config("""
data: {decisions: log.csv, action: a, reward: r}
features: {numbers: [x, y]}
actions: {0: , 10: {cost: 0.00001, eligible: {ok: [true], zip: ["010", 7]}}}
default_action: 0
policy: {dates: {from: 2026-03-02}}
""")
    rules = {"ok": [True], "zip": ("010", np.int64(7))}
    keys = {
        "data": {"decisions": Path("log.csv"), "action": "a", "reward": "r", "time": None},
        "features": {"numbers": pd.Index(["x", "y"])},
        "actions": {0: None, 10: {"cost": np.float64(1e-5), "eligible": rules}},
        "default_action": 0,
        "policy": {"dates": {"from": date(2026, 3, 2)}},
    }
    assert load_config(as_source(keys)) == load_config(file)


def test_events_and_customers_need_no_files(jobs):
    events, customers = shop_log(20), pd.DataFrame({"id": ["c1", "c2"], "age": [30, 40]})
    customers.to_csv(jobs.folder / "people.csv", index=False)
    features = {"numbers": ["age"], "history": {}}
    expected = journeys.prepare(write(jobs, events, {"customers": "people.csv"}, features))
    config = {"data": DATA | {"events": None}, "features": features, **ACTIONS}
    config["data"].pop("events")
    made = journeys.prepare(config, events, customers, out=jobs.folder / "table.csv")
    for table in (journeys.prepare(config, events, customers), made.to_frame()):
        columns = ["customer", "action", "reward", "age"]
        pd.testing.assert_frame_equal(table[columns], expected[columns], check_dtype=False)
    assert made.rows == len(expected)


def test_a_draft_from_dataframes_reads_them():
    log = mixed_log()
    draft = journeys.init(log)
    assert draft.config["features"]["numbers"] == ["age", "spend"]
    assert journeys.check(draft.config, decisions=log).can_learn
    at = pd.date_range("2026-01-05", periods=60, freq="D")
    sends = pd.DataFrame({"customer_id": np.arange(60) % 20, "sent_at": at, "campaign": "mail"})
    orders = pd.DataFrame({"customer_id": np.arange(60) % 20, "created_at": at, "amount": 5.0})
    config = journeys.init({"sends": sends, "orders": orders}).config
    assert journeys.prepare(config, [sends, orders]).reward.sum() > 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda log: journeys.check(log), "config: give a YAML file's path or a dict"),
        (
            lambda log: journeys.check(CONFIG | {"lerner": 1}, decisions=log),
            "Did you mean 'learner'",
        ),
        (lambda log: journeys.check({"data": {"decisions": log}}), "data.decisions holds a DataF"),
        (lambda log: journeys.check({"actions": {"a", "b"}}), "actions holds a set"),
        (lambda log: journeys.check(CONFIG, decisions=log.values), "decisions: give a pandas"),
        (lambda log: journeys.check(CONFIG, decisions=log.head(0)), "no decisions"),
        (lambda log: journeys.check(CONFIG, decisions=log.iloc[:, 1:]), "no column 'age'"),
        (lambda log: journeys.check(CONFIG, customers=log), "`customers=` does not fit"),
        (lambda log: journeys.check({"data": DATA}, decisions=log), "`decisions=` does not fit"),
        (lambda log: journeys.train({"data": {"world": "a"}}, decisions=log), "names a world"),
        (lambda log: journeys.train(CONFIG, log), "out: give a path"),
        (lambda log: journeys.train(CONFIG, seed=-1, decisions=log), "seed: give a whole number"),
        (lambda log: journeys.effects(CONFIG, horizon=1.5, decisions=log), "horizon: give a whole"),
        (lambda log: journeys.evaluate("model", log, events=log), "give the config"),
        (lambda log: journeys.simulate("creatives", customers=0), "from 1 to 10,000,000"),
        (lambda log: journeys.simulate("creatives", out_config="a.yaml"), "Give `out` too"),
        (lambda log: journeys.status(None), "ledger: give a path or a URL"),
        (lambda log: journeys.init([log, log]), "name each"),
        (lambda log: journeys.erase(log, "ledger.db"), "give the column of ids"),
        (lambda log: journeys.record(log, "ledger.db", decimal="dot"), "'point' or 'comma'"),
    ],
)
def test_a_wrong_argument_is_named_with_its_cure(call, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message):
        call(mixed_log(20))
    assert list(tmp_path.iterdir()) == []


def test_a_policy_in_a_dict_fails_closed_as_a_file_does(live):
    customers = people(4, may_mail=[True, False, True, False])
    rules = {"holdout": 0, "explore": {"epsilon": 0}}
    strict = {"policy": rules | {"consent": {"column": "may_mail"}}}
    made = journeys.plan(live.model, customers, live.ledger, MONDAY, config=strict)
    assert made.to_frame().action.tolist() == ["voucher", "none"] * 2
    with pytest.raises(InputError, match="the config lacks a rule under `consent`"):
        journeys.plan(live.model, customers, live.ledger, day(7), config={"policy": rules})
    with pytest.warns(JourneysWarning, match="Approved: the config lacks a rule"):
        journeys.approve(live.model, live.ledger, config={"policy": rules})
    made = journeys.plan(live.model, customers, live.ledger, day(7), config={"policy": rules})
    assert made.actions == {"voucher": 4}


def test_an_error_names_the_flag_to_a_command_and_the_argument_to_a_function(command, tmp_path):
    (out := tmp_path / "--out.yaml").touch()
    arguments = "placebo", tmp_path / "log.csv"
    ran = command("simulate", "placebo", "--out", arguments[1], "--out-config", out)
    cure = "Remove it, or choose another --out-config."
    assert ran.err == f"Error: {out} would be overwritten. {cure}\n"
    with pytest.raises(journeys.InputError) as refused:
        journeys.simulate(*arguments, out_config=out)
    assert str(refused.value) == ran.err[7:-1].replace("--out-config", "`out_config=`")


def test_a_prepared_csv_gives_its_codes_back_with_their_zeros(tmp_path):
    customers = pd.DataFrame({"id": ["c0", "c1"], "zip": ["02134", "10001"]})
    config = {"data": DATA, "features": {"categories": "zip", "history": {}}, **ACTIONS}
    made = journeys.prepare(config, shop_log(2), customers, out=tmp_path / "table.csv")
    assert set(made.to_frame().zip) == {"02134", "10001"}


def test_an_action_that_is_called_0_can_be_given_as_a_number(tmp_path):
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"action": rng.integers(2, size=600), "reward": rng.random(600)})
    config = CONFIG | {"features": {}, "actions": {0: {}, 1: {}}, "default_action": 0}
    run = journeys.train(config, tmp_path / "model", decisions=log[:300])
    verdict = journeys.evaluate(run, log[300:], against=1, policy=0)
    assert (verdict.policy.name, verdict.against.name) == ("always '0'", "always '1'")
    with pytest.warns(JourneysWarning, match="Left out 300 decisions"):
        journeys.promote(run, log, models=tmp_path / "models")
