"""A programme that began with `train` learns from that log and from its ledger."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from journeys import Scorer
from journeys.config import Features
from journeys.decisions.encoder import Encoder
from journeys.decisions.narrowing import Narrowing
from journeys.io.column_spec import ColumnSpec
from journeys.io.raw_table import RawTable
from journeys.model.folder import load_training_index
from journeys.model.one_step_models import Arms
from journeys.model.pooled import Pooled
from journeys.programme.growth import widened
from tests.evaluation.logs import campaign, table_on
from tests.exporting.runtime import assert_agrees
from tests.live import people, write_model
from tests.programme.conftest import monday

WEEKLY = {"outcome_window": "7d"}
PLAIN = Encoder(numbers=(), categories=())
EVEN = {"holdout": 0, "explore": {"epsilon": 1}}


def test_pooled_values_by_hand():
    own = Arms(np.array([10, 14, np.nan, 1]), np.array([4, 4, 99, 2.0]))
    prior = Arms(np.array([5.0, 0, 1]), np.array([7, 16, 4.0]))
    share, anchor = np.array([0.25, 0.75, 1, 0]), np.array([7.5, 7.5, 0, 0])
    columns, saved = np.array([1, 2, 0, -1]), np.array([0, 1, 0, 0])
    pooled = Pooled(
        own, prior, Narrowing(PLAIN, PLAIN), columns, saved, share, anchor, np.arange(4)
    )
    # The levels are 11 apart, and meet half way. The first two actions are 10 and 12 apart.
    q, penalty = pooled.estimate(np.zeros((1, 1)))
    assert q[0] == pytest.approx([4.75, 7.75, 10.5, -4.5])
    assert penalty[0] == pytest.approx([5, 10**0.5, 7, 2])


def test_the_prior_sees_what_its_own_encoder_would_give():
    def raw(**columns):
        spec = ColumnSpec(dict.fromkeys(columns, ""), numbers=["age", "same"])
        return RawTable.of(pd.DataFrame(columns), spec, "the test")

    then = raw(age=[20, 30, 40], same=[1, 1, 1], kind=list("aab"), zone=list("xyy"))
    now = raw(age=[5, 25, np.nan, 99], same=[1, 7, 0, 1], kind=list("acdb"), zone=list("xyzy"))
    narrow = Encoder.fit(Features(numbers=["age", "same"], categories=["kind", "zone"]), then)
    wide = widened(narrow, now)
    found = Narrowing(wide, narrow).of(wide.encode(wide.read(now)))
    assert np.array_equal(found, narrow.encode(narrow.read(now)))


def begin(programme, jobs, log, **keys):
    table_on(jobs, log, data=WEEKLY, policy=EVEN, **keys)
    Path("log.csv").rename("moved.csv")
    programme.customers = pd.DataFrame({"customer": range(5000), "young": [0, 1] * 2500})


def gain(programme):
    scores = programme.scores(young=[1])
    return scores.q_mail[0] - scores.q_none[0] + 0.5


def test_a_randomised_log_counts_for_its_decisions(programme, jobs, command):
    """Mail added 2 in the log's 12,000 decisions, and adds 4 in the 4,000 that are learned from."""
    begin(programme, jobs, campaign(12_000, 1))
    programme.week(0, lambda plan: 9 + 4 * (plan.action == "mail") * (2 * plan.young - 1))
    assert gain(programme) == pytest.approx(2.5, abs=0.06)
    version = Scorer.load("model").model.version
    assert "has 75% of the weight" in programme.learn(1)
    assert Scorer.load("model").model.version == version
    ran = command("evaluate", "model", "moved.csv")
    assert (ran.code, "learned from" in ran.err) == (2, True), ran


@pytest.mark.usefixtures("without_reports")
def test_a_log_that_nobody_randomised_is_only_a_starting_point(programme, jobs, monkeypatch):
    monkeypatch.setattr("journeys.programme.prior_model.STARTING_POINT", 6_000)
    begin(programme, jobs, campaign(12_000, 1).drop(columns="propensity"))
    programme.week(0, lambda plan: 9 + 4 * (plan.action == "mail") * (2 * plan.young - 1))
    assert gain(programme) == pytest.approx((2 * 2000 + 4 * 4000) / 6000, abs=0.06)
    programme.week(1, lambda plan: 9 + 4 * (plan.action == "mail") * (2 * plan.young - 1))
    assert gain(programme) == pytest.approx(4)
    assert Scorer.load("model").model.prior is None


