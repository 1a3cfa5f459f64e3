"""Under `adaptive`, each part's value is drawn by its own uncertainty."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import chisquare

from journeys.config import Action
from journeys.decisions.parts import Catalogue
from journeys.maths.thompson import gumbel_thompson
from journeys.model.estimate import Estimate
from journeys.model.folder import load_model, save_model
from journeys.model.trained import RunnerUp
from journeys.serving.decider import Request
from journeys.serving.option_posterior import option_spreads, with_untried_options
from tests.live import MONDAY, people
from tests.serving.test_live_parts import PARTS, with_parts

pytestmark = pytest.mark.filterwarnings("ignore::journeys.JourneysWarning")
ADDS = [0, 0.5, 0, 0.3, 0.6, 0, 0.2]  # e-mail and SMS; the offers; the hours
CATALOGUE = Catalogue({"none": Action(), "message": Action.model_validate({"parts": PARTS})})
USUAL = {"usual_action": "message", "usual_parts": {"channel": "sms", "offer": 0, "hour": "08:00"}}


def learned(live, adds=ADDS, error=1.0, model=None, **message):
    """Surely a message, with options that each have that standard error."""
    old = load_model(with_parts(live, values={"keen": [0, 99, 0, *adds]}, **message).model)
    options = old.table.options._replace(penalty=np.full((1, len(adds)), error))
    new = replace(old, table=replace(old.table, options=options), no_effect=0.0, **(model or {}))
    save_model(new, live.model)
    return new


def combinations(plan):
    """Each one's count and stated propensity, which must be the same for all who got it."""
    names = (plan.channel + " " + plan.offer + " " + plan.hour).fillna(plan.action)
    found = plan.propensity.groupby(names).agg(["size", "min", "max"])
    assert found["min"].to_numpy() == pytest.approx(found["max"].to_numpy(), rel=1e-6)
    return found["size"], found["min"]


def assert_true_propensities(plan):
    counts, stated = combinations(plan)
    assert stated.sum() == pytest.approx(1)
    assert chisquare(counts, stated / stated.sum() * len(plan))[1] > 1e-3
    return stated


def test_a_spread_is_the_options_own_part_of_its_penalty():
    # The table's: the action's 0.1, and then each option's own 2.
    table = np.array([[0, 0.1, *[2.1] * 7]])
    assert option_spreads(table, CATALOGUE)[0, 2:] == pytest.approx(2)
    # The DQN's: the offer has 2 of the 5 free parameters, and so 10 of the shared 25.
    dqn = np.array([[0, 5, 5, 5, 5, 5, 8, 5, 5]])
    assert option_spreads(dqn, CATALOGUE)[0, 2:] ** 2 == pytest.approx([5, 5, 10, 10, 49, 5, 5])


def test_an_untried_option_is_like_its_parts_others_but_for_its_cost():
    q = np.array([[0, 3, 3, np.nan, 2, np.nan, 5, np.nan, np.nan], [0, *[np.nan] * 8]])
    q, penalty = with_untried_options(Estimate(q, np.ones(q.shape)), CATALOGUE)
    assert q[0] == pytest.approx([0, 3, 3, 2.9, 2, 3.5, 5, 3, 3])
    assert penalty[0] == pytest.approx([1, 1, 1, 1.1, 1, 4, 1, 1, 1])
    assert np.isnan(q[1, 1:]).all()  # its action has no value either


def test_parts_are_drawn_independently_with_true_propensities(live):
    learned(live)
    live.policy(explore={"method": "adaptive", "epsilon": 0.6})
    stated = assert_true_propensities(live.plan(people(2000)))
    channel, offer, hour = (
        gumbel_thompson(np.array([each]), np.ones((1, len(each))))[0][0]
        for each in (ADDS[:2], ADDS[2:5], ADDS[5:])
    )
    expected = 0.1 / 12 + 0.7 * np.einsum("i,j,k->ijk", channel, offer, hour).ravel()
    assert stated.drop(["none", "call"]).to_numpy() == pytest.approx(expected)


def test_they_stay_true_under_rules_and_a_short_budget(live):
    learned(live, error=2, forbidden=[{"offer": "20", "hour": "08:00"}])
    live.policy(
        explore={"method": "adaptive", "epsilon": 0.6},
        consent={"offer": 10, "column": "ok"},
        budgets={"channel": "sms", "sends": 400, "per": "7d"},
    )
    plan = live.plan(people(2000, ok="no"))
    assert (plan.channel == "sms").sum() == 400
    assert len(assert_true_propensities(plan)) == 2 + 2 * 3


def test_a_draw_is_the_same_alone_and_in_a_batch(live):
    learned(live)
    asked = [Request(f"c{number}", {"segment": "keen"}, "key") for number in range(30)]
    with live.policy(explore={}).decider() as decider:
        together = decider.decide_all(asked, MONDAY).decisions
    live.ledger = str(live.folder / "other.db")
    with live.decider() as decider:
        alone = [decider.decide_all([each], MONDAY).decisions[0] for each in asked]
        assert alone == together == decider.decide_all(asked, MONDAY).decisions
    assert len({str(each.parts) for each in alone}) > 6


@pytest.mark.parametrize("budgets", [[], [{"offer": 10, "sends": 10**6, "per": "7d"}]])
def test_a_value_with_no_estimate_is_tried_with_no_uniform_draws(live, budgets):
    """The budget makes it a variant of its own."""
    learned(live, [0, 0.5, 0, np.nan, 0.6, 0, 0.2], error=0)
    live.policy(explore={"method": "adaptive", "epsilon": 0}, budgets=budgets)
    stated = assert_true_propensities(live.plan(people(300)))
    assert list(stated.index) == ["sms 10 20:00", "sms 20 20:00"]
    assert 0.15 < stated["sms 10 20:00"] < 0.35


def test_other_groups_and_held_back_states_are_not_sampled(live):
    learned(live, [*ADDS[:-1], np.nan], model={"held_states": [0], "held_beyond": 0.0})
    live.policy(explore={"method": "adaptive", "epsilon": 0}, random=0.3, usual=0.3, **USUAL)
    plan = live.plan(people(300))
    random, rest = plan[plan.pathway == "random"], plan[plan.pathway != "random"]
    assert set(rest.pathway) == {"usual", "model"}
    assert combinations(rest)[1].to_dict() == {"sms 0 08:00": 1}
    assert random.propensity[random.action == "message"].to_numpy() == pytest.approx(1 / 36)


def test_the_runner_up_draws_by_its_own_uncertainty(live):
    other = learned(live, error=1e9)
    learned(live, error=0, model={"runner_up": RunnerUp(other, 0.5, 1.0)})
    plan = live.policy(explore={"method": "adaptive", "epsilon": 0}).plan(people(300))
    assert (plan.propensity == 1).mean() == pytest.approx(0.5, abs=0.1)
    sent = plan[(plan.propensity < 1) & (plan.action == "message")]
    assert sent.propensity.to_numpy() == pytest.approx(1 / 36)
