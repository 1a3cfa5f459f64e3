import numpy as np
import pandas as pd
import pytest

from journeys.config import Features
from journeys.decisions.encoder import Encoder
from journeys.io.column_spec import ColumnSpec
from journeys.io.raw_table import RawTable
from journeys.monitoring.adjustment import Covariates
from journeys.monitoring.confidence_sequence import (
    Difference,
    Uncertainty,
    critical_value,
    critical_values,
    error_for,
)


def test_the_errors_of_all_looks_add_up_to_five_percent():
    assert sum(map(error_for, range(1, 9))) == pytest.approx(0.025)
    assert sum(map(error_for, range(1, 200_000))) == pytest.approx(0.05, abs=1e-5)


def test_looks_that_are_alike_cost_less_down_to_a_single_look():
    assert critical_value(1) == pytest.approx(2.773, abs=1e-3)  # 0.4 / 72 in two tails
    *_, unlike = critical_values(1, [0] * 7)
    *_, same = critical_values(1, [1] * 7)
    assert unlike == pytest.approx(critical_value(8), abs=2e-3)
    assert 2.241 < same < 2.28  # all of 2.5%, in two tails


@pytest.mark.parametrize(("lasting", "echo"), [(0, 0), (1, 0), (0, -0.9)])
def test_the_boundary_spends_its_error_however_weeks_depend_on_each_other(lasting, echo):
    lags = np.abs(np.subtract.outer(np.arange(12), np.arange(12)))
    covariance = (echo**lags + lasting).cumsum(0).cumsum(1)
    correlation = covariance / np.sqrt(np.outer(*[covariance.diagonal()] * 2))
    looks = np.random.default_rng(0).multivariate_normal(np.zeros(12), correlation, 100_000)
    z = np.array(list(critical_values(1, correlation.diagonal(1))))
    assert 0.015 < (np.abs(looks) > z).any(1).mean() < 0.031  # 3% is for twelve looks
    assert (np.abs(looks) > 1.96).any(1).mean() > 0.1


def test_a_difference_by_hand():
    treated = np.array([1, 1, 0, 0, 0], bool)
    first = Difference.of(np.array([4.0, 8, 1, 3, 99]), treated, np.array([0, 0, 1, 1, 0], bool))
    assert (first.estimate, first.influence.tolist()) == (4, [-1, 1, 0.5, -0.5, 0])
    # The same customers again: their errors add up, and do not average out.
    assert first.plus(first).influence.tolist() == [-2, 2, 1, -1, 0]


def test_an_interval_by_hand_leans_to_what_a_small_group_may_have_missed():
    # The margin is the root of 2² * 4 + (2² * 1.5 / 2)², and the centre moves by 2² * -0.75 / 3.
    interval = Uncertainty(4, one_more=1.5, skew=-0.75, smaller=1e9).around(10, z=2)
    assert interval == pytest.approx((10, 9 - 5, 9 + 5))


def test_weekly_looks_at_a_small_holdout_seldom_claim_a_lift():
    rng, held = np.random.default_rng(0), np.arange(600) < 30
    claims = naive = 0
    for _ in range(100):
        keenness = rng.gamma(1, 0.03, (600, 1))
        totals = ((rng.random((600, 12)) < keenness) * rng.lognormal(3, 1, (600, 12))).cumsum(1)
        looks = [Difference.of(total, ~held, held) for total in totals.T]
        z = critical_values(1, map(Difference.correlation, looks, looks[1:]))
        claims += any(each.low > 0 for each in map(Difference.interval, looks, z))
        naive += any(each.estimate > 1.96 * np.linalg.norm(each.influence) for each in looks)
    assert claims <= 2
    assert naive > 20


def covariates_of(numbers):
    table = pd.DataFrame(numbers).add_prefix("x")
    raw = RawTable.of(table, ColumnSpec({}, list(table), list(table)), "customers")
    encoder = Encoder.fit(Features(numbers=tuple(table)), raw)
    return Covariates(encoder, encoder.read(raw), np.ones(len(table)), np.arange(len(table)))


def test_nothing_of_a_customers_own_outcome_is_taken_from_it():
    rng, held = np.random.default_rng(0), np.arange(200) < 30
    covariates = covariates_of(numbers := rng.normal(size=(200, 20)))
    profit = numbers[:, 0] + rng.normal(size=200)
    other = profit + 1000 * (np.arange(200) == 3)
    taken = [y - covariates.predict(y).residuals(y, ~held, held) for y in (profit, other)]
    assert taken[0][3] == pytest.approx(taken[1][3])
    assert taken[0][3] != 0
    assert taken[0][4] != pytest.approx(taken[1][4])


@pytest.mark.parametrize(
    ("in_holdout", "in_model", "least", "most"),
    [(2, 2, 0.42, 0.52), (0, 0, 0.98, 1.02), (0, 3, 0.9, 1.02)],
)
def test_features_narrow_the_error_only_as_far_as_they_predict(in_holdout, in_model, least, most):
    """A slope of 2 leaves a fifth of the variance. One in the model's group alone does no harm."""
    rng, held = np.random.default_rng(0), np.arange(3000) < 150
    numbers = rng.normal(size=(3000, 10))
    profit = numbers[:, 0] * np.where(held, in_holdout, in_model) + rng.normal(size=3000)
    left = covariates_of(numbers).predict(profit).residuals(profit, ~held, held)
    after, before = (Difference.of(y, ~held, held).uncertainty.variance for y in (left, profit))
    assert least < np.sqrt(after / before) < most
