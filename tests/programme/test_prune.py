"""Pruning changes nothing that learning or the rules would do."""

import numpy as np
import pandas as pd
import pytest

import journeys
from journeys import InputError, Ledger, Outcome
from tests.live import day, people, write_model
from tests.programme.conftest import liked, monday

WEEKLY = {
    "decisions": "l.csv",
    "customer": "id",
    "action": "a",
    "reward": "r",
    "outcome_window": "7d",
}


def test_learning_is_the_same_after_it(programme):
    programme.start(200, half_life="1d")
    for week in range(4):
        plan = programme.plan(week)
        times = pd.Timestamp(monday(week)) + pd.Timedelta(hours=1)
        programme.pay(
            plan,
            liked(plan) + np.random.default_rng(week).random(200),
            time=times,
            ended=plan.index < 20 * (week == 0),
        )
    before = programme.learn(4, out="before").splitlines()[0]
    assert "Pruned 400 decisions and 380 outcomes" in programme.run(
        "prune", "--ledger", "ledger.db"
    )
    assert programme.learn(4, out="after").splitlines()[0] == before.replace("before", "after")
    assert programme.scores("after").equals(programme.scores("before"))
    assert programme.status(4)["since"] == "2026-01-18T00:00:00Z"


def test_rules_endings_and_repeats_outlast_it(on_each_ledger, monkeypatch):
    monkeypatch.setattr("journeys.serving.ledger.pruning.PAGE", 2)
    live = on_each_ledger
    write_model(live.model, data=WEEKLY)
    live.policy(budgets={"sends": 7, "per": "10d"}, restart_after="40d")
    first = live.plan(people(3)).decision_id
    outcomes = [
        Outcome("left", decision_id=first[0], ended=True),
        Outcome("named", 1, first[1], time=day(1)),
        Outcome("timed", 1, customer="c1", time=day(1)),
        Outcome("loose", 1, customer="c1"),
        Outcome("late", 1, first[1], time=day(25)),
    ]
    with Ledger(live.ledger) as ledger:
        ledger.add_outcomes(outcomes)
    for number in (7, 21, 28):
        live.plan(people(3), day(number))
    assert journeys.prune(live.ledger).before is None
    with pytest.raises(InputError, match="Give at least 10d"):
        journeys.prune(live.ledger, keep="9d")
    pruned, again = (journeys.prune(live.ledger, keep="10d") for _ in "12")
    assert (pruned.decisions, pruned.outcomes, again.decisions, again.outcomes) == (6, 2, 0, 0)
    with Ledger(live.ledger) as ledger:
        assert ledger.add_outcomes(outcomes) == 0
    assert sorted(live.outcomes().outcome_id) == ["late", "left", "loose"]
    with pytest.raises(InputError, match="was pruned of all before"):
        live.plan(people(3))
    actions = live.actions(people(9), day(29))
    assert (actions[0], actions.count("voucher")) == ("none", 3)
    assert live.actions(people(1), day(41)) == ["voucher"]