@pytest.mark.usefixtures("without_reports")
def test_a_log_that_holds_the_ledgers_decisions_counts_them_once_and_judges_none(programme, jobs):
    def pays(plan):
        return 9 + 4 * (plan.action == "mail") * (2 * plan.young - 1)

    history = campaign(1000, 1).assign(time=monday(-1))
    begin(programme, jobs, history)
    programme.customers = programme.customers.head(2200)
    plan = programme.plan(0)
    programme.pay(plan, pays(plan))
    own = plan.assign(time=monday(0), reward=pays(plan), ended=False)[history.columns]
    table_on(jobs, pd.concat([history, own]), data=WEEKLY, policy=EVEN)
    programme.plan(1)
    assert "Verdict: " not in programme.learn(1)
    programme.pay(plan := programme.plan(1), pays(plan))
    programme.learn(2)
    weights = Scorer.load("model").model.prior.weights
    assert sum(prior for _, prior in weights.values()) == pytest.approx(1000 * 0.5 ** (7 / 90))
    assert load_training_index(Path("model")).learned.sum() > 1000 + 2200 + 0.75 * 2200


@pytest.mark.usefixtures("without_reports")
def test_a_worlds_model_is_a_prior_until_its_goal_changes(programme):
    def learn(keys=""):
        Path("job.yaml").write_text("data: {world: email_timing, outcome_window: 7d}\n" + keys)
        return programme.learn(0, "--config", "job.yaml"), Scorer.load("model").model

    brought = {"world": "email_timing", "customer": "id", "metrics": {"opens": "opens"}}
    write_model(Path("model"), data=brought, discount=0.95)
    programme.customers = people(1)
    programme.plan(0)
    _, model = learn()
    assert model.config.discount == model.prior.model.config.discount == 0.95
    assert model.config.data.model_dump(include=set(brought)) == brought
    said, model = learn("discount: 0.5")
    assert ("`discount` has changed" in said, model.prior) == (True, None)


@pytest.mark.usefixtures("without_reports")
def test_a_log_that_the_ledger_contradicts_is_set_aside(programme, jobs):
    begin(programme, jobs, campaign(12_000, 1))
    programme.week(0, lambda plan: 9 - (plan.action == "mail") * (2 * plan.young - 1))
    assert programme.status(1)["serving"] == "the model from the ledger alone"
    assert gain(programme) == pytest.approx(-1)


@pytest.mark.parametrize(
    "keys", [{}, {"learner": "contextual"}, {"learner": "dqn", "dqn": {"steps": 50}}]
)
def test_the_log_still_counts_with_new_inputs_actions_and_costs(programme, jobs, keys):
    log = campaign(4000, 1).assign(age=lambda log: log.index % 50)
    keys = {"numbers": ["age", "young"], "learner": "table", "discount": 0} | keys
    begin(programme, jobs, log, **keys)
    actions = {"gift": {}, "mail": {"cost": 1.5}, "none": {}}
    keys |= {"actions": actions, "default_action": "none", "policy": EVEN}
    programme.customers["age"] = np.resize([3, 3, np.nan, np.nan, 40, 40], 5000)
    plan = programme.plan(0)
    programme.pay(plan, 5 + 2 * (plan.action == "mail") * (2 * plan.young - 1))
    programme.learn(1, "--config", jobs.write(log, WEEKLY, **keys))
    frame = pd.DataFrame({"age": [3, np.nan, 40], "young": [1, 1, 0]})
    model = Scorer.load("model").model
    assert isinstance(model.estimator, Pooled)
    scores = assert_agrees(Path("model"), frame)
    assert (scores.q_mail - scores.q_none).tolist() == pytest.approx([0.5, 0.5, -3.5], abs=0.4)
    assert scores.q_gift.isna().all()
    assert [Scorer(model).best(row) for row in frame.to_dict("records")] == scores.action.tolist()
