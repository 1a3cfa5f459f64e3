"""A programme works out from its ledger which offers were running."""

import pytest

from journeys import Scorer


def test_an_offer_is_credited_with_the_week_after_it(programme):
    offer = {"cost": 1, "duration": "14d", "blocks": []}
    policy = {"holdout": 0, "explore": {"epsilon": 1}}
    programme.start(300, actions={"none": {}, "offer": offer}, discount=0.5, policy=policy)
    earlier = False
    for week in range(4):
        plan = programme.plan(week)
        programme.pay(plan, 1 + 6.0 * earlier + 0 * plan.propensity)
        earlier = plan.action == "offer"
    programme.learn(4)
    scores = programme.scores()
    assert (scores.q_offer - scores.q_none).tolist() == pytest.approx([2, 2], abs=0.3)
    assert Scorer.load("model").best({"kind": "a"}) == "offer"
