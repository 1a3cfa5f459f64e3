"""Each metric gets a lift of its own, by the profit's estimators and with no discount."""

import json

import numpy as np
import pytest

import journeys
from journeys.config.guardrails import Guardrail
from journeys.errors import InputError
from journeys.evaluation.metric_lifts import standing
from journeys.maths.intervals import Interval
from tests.evaluation.logs import campaign, table_on

STEPS, RISK = 4, 0.1
METRICS = {"metrics": {"unsubscribes": "ended", "opens": "opened"}}
pytestmark = pytest.mark.filterwarnings("ignore::journeys.JourneysWarning")


def leaving(customers, seed, **keys):
    """A mail is opened half of the time, and one in ten makes the customer leave."""
    log, rng = campaign(customers, seed, steps=STEPS, **keys), np.random.default_rng(seed + 1)
    mailed = log.action == "mail"
    log = log.assign(
        ended=mailed & (rng.random(len(log)) < RISK), opened=mailed & (rng.random(len(log)) < 0.5)
    )
    return log[log.groupby("customer").ended.cumsum() == log.ended]


def left(mailed):
    return 1 - (1 - RISK * mailed) ** STEPS


def covers(lift, truth):
    return lift["low"] < truth < lift["high"]


def test_a_metrics_lift_is_its_undiscounted_total_over_the_journey(jobs, command):
    model = table_on(jobs, leaving(300, 0), data=METRICS, discount=0.5)
    leaving(6_000, 2).to_csv(log := jobs.folder / "later.csv", index=False)
    found = json.loads(command("evaluate", model, log, "--policy", "mail", "--json").out)
    lifts, truth = found["metrics"], left(1) - left(0.5)
    assert list(lifts["opens"]) == ["estimate", "low", "high"]
    assert covers(lifts["unsubscribes"], truth)
    assert covers(lifts["opens"], truth / RISK / 2)
    assert not covers(lifts["unsubscribes"], truth / 2)  # about what the discount would leave
    assert found["metric_baselines"]["unsubscribes"] == pytest.approx(left(0.5), abs=0.01)
    assert "The lift in 'opens' is +0." in found["in_words"]


def test_training_gives_the_lifts_and_they_are_withheld_with_the_profits(jobs):
    model = table_on(jobs, leaving(2_000, 0), data=METRICS, keep_aside=None)
    stored = jobs.summary.model.verdict["metrics"]
    assert covers(stored["opens"], 0)
    assert stored["opens"]["high"] < 0.03
    never_mailed = journeys.evaluate(model, leaving(500, 1, probability=0.0))
    assert never_mailed.withheld == "unsupported"
    assert never_mailed.metrics == {"unsubscribes": None, "opens": None}
    unrecorded = journeys.evaluate(model, leaving(500, 1).assign(opened=None))
    assert unrecorded.metrics["opens"] is None
    assert unrecorded.metrics["unsubscribes"].high > 0
    assert "'opens' is 0 in every row" in unrecorded.in_words


def test_effects_are_given_for_each_metric(jobs):
    actions = {"none": {}, "mail": {"cost": 5}}  # a cost is no part of a metric
    found = journeys.effects(jobs.write(leaving(3_000, 0), METRICS, actions=actions))
    effects = {each["metric"]: each for each in found.to_dict()["effects"]}
    assert list(effects) == ["profit", "unsubscribes", "opens"]
    assert covers(effects["unsubscribes"], RISK)
    assert covers(effects["opens"], 0.5)
    assert "The same for 'opens'" in repr(found)


