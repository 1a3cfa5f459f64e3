import numpy as np
import pandas as pd
import pytest

import journeys
from journeys import InputError, Scorer
from journeys.learners.behaviour import fit_behaviour
from tests.events.logs import log_of, shop_log, write
from tests.jobs import q_of, steady_log

SHOP = {"schedule": {"until": 63}, "actions": {"none": {}, "mail": {"cost": 1}}}


def test_events_train_with_no_features_named_and_score_as_of_a_time(jobs, command):
    config = write(jobs, shop_log(), features={}, data={"endings": "closed"}, **SHOP)
    trained = command("train", config, "--out", jobs.model)
    assert "propensities of 100% of decisions were not logged, and are estimates" in trained.out
    now = log_of(
        *[(who, 0, "signup") for who in ("keen", "cool")],
        ("keen", 27, "click"),
        ("cool", 13, "click"),
        ("cool", 28, "click"),  # too late to count
        ("gone", 20, "closed"),
    )
    now.to_csv(jobs.folder / "now.csv", index=False)
    (jobs.folder / "ids.csv").write_text("id\ncool\nkeen\ngone\ncool\nstranger\n")
    score = ["score", jobs.model, jobs.folder / "ids.csv", "--out", jobs.folder / "s.csv"]
    assert command(*score, "--events", jobs.folder / "now.csv", "--at", 28).code == 0
    scores = pd.read_csv(jobs.folder / "s.csv")
    assert scores.action.tolist()[:4] == ["none", "mail", "none", "none"]
    assert scores.q_mail.isna().tolist() == [False, False, True, False, False]
    pd.testing.assert_frame_equal(Scorer.load(jobs.model).score(scores[["id"]], now, 28), scores)
    refused = command(*score)
    assert (refused.code, "--events and --at" in refused.err) == (2, True)


def test_a_prepared_table_scores_as_its_events_do(jobs):
    log = shop_log(100)
    config = write(jobs, features={}, learner="table", **SHOP)
    scorer = Scorer(journeys.train(config, jobs.model, events=log).model)
    table = journeys.prepare(config, events=log).query("time == 35")
    pd.testing.assert_frame_equal(scorer.score(table[["customer"]], log, 35), scorer.score(table))
    with pytest.raises(InputError, match="Give `events=` and `at=`"):
        scorer.score(table, log)


def test_uneven_gaps_are_discounted_by_the_time_between(jobs, learner):
    log = steady_log(200, 2, ended=lambda log: log.step == 1, reward=lambda log: 100 * log.step)
    log["action"] = np.where((log.step == 0) & (log.customer % 2 == 0), "stall", "go")
    log["time"] = log.step * np.where(log.customer % 2 == 0, 21, 7)
    keys = {"data": {"time_unit": "1d"}, "discount_per": "7d", "numbers": ["step"]}
    scorer = jobs.train(log, **keys, **learner)
    values = [q_of(scorer, action, step=0) for action in ("go", "stall")]
    assert values == pytest.approx([90, 72.9], abs=0.5)


def test_uplift_is_the_response_less_that_of_the_untreated(jobs):
    cells = [("rich", "none", 10), ("rich", "mail", 11), ("poor", "none", 1), ("poor", "mail", 4)]
    log = pd.DataFrame([*cells, ("new", "mail", 9)] * 5, columns=["tier", "action", "reward"])
    actions = {"none": {}, "mail": {"cost": 0.5}}
    keys = {"learner": "table", "table": {"reward": "uplift"}}
    scores = jobs.train(log, categories=["tier"], actions=actions, **keys).score(log[:5:2])
    np.testing.assert_allclose(
        scores[["q_none", "q_mail"]], [[0, 0.5], [0, 2.5], [np.nan] * 2], atol=1e-12
    )
    assert scores.action.tolist() == ["mail", "mail", "none"]


def estimates(jobs, log, **keys):
    decisions, config, encoder = jobs.read(log, **keys)
    found = fit_behaviour(decisions, encoder, len(config.actions)).propensity
    return found[np.argsort(decisions.source_row)]


@pytest.mark.parametrize(
    "rule",
    [lambda x: np.where(x > 0.5, 0.9, 0.2), lambda x: 1 / (1 + np.exp(-x)), lambda x: 0 * x + 0.3],
)
def test_estimated_propensities_are_near_the_true_ones(jobs, rule):
    rng = np.random.default_rng(0)
    log = pd.DataFrame(rng.normal(size=(6000, 3)), columns=["x", "y", "z"]).assign(reward=0)
    mailed = rng.random(6000) < rule(log.x)
    log["action"] = np.where(mailed, "mail", "none")
    truth = np.where(mailed, rule(log.x), 1 - rule(log.x))
    assert np.abs(estimates(jobs, log, numbers=["x", "y", "z"]) - truth).mean() < 0.03


def test_estimates_read_a_customers_earlier_actions_and_not_their_later_ones(jobs):
    """Each customer always gets one action, so only their first decision is random."""
    rng = np.random.default_rng(0)
    log = steady_log(30, 40, badge=rng.normal(size=30).repeat(40))
    log["action"] = rng.permutation(["a", "b"] * 15).repeat(40)
    found = estimates(jobs, log, numbers=["badge"])
    assert found[log.step == 0].mean() < 0.7 < 0.99 < found[log.step > 0].mean()
