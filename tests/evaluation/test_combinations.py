from itertools import product

import numpy as np
import pandas as pd
import pytest

import journeys
from journeys.advice.check import forecast_margin
from journeys.evaluation import policies
from journeys.evaluation.fallbacks import judge
from journeys.evaluation.logs import as_drawn
from journeys.evaluation.sample import Sample
from journeys.learners.propensity import checked
from tests.messages import KEYS, PARTS, message, messages, profit, served, with_rewards

CROSS_FITTED = KEYS | {"keep_aside": None}


def always(sample, **values):
    columns = [sample.catalogue.keys.index(("message", *pair)) for pair in values.items()]
    return policies.taking(
        "", np.ones(len(sample), int), sample, np.tile(columns, (len(sample), 1))
    )


def every_combination(jobs, actions, probability=None):
    log = pd.DataFrame(product(*PARTS.values()), columns=list(PARTS))
    log = log.assign(customer=100 + log.index, time=0, young=1, action="message", reward=0)
    log["propensity"] = 1 / 60 if probability is None else probability
    if actions["message"].get("forbidden"):
        log = log[(log.channel != "sms") | (log.offer != "0.3")]
    decisions, config, encoder = jobs.read(log, actions=actions, **KEYS)
    return log, Sample.of(decisions, config, encoder)


def test_a_row_counts_for_each_part_that_it_shares(jobs):
    log, sample = every_combination(jobs, message())
    ratio = always(sample, channel="sms", offer="0.1", subject="c").ratio
    by_row = pd.Series(ratio, pd.MultiIndex.from_frame(log[list(PARTS)]))
    assert by_row["sms", "0.1", "c"] == pytest.approx(3 + 4 + 5 - 2)
    assert by_row["sms", "0.2", "c"] == pytest.approx(3 + 5 - 2)
    assert by_row["email", "0.2", "a"] == pytest.approx(-2)


@pytest.mark.parametrize("forbidden", [[], [{"channel": "sms", "offer": "0.3"}]])
def test_the_weights_are_unbiased_however_the_log_drew_its_combinations(jobs, forbidden):
    probability = np.random.default_rng(0).dirichlet(np.ones(60))
    log, sample = every_combination(jobs, message(forbidden=forbidden), probability)
    policy = always(sample, channel="sms", offer="0.1", subject="c")
    weight = log.propensity.to_numpy() * policy.ratio
    pairs = log.propensity.to_numpy() * policy.pairs / policy.propensity
    assert weight @ profit(log) == pytest.approx(1.5 + 1 + 1)
    assert pairs @ profit(log) == pytest.approx(0, abs=1e-9)
    # The control: they miss an interaction, and the pairs make up for it exactly.
    assert weight @ profit(log, synergy=4) < 3.5 + 3
    assert (weight + pairs) @ profit(log, synergy=4) == pytest.approx(3.5 + 4)


def usual(log):
    channel = np.where(log.young, "email", "sms")
    return {"action": "message", "channel": channel, "offer": "0.3", "subject": "a"}


@pytest.mark.parametrize("logged", [True, False])
def test_the_verdict_covers_the_truth_where_the_log_mostly_followed_a_rule(jobs, logged):
    log = messages(12_000, 1, usual, explores=0.5)
    given = log if logged else log.drop(columns="propensity")
    scorer = jobs.train(given, actions=message(), data={"randomised": True}, **CROSS_FITTED)
    verdict, true = scorer.model.verdict, served(scorer) - profit(log).mean()
    assert served(scorer) == pytest.approx(2.75)
    assert verdict["lift"]["low"] < true < verdict["lift"]["high"] < true + 1
    assert verdict["verdict"] == "better"
    assert verdict["propensities"] == ("logged" if logged else "estimated")
    assert "effects to add up" in verdict["in_words"]
    again = journeys.evaluate(jobs.model, jobs.folder / "log.csv")
    assert again.lift.estimate == pytest.approx(verdict["lift"]["estimate"], abs=0.02)