def test_promote_refuses_a_model_that_surely_breaks_a_guardrail(jobs):
    model = table_on(jobs, leaving(2_000, 0), data=METRICS)
    later, models = leaving(3_000, 1, probability=0.25), jobs.folder / "models"

    def promoted(ratio):
        config = jobs.write(later, METRICS, guardrails={"opens": {"max_ratio": ratio}})
        return journeys.promote(model, config, models=models)

    refused = promoted(1.5)  # it mails twice as many as this log did
    assert (refused.promoted, refused.verdict["verdict"]) == (False, "better")
    assert covers(refused.verdict["guardrails"]["opens"]["ratio"], 2)
    assert "breaks the guardrail on 'opens'" in repr(refused)
    assert promoted(2.5).promoted


@pytest.mark.parametrize(
    ("bounds", "word"),
    [
        ({"max_ratio": 1.4}, "kept"),
        ({"max_ratio": 1.2}, "inconclusive"),
        ({"max_ratio": 1.0}, "broken"),
        ({"min_ratio": 1.0}, "kept"),
        ({"min_ratio": 1.4}, "broken"),
        ({"min_ratio": 1.2, "max_ratio": 2}, "inconclusive"),
    ],
)
def test_a_guardrail_is_judged_by_the_whole_interval(bounds, word):
    guardrail, lift = Guardrail(**bounds), Interval(2, 1, 3)
    found = standing(guardrail, lift, 10, is_proof=True)
    assert (found["verdict"], found["ratio"]) == (word, {"estimate": 1.2, "low": 1.1, "high": 1.3})
    assert standing(guardrail, lift, 10, is_proof=False)["verdict"] == "inconclusive"


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["TRUE", "false", None], [1, 0, 0]),
        (["Yes", "", "N"], [1, 0, 0]),
        ([2, None, -1.5], [2, 0, -1.5]),
    ],
)
def test_a_metrics_column_is_read_as_people_write_it(jobs, cells, values):
    log = {"customer": [1, 2, 3], "action": "go", "reward": 1, "Sent Back": cells}
    decisions = jobs.read(log, data={"metrics": {"returns": "sent_back"}}, discount=0)[0]
    assert decisions.metrics[:, 0].tolist() == values


@pytest.mark.parametrize(
    ("metrics", "keys", "words"),
    [
        ({"returns": "why"}, {}, "line 3, column 'why': 'too small' is not a number. A metric is"),
        ({"returns": "gone"}, {}, "no column 'gone', which `data.metrics.returns` names"),
        ({"profit": "back"}, {}, "'profit' is taken"),
        ({"returns": {"back": 1}}, {}, "without `events`, give a column's name"),
        ({"returns": "back"}, {"numbers": ["back"]}, "not known before the decision"),
        ({"returns": "back"}, {"guardrails": {"return": {"max_ratio": 1}}}, "mean 'returns'"),
        ({"returns": "back"}, {"guardrails": {"returns": {}}}, "give `max_ratio`"),
        ({"r": "back"}, {"guardrails": {"r": {"min_ratio": 2, "max_ratio": 1}}}, "swap them"),
    ],
)
def test_mistakes_in_metrics_are_named(jobs, metrics, keys, words):
    log = {"action": "go", "reward": 1, "back": [0, 1], "why": [None, "too small"]}
    with pytest.raises(InputError, match=words):
        jobs.read(log, data={"metrics": metrics}, **keys)


def test_a_world_tries_its_metrics(jobs, monkeypatch):
    monkeypatch.setattr("journeys.worlds.email_timing.EmailTiming.steps", 2)
    data = {"world": "email_timing", "explore_customers": 300, "metrics": {"gone": "ended"}}
    config = jobs.config({"data": data, "learner": "table"})
    verdict = journeys.train(config, jobs.model).verdict
    log = journeys.simulate("email_timing", customers=5_000).to_frame()
    assert verdict.metric_baselines["gone"] == pytest.approx(log.ended.sum() / 5_000, abs=0.005)
    assert verdict.metrics["gone"].high - verdict.metrics["gone"].low < 0.01
    with pytest.raises(InputError, match="the world has no 'left'"):
        journeys.train({"data": data | {"metrics": {"gone": "left"}}}, jobs.model)
