"""The default exploration, and a second model's share of the customers."""

from dataclasses import replace

import numpy as np
import pytest

from journeys import Scorer
from journeys.config.policy import Explore
from journeys.model.folder import load_model, save_model
from journeys.model.trained import PriorModel, RunnerUp
from tests.live import day, people, probabilities_of, surprise, write_model

NAMES = ["none", "mail", "voucher"]


def as_learned(live, no_effect=0.0, **keys):
    save_model(replace(load_model(live.model), no_effect=no_effect, **keys), live.model)


@pytest.mark.parametrize(
    ("keys", "method"),
    [
        ({}, "adaptive"),
        ({"epsilon": 0.2}, "epsilon_greedy"),
        ({"halves_after": 100}, "epsilon_greedy"),
        ({"method": "adaptive", "epsilon": 0.2}, "adaptive"),
    ],
)
def test_an_epsilon_with_no_method_is_greedy(keys, method):
    assert Explore(**keys).method == Explore(**Explore(**keys).model_dump()).method == method


@pytest.mark.parametrize(
    ("penalty", "no_effect", "expected"),
    [
        (1, None, [1 / 30, 1 / 30, 28 / 30]),  # nothing learns from it
        (0, 0, [1 / 60, 1 / 60, 58 / 60]),
        (1e9, 0, [1 / 3] * 3),
        (0, 0.8, [1 / 60 + 0.76, 1 / 60, 1 / 60 + 0.19]),
    ],
)
def test_it_explores_as_far_as_it_is_unsure(live, penalty, no_effect, expected):
    write_model(live.model, penalty=penalty)
    as_learned(live, no_effect)
    live.policy(explore={}).plan(people(1))
    assert probabilities_of(live.logged())[NAMES].to_numpy()[0] == pytest.approx(expected)


def test_a_held_state_keeps_the_usual_action_though_nothing_works(live):
    as_learned(live, 0.9, held_states=[0], held_beyond=0.0)
    live.policy(explore={"method": "adaptive", "epsilon": 0}, usual_action="mail")
    live.plan(people(2, ("keen", "mild")))
    found = probabilities_of(live.logged().sort_values("customer"))[NAMES].to_numpy()
    assert found == pytest.approx(np.array([[0, 1, 0], [0.9, 0, 0.1]]))


def test_a_default_with_no_value_is_the_last_resort(live):
    write_model(live.model, {"keen": [np.nan, 1, 1]}, penalty=1)
    as_learned(live)
    live.policy(explore={"method": "adaptive", "epsilon": 0}).plan(people(1))
    assert probabilities_of(live.logged())[NAMES].to_numpy()[0] == pytest.approx([0, 0.5, 0.5])


def test_a_short_budget_goes_to_those_who_gain_most_with_true_propensities(live):
    write_model(live.model, penalty=[0.2, 0.5, 1])
    as_learned(live, 0.1)
    budgets = [{"actions": ["voucher"], "sends": 900, "per": "1d"}]
    live.policy(explore={}, budgets=budgets).plan(people(3000, ("keen", "mild", "cold")))
    logged = live.logged()
    voucher = probabilities_of(logged).voucher.groupby(logged.features.str["segment"]).mean()
    assert (logged.action == "voucher").sum() == 900
    assert voucher.keen > 5 * voucher.mild > 5 * voucher.cold > 0
    assert surprise(logged) < 4


def test_the_runner_up_serves_its_share_and_a_growing_share_only_takes_in(live, tmp_path):
    other = load_model(write_model(tmp_path / "other", {"cold": [0, 0, 0], "keen": [0, 9, 0]}))
    frame, served = people(2000), []
    for number, low in enumerate([0.9, 0.7]):
        as_learned(live, runner_up=RunnerUp(other, low, 1.0))
        plan = live.plan(frame, day(number))
        served.append(plan.action == "mail")
        assert served[-1].mean() == pytest.approx(1 - low, abs=0.03)
        assert (plan.propensity == 1).all()
    assert served[1][served[0]].all()
    with live.decider() as decider:
        alone = [decider.decide(each, {"segment": "keen"}).action for each in frame.id[:30]]
    assert np.array_equal(alone, plan.action[:30])
    assert set(Scorer.load(live.model).score(frame).action) == {"voucher"}


def test_epsilon_falls_with_the_priors_decisions_too(live):
    """Each of the two tables has nine visits."""
    as_learned(live, prior=PriorModel(load_model(live.model), 0, {name: [3, 3] for name in NAMES}))
    live.policy(explore={"epsilon": 0.9, "halves_after": 9}).plan(people(1))
    assert probabilities_of(live.logged())[NAMES].to_numpy()[0] == pytest.approx([0.1, 0.1, 0.8])
