from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from journeys import Decider, Scorer
from journeys.io.raw_table import RawTable
from journeys.learners.dqn.expected_dqn import ExpectedDqn
from tests.evaluation.logs import MAIL, campaign, table_on
from tests.programme.conftest import liked


def q(scores):
    return scores.filter(like="q_").to_numpy()


def test_a_cold_start_tries_everything_and_one_week_teaches_the_table(programme):
    programme.start()
    assert np.isnan(q(programme.scores())).all()
    plan = programme.week(0, liked)
    assert plan.propensity[plan.pathway == "model"].to_numpy() == pytest.approx(1 / 3)
    assert q(programme.scores()) == pytest.approx(np.array([[1, 4.5, 0], [1, 0.5, 4]]))
    assert programme.scores().action.tolist() == ["mail", "call"]


@pytest.mark.usefixtures("without_reports")
def test_not_yet_is_never_no_and_a_late_outcome_counts(programme):
    programme.start()
    plan = programme.plan(0)
    assert "from 0 decisions" in programme.learn(0.99)
    assert np.isnan(q(programme.scores())).all()
    programme.learn(1)  # the window has closed, and nothing was heard
    assert programme.scores().q_mail.tolist() == pytest.approx([-0.5, -0.5])
    programme.pay(plan, liked(plan))
    programme.plan(1)  # these have no outcomes yet
    programme.learn(1.5)
    assert programme.scores().q_mail.tolist() == pytest.approx([4.5, 0.5])


@pytest.mark.usefixtures("without_reports")
def test_running_again_or_after_a_crash_gives_the_same_model(programme, monkeypatch):
    programme.start(discount=0.5)
    programme.week(0, liked)
    plan = programme.plan(1)
    programme.pay(plan, 2 * liked(plan))
    programme.learn(2, out="once")
    with monkeypatch.context() as broken, pytest.raises(ZeroDivisionError):  # noqa: PT012
        broken.setattr("journeys.programme.update.publish", lambda *_: 1 / 0)
        programme.learn(2)
    for week in (2, 2, 2.5):
        programme.learn(week)
        assert Scorer.load("model").model.version == Scorer.load("once").model.version


@pytest.mark.usefixtures("without_reports")
def test_older_weeks_fade(programme):
    programme.start(20, half_life="7d", actions={"none": {}})
    for week, reward in enumerate([1, 4]):
        programme.week(week, lambda _, reward=reward: reward)
    assert programme.scores().q_none.tolist() == pytest.approx([(0.5 * 1 + 4) / 1.5] * 2)


@pytest.mark.usefixtures("without_reports")
def test_it_learns_to_wait_though_everyone_starts_in_one_state(programme):
    """Mail warms a customer, a call then pays 10, and a cold call pays 2. Calls end journeys."""
    cold = pd.DataFrame({"id": range(500), "warm": 0})
    programme.start(cold, features={"numbers": ["warm"]}, discount=0.9, policy={"holdout": 0})
    for week in range(3):
        plan = programme.plan(week)
        called = plan.action == "call"
        programme.pay(plan, called * (2 + 8 * plan.warm), ended=called)
        programme.learn(week + 1)
        warmed = plan.assign(warm=plan.warm | (plan.action == "mail"))[~called]
        programme.customers = pd.concat(
            [warmed[["id", "warm"]], cold.assign(id=cold.id + 1000 * (week + 1))]
        )
    scores = programme.scores(warm=[0, 1])
    assert scores.action.tolist() == ["mail", "call"]
    assert scores.q_mail[0] == pytest.approx(0.9 * 9 - 0.5)


def test_clusters_keep_their_members_as_new_kinds_of_customer_come(programme):
    rng = np.random.default_rng(0)
    people = pd.DataFrame({"id": range(900), "kind": "a", "age": rng.uniform(20, 60, 900).round(1)})
    programme.start(people, features={"numbers": ["age"], "categories": ["kind"]})

    def states(frame):
        scorer = Scorer.load("model")
        model, values = (
            scorer.model,
            scorer.read(RawTable.of(frame, scorer.column_spec(None, None), ""))[0],
        )
        return model.table.states.of(model.encoder.encode(values))

    before = states(people)
    programme.week(0, liked)
    newcomers = people.assign(
        id=people.id + 1000, kind="b", age=np.where(people.id % 2, np.nan, 90)
    )
    programme.customers = pd.concat([people, newcomers])
    programme.week(1, liked)
    assert len(set(before)) > 3
    assert states(people).tolist() == before.tolist()
    assert not set(states(newcomers)) & set(before)
    assert set(Scorer.load("model").score(newcomers).action) == {"call"}


