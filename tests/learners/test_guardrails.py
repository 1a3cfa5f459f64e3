"""A guarded policy keeps its bounds, and earns nearly all that they leave."""

import numpy as np
import pandas as pd
import pytest

import journeys
from journeys.errors import InputError
from journeys.pipeline.guarding.multipliers import MARGIN, Excess, search
from journeys.pipeline.train import train
from tests.learners.test_runs import stop_at, weights
from tests.messages import KEYS, message, messages

pytestmark = pytest.mark.filterwarnings("ignore::journeys.JourneysWarning")
KEEN = np.arange(10)
GAIN, RISK = 1 + KEEN / 3, 0.3  # of a mail: its profit by keenness, and its chance of a complaint
DATA = {"metrics": {"complaints": "complained", "orders": "ordered"}}


def mailings(customers, steps=1, seed=0):
    """Half are mailed. A mail brings an order from the least keen, who earn it the least."""
    rng, rows = np.random.default_rng(seed), customers * steps
    keen, mailed = rng.integers(10, size=customers).repeat(steps), rng.random(rows) < 0.5
    return pd.DataFrame(
        {
            "customer": np.arange(customers).repeat(steps),
            "time": np.tile(np.arange(steps), customers),
            "keen": keen,
            "action": np.where(mailed, "mail", "none"),
            "propensity": 0.5,
            "reward": 2 + mailed * GAIN[keen] + rng.normal(0, 0.3, rows),
            "complained": mailed & (rng.random(rows) < RISK),
            "ordered": mailed & (keen == 0),
            "ended": False,
        }
    )


def trained(jobs, log, guardrails, **keys):
    keys = {"numbers": ["keen"], "actions": {"none": {}, "mail": {}}, "discount": 0} | keys
    scorer = jobs.train(log, data=DATA, guardrails=guardrails, **keys)
    return scorer.score(pd.DataFrame({"keen": KEEN}))


def test_the_dqn_keeps_a_bound_over_the_journey_that_it_would_otherwise_break(jobs):
    # The best within 1.1 times the log's complaints is to mail the five keenest, and half of the
    # next. With no guardrail everyone is mailed, which doubles them.
    log, keys = mailings(4_000, steps=3), {"discount": 0.5, "dqn": {"steps": 300}}
    assert (trained(jobs, log, {}, **keys).action == "mail").all()
    scores = trained(jobs, log, {"complaints": {"max_ratio": 1.1}}, **keys)
    mailed = (scores.action == "mail").to_numpy()
    best = GAIN[5:].sum() + GAIN[4] / 2 - GAIN.sum() / 2
    assert mailed.sum() / 5 <= 1.1
    assert GAIN[mailed].sum() - GAIN.sum() / 2 >= 0.75 * best  # all that whole groups can get
    # The values are profit, with later decisions as the guarded policy makes them.
    assert scores.q_none.to_numpy() == pytest.approx(4 + GAIN * mailed, abs=0.5)
    assert (scores.q_mail - scores.q_none).to_numpy() == pytest.approx(GAIN, abs=0.2)
    assert scores.cautious.tolist() == (~mailed).tolist()
    guard = jobs.summary.model.guard
    assert 0.8 * GAIN[4] < guard.prices["complaints"] * RISK < 1.2 * GAIN[5]
    assert guard.given_up["estimate"] == pytest.approx(1.75 * GAIN[:5].sum() / 10, rel=0.1)


@pytest.mark.parametrize("learner", ["table", "contextual"])
def test_other_learners_keep_several_bounds_and_so_do_their_fold_models(jobs, learner):
    bounds = {"complaints": {"max_ratio": 1.17}, "orders": {"min_ratio": 1}}
    keys = {"learner": learner, "keep_aside": None, "contextual": {"model": "linear"}}
    if learner == "contextual":
        keys |= {"numbers": [], "categories": ["keen"]}
    scores = trained(jobs, mailings(10_000), bounds, **keys)
    assert np.flatnonzero(scores.action == "mail").tolist() == [0, 6, 7, 8, 9]
    assert (scores.q_mail - scores.q_none).to_numpy() == pytest.approx(GAIN, abs=0.1)
    verdict = jobs.summary.model.verdict
    complaints, orders = verdict["guardrails"].values()
    assert complaints["ratio"]["estimate"] < 1.17
    assert complaints["price_per_unit"] > 0 > orders["price_per_unit"]
    assert verdict["price"]["low"] < GAIN[1:6].sum() / 10 < verdict["price"]["high"]
    assert "Without the guardrails, profit would change by about +" in verdict["in_words"]
    later = journeys.evaluate(jobs.model, mailings(2_000, seed=1).assign(time=1))
    assert later.price == verdict["price"]


@pytest.mark.parametrize("learner", ["table", "dqn"])
def test_a_guardrail_changes_the_part_that_breaks_it(jobs, learner):
    """Texts suit the young, and bring the complaints. A sixth of the log's rows are texts."""
    log = messages(6_000, 0).assign(complained=lambda log: log.channel == "sms")
    keys = KEYS | {"learner": learner, "actions": message(), "dqn": {"steps": 150}}
    data = {"metrics": {"complaints": "complained"}}
    scorer = jobs.train(log, data=data, guardrails={"complaints": {"max_ratio": 1}}, **keys)
    scores = scorer.score(pd.DataFrame({"young": [0, 1]}))
    assert (
        scores[["channel", "offer", "subject"]].isin(["email", "push", "0.1", "c"]).all(axis=None)
    )
    assert (scores.q_message - scores.q_none).to_numpy() == pytest.approx(2, abs=0.4)


