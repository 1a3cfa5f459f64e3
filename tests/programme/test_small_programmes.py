"""What a programme does while it has few decisions, under the default exploration."""

import numpy as np
import pandas as pd
import pytest

from journeys import Scorer
from journeys.evaluation.policies import taking
from journeys.evaluation.sample import Sample
from journeys.learners.table.clustering import fit_states
from journeys.programme import no_effect, update
from journeys.programme.champion import NextChampion
from journeys.programme.evidence import earned_share, lead_over
from journeys.programme.no_effect import chance_of_no_effect, log_bayes_factor
from tests.evaluation.logs import MAIL, campaign
from tests.programme.conftest import liked

CHEAP = {"none": {}, "mail": {"cost": 0.001}, "push": {"cost": 0.001}, "call": {"cost": 0.001}}


@pytest.mark.parametrize(("lead", "share"), [(0, 0.5), (1, 0.8413), (-1, 0.1587), (2, 1), (-2, 0)])
def test_a_challengers_share_follows_the_evidence(lead, share):
    assert earned_share(lead) == pytest.approx(share, abs=1e-4)


def test_a_lead_by_hand(jobs):
    """Two customers, of whose second decisions nothing is known. It would mail both at first."""
    log = campaign(2, 0, steps=2).assign(action=["mail", "none", "none", "none"])
    log = log.assign(reward=[4.5, 99, 1, 99])
    sample = Sample.of(*jobs.read(log, actions=MAIL, discount=0.5))
    ours, theirs = (taking("", np.array(each), sample) for each in ([1, 0, 1, 0], [0] * 4))
    q = np.array([[1.0, 3], [6, 77], [2, 3], [2, 77]])
    # The errors are 4 + 3 - 3 and 1 + 1 - 2: 2 above their mean and 2 below. The gains are
    # 2 + 2 x 2 and 1 + 2 x 2, whose mean is 5.5, with a standard error of 0.5.
    assert lead_over(theirs, ours, q, sample) == pytest.approx(11)


def test_a_bayes_factor_by_hand(monkeypatch):
    # The estimate is 6 / 3 with variance 1 / 3, and its prior variance is 1.
    monkeypatch.setattr(no_effect, "_SIZES", np.array([0.1]))
    found = log_bayes_factor(np.array([6.0, 0]), np.array([3.0, 0]), 10)
    assert found == pytest.approx(np.log(0.5) + 6 - 1.5)


def chance_in(jobs, log, discount=0):
    decisions, config, encoder = jobs.read(log, numbers=["young"], actions=MAIL, discount=discount)
    states = fit_states(decisions, config, encoder, np.random.default_rng(0))
    return chance_of_no_effect(decisions, encoder, states, config)


def test_any_kind_of_effect_counts_and_who_or_when_does_not(jobs):
    log = campaign(1000, 0, effect=0, steps=4)
    mailed = log.action == "mail"
    before = mailed.shift(fill_value=False) & (log.time > 0)
    assert chance_in(jobs, log, 0.9) > 0.8
    assert chance_in(jobs, log.assign(reward=log.reward + 0.3 * mailed)) < 0.01
    assert chance_in(jobs, campaign(1000, 0, effect=0.3, steps=4)) < 0.01  # none on average
    assert chance_in(jobs, log.assign(reward=log.reward + 0.3 * before), 0.9) < 0.01
    assert chance_in(jobs, log.assign(ended=mailed & (log.time == 3)), 0.9) < 0.01
    log = log.assign(young=log.customer % 3)  # no straight line finds the middle one
    favoured = (log.young == 1) | (log.time == 2)
    action = np.where(favoured & (log.index % 5 > 0), "mail", log.action)
    reward = log.reward + 3 * (log.young == 1) + 3 * (log.time == 2)
    assert chance_in(jobs, log.assign(action=action, reward=reward)) > 0.8


@pytest.mark.parametrize(("effect", "least", "most"), [(0, 0, 0.2), (0.3, 0.9, 1)])
@pytest.mark.usefixtures("without_reports")
def test_sends_die_down_where_nothing_works_however_cheap(programme, effect, least, most):
    rng = np.random.default_rng(0)
    programme.start(600, actions=CHEAP, policy={"holdout": 0})
    for week in range(6):
        plan = programme.plan(week)
        programme.pay(plan, rng.normal(2 + effect * (plan.action == "push"), 1))
        if not week:
            programme.learn(1)
            assert Scorer.load("model").model.no_effect <= 0.15
    programme.learn(6)
    assert least <= (programme.plan(6).action != "none").mean() <= most


@pytest.mark.usefixtures("without_reports")
def test_it_explores_more_until_it_has_seen_where_actions_lead(programme):
    programme.start(discount=0.5, policy={"holdout": 0})
    best = [programme.week(week, liked).propensity.max() for week in range(3)]
    assert best[0] < best[1] < 0.8 < 0.96 < best[2]


def test_a_dqn_with_nothing_to_add_shares_the_customers_with_the_table(programme):
    rng = np.random.default_rng(0)
    people = pd.DataFrame({"id": range(2600), "kind": "a"})
    programme.start(people, learner="dqn", dqn={"steps": 50})
    programme.week(0, lambda plan: liked(plan) + rng.normal(size=len(plan)))
    serving = "the DQN, which passed the gate; and the table for 16% of customers"
    assert programme.status(1)["serving"] == serving
    assert Scorer.load("model").model.runner_up.model.learner == "table"
    programme.pay(plan := programme.plan(1), liked(plan))
    plan = plan.query("pathway == 'model'")
    assert (plan.action == "mail").mean() > 0.8

    # After a long pause, the only recent decision is one that the challenger would learn from.
    programme.customers = plan[["id", "kind"]].head(1)
    programme.week(30, liked)
    assert programme.status(31)["serving"] == "the model as it was"


@pytest.mark.usefixtures("without_reports")
def test_a_model_that_stays_still_holds_its_states(programme, monkeypatch):
    programme.start(30)
    programme.week(0, liked)
    held = programme.status(1)["held_states"]
    monkeypatch.setattr(update, "next_champion", lambda model, _: NextChampion(model, None, "it"))
    programme.week(1, liked)
    assert (len(held), programme.status(2)["held_states"]) == (2, held)


@pytest.mark.usefixtures("without_reports")
def test_a_state_is_not_thin_for_an_action_that_it_never_allows(programme):
    rng = np.random.default_rng(0)
    actions = {"none": {}, "mail": {}, "call": {"eligible": {"kind": ["b"]}}}
    programme.start(actions=actions, policy={"holdout": 0})
    programme.week(0, lambda p: rng.normal(p.action.map({"none": 0, "mail": 2, "call": 6})))
    assert programme.status(1)["held_states"] == []