def test_parts_that_clash_widen_the_interval(jobs):
    """Each is good alone. The model cannot learn the clash, and the verdict must not miss it."""
    log = messages(20_000, 2, synergy=-3)
    scorer = jobs.train(log, actions=message(), **CROSS_FITTED)
    verdict, true = scorer.model.verdict, served(scorer, -3) - profit(log, -3).mean()
    assert verdict["lift"]["low"] < true < verdict["lift"]["estimate"] - 1
    assert "do not simply add up" in verdict["in_words"]


def test_a_part_that_a_segment_never_got_is_unsupported(jobs):
    jobs.train(messages(3000, 3), actions=message(), **KEYS)
    later = messages(3000, 4).drop(columns="propensity")
    later.loc[(later.young == 1) & (later.channel == "sms"), "channel"] = "email"
    path = jobs.write(later, actions=message(), data={"randomised": True}, **KEYS)
    verdict = journeys.evaluate(jobs.model, path)
    assert (verdict.verdict, verdict.lift) == ("not_identifiable", None)
    assert "message: channel sms" in verdict.policy.unsupported_actions


def test_a_model_is_judged_against_one_that_lacks_its_newest_subject_line(jobs):
    log = messages(6000, 5)
    older = jobs.train(
        log[log.subject != "c"].drop(columns="propensity"),
        actions=message(PARTS | {"subject": list("edba")}),
        **KEYS,
    )
    jobs.model.rename(jobs.folder / "older")
    newer = jobs.train(log, actions=message(), **KEYS)
    lift = journeys.evaluate(jobs.model, messages(8000, 6), against=jobs.folder / "older").lift
    assert 0 < lift.low < served(newer) - served(older) < lift.high


def effects_of(jobs, log):
    path = jobs.write(log, actions=message(), data={"randomised": True}, **KEYS)
    return journeys.effects(path).to_frame().set_index(["part", "value"]).sort_index()


def test_effects_hold_the_customer_and_the_other_parts_alike(jobs):
    log = messages(12_000, 7, usual, explores=0.5)
    found = effects_of(jobs, log)
    true = {("channel", "sms"): 0.1, ("offer", "0.1"): 1, ("offer", "0.3"): 0, ("subject", "c"): 1}
    for key, value in true.items():
        [row] = found.loc[[key]].itertuples()
        assert abs(row.estimate - value) < 0.8 * (row.high - row.low) < 0.5
    plain = log.groupby("channel").reward.mean()  # the control: texts went to those who pay less
    assert plain["sms"] - plain["email"] < -2


def test_parts_that_always_went_together_get_no_effect(jobs):
    log = messages(6000, 8).drop(columns="propensity")
    log["subject"] = log.offer.map({"0": "a", "0.1": "b", "0.2": "c", "0.3": "d"})
    found = effects_of(jobs, with_rewards(log, np.random.default_rng(0)))
    assert found.loc[["offer", "subject"]].estimate.isna().all()
    assert found.loc["channel"].estimate.notna().all()


def test_a_log_that_kept_to_a_few_combinations_is_weighted_exactly(jobs):
    log = messages(4000, 9).drop(columns="propensity")
    log["offer"] = log.channel.map({"email": "0", "sms": "0.1", "push": "0.2"})
    log["subject"] = log.channel.map({"email": "a", "sms": "c", "push": "e"})
    decisions, config, encoder = jobs.read(log, actions=message(), **KEYS)
    sample = Sample.of(decisions, config, encoder)
    policy = always(sample, channel="sms", offer="0.1", subject="c")
    assert policy.pairs is None
    assert ((policy.ratio > 0) == (log.channel == "sms")).all()
    assert policy.ratio.mean() == pytest.approx(1, abs=0.03)


