"""The budget curve, and lifts under rules and by segment, against hand-worked values."""

import json

import numpy as np
import pandas as pd
import pytest

from journeys import InputError, Scorer, curve, evaluate
from tests.evaluation.logs import campaign, table_on
from tests.jobs import Jobs

pytestmark = pytest.mark.filterwarnings("ignore::journeys.JourneysWarning")
GAINS = np.array([4.0, 2.0, 1.0, -1.0])  # after the mail's cost, for each quarter of customers
STEPS, DISCOUNTS = 6, 0.9 ** np.arange(6)
DAILY = {"time_unit": "1d"}


def holds(interval, truth, width):
    return interval.low <= truth <= interval.high and interval.high - interval.low < width


def resting(customers, seed, steps=STEPS, probability=0.3):
    """Mail adds a customer's gain, but only if they got none the day before. Else it costs 3."""
    log = campaign(customers, seed, effect=0, probability=probability, steps=steps)
    mailed, kind = log.action == "mail", log.customer % 4
    rested = ~mailed.groupby(log.customer).shift(fill_value=False)
    gain = np.where(rested, GAINS[kind], -3) + 0.5
    return log.assign(kind=kind, rested=rested.astype(int), reward=log.reward + mailed * gain)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """Cross-fitted. It mails the first three kinds every other day."""
    jobs = Jobs(tmp_path_factory.mktemp("resting"))
    keys = {"numbers": ["kind", "rested"], "discount": 0.9, "keep_aside": None, "data": DAILY}
    table_on(jobs, resting(4000, 0), **keys)
    return jobs


def test_one_step_curve_serves_the_best_customers_first(jobs):
    model = table_on(jobs, resting(2000, 0, steps=1), numbers=["kind"])
    found = curve(model, resting(4000, 1, steps=1), against="none")
    assert [each.budget.estimate for each in found.points] == [0, 0.125, 0.25, 0.375]
    for point, truth in zip(found.points, [0, 1, 1.5, 1.75], strict=True):
        assert holds(point.lift, truth, width=0.5)
    assert found.logged_budget == pytest.approx(0.15, abs=0.01)
    assert curve(model, resting(400, 1, steps=1), "contacts").points[-1].budget.estimate == 0.75


@pytest.mark.parametrize("is_fresh", [True, False])
def test_a_journeys_curve_counts_what_the_policy_would_spend(trained, is_fresh):
    log = resting(4000, 1) if is_fresh else pd.read_csv(trained.folder / "log.csv")
    found = curve(trained.model, log, against="none")
    assert (len(found.points), found.cross_fitted) == (4, not is_fresh)
    for kinds, point in enumerate(found.points):
        assert point.budget.estimate == pytest.approx(kinds / 4 * 3 * 0.5, abs=0.035)
        assert holds(point.lift, GAINS[:kinds].sum() / 4 * DISCOUNTS[::2].sum(), width=1.5)
    # The control: counting the policy's choices on the log's own states gives half as much again.
    naive = 0.5 * STEPS * ((log.kind < 3) & (log.rested == 1)).mean()
    assert naive > 1.4 * found.points[-1].budget.estimate


def test_the_curve_finds_nothing_in_the_noise_that_a_model_learned(jobs):
    log = campaign(1200, 1, effect=0).assign(kind=lambda log: log.customer % 60)
    keys = {"numbers": [], "categories": ["kind"], "actions": {"none": {}, "mail": {}}}
    model = table_on(jobs, log, keep_aside=None, **keys)
    found = curve(model, log)
    assert found.of == "contacts"
    assert all(each.lift.low < 0 for each in found.points)
    # The control: choices that are made on the same rows look better than that.
    cells = log.groupby(["kind", "action"]).reward.mean().unstack()
    assert (cells.max(axis=1) - cells.mean(axis=1)).mean() > found.points[-1].lift.high


def test_on_its_training_log_the_budget_is_the_models_own(jobs):
    log = campaign(600, 1, effect=0).assign(kind=lambda log: log.customer % 20)
    redemptions = {"redemptions": {"cost": 10, "rate": 0.2}}
    actions = {"none": {}, "mail": {"cost": 0.01}}
    keys = {"numbers": [], "categories": ["kind"], "actions": actions, "policy": redemptions}
    model = table_on(jobs, log, keep_aside=None, **keys)
    mailed = (Scorer.load(model).score(log).action == "mail").mean()
    assert 0 < mailed < 1
    assert curve(model, log).points[-1].budget.estimate == pytest.approx(2.01 * mailed)