def test_actions_come_and_go_and_the_rest_keep_their_values(programme):
    programme.start(discount=0.5)
    programme.week(0, liked)
    programme.configure(discount=0.5, actions={"gift": {}, "none": {}, "mail": {"cost": 0.5}})
    programme.learn(1, "--config", "job.yaml")
    scores = programme.scores()
    # Kind b can no longer look forward to calls.
    assert q(scores) == pytest.approx(np.array([[np.nan, 5.5, 9], [np.nan, 2, 1.5]]), nan_ok=True)
    plan = programme.week(1, lambda plan: liked(plan, b="gift"))
    assert set(plan.action) == {"gift", "none", "mail"}
    assert programme.scores().action.tolist() == ["mail", "gift"]


def test_it_notices_a_change_in_response_and_recovers(programme):
    rng = np.random.default_rng(0)
    programme.start(1000)
    for week in range(4):
        programme.week(week, lambda plan: liked(plan) + rng.normal(0, 2, len(plan)))
    assert programme.status(4)["response_drift"] == []
    for week in (4, 5):
        programme.week(week, lambda plan: liked(plan, "call", "mail") + rng.normal(0, 2, len(plan)))
        drift = programme.status(week + 1)["response_drift"]
        assert {(each["moment"][:10], each["action"]) for each in drift} >= {("2026-02-02", "mail")}
        assert programme.scores().action.tolist() == ["call", "mail"]
    assert "Drift in response: from 2026-02-02" in Path("model/report.html").read_text("utf-8")
    tb_logger = EventAccumulator("model/tensorboard/table").Reload()
    assert len(tb_logger.Scalars("programme_profit_by_group/holdout")) == 6
    assert tb_logger.Scalars("programme/lift_low")[0].value > 0


def test_the_dqn_takes_over_from_a_table_that_it_surely_beats(programme):
    rng = np.random.default_rng(0)
    people = pd.DataFrame({"id": range(4000), "age": rng.normal(size=4000).round(2)})
    keys = {"features": {"numbers": ["age"]}, "learner": "dqn", "dqn": {"steps": 200}}
    programme.start(people, table={"max_states": 1}, **keys)
    programme.week(0, lambda plan: 3 * plan.age * (plan.action == "mail") + rng.normal(size=4000))
    assert programme.status(1)["serving"] == "the DQN, which passed the gate"
    assert programme.scores(age=[-1, 1]).action.tolist() == ["none", "mail"]
    programme.configure(actions={"mail": {"cost": 0.5}, "none": {}}, **keys)
    programme.learn(1, "--config", "job.yaml")
    assert programme.status(1)["serving"] == "the DQN, retrained"
    assert programme.scores(age=[1]).q_mail[0] == pytest.approx(2.5, abs=0.2)


@pytest.mark.usefixtures("without_reports")
def test_a_retrained_dqn_may_give_up_money_for_what_lies_past_the_ledger(programme):
    """Mail earns 1 from the old, and tires for good. The rested pay 0.3 a week, which is more."""
    people = pd.DataFrame({"id": range(3000), "tired": 0, "age": np.resize([-1, 1], 3000)})
    keys = {"features": {"numbers": ["tired", "age"]}, "actions": {"none": {}, "mail": {}}}
    keys |= {"learner": "dqn", "dqn": {"steps": 200}, "table": {"max_states": 1}}
    programme.start(people, policy={"holdout": 0, "explore": {"epsilon": 0.5}}, **keys)
    for week, discount in enumerate([0, 0, 0.9]):
        plan = programme.plan(week)
        mailed = plan.action == "mail"
        programme.pay(plan, (mailed * plan.age + 0.3) * (1 - plan.tired))
        programme.customers = people.assign(tired=plan.tired | mailed)
        programme.configure(discount=discount, **keys)
        if week != 1:
            programme.learn(week + 1, "--config", "job.yaml")
            assert programme.scores(tired=[0], age=[1]).action[0] == ("none" if week else "mail")


@pytest.mark.usefixtures("without_reports")
def test_a_model_from_a_log_is_kept_until_one_is_surely_better(programme, jobs):
    table_on(jobs, campaign(2000, 0), data={"outcome_window": "7d"})
    before = programme.scores(young=[0, 1])
    programme.customers = pd.DataFrame({"customer": range(100), "young": [0, 1] * 50})
    programme.week(0, lambda plan: 9.0 * (plan.action == "none"))
    pd.testing.assert_frame_equal(programme.scores(young=[0, 1]), before)
    programme.customers = pd.DataFrame({"customer": range(8000), "young": [0, 1] * 4000})
    programme.week(1, lambda plan: 9.0 * (plan.action == "none"))
    assert programme.scores(young=[0, 1]).action.tolist() == ["none", "none"]
    assert list(Scorer.load("model").model.config.actions) == list(MAIL)


@pytest.mark.usefixtures("without_reports")
def test_a_model_from_a_log_outlasts_a_ledger_with_no_outcomes(programme, jobs):
    table_on(jobs, campaign(2000, 0), data={"outcome_window": "7d"})
    programme.customers = pd.DataFrame({"customer": range(8000), "young": [0, 1] * 4000})
    programme.plan(0)
    programme.learn(1)
    assert programme.scores(young=[0, 1]).action.tolist() == ["none", "mail"]