def test_an_effect_covers_only_those_for_whom_the_log_tried_the_value(jobs):
    log = messages(4000, 10).drop(columns="propensity")
    log.loc[(log.young == 1) & (log.channel == "sms"), "channel"] = "email"
    log["subject"] = log.subject.replace("e", "a")
    shares = effects_of(jobs, log).share.dropna()
    assert shares["channel", "sms"].item() == pytest.approx(0.5, abs=0.04)
    assert (shares["subject", "e"].item(), shares["subject", "b"].item()) == (0, 1)


def test_check_foretells_the_margin_of_a_model_that_chooses_parts(jobs):
    log = messages(6000, 11).query("action == 'message'").assign(propensity=1 / 60)
    lift = jobs.train(log, actions=message(), **CROSS_FITTED).model.verdict["lift"]
    foretold = forecast_margin(Sample.of(*jobs.read(log, actions=message(), **CROSS_FITTED)))[0]
    assert foretold == pytest.approx((lift["high"] - lift["low"]) / 2, rel=0.5)


FEW = {"channel": PARTS["channel"], "offer": ["0", "0.1"], "subject": ["c"]}


@pytest.mark.parametrize(
    ("sent", "redrawn", "stated"),
    [(1, False, 1 / 6), (0.5, False, 1 / 12), (0.5, True, 1 / 12), (0.5, True, 0.5)],
)
def test_customers_who_were_split_once_are_weighted_once(jobs, sent, redrawn, stated):
    """They keep their action for three weeks, and their parts too unless those are redrawn."""
    rng, customers = np.random.default_rng(0), 1500
    log = pd.DataFrame(product(range(customers), range(3)), columns=["customer", "time"])
    log["action"] = np.where(rng.random(customers) < sent, "message", "none").repeat(3)
    for part, values in FEW.items():
        drawn = rng.choice(list(values), (customers, 3))
        log[part] = drawn.ravel() if redrawn else drawn[:, 0].repeat(3)
    log.loc[log.action == "none", list(FEW)] = None
    log = log.assign(young=1, propensity=np.where(log.action == "none", 0.5, stated))
    keys = KEYS | {"discount": 0.9, "actions": message(FEW)}
    decisions, config, encoder = jobs.read(with_rewards(log, rng), **keys)
    decisions, behaviour, _ = checked(decisions, config, encoder, "the log")
    sample = as_drawn(Sample(config, encoder, decisions, behaviour), [])
    policy = always(sample, channel="sms", offer="0.1", subject="c")
    later = policy.ratio[~sample.paths.first & (policy.ratio > 0)]
    assert later == pytest.approx(6 if redrawn else 1, rel=0.1)
    verdict = judge(policy, policies.the_logs(sample), sample, None)
    true = (3.5 - profit(log).mean()) * (1 + 0.9 + 0.81)
    assert true - 1.5 < verdict.lift.low < true < verdict.lift.high < true + 1.5


def test_training_says_which_values_were_sent_against_their_rules(jobs):
    parts = PARTS | {"channel": PARTS["channel"] | {"sms": {"eligible": {"young": [1]}}}}
    log = messages(600, 12)
    jobs.train(log, actions=message(parts), **KEYS)
    count = len(log.query("channel == 'sms' and young == 0"))
    assert f"{count} logged decisions broke today's `eligible` rules ('sms')" in str(jobs.summary)


def test_an_effect_does_not_cover_those_for_whom_rules_leave_the_value_no_combination(jobs):
    log = messages(3000, 13).drop(columns="propensity")
    log = log.query("(channel != 'sms' or young == 1) and (offer != '0.3' or channel == 'sms')")
    parts = PARTS | {"channel": PARTS["channel"] | {"sms": {"eligible": {"young": [1]}}}}
    actions = message(parts, forbidden=[{"channel": ["email", "push"], "offer": "0.3"}])
    found = journeys.effects(jobs.write(log, actions=actions, **KEYS)).parts
    [share] = [each.share for each in found if each.value == "0.3"]
    assert share == pytest.approx(log.young.mean(), abs=0.02)
