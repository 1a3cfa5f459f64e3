import json

import numpy as np
import pandas as pd
import pytest

from journeys.config.policy import Policy
from journeys.monitoring.confidence_sequence import Difference, critical_values
from journeys.monitoring.forecast import LiftSize, ProfitSpread, Standing, forecast


def test_past_periods_tell_lasting_differences_from_passing_ones():
    profit = np.array([[5.0, 3], [3, 5], [-1, 1], [1, -1]])  # means of 4 and 0, and then ±1
    assert ProfitSpread.of_past(profit)[:3] == (2, 2, 3)
    assert ProfitSpread.of_past(profit[:, :1])[:3] == (2, 4, 1)  # half the mean is taken to last
    looks = [(k, 2 * k + 3 * k**2) for k in range(4, 9)]
    assert ProfitSpread.of_looks(2, looks, np.ones(2))[:3] == pytest.approx((2, 2, 3))


def test_a_lift_shows_when_it_was_forecast_to():
    rng, held = np.random.default_rng(0), np.arange(1000) < 200

    def profit(weeks):
        bought = rng.random((1000, weeks)) < rng.beta(3, 12, (1000, 1))
        return bought * rng.exponential(5, (1000, weeks))

    spread = ProfitSpread.of_past(np.vstack([profit(4) for _ in range(10)]))
    told = forecast(LiftSize.of("40%"), spread, Standing(Policy(holdout=0.2), 800, 200, 7), "")
    assert told.lift == pytest.approx(0.4, rel=0.05)
    shown = []
    for _ in range(100):
        totals = (profit(told.weeks) + told.lift * ~held[:, None]).cumsum(1)
        looks = [Difference.of(total, ~held, held) for total in totals.T]
        z = critical_values(1, map(Difference.correlation, looks, looks[1:]))
        shown.append([each.low > 0 for each in map(Difference.interval, looks, z)])
    assert 0.72 < np.mean(shown, 0)[-1] < 0.92
    assert np.mean(shown, 0)[told.weeks // 2 - 1] < 0.6


@pytest.mark.parametrize(("customers", "advised"), [(5_000, 0.2), (60_000, 0.1), (200_000, 0.05)])
def test_a_larger_holdout_is_advised_only_where_it_is_needed(customers, advised):
    now = Standing(Policy(holdout=0.05), 0.95 * customers, 0.05 * customers, 7)
    told = forecast(LiftSize.of("10%"), ProfitSpread.of_buy_rate(0.05), now, "")
    assert told.advised_holdout == advised
    five, ten = (each.smallest_share for each in told.holdouts[:2])
    assert (ten / five) ** 2 == pytest.approx(0.5, abs=0.07)


def test_a_larger_holdout_is_a_share_of_everyone_and_leaves_the_other_groups_theirs():
    now = Standing(Policy(holdout=0, random=0.6, pilot=0.5), 2000, 0, 7)  # of 10,000
    assert now.sizes(0.2) == pytest.approx((1000, 2000))
    told = forecast(LiftSize.of("10%"), ProfitSpread.of_buy_rate(0.05), now, "")
    assert [each.holdout for each in told.holdouts] == [0.05, 0.1, 0.2]


def test_start_forecasts_from_what_it_is_given(programme, command):
    rng = np.random.default_rng(0)
    spent = np.where(rng.random(600) < 0.5, 4, np.nan)
    programme.start(pd.DataFrame({"id": range(600), "kind": "a", "last week": spent}))
    start = ("start", "job.yaml", "customers.csv", "--out", "model")
    assumed = json.loads(programme.run(*start, "--json"))["forecast"]
    assert (assumed["lift"], assumed["share"], assumed["weeks"]) == (None, 0.1, None)
    assert "5% of customers buy every 7 days" in assumed["assumes"]
    said = programme.run(*start, "--past-profit", "last week", "--lift", "1")
    assert f"{1 / np.nan_to_num(spent).mean():.0%} of profit (1.00 a customer every 7 days)" in said
    for options, cure in [
        (["--lift", "1"], "needs --past-profit"),
        (["--lift", "-5%"], "is no lift"),
        (["--buy-rate", "5"], "--buy-rate"),
        (["--past-profit", "absent"], "absent"),
    ]:
        assert cure in command(*start, *options).err