def test_the_table_does_not_chase_the_noise_in_a_rare_metric(jobs):
    """Every mail is as risky, so those go that earn most. A cell has about three complaints."""
    log = mailings(20_000).assign(town=np.arange(20_000) % 10)
    log["complained"] &= np.random.default_rng(1).random(len(log)) < 0.1
    keys = {"numbers": ["keen", "town"], "learner": "table", "discount": 0}
    keys |= {"actions": {"none": {}, "mail": {}}, "guardrails": {"complaints": {"max_ratio": 1}}}
    everyone = pd.DataFrame({"keen": KEEN.repeat(10), "town": np.tile(KEEN, 10)})
    mailed = jobs.train(log, data=DATA, **keys).score(everyone).action == "mail"
    assert 0.3 <= mailed.mean() <= 0.5  # the margin leaves out some of the best half
    assert everyone.keen[mailed].min() >= 4


def test_a_guarded_run_resumes_to_the_unbroken_result(jobs):
    keys = {"numbers": ["keen"], "actions": {"none": {}, "mail": {}}, "dqn": {"steps": 375}}
    config = jobs.write(mailings(600), DATA, guardrails={"complaints": {"max_ratio": 1}}, **keys)
    train(config, jobs.folder / "unbroken")
    with pytest.raises(RuntimeError, match="power cut"):
        train(config, jobs.model, progress=stop_at(12))
    resumed = train(config, jobs.model)
    assert resumed.resumed_at == 250
    assert resumed.model.guard.prices["complaints"] > 0
    assert weights(jobs.model) == weights(jobs.folder / "unbroken")


def test_a_broken_guardrail_is_not_said_to_have_needed_no_change(jobs):
    log, keys = mailings(2_000), {"learner": "table", "numbers": ["keen"], "discount": 0}
    keys |= {"actions": {"none": {}, "mail": {}}}
    trained(jobs, log, {"complaints": {"max_ratio": 3}}, **keys)
    later, page = mailings(2_000, seed=1).assign(time=1), jobs.folder / "page.html"
    for ratio, words in ((3, "300% of today&#39;s, is kept"), (0.995, "99.5% of today")):
        config = jobs.write(later, DATA, guardrails={"complaints": {"max_ratio": ratio}}, **keys)
        text = journeys.report(jobs.model, config, page).path.read_text("utf-8")
        assert words in text
        assert ("needed no change" in text) == (ratio == 3)


def test_a_guardrail_that_holds_anyway_costs_nothing(jobs):
    log, keys = mailings(2_000), {"learner": "table"}
    assert trained(jobs, log, {"complaints": {"max_ratio": 3}}, **keys).equals(
        trained(jobs, log, {}, **keys)
    )


@pytest.mark.parametrize(
    ("guardrails", "keys", "words"),
    [
        (
            {"orders": {"min_ratio": 4}},
            {},
            r"at least 4 times the usual. The nearest gets about [12]\.",
        ),
        ({"orders": {"min_ratio": 4}}, {"learner": "dqn", "dqn": {"steps": 150}}, "no policy"),
        ({"orders": {"min_ratio": 1}, "complaints": {"max_ratio": 0}}, {}, "together with"),
        ({"orders": {"min_ratio": 1}}, {"learner": "double_dqn"}, "cannot keep `guardrails`"),
    ],
)
def test_a_guardrail_that_cannot_be_kept_is_refused(jobs, guardrails, keys, words):
    with pytest.raises(InputError, match=words):
        trained(jobs, mailings(3_000), guardrails, **{"learner": "table"} | keys)
    assert not jobs.model.exists()


def test_a_metric_that_never_happens_cannot_be_guarded(jobs):
    with pytest.raises(InputError, match="the metric is 0 in all of"):
        trained(jobs, mailings(100).assign(ordered=None), {"orders": {"max_ratio": 1}})


def test_the_search_leaves_its_margin_and_no_more():
    def measure(price):
        return Excess(np.array([10, -5]) - price, np.ones(2))

    found = search(measure, np.zeros(2), np.ones(2), optimism=2.0)
    assert found.multipliers == pytest.approx([12 + MARGIN + 0.08, 0], abs=0.08)
    assert not found.unsure.any()


def test_no_profit_is_spent_on_a_metric_that_no_price_moves():
    found = search(lambda price: Excess(-1e-6 * price, np.ones(1)), np.zeros(1), np.ones(1))
    assert (found.multipliers, found.unsure, found.nearest) == (0, True, None)


def test_a_bound_with_no_room_for_a_margin_is_not_traded_for_a_vaguer_estimate():
    def measure(price):
        """From a price of 1 the bound just holds, and the policy is measured twice as well."""
        return Excess(np.where(price < 1, 3.0, -1.0), np.where(price < 1, 2.0, 1.0))

    found = search(measure, np.zeros(1), np.ones(1), optimism=6.0, errors_vary=True)
    assert found.multipliers >= 1
    assert found.unsure.all()
