"""Caps and budgets on a part's values, as `evaluate` applies them."""

import numpy as np
import pandas as pd
import pytest

from journeys import InputError, evaluate
from journeys.config import validated
from journeys.decisions.parts import Catalogue
from journeys.evaluation.rule_columns import uses_by_column
from tests.evaluation.logs import campaign, table_on

pytestmark = pytest.mark.filterwarnings("ignore::journeys.JourneysWarning")
CHANNELS = {"email": {}, "sms": {"cost": 0.25}}


def uses(budget, **policy):
    actions = {"none": {}, "mail": {"cost": 1, "parts": {"channel": CHANNELS, "off": ["0", "5"]}}}
    keys = {"data": {"customer": "id", "outcome_window": "7d"}, "default_action": "none"}
    policy["budgets"] = budget | {"per": "1d"}
    config = validated(keys | {"actions": actions, "policy": policy}, "the test")
    return uses_by_column(config.policy, Catalogue(config))[:, 0].tolist()


def test_what_each_column_takes_from_a_budget():
    redeemed = {"redemptions": {"off": "5", "cost": 5, "rate": 0.1}}
    assert uses({"sends": 1, "channel": "sms"}) == [0, 0, 0, 1, 0, 0]
    assert uses({"spend": 1, "channel": "sms"}) == [0, 0, 0, 1.25, 0, 0]
    assert uses({"spend": 1}, **redeemed) == [0, 1, 0, 0.25, 0, 0.5]
    assert uses({"spend": 1, "only": "redemptions"}, **redeemed) == [0, 0, 0, 0, 0, 0.5]
    with pytest.raises(InputError, match="where other parts cost something too"):
        uses({"spend": 1, "channel": "sms"}, **redeemed)


def test_a_cap_on_one_value_leaves_the_others_to_the_policy(jobs):
    def log(customers, seed):
        """E-mail earns 1, and a text 3."""
        rows = campaign(customers, seed, effect=0, probability=2 / 3, steps=2)
        mailed, is_text = (
            rows.action == "mail",
            np.random.default_rng(seed + 9).random(len(rows)) < 0.5,
        )
        return rows.assign(
            channel=pd.Series(np.where(is_text, "sms", "email")).where(mailed),
            reward=rows.reward + mailed * np.where(is_text, 3.25, 1),
            propensity=1 / 3,
        )

    actions = {"none": {}, "mail": {"parts": {"channel": CHANNELS}}}
    model = table_on(jobs, log(600, 0), actions=actions, data={"time_unit": "1d"})
    rules = {"policy": {"caps": {"channel": "sms", "at_most": 1, "per": "7d"}}}
    lift = evaluate(model, log(2500, 1), against="none", config=rules).lift
    assert 3 < lift.low < 3 + 1 < lift.high < 3 + 3