def test_the_curve_is_withheld_or_marked_where_the_verdict_is(jobs, command, tmp_path):
    model = table_on(jobs, campaign(2000, 0))
    log = campaign(3000, 1)
    log.loc[log.young == 1, ["action", "propensity"]] = "none", 1.0
    nothing, everything = curve(model, log).points
    assert nothing.lift
    assert (everything.lift, everything.withheld) == (None, "unsupported")

    model = table_on(jobs, campaign(2000, 0).drop(columns="propensity"))
    campaign(3000, 1).to_csv(tmp_path / "fresh.csv", index=False)
    said = json.loads(command("curve", model, tmp_path / "fresh.csv", "--json").out)
    assert {each["verdict"] for each in said["points"]} == {"inconclusive"}
    assert "prove nothing" in command("curve", model, tmp_path / "fresh.csv").out


def test_a_cap_follows_the_policys_own_sends(jobs):
    model = table_on(jobs, campaign(1000, 0, steps=9), discount=0.9, data=DAILY)
    log, rules = campaign(2500, 1, steps=9), {"policy": {"caps": {"at_most": 1, "per": "3d"}}}
    truth = 0.5 * 1.5 * (1 + 0.9**3 + 0.9**6)
    verdict = evaluate(model, log, against="none", config=rules)
    assert holds(verdict.lift, truth, width=1.2)
    assert verdict.estimators["marginal_doubly_robust"]["estimate"] == pytest.approx(truth, abs=0.2)
    assert holds(evaluate(model, log, "none", horizon=2, config=rules).lift, 0.75, width=0.4)
    assert not holds(evaluate(model, log, against="none").lift, truth, width=9)


def test_a_cap_ties_together_the_decisions_of_a_one_step_model(jobs):
    rules = {"cooldowns": {"wait": "2d"}}
    model = table_on(jobs, campaign(1000, 0, steps=4), data=DAILY, policy=rules)
    verdict = evaluate(model, campaign(2000, 2, steps=4), against="none", rules=True)
    assert verdict.horizon == 4
    assert holds(verdict.lift, 2 * 0.5 * 1.5, width=0.9)


@pytest.mark.parametrize(
    ("budget", "by_day"),
    [
        # The best kind rests every other day, when the next best takes its place.
        ({"sends": 1000, "per": "1d"}, [4, 2] * 3),
        ({"spend": 250, "per": "1d"}, [2] * 6),
        # The first of a window's days takes it all.
        ({"sends": 2000, "per": "3d"}, [6, 0, 0] * 2),
    ],
)
def test_a_budget_goes_to_the_customers_that_the_policy_would_meet(trained, budget, by_day):
    log, rules = trained.folder / "log.csv", {"policy": {"budgets": budget}}
    verdict = evaluate(trained.model, log, against="none", config=rules)
    assert holds(verdict.lift, DISCOUNTS @ by_day / 4, width=1.4)
    assert not holds(verdict.lift, 1.75 * DISCOUNTS[::2].sum(), width=9)


def test_a_rule_on_a_part_leaves_the_next_best_value(jobs):
    log, rng = campaign(2000, 0, effect=0, steps=4), np.random.default_rng(1)
    channel = np.where(log.action == "mail", rng.choice(["email", "sms"], len(log)), "")
    reward = log.reward + (channel == "email") + 3 * (channel == "sms")
    log = log.assign(channel=channel, reward=reward, propensity=np.where(channel == "", 0.5, 0.25))
    actions = {"none": {}, "mail": {"parts": {"channel": ["email", "sms"]}}}
    model = table_on(jobs, log, actions=actions, discount=0.9, keep_aside=None, data=DAILY)
    for rules, by_day in [
        ({"caps": {"channel": "sms", "at_most": 1, "per": "2d"}}, [3, 1, 3, 1]),
        ({"budgets": {"channel": "sms", "sends": 500, "per": "1d"}}, [1.5] * 4),
    ]:
        lift = evaluate(model, log, against="none", config={"policy": rules}).lift
        assert holds(lift, DISCOUNTS[:4] @ by_day, width=1.5)


def test_segments_are_fixed_at_the_start(trained, command):
    log = trained.folder / "log.csv"
    said = command("evaluate", trained.model, log, "--against", "none", "--by", "kind", "--json")
    segments = json.loads(said.out)["segments"]
    assert [(each["segment"], each["share"]) for each in segments] == [(n, 0.25) for n in "0123"]
    for each, truth in zip(segments, GAINS.clip(0) * DISCOUNTS[::2].sum(), strict=True):
        assert each["lift"]["low"] <= truth <= each["lift"]["high"] < truth + 1
    assert [each["segment"] for each in evaluate(trained.model, log, by="rested").segments] == ["1"]


@pytest.mark.parametrize(
    ("function", "keys", "said"),
    [
        (evaluate, {"by": "knid"}, "Did you mean 'kind'"),
        (evaluate, {"rules": True}, "no caps, cooldowns or budgets"),
        (curve, {"of": "money"}, "spend or contacts"),
        (curve, {"action": "none"}, "no budget can limit 'none'"),
        (curve, {"against": "nome"}, "Did you mean 'none'"),
    ],
)
def test_bad_questions_are_refused(trained, function, keys, said):
    with pytest.raises(InputError, match=said):
        function(trained.model, trained.folder / "log.csv", **keys)