def test_mistakes_are_explained(programme, command):
    programme.start()
    programme.week(0, liked)
    at = ["--ledger", "ledger.db", "--at", "2026-02-01"]
    programme.configure(features={"numbers": ["age"]})
    for arguments, words in [
        (["train", "job.yaml"], "journeys start"),
        (["start", "job.yaml", "customers.csv", "--out", "other"], "no column 'age'"),
        (["start", "job.yaml", "customers.csv", "--out", "model"], "would be lost"),
        (["learn", "model", *at, "--out", "model", "--config", "job.yaml"], "`features` differ"),
        (["status", "--ledger", "ledgr.db", "--at", "2026-02-01"], "no ledger"),
    ]:
        ran = command(*arguments)
        assert (ran.code, words in ran.err) == (2, True), ran.err


@pytest.mark.usefixtures("without_reports")
def test_a_new_rule_may_read_a_column_that_the_ledger_lacks(programme):
    programme.start(discount=0.5)
    programme.week(0, liked)
    mail = {"cost": 0.5, "eligible": {"opted_in": ["yes"]}}
    programme.configure(discount=0.5, actions={"none": {}, "mail": mail, "call": {"cost": 1}})
    programme.learn(1, "--config", "job.yaml")
    programme.customers["opted_in"] = "yes"
    programme.week(1, liked)
    scores = programme.scores(kind=["a", "a"], opted_in=["yes", "no"])
    assert q(scores) == pytest.approx(np.array([[5.5, 9, 4.5], [5.5, np.nan, 4.5]]), nan_ok=True)


def test_an_actions_name_may_hold_a_bar(programme):
    programme.start(actions={"none": {}, "mail|am": {}, "call": {}})
    programme.week(0, lambda plan: liked(plan, a="mail|am"))
    assert programme.scores().action.tolist() == ["mail|am", "call"]


@pytest.mark.parametrize(("policy", "later"), [({}, 0), ({"restart_after": "1d"}, 1)])
def test_decisions_after_an_ending_teach_only_if_they_start_a_journey(programme, policy, later):
    actions = {"none": {}, "mail": {"cost": 0.5}}
    programme.start(100, discount=0.5, actions=actions, policy={"holdout": 0} | policy)
    for week in (0, 1):
        plan = programme.plan(week)
        programme.pay(
            plan, np.where(plan.kind == "a", later if week else 1, 1), ended=plan.kind == "a"
        )
    assert ("a new journey: 50 decisions" in programme.learn(2)) == bool(later)
    assert programme.scores().q_none.tolist() == pytest.approx([1, 2])


@pytest.mark.parametrize("keys", [{}, {"discount_per": "1d"}])
@pytest.mark.usefixtures("without_reports")
def test_a_retrained_dqn_is_judged_however_short_the_ledger(programme, monkeypatch, keys):
    rng = np.random.default_rng(0)
    people = pd.DataFrame({"id": range(4000), "age": rng.normal(size=4000).round(2)})
    keys = keys | {"features": {"numbers": ["age"]}, "learner": "dqn", "dqn": {"steps": 200}}
    keys |= {"table": {"max_states": 1}, "policy": {"holdout": 0, "explore": {"epsilon": 0.5}}}

    def week(number):
        plan = programme.plan(4 * number)
        programme.pay(plan, 3 * plan.age * (plan.action == "mail") + rng.normal(size=len(plan)))
        programme.configure(discount=0.9 * bool(number), **keys)
        said = programme.learn(4 * number + 1, "--config", "job.yaml")
        return programme.status(4 * number + 1)["serving"], said

    programme.start(people, **keys)
    assert week(0)[0] == "the DQN, which passed the gate"
    serving, said = week(1)
    assert (serving, "Verdict: " in said) == ("the DQN, retrained", True)
    assert "the DQN as just trained" in Scorer.load("model").model.verdict["in_words"]

    finished = ExpectedDqn.finished

    def upside_down(module):
        network = finished(module)
        return replace(network, weights=(*network.weights[:-1], -network.weights[-1]))

    monkeypatch.setattr(ExpectedDqn, "finished", upside_down)
    assert week(2)[0] == "the model as it was"
    assert programme.scores(age=[-1, 1]).action.tolist() == ["none", "mail"]
    keys["learner"] = "table"  # of one state, which cannot tell the young from the old
    assert week(3)[0] == "the model as it was"


@pytest.mark.parametrize("customer", ["Total", "1e+5"])
@pytest.mark.usefixtures("without_reports")
def test_it_learns_from_any_id_that_the_ledger_took(programme, customer):
    programme.start(50)
    with Decider("model", "ledger.db") as decider:
        decider.decide(customer, {"kind": "a"}, at="2026-01-05")
    programme.week(0, lambda plan: 1.0 * (plan.action == "mail"))
    assert programme.status(1)["decisions"] == 51
